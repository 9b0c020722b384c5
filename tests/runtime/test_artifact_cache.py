"""A program from the cache behaves as a new one, and repeated layers are compiled once."""

import numpy as np
import pytest

import pymlir
from pymlir.driver import cache, flow
from pymlir.ir import Source
from pymlir.ir.diagnostics import emit, handle_diagnostics
from pymlir.runtime import native

TEXT = """
func.func @f(%x: memref<?xi32>, %n: index) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%i, %j, %k) in (%a = %n, %b = %c1, %c = %c1)
             threads(%l, %m, %o) in (%d = %c1, %e = %c1, %g = %c1) {
    %v = arith.constant 7 : i32
    memref.store %v, %x[%i] : memref<?xi32>  // the store
    gpu.terminator
  }
  return
}"""


@pytest.fixture
def compile_anew():
    """Not here."""


@pytest.fixture(autouse=True)
def compilations(tmp_path, monkeypatch):
    monkeypatch.setenv("PYMLIR_CACHE_DIR", str(tmp_path))
    made, compile = [], flow.compile

    def counted(module, *rest):
        made.append(emit("warning", "slow", module.site))
        return compile(module, *rest)

    monkeypatch.setattr(flow, "compile", counted)
    return made


def filled(program, count=3):
    pymlir.compile(program).f(x := np.zeros(3, np.int32), count)
    return x.tolist()


@pytest.mark.parametrize("given", [str, pymlir.parse])
def test_results_errors_and_warnings_are_those_of_the_first_time(given, compilations):
    with handle_diagnostics((warnings := []).append):
        assert filled(given(TEXT)) == filled(given(TEXT)) == [7] * 3
    assert [each.message for each in warnings] == ["slow"] * 2
    with pytest.raises(pymlir.MLIRError, match=r"(?s):7:5: error: .*// the store"):
        filled(given(TEXT), 4)
    assert len(compilations) == 1


def test_all_that_matters_is_in_the_key(compilations, monkeypatch):
    module = pymlir.parse(TEXT)
    assert filled(module) == [7] * 3
    list(module.walk("arith.constant"))[1].value = pymlir.ir.IntegerAttr(8, pymlir.ir.i32)
    assert filled(module) == [8] * 3
    pymlir.compile(module, check=False)
    filled(TEXT)
    with pytest.raises(pymlir.MLIRError, match=r"other\.mlir:7"):
        filled(Source(TEXT, "other.mlir"), 4)
    monkeypatch.setattr(cache, "_own_files", lambda: [("changed.py", 1, 1)])
    filled(TEXT)
    assert len(compilations) == 6


def test_a_block_size_that_comes_at_run_time():
    text = (
        TEXT.replace("%a = %n", "%a = %c1").replace("%d = %c1", "%d = %n").replace("[%i]", "[%l]")
    )
    assert [filled(text, 2), filled(text, 3)] == [[7, 7, 0], [7, 7, 7]]


def test_the_oldest_entries_go(tmp_path, monkeypatch):
    monkeypatch.setattr(pymlir._cache, "_MOST_BYTES", 1000)
    for number in range(20):
        pymlir._cache.write("kind", b"%d" % number, bytes(200))
    assert len(list((tmp_path / "kind").iterdir())) == 4


def test_repeated_layers_share_their_code(monkeypatch):
    def products(layers, size):
        type = f"tensor<{size}x{size}xi32>"
        steps = [
            f"%x{n + 1} = stablehlo.dot %x{n}, %w : ({type}, {type}) -> {type}"
            for n in range(layers)
        ]
        text = f"""func.func @f(%x0: {type}, %w: {type}) -> {type} {{
          {" ".join(steps)} return %x{layers} : {type} }}"""
        counts.clear()
        x, w = np.random.default_rng(0).integers(-2, 3, (2, size, size), np.int32)
        np.testing.assert_array_equal(
            pymlir.compile(text).f(x, w), x @ np.linalg.matrix_power(w, layers)
        )
        return sum(counts)

    counts, compile = [], native.machine_code
    monkeypatch.setattr(
        "pymlir.runtime.native.machine_code",
        lambda ir: counts.append(ir.count(" mul <")) or compile(ir),
    )
    for size in 32, 256:
        assert 0 < products(8, size) <= 3 * products(1, size)
