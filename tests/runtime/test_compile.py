"""pymlir.compile on the host: arguments, results and failures."""

import sys

import numpy as np
import pytest

import pymlir
from pymlir import runtime
from pymlir.runtime.cpu import CPU
from tests.support import shared

TEXT = """
func.func @scale(%in: memref<?x3xf32, strided<[?, ?], offset: ?>>, %out: memref<?x3xf32>, %by: f32) {
  linalg.map ins(%in : memref<?x3xf32, strided<[?, ?], offset: ?>>) outs(%out : memref<?x3xf32>)
    (%v: f32, %old: f32) {
      %r = arith.mulf %v, %by : f32
      linalg.yield %r : f32
    }
  return
}
func.func @echo(%a: i1, %b: i8, %c: index, %d: f16, %e: f64, %f: vector<2x3xi16>, %g: i100) -> (i1, i8, index, f16, f64, vector<2x3xi16>, i100) {
  return %a, %b, %c, %d, %e, %f, %g : i1, i8, index, f16, f64, vector<2x3xi16>, i100
}
func.func @iota(%n: index) -> memref<?xindex> {
  %m = memref.alloc(%n) : memref<?xindex>
  memref.alloca_scope {
    affine.for %i = 0 to %n { affine.store %i, %m[%i] : memref<?xindex> }
  }
  return %m : memref<?xindex>
}
func.func @same(%m: memref<*xi32>) -> memref<*xi32> { return %m : memref<*xi32> }
func.func @narrow(%x: f64, %y: f32) -> (bf16, bf16) {
  %a = arith.truncf %x : f64 to bf16
  %b = arith.truncf %y : f32 to bf16
  return %a, %b : bf16, bf16
}
func.func @wavy(%x: f64) -> (f64, f64) {
  %a = math.sin %x : f64
  %b = math.erf %x : f64
  return %a, %b : f64, f64
}
func.func @positive(%n: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %ok = arith.cmpi sgt, %n, %zero : i32
  cf.assert %ok, "n is not {positive}"
  return %n : i32
}
"""


@pytest.fixture(scope="module")
def program():
    return pymlir.compile(TEXT)


def test_arrays_are_written_in_place_and_may_be_strided_or_read_only(program):
    given, out = np.arange(24, dtype=np.float32).reshape(3, 8).T[::-2], np.zeros((4, 3), np.float32)
    given.flags.writeable = False
    assert program.scale(given, out, 2) is None
    assert (out == given * 2).all()


def test_scalars_and_vectors_go_in_and_out(program):
    lanes = np.arange(6, dtype=np.int16).reshape(2, 3)
    *scalars, vector, wide = program.echo(True, 255, np.int64(-3), 0.1, 1e300, lanes, -(2**80))
    assert scalars == [True, -1, -3, float(np.float16(0.1)), 1e300]
    assert (vector == lanes).all() and wide == -(2**80)


def test_memrefs_are_returned_as_arrays(program):
    assert program.iota(4).tolist() == [0, 1, 2, 3]
    assert program.iota(0).shape == (0,)
    given = np.arange(6, dtype=np.int32).reshape(2, 3).T
    assert (program.same(given) == given).all()


def test_library_calls_that_llvm_makes(program):
    assert program.narrow(1 + 2**-8 + 2**-40, 1 + 2**-8) == (1 + 2**-7, 1)
    assert program.wavy(0.5) == pytest.approx((0.479425538604203, 0.5204998778130465))


