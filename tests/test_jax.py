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


def test_methods_weak_types_and_gradients_of_integers():
    class Model:
        @pymlir.jax.jit(static_argnums=0)
        def step(self, rate, count):
            return rate / 2, jax.grad(lambda n: rate, allow_int=True)(count)

    rate, gradient = Model().step(3.0, 1)
    assert rate == 1.5 and (rate * jax.numpy.ones(2, "f2")).dtype == "f2"
    assert gradient.dtype == jax.dtypes.float0


def test_a_change_of_jaxs_settings_is_noticed():
    scale = [1]
    third = pymlir.jax.jit(lambda x: x * scale[0] / 3)
    assert third(1.0) == np.float32(1 / 3)
    with jax.enable_x64():
        assert third(1.0).item() == 1 / 3
    scale[0] = 6
    jax.clear_caches()
    assert third(1.0) == 2


def test_a_long_constant_of_booleans():
    mask = np.arange(300) % 7 == 0
    assert pymlir.jax.jit(lambda x: x * mask)(np.int32(2)).tolist() == (2 * mask).tolist()


def test_static_arguments_that_are_equal_but_of_other_types():
    times = pymlir.jax.jit(lambda x, n: x * n, static_argnums=1)
    assert [times(np.int32(3), n).dtype for n in (2, 2.0)] == ["i4", "f4"]
