"""Herds of ops on whole tiles. PYMLIR_RANDOM_PROGRAMS=500 tries so many random ones."""

import os
import re

import numpy as np
import pytest

from tests.codegen.processors import compiled
from tests.conversion.air.programs import program, zeros
from tests.conversion.air.random_tiles import RandomTiles
from tests.conversion.linalg_programs import compile_for
from tests.support import ROOT, refused, shared

COUNT = int(os.environ.get("PYMLIR_RANDOM_PROGRAMS", 0))
PLACES = {"cpu": 3, "simulated-sm_90a": 2, "gfx942": 2, "cuda": 24, "hip": 24}


@pytest.mark.parametrize(
    ("where", "seed"),
    [(where, n) for where, count in PLACES.items() for n in range(COUNT or count)],
)
def test_a_random_tile_program(where, seed):
    made = RandomTiles(f"{where}{seed}")
    compile_for(where, str(made)).f(*made.arguments.values())
    np.testing.assert_array_equal(made.arguments["out"], made.expected)


@pytest.mark.parametrize("where", ["cpu", "gfx942", "cuda", "hip"])
def test_mlir_airs_style_of_matmul(where):
    a, b, c = np.random.default_rng(0).integers(-3, 4, (3, 64, 64)).astype(np.float32)
    expected = c + a @ b
    text = shared("cases/herd_matmul.mlir").read_text()
    compile_for(where, text).mm(a.astype(np.float16), b.astype(np.float16), c)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("name", ["matmul", "attention"])
def test_the_examples_use_mfma_in_all_lanes_and_no_scratch(name, capsys):
    text = (ROOT / f"examples/herd_{name}.mlir").read_text()
    assembly = compiled(text, "gfx942", "isa", verbose=True)[1].decode()
    assert "v_mfma" in assembly and re.search(r"\.private_segment_fixed_size: +0\n", assembly)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("where", ["simulated-sm_90a", "cuda", "hip"])
def test_the_attention_example(where):
    text = (ROOT / "examples/herd_attention.mlir").read_text()
    text = (
        text.replace("16x2048", "1x128").replace("2048", "128").replace("16 : index", "1 : index")
    )
    q, k, v, found = np.random.default_rng(0).standard_normal((4, 1, 128, 64)).astype(np.float16)
    compile_for(where, text).attention(q, k, v, found)
    weights = np.exp(q[0].astype(float) @ k[0].T / 8)
    np.testing.assert_allclose(found[0], weights / weights.sum(1, keepdims=True) @ v[0], atol=2e-3)


def test_ptxas_gets_a_fresh_copy_of_a_factor_that_stays_in_registers():
    text = (ROOT / "examples/herd_attention.mlir").read_text()
    assert compiled(text, "sm_90a", "isa")[1].count(b"activemask") == 4  # Q's; not the weights'.


def test_a_tile_that_is_not_spread_is_explained(capsys):
    body = """air.herd tile (%pe) in (%n = %c1) {
      %t = alloc 64xi32, 2
      linalg.fill ins(%i1 : i32) outs(%t : !t)
      memref.store %i2, %t[%at]
      dma (%out[*], %t[*])
    }"""
    compiled(program(body, out=zeros(64), at=0), "gfx942", "llvm", verbose=True)
    said = "'memref.store' is not spread over the lanes of its PE: it uses a private buffer element"
    assert said in capsys.readouterr().err


def test_a_herd_asks_for_a_power_of_two_of_lanes():
    text = program("air.herd tile (%pe) in (%n = %c1) attributes {air.lanes = 48} {\n}")
    refused(text, "power of two up to 1024", "air-to-rocdl")