GOOD = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((GOOD, GOOD), "takes 3 arguments, not 2"),
        ((GOOD.tolist(), GOOD, 1), "argument 1 of @scale: expected a NumPy array"),
        ((GOOD, GOOD.astype(np.float64), 1), "expected dtype float32"),
        ((GOOD, GOOD.astype(">f4"), 1), "expected dtype float32"),
        ((GOOD, GOOD.T, 1), "shape (3, 2)"),
        ((GOOD, np.asfortranarray(GOOD), 1), "strides [1, 2]"),
        ((GOOD, np.frombuffer(bytes(24), np.float32).reshape(2, 3), 1), "read-only"),
        ((GOOD, GOOD, "1"), "argument 3 of @scale: expected a number"),
    ],
)
def test_a_wrong_argument_is_refused(program, arguments, message):
    with pytest.raises(pymlir.MLIRError) as caught:
        program.scale(*arguments)
    assert message in str(caught.value) and "func.func @scale" in str(caught.value)


def test_wrong_integers_and_names_are_refused(program):
    for value, message in ((2**32, "does not fit"), (1.5, "expected an integer")):
        with pytest.raises(pymlir.MLIRError, match=message):
            program.positive(value)
    with pytest.raises(AttributeError, match="did you mean 'iota'"):
        program.iotta(1)


def test_a_failed_assertion_is_an_exception_and_the_program_goes_on(program):
    with pytest.raises(pymlir.MLIRError, match=r"error: n is not \{positive\}\n  cf.assert"):
        program.positive(-1)
    assert program.positive(5) == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func private @nowhere()\nfunc.func @f() {\n call @nowhere() : () -> ()\n return }", ":3:2: error: @nowhere is not defined"),
        ("func.func private @g() -> tensor<2xf32>\nfunc.func @f() {\n %t = call @g() : () -> tensor<2xf32>\n return }", "has no body"),
        ("func.func private @rtclock(i32)\nfunc.func @f(%n: i32) {\n call @rtclock(%n) : (i32) -> ()\n return }", "not declared as the runtime"),
        ('llvm.func @f() {\n llvm.inline_asm has_side_effects "nonsense", "" : () -> ()\n llvm.return }', "LLVM failed"),
    ],
)  # fmt: skip
def test_what_cannot_be_compiled_is_an_exception(text, message):
    with pytest.raises(pymlir.MLIRError, match=message):
        pymlir.compile(text)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    with pytest.raises(pymlir.MLIRError, match="'codegen' extra"):
        pymlir.compile(TEXT)


def test_machine_code_is_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("PYMLIR_CACHE_DIR", str(tmp_path))
    text = "func.func @f(%x: i32) -> i32 { return %x : i32 }"
    pymlir.compile(text)
    monkeypatch.setattr("pymlir.codegen.toolchain.emit", None)
    assert pymlir.compile(text).f(3) == 3


class Apart(CPU):
    """A device with memory of its own, as a GPU has."""

    has_host_memory = False
    copied = 0

    def copy(self, destination, source, size):
        Apart.copied += size
        super().copy(destination, source, size)


runtime.register_target("apart", Apart)
ADD_ONE = """
func.func @add_one(%in: memref<8xi32>, %out: memref<8xi32>) {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %spare = gpu.alloc () : memref<8xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%x, %y, %z) in (%sx = %c8, %sy = %c1, %sz = %c1) {
    %one = arith.constant 1 : i32
    %v = memref.load %in[%x] : memref<8xi32>
    %r = arith.addi %v, %one : i32
    memref.store %r, %spare[%x] : memref<8xi32>
    gpu.barrier
    %again = memref.load %spare[%x] : memref<8xi32>
    memref.store %again, %out[%x] : memref<8xi32>
    gpu.terminator
  }
  gpu.dealloc %spare : memref<8xi32>
  return
}"""


def test_a_registered_target_gets_arrays_and_gives_back_the_written_ones():
    add_one = pymlir.compile(ADD_ONE, target="apart").add_one
    given, out = np.arange(8, dtype=np.int32), np.zeros(8, np.int32)
    add_one(given, out)
    assert out.tolist() == list(range(1, 9)) and Apart.copied == 3 * 32
    both = np.arange(10, dtype=np.int32)
    add_one(both[:8], both[2:])
    assert both.tolist() == [0, 1, *range(1, 9)]


