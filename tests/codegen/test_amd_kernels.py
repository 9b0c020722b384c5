"""Everyday kernels on AMD's chips: their assembly at full size, and their values at a small one."""

import re

import numpy as np
import pytest

import pymlir
from pymlir.chips import find_chip
from pymlir.driver.options import Options
from pymlir.ir.diagnostics import handle_diagnostics
from pymlir.runtime.program import compile_program
from tests.codegen.processors import compiled, emulator, launch, lld
from tests.conversion.linalg_programs import Emulated, Simulated, compile_for
from tests.linalg_writer import Writer
from tests.support import IS_LONG


def matmul(element, m, n, k):
    p = Writer()
    a, b = p.input(m, k, element=element), p.input(k, n, element=element)
    return p.output(p.sum("mk,kn->mn", a, b))


def matvec(m, k):
    p = Writer()
    return p.output(p.sum("mk,k->m", p.input(m, k), p.input(k)))


def dense_layer(m, n, k):
    p = Writer()
    x, w, bias = [p.input(*shape, element="f16") for shape in ((m, k), (k, n), [n])]
    y = p.sum("mk,kn->mn", x, w)
    return p.output(p.map("ij,j->ij", y, bias, body=lambda a, b: np.maximum(a + b, 0)))


def softmax(rows, width):
    p = Writer()
    return p.output(p.softmax(p.input(rows, width), "ij"))


def rms_norm(rows, width):
    p = Writer()
    x, gain = p.input(rows, width), p.input(width)
    squares = p.sum("ij->i", x, body=lambda a: a * a)
    return p.output(
        p.map("ij,i,j->ij", x, squares, gain, body=lambda a, s, g: a / np.sqrt(s / width) * g)
    )


def whole_sum(rows, width):
    p = Writer()
    return p.output(p.sum("ij->", p.input(rows, width), body=np.absolute))


def convolution(batch, side, channels, filters):
    p = Writer()
    x = p.input(batch, side + 2, side + 2, channels, element="f16")
    w = p.input(3, 3, channels, filters, element="f16")
    return p.output(p.sum("n(h+r)(w+s)c,rscf->nhwf", x, w, h=side, w=side))


def attention(heads, length, width):
    p = Writer()
    q, k, v = [p.input(heads, length, width, element="f16", scale=0.4) for _ in range(3)]
    weights = p.softmax(p.sum("bmk,bnk->bmn", q, k, element="f32"), "bmn", "f16")
    return p.output(p.sum("bmn,bnd->bmd", weights, v))


def add(size):
    p = Writer()
    return p.output(p.map("i,i->i", p.input(size), p.input(size), body=np.add))


KERNELS = {  # Each at its full size, and at a small one.
    "matmul f32": (matmul("f32", 4096, 4096, 4096), matmul("f32", 128, 136, 48)),
    "matmul f16": (matmul("f16", 4096, 4096, 4096), matmul("f16", 136, 128, 104)),
    "small matmul f16": (matmul("f16", 512, 512, 512), matmul("f16", 64, 64, 192)),
    "skinny matmul f16": (matmul("f16", 16, 4096, 4096), matmul("f16", 16, 32, 384)),
    "long matmul f32": (matmul("f32", 128, 128, 65536), matmul("f32", 16, 16, 2048)),
    "matvec": (matvec(8192, 8192), matvec(5, 8192)),
    "dense layer f16": (dense_layer(4096, 4096, 1024), dense_layer(128, 128, 96)),
    "softmax": (softmax(8192, 4096), softmax(3, 4096)),
    "rms norm": (rms_norm(8192, 4096), rms_norm(3, 4096)),
    "sum": (whole_sum(2048, 2048), whole_sum(64, 2048)),
    "convolution f16": (convolution(32, 56, 64, 128), convolution(2, 7, 32, 32)),
    "attention f16": (attention(32, 2048, 64), attention(1, 192, 64)),
    "add": (add(1024), add(1024)),
}
CHIPS = ["gfx942", "gfx950", "gfx1100", "gfx1201"]
EVERY = [(chip, name) for chip in CHIPS for name in KERNELS]
SLOW = pytest.mark.skipif(not IS_LONG, reason="slow in the emulator; set PYMLIR_LONG_TESTS")


def assembly(program, chip, **options):
    return compiled(str(program), chip, "isa", fp_contract=True, **options)[1].decode()


def check(program, chip, device=Emulated, **options):
    if device is Emulated:
        emulator()
    arrays = program.arrays()
    options = Options(find_chip(chip), "program", fp_contract=True, **options)
    compile_program(pymlir.parse(str(program)), device(chip), options).f(*arrays)
    (output,), found = program.outputs, arrays[-1].astype(float)
    tolerance = 3e-3 if output.element == "f16" else 1e-5
    np.testing.assert_allclose(found, output.wide, atol=tolerance * np.abs(output.wide).max())


@pytest.mark.parametrize(("chip", "name"), EVERY if IS_LONG else EVERY[1:26:5])
def test_no_scratch_and_matrix_cores(chip, name):
    text = assembly(KERNELS[name][0], chip)
    assert set(re.findall(r"\.private_segment_fixed_size: +(\d+)", text)) == {"0"}
    assert "f16" not in name or ("v_mfma_f32" if "gfx9" in chip else "v_wmma_f32") in text


