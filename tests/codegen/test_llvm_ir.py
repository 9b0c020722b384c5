"""The llvm dialect as LLVM IR, beside mlir-translate's."""

import re

import numpy as np
import pytest

import pymlir
from pymlir.codegen.llvm_ir import translate
from tests.support import run_tool

LAYOUT = "--data-layout=e-i64:64-i128:128"

GLOBALS = r"""
llvm.mlir.global internal constant @"odd \22name\0A"("a\00\FF\22\\") {alignment = 4 : i64}
llvm.mlir.global external @declared() {addr_space = 3 : i32} : i7
llvm.mlir.global weak thread_local @wide(-170141183460469231731687303715884105728 : i128) : i128
llvm.mlir.global @floats(dense<[[0.1, -0.0], [0x7FC00001, 0x00000001]]> : tensor<2x2xf32>)
  : !llvm.array<2 x array<2 x f32>>
llvm.mlir.global @halves(dense<[1.5, 0x7C00]> : vector<2xf16>) : vector<2xf16>
llvm.mlir.global @brain(3.0 : bf16) : bf16
llvm.mlir.global @long(1.25 : f80) : f80
llvm.mlir.global @quad(-1.25 : f128) : f128
llvm.mlir.global @bits(dense<[true, false, true]> : tensor<3xi1>) : !llvm.array<3 x i1>
llvm.mlir.global @same(dense<7> : tensor<2x3xi8>) : !llvm.array<2 x array<3 x i8>>
llvm.mlir.global @few(sparse<[[2]], [5]> : tensor<4xi16>) : !llvm.array<4 x i16>
llvm.mlir.global @record() : !llvm.struct<packed (i8, ptr)> {
  %0 = llvm.mlir.zero : !llvm.struct<packed (i8, ptr)>
  %1 = llvm.mlir.addressof @wide : !llvm.ptr
  %2 = llvm.insertvalue %1, %0[1] : !llvm.struct<packed (i8, ptr)>
  llvm.return %2 : !llvm.struct<packed (i8, ptr)>
}"""
ARITHMETIC = """
llvm.func @f(%a: i13, %x: f32, %v: vector<4xf16>) -> vector<2xf16> {
  %0 = llvm.add %a, %a overflow<nsw, nuw> : i13
  %1 = llvm.udiv exact %0, %a : i13
  %2 = llvm.zext nneg %1 : i13 to i64
  %3 = llvm.fmul %x, %x {fastmathFlags = #llvm.fastmath<nnan, contract>} : f32
  %4 = llvm.fcmp "une" %3, %x : f32
  %5 = llvm.select %4, %1, %a : i1, i13
  %6 = llvm.intr.sqrt(%v) : (vector<4xf16>) -> vector<4xf16>
  %7 = "llvm.intr.ctlz"(%5) <{is_zero_poison = false}> : (i13) -> i13
  %8 = llvm.extractelement %6[%2 : i64] : vector<4xf16>
  %9 = llvm.shufflevector %6, %v [5, -1] : vector<4xf16>
  llvm.return %9 : vector<2xf16>
}"""
MEMORY = """
llvm.func @f(%p: !llvm.ptr<1> {llvm.noalias, llvm.align = 16}, %n: i32, %m: vector<4xi1>) {
  %0 = llvm.alloca %n x !llvm.struct<(i8, f64)> {alignment = 32 : i64} : (i32) -> !llvm.ptr
  %1 = llvm.getelementptr inbounds %0[%n, 1] : (!llvm.ptr, i32) -> !llvm.ptr, !llvm.struct<(i8, f64)>
  %2 = llvm.load volatile %p : !llvm.ptr<1> -> i64
  llvm.store %2, %1 atomic syncscope("agent") release {alignment = 8 : i64} : i64, !llvm.ptr
  %3 = llvm.atomicrmw umax %p, %n acq_rel : !llvm.ptr<1>, i32
  %4 = llvm.cmpxchg weak %p, %n, %3 seq_cst monotonic : !llvm.ptr<1>, i32
  %5 = llvm.intr.masked.load %1, %m {alignment = 4 : i32} : (!llvm.ptr, vector<4xi1>) -> vector<4xf32>
  "llvm.intr.memcpy"(%0, %p, %2) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr<1>, i64) -> ()
  llvm.fence seq_cst
  llvm.return
}"""
CALLS = """
llvm.func @printf(!llvm.ptr, ...) -> i32
llvm.func fastcc @g(i8 {llvm.signext}) -> (i8 {llvm.zeroext})
llvm.func @f(%p: !llvm.ptr, %a: i8) -> i32 {
  %0 = llvm.call fastcc @g(%a) : (i8) -> i8
  llvm.call %p(%0) : !llvm.ptr, (i8) -> ()
  llvm.switch %0 : i8, ^other [-1: ^print, 3: ^print]
^print:
  %1 = llvm.call @printf(%p, %a) vararg(!llvm.func<i32 (ptr, ...)>) : (!llvm.ptr, i8) -> i32
  llvm.return %1 : i32
^other:
  llvm.unreachable
}"""