def test_an_unknown_target_is_named():
    with pytest.raises(pymlir.MLIRError, match="did you mean 'cuda'"):
        pymlir.compile("", target="cudo")


def test_the_air_matmul_matches_numpy():
    text = shared("corpus/air/gpu/4k_4k_mul/air_sync.mlir").read_text()
    a, b = np.random.default_rng(0).random((2, 256, 256), np.float32)
    c = np.zeros_like(a)
    pymlir.compile(
        text.replace("constant 4096", "constant 256")
        .replace("4096x4096", "256x256")
        .replace("constant 32 ", "constant 2 ")
    ).forward(a, b, c)
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)


RISKY = """
func.func private @exit(i32)
func.func @leave(%status: i32) {
  call @exit(%status) : (i32) -> ()
  return
}
func.func @divide(%a: i32, %b: i32) -> i32 {
  %r = arith.divsi %a, %b : i32
  return %r : i32
}
func.func @window(%m: memref<?x4xf32>, %row: index, %column: index) -> vector<2xf32> {
  %c0 = arith.constant 0 : index
  %line = memref.subview %m[%row, 0] [1, 4] [1, 1] : memref<?x4xf32> to memref<4xf32, strided<[1], offset: ?>>
  %v = vector.load %line[%column] : memref<4xf32, strided<[1], offset: ?>>, vector<2xf32>
  return %v : vector<2xf32>
}
func.func @flat(%m: memref<?xf32>, %at: index) -> f32 {
  %wide = memref.reinterpret_cast %m to offset: [0], sizes: [100], strides: [1] : memref<?xf32> to memref<100xf32>
  %v = memref.load %wide[%at] : memref<100xf32>
  return %v : f32
}"""


def test_checked_code_stops_where_it_would_go_wrong():
    program = runtime.compile(pymlir.parse(RISKY), check=True)
    m = np.arange(8, dtype=np.float32).reshape(2, 4)
    assert program.window(m, 1, 2).tolist() == [6, 7]
    assert program.flat(m.ravel(), 7) == 7 and program.divide(7, 2) == 3
    for function, arguments, message in [
        (program.leave, [3], r"called exit\(3\)"),
        (program.divide, [1, 0], "division by zero"),
        (program.window, [m, 1, 3], "index 0 is 4, and the size is 4"),
        (program.window, [m, 2, 0], "index 0 is 2, and the size is 2"),
        (program.window, [m, 0, -1], "index 0 is -1"),
        (program.flat, [m.ravel(), 8], "whole buffer is 8"),
    ]:
        with pytest.raises(pymlir.MLIRError, match=message):
            function(*arguments)


def test_a_deep_nest_is_cut_into_functions_and_keeps_its_result():
    depth = 40
    heads = [
        f"%r{n} = scf.for %i{n} = %c0 to {'%n' if n % 13 == 0 else '%c1'} step %c1 "
        f"iter_args(%s{n + 1} = %s{n}) -> index {{"
        for n in range(depth)
    ]
    tails = [f"}} scf.yield %r{n} : index" for n in range(depth - 1, 0, -1)]
    program = pymlir.compile(f"""func.func @f(%n: index, %s0: index) -> index {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {" ".join(heads)}
      %sum = arith.addi %s{depth}, %i0 : index
      scf.yield %sum : index
      {" ".join(tails)} }}
      return %r0 : index
    }}""")
    assert program.f(3, 5) == 5 + (0 + 1 + 2) * 3**3


def test_a_variable_that_nothing_defines_is_named_at_its_use():
    with pytest.raises(pymlir.MLIRError, match=r":3:12: error: @absent is not defined"):
        pymlir.compile("""memref.global @absent : memref<i32>
    func.func @f() -> i32 {
      %g = memref.get_global @absent : memref<i32>
      %x = memref.load %g[] : memref<i32>
      return %x : i32
    }""")
