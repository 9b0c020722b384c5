"""Kinds of program that once gave wrong values, each with the right ones."""

import numpy as np
import pytest

import pymlir
from pymlir.opencl import Program
from tests.codegen.processors import GPUS, compiled, launch, run

LINE = "memref<64xi32>"
MATRIX = "memref<?x?xf32>"


@pytest.mark.parametrize("base", [2**32 - 8, 2**31 - 3, 5])
@pytest.mark.parametrize("offset", [0, 3])
def test_lanes_differ_where_32_bits_wrap(base, offset):
    kernel = (
        Program("""kernel void k(global long *high, global int *low, ulong base) {
        ulong n = base + get_global_id(0);
        high[get_global_id(0)] = (n - (uint)n) >> 32;
        low[(uchar)(n + 248)] = 1;
    }""")
        .build()
        .k
    )
    high, low = np.zeros(32 + offset, np.int64), np.zeros(256, np.int32)
    kernel(32, None, high, low, base, global_offset=offset)
    ids = base + offset + np.arange(32)
    assert high[offset:].tolist() == (ids >> 32).tolist()
    assert np.flatnonzero(low).tolist() == sorted((ids + 248) % 256)


def test_a_row_that_wraps_is_not_read_ahead_past_its_end():
    kernel = (
        Program("""kernel void k(global const int *a, global int *sums, int n) {
        int sum = 0;
        for (int k = 0; k < n; k++) sum += a[(uchar)(get_global_id(0) * 40 + k)];
        sums[get_global_id(0)] = sum;
    }""")
        .build()
        .k
    )
    a, sums = np.arange(256, dtype=np.int32), np.zeros(16, np.int32)
    kernel(16, None, a, sums, 100)
    assert sums.tolist() == ((np.arange(16)[:, None] * 40 + np.arange(100)) % 256).sum(1).tolist()


@pytest.mark.parametrize("where", ["cpu", *GPUS])
@pytest.mark.parametrize("branches", [False, True])
def test_a_reduction_among_some_lanes(where, branches):
    reduce = f"%r = gpu.subgroup_reduce maxsi %x : (i32) -> i32\n memref.store %r, %Y[%t] : {LINE}"
    guarded = f"scf.if %in {{ {reduce} }}"
    if branches:
        guarded = f"cf.cond_br %in, ^some, ^all\n ^some: {reduce}\n cf.br ^all\n ^all:"
    text = launch(
        f"%X: {LINE}, %Y: {LINE}",
        f"""%x = memref.load %X[%t] : {LINE}
        %limit = arith.constant 40 : index
        %in = arith.cmpi ult, %t, %limit : index
        {guarded}""",
    )
    if branches and where == "cuda":
        with pytest.raises(pymlir.MLIRError, match="only some lanes"):
            compiled(text, "sm_90")
        return
    run(
        where,
        text,
        "f",
        -np.arange(1, 65, dtype=np.int32),
        y := np.zeros(64, np.int32),
        wave_size=32,
    )
    assert y.tolist() == [-1] * 32 + [-33] * 8 + [0] * 24


def test_rdna_crosses_the_halves_of_a_wave_with_all_lanes_on():
    body = f"""%x = memref.load %X[%t] : {LINE}
        %r = gpu.subgroup_reduce add %x : (i32) -> i32
        memref.store %r, %X[%t] : {LINE}"""
    assembly = compiled(launch(f"%X: {LINE}", body), "gfx1100", "isa")[1].decode()
    assert "s_or_saveexec_b64" in assembly[: assembly.index("v_permlane64")]


