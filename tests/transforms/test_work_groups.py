"""Loops of small ops on tensors run in one work-group. PYMLIR_TENSOR_SEEDS=200 tries more."""

import os

import numpy as np
import pytest

import pymlir
from pymlir.transforms.offload import work_groups
from tests.conversion.linalg_programs import compile_for
from tests.transforms.random_tensors import Program
from tests.transforms.test_bufferization import FIRST, SECOND
from tests.transforms.test_placement import outlined

jax = pytest.importorskip("jax")

from jax import lax  # noqa: E402
from jax import numpy as jnp  # noqa: E402

import pymlir.jax  # noqa: E402
from tests.conversion.jax_programs import f, i  # noqa: E402

PLACES = ["simulated-sm_90a", "gfx942", "cuda", "hip"]
SEEDS = int(os.environ.get("PYMLIR_TENSOR_SEEDS", 3))


def power_iteration(a, x):
    def step(state):
        y = a @ state[0]
        y = lax.cond(y[0] < 0, lambda: -y, lambda: y) / jnp.linalg.norm(y)
        return y, abs(y - state[0]).max() > 1e-6

    return lax.while_loop(lambda state: state[1], step, (x, True))[0]


def shuffled_totals(x, places):
    def step(row, place):
        row = jnp.roll(row, 1).at[place].add(row.argmax().astype(row.dtype))
        return row, row.sum()

    return lax.scan(step, x, places)


PROGRAMS = {
    "a test of the data, and a branch": (power_iteration, abs(f(20, 20)), f(20)),
    "a scan with a scatter": (shuffled_totals, i(0, 99, 100), i(0, 100, 4)),
    "the rows of a panel": (lambda x: jnp.linalg.cholesky(x + x.T + 80 * jnp.eye(80)), f(80, 80)),
    "more than shared memory holds": (
        lambda x: lax.fori_loop(0, 2, lambda _, x: x[::-1] + x.sum(0), x),
        i(0, 9, 80, 80, dtype="i8"),
    ),
}


def places_of_loops(text):
    _, told = outlined(text, verbose=True)
    return {each.split("' ")[1].split(":")[0] for each in told if "on the schedule" not in each}


@pytest.mark.parametrize("where", PLACES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_loop_of_small_steps_is_one_kernel(name, where):
    function, *arguments = PROGRAMS[name]
    with jax.enable_x64():
        text, wanted = pymlir.jax.jit(function).lower(*arguments), jax.jit(function)(*arguments)
    found = compile_for(where, text).main(*arguments)
    assert places_of_loops(text) == {"runs in one work-group"}
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5, rtol=1e-5)


def test_large_steps_stay_kernels_of_their_own():
    text = pymlir.jax.jit(power_iteration).lower(f(300, 300), f(300))
    assert places_of_loops(text) == {"waits for the GPU"}
    text = pymlir.jax.jit(lambda x: lax.fori_loop(0, 3, lambda _, x: x.cumsum(), x)).lower(f(256))
    assert places_of_loops(text) == set()


def row_sums(rows, terms):
    """Adds up `rows` rows at a time, `%n` times."""
    part, sums = f"tensor<{rows}x{terms}xf16>", f"tensor<{rows}xf16>"
    return f"""func.func @f(%x: tensor<4x{terms}xf16>, %start: {sums}, %n: index) -> {sums} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %start) -> {sums} {{
        %p = tensor.extract_slice %x[%i, 0] [{rows}, {terms}] [1, 1] : tensor<4x{terms}xf16> to {part}
        %t = linalg.reduce {{ arith.addf }} ins(%p : {part}) outs(%s : {sums}) dimensions = [1]
        scf.yield %t : {sums}
      }}
      return %r : {sums}
    }}"""


@pytest.mark.parametrize(("rows", "terms"), [(1, 8), (3, 100)])
def test_sums_of_halves_are_made_in_singles(rows, terms):
    x, start = np.ones((4, terms), "f2"), np.full(rows, 2048, "f2")
    found = compile_for("simulated-sm_90a", row_sums(rows, terms)).f(x, start, 2)
    assert found.tolist() == [2048 + 2 * terms] * rows


def test_the_host_tests_the_bounds_of_a_kernels_loop():
    text, arguments = row_sums(3, 100), (np.ones((4, 100), "f2"), np.zeros(3, "f2"))
    assert places_of_loops(text) == {"runs in one work-group"}
    with pytest.raises(pymlir.MLIRError, match=r":6:.*index 0 is 4, and the size is 4"):
        compile_for("simulated-sm_90a", text).f(*arguments, 3)


@pytest.mark.parametrize("where", ["simulated-sm_90a", "cuda", "hip"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_loops(seed, where, monkeypatch):
    monkeypatch.setattr(work_groups, "_TINY", 0)  # Their tensors would fit one thread.
    program = Program(seed, dynamic=seed % 4 == 3, length=6)
    function = compile_for(where, program.text).f
    for flag in (False, True):
        wanted = program.run(FIRST, SECOND, flag)
        np.testing.assert_array_equal(function(FIRST, SECOND, flag), wanted)