def normalized(text):
    """As LLVM prints it, without local names, module flags and the numbers of attribute groups."""
    printed = run_tool("opt-22", text, "-S", "-passes=strip", LAYOUT)
    lines = re.sub(r"(?m)^(;|source_filename|target|!|attributes).*| #\d+| +; .*", "", printed)
    return sorted(filter(None, lines.split("\n")))


@pytest.mark.parametrize(
    "text", [GLOBALS, ARITHMETIC, MEMORY, CALLS], ids=["globals", "arithmetic", "memory", "calls"]
)
def test_the_text_means_what_upstreams_does(text):
    layout = LAYOUT.partition("=")[2]
    text = f'module attributes {{llvm.data_layout = "{layout}"}} {{{text}}}'
    theirs = run_tool("mlir-translate-22", text, "--mlir-to-llvmir")
    assert normalized(translate(pymlir.parse(text))) == normalized(theirs)


def test_two_edges_to_one_block_keep_their_own_values():
    program = pymlir.compile("""
    func.func @pick(%n: i32) -> i32 {
      %ten = arith.constant 10 : i32
      %twenty = arith.constant 20 : i32
      cf.switch %n : i32, [default: ^end(%n : i32), 1: ^end(%ten : i32), 2: ^end(%twenty : i32)]
    ^never(%unset: i32):
      cf.br ^end(%unset : i32)
    ^end(%chosen: i32):
      return %chosen : i32
    }""")
    assert [program.pick(n) for n in range(4)] == [0, 10, 20, 3]


@pytest.mark.parametrize("bits", [0x7FA00001, 0xFFC12345, 0x80000000, 0x00000001, 0x7F7FFFFF])
def test_a_float_constant_keeps_its_bits(bits):
    program = pymlir.compile(f"""
    func.func @put(%out: memref<1xf32>) {{
      %value = llvm.mlir.constant({bits:#010x} : f32) : f32
      affine.store %value, %out[0] : memref<1xf32>
      return
    }}""")
    program.put(out := np.zeros(1, np.float32))
    assert out.view(np.uint32)[0] == bits


def test_a_cast_may_keep_its_type():
    text = """llvm.func @f(%p: !llvm.ptr) -> !llvm.ptr {
      %0 = llvm.addrspacecast %p : !llvm.ptr to !llvm.ptr
      llvm.return %0 : !llvm.ptr
    }"""
    assert "  ret ptr %2" in normalized(translate(pymlir.parse(text)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func private @f()", "1:1: error: .*lower it to the llvm dialect first"),
        ("llvm.func @f() {\n%0 = arith.constant 1 : i32\nllvm.return }", "2:6: error: .*lower it"),
        (r'llvm.func @"a\00b"()', "1:1: error: .*LLVM IR cannot hold"),
    ],
)
def test_what_has_no_translation_is_refused(text, message):
    with pytest.raises(pymlir.MLIRError, match=message):
        translate(pymlir.parse(text))
