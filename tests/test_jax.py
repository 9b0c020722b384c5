import numpy as np
import pytest

import pymlir

jax = pytest.importorskip("jax")


def test_trees_scalars_keys_and_static_arguments(monkeypatch):
    compiled, compile = [], pymlir.compile
    monkeypatch.setattr(pymlir, "compile", lambda *given: compiled.append(1) or compile(*given))

    def step(state, count, key, unused, *, scale):
        return {"x": state["x"][:count] * scale, "key": key, "none": None}

    ours, key = pymlir.jax.jit(step, static_argnames="count"), jax.random.key(7)
    for count, scale in (2, 1.5), (2, 4.0), (3, 1.5):
        found = ours({"x": np.arange(4.0)}, count, key, (1, 2), scale=scale)
        assert isinstance(found["x"], jax.Array)
        assert found["x"].tolist() == [n * scale for n in range(count)]
        assert found["key"] == key and found["none"] is None
    assert len(compiled) == 2
    assert ours({"x": jax.numpy.ones(4)}, count=1, key=key, unused=(), scale=2)["x"].tolist() == [2]


def test_inside_a_transformation_it_is_traced():
    square = pymlir.jax.jit(target="cpu")(lambda x: x * x)
    assert pymlir.jax.jit(jax.grad(square))(3.0) == 6
    assert pymlir.jax.jit(lambda: None)() is None


def test_an_error_points_at_the_python_line():
    with pytest.raises(pymlir.MLIRError, match=r"(?s)test_jax.py:\d+.*hidden state"):
        pymlir.jax.jit(lambda x: jax.lax.rng_uniform(x, x + 1, (2,)))(1.0)
