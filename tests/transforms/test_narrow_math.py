import math

import numpy as np
import pytest

import pymlir
from tests.codegen.processors import device
from tests.linalg_writer import ELEMENTS

EXACT = {"exp": np.exp, "tanh": np.tanh, "erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc)}  # fmt: skip


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("target", ["cpu", "cuda", "hip"])
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_every_result_is_within_an_ulp(element, target):
    device(target)
    m, dtype = f"memref<65536x{element}>", ELEMENTS[element]
    maps = [
        f"""linalg.map ins(%x : {m}) outs(%{name} : {m}) (%a: {element}, %old: {element}) {{
          %b = math.{name} %a : {element}
          linalg.yield %b : {element} }}"""
        for name in EXACT
    ]
    head = ", ".join(f"%{name}: {m}" for name in ("x", *EXACT))
    module = pymlir.parse(f"func.func @f({head}) {{ {' '.join(maps)} return }}")
    x, results = np.arange(65536, dtype="u2").view(dtype), np.zeros((4, 65536), dtype)
    pymlir.compile(module.run("gpu-narrow-math") if target == "cpu" else module, target).f(
        x, *results
    )
    for found, exact in zip(results, EXACT.values(), strict=True):
        wanted = exact(x.astype(float)).astype(dtype)
        steps = abs(found.view("u2").astype(int) - wanted.view("u2"))
        assert (np.isnan(found) == np.isnan(wanted)).all()
        assert steps[~np.isnan(wanted)].max() <= 1 and steps[~np.isnan(wanted)].mean() < 0.05


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_a_quotient_that_is_narrowed_on_nvidia(element):
    device("cuda")
    wide, narrow = "tensor<?xf32>", f"tensor<?x{element}>"
    text = f"""func.func @f(%a: {wide}, %b: {wide}) -> {narrow} {{
      %q = arith.divf %a, %b : {wide}
      %r = arith.truncf %q : {wide} to {narrow}
      return %r : {narrow} }}"""
    a, b = np.random.default_rng(0).integers(0, 2**32, (2, 1 << 20), "u4").view("f4")
    edges = np.float32([0, -0.0, 1, -3, np.inf, -np.inf, np.nan, 1e-45, 1e-39, 3e38])
    a[:100], b[:100] = np.repeat(edges, 10), np.tile(edges, 10)
    found, wanted = pymlir.compile(text, "cuda").f(a, b), (a / b).astype(ELEMENTS[element])
    assert ((found.view("u2") == wanted.view("u2")) | np.isnan(found) & np.isnan(wanted)).all()
