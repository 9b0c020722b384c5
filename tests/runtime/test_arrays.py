"""Arrays of other kinds than NumPy's, and who owns a result; on the CPU."""

import array
import copy
import gc
import weakref

import ml_dtypes
import numpy as np
import pytest

import pymlir
from pymlir.opencl import Program
from pymlir.runtime.device import open_device
from pymlir.runtime.views import contiguous_copy, view_of
from tests.codegen.processors import launch

M, T = "memref<?xf32>", "{pymlir.tensor}"
STRIDED = "memref<?xf32, strided<[?], offset: ?>>"
TEXT = f"""
memref.global "private" @kept : memref<{M}> = uninitialized
memref.global "private" @table : memref<2xf32> = dense<[1.0, 2.0]>
func.func @add(%a: {M}, %b: {M}, %c: {M}) {{
  linalg.add ins(%a, %b : {M}, {M}) outs(%c : {M})
  return
}}
func.func @copy(%a: {M} {T}) -> ({M} {T}) {{
  %zero = arith.constant 0 : index
  %n = memref.dim %a, %zero : {M}
  %new = memref.alloc(%n) : {M}
  memref.copy %a, %new : {M} to {M}
  return %new : {M}
}}
func.func @first(%a: memref<f32> {T}) -> f32 {{
  %x = memref.load %a[] : memref<f32>
  return %x : f32
}}
func.func @new(%n: index, %m: index) -> memref<?x?xf32> {{
  %new = memref.alloc(%n, %m) : memref<?x?xf32>
  return %new : memref<?x?xf32>
}}
func.func @keep(%a: {M}) -> {M} {{
  %new = call @copy(%a) : ({M}) -> {M}
  %slot = memref.get_global @kept : memref<{M}>
  memref.store %new, %slot[] : memref<{M}>
  return %new : {M}
}}
func.func @again() -> {M} {{
  %slot = memref.get_global @kept : memref<{M}>
  %old = memref.load %slot[] : memref<{M}>
  return %old : {M}
}}
func.func @several(%a: {M}) -> ({M}, {M}, {M}, memref<2xf32>) {{
  %new = call @copy(%a) : ({M}) -> {M}
  %table = memref.get_global @table : memref<2xf32>
  return %a, %new, %new, %table : {M}, {M}, {M}, memref<2xf32>
}}
func.func @consume(%a: {M}, %n: index) -> {M} {{
  %longer = memref.realloc %a(%n) : {M} to {M}
  memref.dealloc %a : {M}
  return %longer : {M}
}}
func.func @accumulate(%a: {M}, %sum: {STRIDED}) {{
  linalg.add ins(%a, %sum : {M}, {STRIDED}) outs(%sum : {STRIDED})
  return
}}
func.func @scalars(%a: i8, %b: f16, %c: i1) -> (i8, f16, i1) {{ return %a, %b, %c : i8, f16, i1 }}
"""
X = np.arange(8, dtype=np.float32)


@pytest.fixture(scope="module")
def program():
    return pymlir.compile(TEXT)


class Shared:
    """An array that has DLPack and nothing else, in its first form."""

    def __init__(self, inner, device=None):
        self.inner, self.device = inner, device or inner.__dlpack_device__()

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):
        return self.inner.__dlpack__(stream=stream)


def test_dlpack_and_the_buffer_protocol_are_used_in_place(program):
    out, plain = np.zeros_like(X), array.array("f", X)
    program.add(Shared(X), plain, Shared(out))
    program.add(memoryview(X.tobytes()).cast("f"), out, plain)
    assert (out == 2 * X).all() and plain.tolist() == (3 * X).tolist()
    with pytest.raises(pymlir.MLIRError, match="argument 1 .* on the host, not on cuda:1"):
        program.add(Shared(X, (2, 1)), X, out)


def test_jax_arrays_are_read_and_never_written(program):
    given = pytest.importorskip("jax.numpy").asarray(X)
    assert (program.copy(given) == X).all()
    with pytest.raises(pymlir.MLIRError, match="read-only"):
        program.add(X, X, given)


def test_a_jax_array_is_not_taken_for_one_that_had_its_id(program):
    jnp = pytest.importorskip("jax.numpy")
    for length in range(1, 20):
        given = jnp.asarray(wanted := np.arange(length, dtype=np.float32))
        for _ in range(2):
            np.testing.assert_array_equal(program.copy(given), wanted)
        del given


def test_jax_is_asked_again_only_once_its_array_was_let_go():
    given, queue = pytest.importorskip("jax.numpy").asarray(X), open_device("cpu").queue()
    pending = view_of(given, queue)
    assert view_of(given, queue).owner is pending.owner
    loan = weakref.ref(pending.owner)
    del pending
    assert loan() is None
    pending = view_of(given, queue)
    given.delete()
    with pytest.raises(pymlir.MLIRError, match="deleted"):
        view_of(given, queue)
    assert (contiguous_copy(pending).owner == X).all()


def test_opencl_takes_the_same_arrays():
    kernel = Program("kernel void k(global float *x) { x[get_global_id(0)] *= 2; }").build().k
    doubled = pymlir.to_device(X, "cpu")
    for given in (doubled, doubled, Shared(doubled)):
        kernel(8, None, given)
    assert (doubled.numpy() == 8 * X).all()