@pytest.mark.parametrize(("chip", "name"), EVERY if IS_LONG else [("gfx942", "rms norm")])
def test_values_in_the_emulator(chip, name):
    check(KERNELS[name][1], chip)


LARGE_TILES = {
    "matmul f32": "128x128x16-lanes256-stages2-split1",
    "matmul f16": "128x128x32-lanes256-stages2-split1",
    "dense layer f16": "128x128x32-lanes256-stages2-split1-mfma32",
    "convolution f16": "128x128x32-lanes256-stages2-split1",
    "attention f16": "128x64x64-lanes256-stages2-split1-mfma32",
}


@SLOW
@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("name", LARGE_TILES)
def test_the_tiles_of_a_full_size_in_the_emulator(chip, name):
    check(KERNELS[name][1], chip, schedules=(LARGE_TILES[name],))


def test_gfx950_loads_straight_to_lds_while_it_multiplies():
    text = assembly(KERNELS["matmul f16"][0], "gfx950")
    assert re.search(r"buffer_load_dwordx4 .* lds\n", text) and "ds_write" not in text
    assert all("s_barrier" in rest[:40] for rest in text.split("vmcnt(0)")[1:])


def test_edges_take_no_branch_and_two_work_groups_fit():
    text = assembly(matmul("f16", 4000, 4000, 1000), "gfx942")
    assert "buffer_load_dwordx4" in text and "global_load" not in text
    assert int(re.search(r"LDSByteSize: (\d+)", text)[1]) <= 32 * 1024


def test_a_schedule_names_the_mfma():
    schedules = (LARGE_TILES["dense layer f16"],)
    assert "v_mfma_f32_32x32x8" in assembly(KERNELS["matmul f16"][0], "gfx942", schedules=schedules)


@pytest.mark.parametrize(
    ("chip", "format"), [("gfx942", "binary"), ("gfx1100", "isa"), ("sm_80", "isa")]
)
def test_a_buffer_in_scratch_is_a_warning(chip, format):
    lld()
    body = """%n = memref.load %places[%t] : memref<64xindex>
      %table = memref.alloca() : memref<900xindex>
      memref.store %t, %table[%n] : memref<900xindex>
      %found = memref.load %table[%t] : memref<900xindex>
      memref.store %found, %places[%t] : memref<64xindex>"""
    text, found = launch("%places: memref<64xindex>", body), []
    with handle_diagnostics(found.append):
        compiled(text, chip, format)
        compiled(text.replace("%table[%n]", "%table[%t]"), chip, format)
    (warning,) = found
    assert "this buffer of 7200 bytes is not in registers" in warning.message
    assert "%table =" in text.splitlines()[warning.position.line - 1]


@pytest.mark.parametrize("seed", range(40 if IS_LONG else 1))
def test_random_products_with_direct_copies_on_the_cpu(seed):
    """Rows are whole vectors long, but the tiles overhang."""
    random, p = np.random.default_rng(seed), Writer()
    sizes = dict(zip("mnk", 8 * random.integers([2, 2, 9], [12, 12, 24]), strict=True))
    sides = [random.choice(each) for each in (["mk", "km"], ["kn", "nk"])]
    element, depth = [("f16", 32), ("f32", 16), ("f16", 64)][seed % 3]
    factors = [p.input(*map(sizes.get, side), element=element) for side in sides]
    p.output(p.sum(f"{sides[0]},{sides[1]}->mn", *factors))
    (rows, columns), lanes = random.choice([32, 64], 2), random.choice([64, 128])
    schedule = f"{rows}x{columns}x{depth}-lanes{lanes}-stages2-split1-mfma{16 << seed % 2}"
    assert " lds\n" in assembly(p, "gfx950", schedules=(schedule,))
    check(p, "gfx950", Simulated, schedules=(schedule,))


@SLOW
@pytest.mark.parametrize("chip", ["gfx942", "gfx950"])
def test_a_jax_program_of_several_kernels(chip):
    jax = pytest.importorskip("jax")

    def loss(w, x):
        return jax.nn.log_softmax(jax.nn.relu(x @ w) @ w.T)[:, 0].mean()

    w, x = np.random.default_rng(0).standard_normal((2, 32, 32), np.float32) / 4
    gradient = jax.jit(jax.grad(loss))
    found = compile_for(chip, gradient.lower(w, x).as_text()).main(w, x)
    np.testing.assert_allclose(found, gradient(w, x), atol=1e-5)


def test_a_uniform_assertion_before_a_loop_compiles_for_rdna3():
    text = """module attributes {gpu.container_module} { gpu.module @m {
      gpu.func @k(%a: memref<64xindex>, %n: index, %most: index) kernel {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %fits = arith.cmpi slt, %n, %most : index
        cf.assert %fits, "too many"
        scf.for %i = %c0 to %n step %c1 { memref.store %n, %a[%i] : memref<64xindex> }
        gpu.return
      }}}"""
    lld()
    assert compiled(text, "gfx1100")[1].startswith(b"\x7fELF")
    assembly = compiled(text, "gfx1100", "isa")[1]
    assert b"s_trap 2" in assembly and b".amdhsa_uses_dynamic_stack 0" in assembly
