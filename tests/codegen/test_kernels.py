"""What kernels compute, on each GPU that is at hand or emulated."""

import math

import numpy as np
import pytest

import pymlir
from tests.codegen.processors import GPUS, compiled, device, launch, run

pytestmark = pytest.mark.parametrize("where", GPUS)


def waves(where, *sizes):
    """The emulator runs RDNA in waves of 32 only."""
    return [size for size in sizes if size <= 32 or where != "gfx1100"]


def test_ids_follow_the_programs_wave_size(where):
    queries = ["lane_id", "subgroup_id : index", "num_subgroups : index", "subgroup_size : index"]
    body = "".join(
        f"%q{n} = gpu.{query}\n%c{n} = arith.constant {n} : index\n"
        f"memref.store %q{n}, %out[%c{n}, %t] : memref<4x96xindex>\n"
        for n, query in enumerate(queries)
    )
    for wave in (1, 16, 64):
        out, t = np.zeros((4, 96), np.int64), np.arange(96)
        run(where, launch("%out: memref<4x96xindex>", body, (8, 4, 3)), "f", out, wave_size=wave)
        assert out.tolist() == [[*t % wave], [*t // wave], [-(-96 // wave)] * 96, [wave] * 96]


def test_a_kernel_that_shuffles_32_wide_has_warps(where):
    body = """%x = arith.index_cast %t : index to i32
      %five = arith.constant 5 : i32
      %width = arith.constant 32 : i32
      %y, %ok = gpu.shuffle xor %x, %five, %width : i32
      memref.store %y, %out[%t] : memref<64xi32>"""
    run(where, launch("%out: memref<64xi32>", body), "f", out := np.zeros(64, np.int32))
    assert (out == np.arange(64) ^ 5).all()


@pytest.mark.parametrize(("type", "dtype"), [("f64", np.float64), ("i16", np.int16)])
def test_shuffles(where, type, dtype):
    modes = {"xor": lambda n: n ^ 5, "down": lambda n: n + 5, "up": lambda n: n - 5, "idx": lambda n: 0 * n + 5}  # fmt: skip
    for wave in waves(where, 8, 64):
        body = f"""%x = memref.load %in[%t] : memref<128x{type}>
          %five = arith.constant 5 : i32
          %width = arith.constant {wave} : i32
          %none = arith.constant {"-1.0" if type == "f64" else "-1"} : {type}"""
        for n, mode in enumerate(modes):
            body += f"""
              %v{n}, %ok{n} = gpu.shuffle {mode} %x, %five, %width : {type}
              %r{n} = arith.select %ok{n}, %v{n}, %none : {type}
              %c{n} = arith.constant {n} : index
              memref.store %r{n}, %out[%c{n}, %t] : memref<4x128x{type}>"""
        text = launch(f"%in: memref<128x{type}>, %out: memref<4x128x{type}>", body, (128, 1, 1))
        values = (np.random.default_rng(0).random(128) * 9999).astype(dtype)
        out, t = np.zeros((4, 128), dtype), np.arange(128)
        run(where, text, "f", values, out, wave_size=wave)
        for found, move in zip(out, modes.values(), strict=True):
            source = move(t % wave)
            wanted = values[(t - t % wave + source) % 128]
            np.testing.assert_array_equal(
                found, np.where((0 <= source) & (source < wave), wanted, -1)
            )


@pytest.mark.parametrize("threads", [128, 100])
def test_reductions_and_broadcasts(where, threads):
    shape = f"memref<7x{threads}xi32>"
    body = f"""%x = memref.load %in[%t] : memref<{threads}xi32>
      %three = arith.constant 3 : i32
      %r0 = gpu.subgroup_reduce add %x : (i32) -> i32
      %r1 = gpu.subgroup_reduce maxsi %x cluster(size = 2, stride = 2) : (i32) -> i32
      %r2 = gpu.all_reduce minsi %x {{}} : (i32) -> i32
      %r3 = gpu.all_reduce %x {{
      ^bb0(%p: i32, %q: i32):
        %s = arith.xori %p, %q : i32
        gpu.yield %s : i32
      }} : (i32) -> i32
      %r4 = gpu.subgroup_broadcast %x, specific_lane %three : i32
      %r5 = gpu.subgroup_broadcast %x, first_active_lane : i32
      %r6, %ok = gpu.rotate %x, 1, 4 : i32"""
    for n in range(7):
        body += (
            f"\n%c{n} = arith.constant {n} : index\nmemref.store %r{n}, %out[%c{n}, %t] : {shape}"
        )
    text = launch(f"%in: memref<{threads}xi32>, %out: {shape}", body, (threads, 1, 1))
    x, t = np.random.default_rng(1).integers(-999, 999, threads, np.int32), np.arange(threads)
    for wave in waves(where, 16, 64):
        out, first = np.zeros((7, threads), np.int32), t - t % wave
        run(where, text, "f", x, out, wave_size=wave)
        assert out[0].tolist() == [x[start : start + wave].sum() for start in first]
        assert out[1].tolist() == np.maximum(x, x[t ^ 2]).tolist()
        assert {*out[2]} == {x.min()} and {*out[3]} == {np.bitwise_xor.reduce(x)}
        assert out[4].tolist() == x[first + 3].tolist() and out[5].tolist() == x[first].tolist()
        assert out[6][t % wave < 4].tolist() == x[first + (t + 1) % 4][t % wave < 4].tolist()


def test_dynamic_memory_atomics_and_allocas(where):
    space = "#gpu.address_space<workgroup>"
    body = f"""%zero = arith.constant 0 : index
      %last = arith.constant 63 : index
      %raw = gpu.dynamic_shared_memory : memref<?xi8, {space}>
      %row = memref.view %raw[%zero][] : memref<?xi8, {space}> to memref<64xi32, {space}>
      %own = memref.alloca() : memref<i32>
      %x = memref.load %in[%b, %t] : memref<?x64xi32>
      memref.store %x, %own[] : memref<i32>
      %kept = memref.load %own[] : memref<i32>
      memref.store %kept, %row[%t] : memref<64xi32, {space}>
      gpu.barrier
      %mirror = arith.subi %last, %t : index
      %y = memref.load %row[%mirror] : memref<64xi32, {space}>
      %old = memref.atomic_rmw addi %y, %sums[%t] : (i32, memref<64xi32>) -> i32"""
    signature = "%in: memref<?x64xi32>, %sums: memref<64xi32>"
    text = launch(signature, body, groups=3, clauses="dynamic_shared_memory_size %bytes")
    values, sums = np.arange(192, dtype=np.int32).reshape(3, 64), np.zeros(64, np.int32)
    run(where, text, "f", values, sums)
    assert sums.tolist() == values.sum(0)[::-1].tolist()


@pytest.mark.parametrize(("type", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_math(where, type, dtype):
    functions = {"exp": np.exp, "log": np.log, "sqrt": np.sqrt, "tanh": np.tanh, "log1p": np.log1p}
    if not where.startswith("gfx"):
        functions |= {
            "sin": np.sin,
            "erf": np.vectorize(math.erf),
            "atan": np.arctan,
            "cbrt": np.cbrt,
        }
    shape = f"memref<{len(functions)}x64x{type}>"
    body = f"%x = memref.load %in[%t] : memref<64x{type}>" + "".join(
        f"\n%r{n} = math.{name} %x : {type}\n%c{n} = arith.constant {n} : index\n"
        f"memref.store %r{n}, %out[%c{n}, %t] : {shape}"
        for n, name in enumerate(functions)
    )
    text = launch(f"%in: memref<64x{type}>, %out: {shape}", body)
    try:
        compiled(text, where if where.startswith("gfx") else device(where).chip, "llvm")
    except pymlir.MLIRError as error:
        assert "install" in str(error)
        pytest.skip(error.diagnostic.message)
    x, out = np.linspace(0.1, 9, 64, dtype=dtype), np.zeros((len(functions), 64), dtype)
    run(where, text, "f", x, out)
    np.testing.assert_allclose(
        out, [f(x) for f in functions.values()], rtol=2e-6 if type == "f32" else 1e-12
    )


def test_printf(where, capfd):
    if where.startswith("gfx"):
        pytest.skip("the emulator has no host to print for it")
    body = """%x = arith.constant 1.5 : f32
      %n = arith.constant -3 : i8
      gpu.printf "%d %ld %.2f\\n", %n, %groups, %x : i8, index, f32"""
    run(where, launch("", body, (1, 1, 1), groups=2), "f")
    assert capfd.readouterr().out == "-3 2 1.50\n" * 2