@pytest.mark.parametrize("name", ["tanh", "malloc", "memset"])
def test_a_function_may_have_the_name_of_one_in_the_c_library(name):
    program = pymlir.compile(f"""func.func @{name}(%x: f64) -> f64 attributes {{no_inline}} {{
      %y = arith.addf %x, %x : f64
      return %y : f64
    }}
    func.func @f(%x: f64, %n: index) -> (f64, f64, memref<?xi8>) {{
      %y = math.tanh %x : f64
      %z = func.call @{name}(%x) : (f64) -> f64
      %m = memref.alloc(%n) : memref<?xi8>
      %seven = arith.constant 7 : i8
      linalg.fill ins(%seven : i8) outs(%m : memref<?xi8>)
      return %y, %z, %m : f64, f64, memref<?xi8>
    }}""")
    tanh, twice, sevens = program.f(1.0, 999)
    assert (tanh, twice, program[name](3.0)) == (pytest.approx(np.tanh(1.0)), 2, 6)
    assert sevens.tolist() == [7] * 999


@pytest.mark.parametrize("output", ["%c", "%either"])
def test_operands_that_overlap_get_the_result_of_plain_loops(output):
    text = f"""func.func @f(%a: {MATRIX}, %b: {MATRIX}, %c: {MATRIX}, %s: i1) {{
      %either = arith.select %s, %a, %b : {MATRIX}
      linalg.matmul ins(%a, %b : {MATRIX}, {MATRIX}) outs({output} : {MATRIX})
      return
    }}"""
    loops = pymlir.compile(pymlir.parse(text).run("convert-linalg-to-loops")).f
    tiled = pymlir.compile(text).f
    for shift in (0, 3):
        found = []
        for function in (tiled, loops):
            a, b = np.random.default_rng(0).random((2, 43, 40), np.float32) / 40
            function(a[:40], b[:40], a[shift : 40 + shift], True)
            found.append(a)
        np.testing.assert_array_equal(*found)


def test_a_loop_takes_no_new_stack_space_on_each_trip():
    module = pymlir.parse("""func.func private @last(%i: i32, %out: memref<4xi32>) {
      %scratch = memref.alloca() : memref<1024xi32>
      linalg.fill ins(%i : i32) outs(%scratch : memref<1024xi32>)
      %part = memref.subview %scratch[1] [4] [2] : memref<1024xi32> to memref<4xi32, strided<[2], offset: 1>>
      %u = memref.cast %part : memref<4xi32, strided<[2], offset: 1>> to memref<*xi32>
      %v = memref.cast %out : memref<4xi32> to memref<*xi32>
      memref.copy %u, %v : memref<*xi32> to memref<*xi32>
      return
    }
    func.func @f(%out: memref<4xi32>) {
      affine.for %i = 0 to 20000 {
        %n = arith.index_cast %i : index to i32
        func.call @last(%n, %out) : (i32, memref<4xi32>) -> ()
      }
      return
    }""")
    pymlir.compile(module.run("inline")).f(out := np.zeros(4, np.int32))
    assert out.tolist() == [19999] * 4


def test_a_slot_that_the_next_trip_reads_stays_its_own():
    program = pymlir.compile("""func.func @f(%n: i32) -> i32 {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %first = memref.alloca() : memref<i32>
      memref.store %zero, %first[] : memref<i32>
      cf.br ^loop(%zero, %first : i32, memref<i32>)
    ^loop(%i: i32, %earlier: memref<i32>):
      %own = memref.alloca() : memref<i32>
      memref.store %i, %own[] : memref<i32>
      %seen = memref.load %earlier[] : memref<i32>
      %next = arith.addi %i, %one : i32
      %more = arith.cmpi slt, %next, %n : i32
      cf.cond_br %more, ^loop(%next, %own : i32, memref<i32>), ^done
    ^done:
      return %seen : i32
    }""")
    assert program.f(5) == 3


def test_a_private_global_needs_no_value():
    program = pymlir.compile("""memref.global "private" @cell : memref<i32>
    func.func @f(%v: i32) -> i32 {
      %g = memref.get_global @cell : memref<i32>
      memref.store %v, %g[] : memref<i32>
      %r = memref.load %g[] : memref<i32>
      return %r : i32
    }""")
    assert program.f(7) == 7