def test_aligned_and_other_rows_may_take_turns():
    negate = pymlir.compile("""func.func @f(%x: memref<7xf32>) {
      %one = arith.constant 1 : index
      %seven = arith.constant 7 : index
      gpu.launch blocks(%a, %b, %c) in (%d = %one, %e = %one, %f = %one)
          threads(%i, %j, %k) in (%l = %seven, %m = %one, %n = %one) {
        %old = memref.load %x[%i] : memref<7xf32>
        %new = arith.negf %old : f32
        memref.store %new, %x[%i] : memref<7xf32>
        gpu.terminator
      }
      return }""").f
    rows = np.arange(63, dtype=np.float32).reshape(9, 7)
    for row in rows:
        negate(row)
    assert (rows.ravel() == -np.arange(63)).all()


def test_a_call_that_differs_from_the_last_is_checked_in_full(program):
    out, frozen = np.zeros_like(X), np.frombuffer(bytes(32), np.float32)
    crooked = np.zeros(33, np.uint8)[1:].view(np.float32)
    for wrong in (frozen, crooked, np.zeros(16, np.float32)[::2], out.astype(int), out[None], [0]):
        program.add(X, X, out), program.add(X, frozen, out)
        with pytest.raises(pymlir.MLIRError, match="argument 3"):
            program.add(X, X, wrong)
    assert (out == X).all()
    for _ in range(2):
        assert program.scalars(-128, 0.1, True) == (-128, np.float16(0.1), True)
        assert program.scalars(255, 1e9, False) == (-1, np.inf, False)
        with pytest.raises(pymlir.MLIRError, match="does not fit"):
            program.scalars(256, 0.0, True)


def test_what_was_a_tensor_may_be_any_array_of_its_shape(program):
    assert (program.copy(X[::-2]) == X[::-2]).all()
    assert (program.first(1.5), program.first(np.float32(2)), program.first(X[3, ...])) == (
        1.5,
        2,
        3,
    )
    with pytest.raises(pymlir.MLIRError, match="expected dtype float32"):
        program.copy(np.arange(8)[::2])


def test_a_result_is_freed_only_if_the_call_owns_it(program):
    program.keep(X)
    for _ in range(20):
        program.copy(X + 1)
        assert (program.again() == X).all()
    for _ in range(3):
        results = program.several(given := X.copy())
        assert [each.tolist() for each in results] == [X.tolist()] * 3 + [[1, 2]]
        for number, each in enumerate(results):
            each.fill(number)
        assert (given == X).all() and [each[0] for each in results] == [0, 1, 2, 3]


def test_the_callers_array_is_never_freed(program):
    for _ in range(3):
        longer = program.consume(given := X.copy(), 100)
        X.copy().fill(-1)
        assert (longer[:8] == X).all() and (given == X).all()


def test_a_written_array_may_not_repeat_its_elements(program):
    program.accumulate(X, (spread := np.zeros(16, np.float32))[::-2])
    assert (spread[::-2] == X).all()
    with pytest.raises(pymlir.MLIRError, match="elements share memory"):
        program.accumulate(X, np.lib.stride_tricks.as_strided(spread, (8,), (0,)))


def test_copies_of_arrays_and_programs_own_what_they_hold(program):
    given = pymlir.to_device(X, "cpu")
    twin, same = copy.deepcopy((given, program))
    same.add(X, X, twin)
    assert (given.numpy() == X).all() and (twin.numpy() == 2 * X).all()


def test_a_failed_allocation_says_so(program):
    with pytest.raises(pymlir.MLIRError, match="cannot allocate"):
        pymlir.empty((2**40, 2**40), target="cpu")
    with pytest.raises(pymlir.MLIRError, match=r"cannot allocate .* out of memory\n.*memref.alloc"):
        program.new(2**30, 2**29)
    for sizes in ((-1, 1), (2**32, 2**32)):
        with pytest.raises(pymlir.MLIRError, match="negative or too large"):
            program.new(*sizes)
    assert program.new(3, 0).shape == (3, 0)


def test_arrays_come_out_where_they_went_in(program):
    for _ in range(2):
        result = program.copy(pymlir.to_device(X, "cpu"))
        assert isinstance(result, pymlir.Array) and (result.numpy() == X).all()
    seen, kept = np.from_dlpack(result), weakref.ref(result)
    program.add(X, X, result)
    del result
    gc.collect()
    program.copy(pymlir.to_device(X, "cpu"))
    assert kept() is None and (seen == 2 * X).all()


@pytest.mark.parametrize(
    "dtype", [bool, np.uint8, np.complex64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
)
def test_every_dtype_survives_dlpack(dtype):
    for values in (X.astype(dtype).reshape(2, 4).T, np.ones((), dtype), np.ones((0, 2), dtype)):
        back = pymlir.to_device(Shared(pymlir.to_device(values, "cpu")), "cpu").numpy()
        assert (back.dtype, back.shape, back.tolist()) == (
            values.dtype,
            values.shape,
            values.tolist(),
        )


def test_a_profile_is_a_table_of_kernels():
    text = launch(
        f"%a: {M}", f"%x = arith.constant 1.0 : f32\nmemref.store %x, %a[%t] : {M}", (8, 1, 1)
    )
    out = np.zeros_like(X)
    profile = pymlir.compile(pymlir.Source(text, "<a>.mlir")).f.profile(out)
    ((name, location, launches, time, grid, block, *_),) = profile
    assert (name, location, launches, grid, block) == (
        "f_kernel",
        "<a>.mlir:9",
        1,
        (1, 1, 1),
        (8, 1, 1),
    )
    assert out.all() and time > 0 and "8x1x1" in str(profile)
    assert "<td>&lt;a&gt;.mlir:9</td>" in profile._repr_html_()
