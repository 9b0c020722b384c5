"""Runs lowered memref ops, views expanded, against NumPy."""

import numpy as np
import pytest

import pymlir
from tests.support import opt, refused, upstream_opt

PASSES = "expand-strided-metadata", "lower-affine", "convert-scf-to-cf", "finalize-memref-to-llvm"
CUBE = "memref<4x?x6xf32>"
FLAT = "memref<?xf32>"
ANY = "memref<?x?xf32, strided<[?, ?], offset: ?>>"

# Each makes the matrix %v of the cube %m, with %n = 2.
VIEWS = {
    "subview": (
        f"%v = memref.subview %m[1, %n, 1] [3, 1, %n] [1, 1, %n] : {CUBE} to memref<3x?xf32, strided<[?, ?], offset: ?>>",
        lambda m: m[1:4, 2, 1:5:2],
    ),
    "trailing unit dropped": (
        f"""%t = memref.cast %m : {CUBE} to memref<4x?x6xf32, strided<[?, ?, ?]>>
        %v = memref.subview %t[1, 0, 2] [1, 3, 1] [1, 1, 1] : memref<4x?x6xf32, strided<[?, ?, ?]>> to memref<1x3xf32, strided<[?, ?], offset: ?>>""",
        lambda m: m[1:2, :3, 2],
    ),
    "collapse": (
        f"%v = memref.collapse_shape %m [[0, 1], [2]] : {CUBE} into memref<?x6xf32>",
        lambda m: m.reshape(-1, 6),
    ),
    "collapse over a dynamic unit": (
        f"""%s = memref.subview %m[0, 3, 0] [4, %c1, 6] [1, 1, 1] : {CUBE} to memref<4x?x6xf32, strided<[?, 6, 1], offset: 18>>
        %v = memref.collapse_shape %s [[0, 1], [2]] : memref<4x?x6xf32, strided<[?, 6, 1], offset: 18>> into memref<?x6xf32, strided<[?, 1], offset: 18>>""",
        lambda m: m[:, 3],
    ),
    "expand": (
        f"""%s = memref.subview %m[0, 1, 2] [4, 1, 1] [1, 1, 1] : {CUBE} to memref<4xf32, strided<[?], offset: 8>>
        %d = memref.cast %s : memref<4xf32, strided<[?], offset: 8>> to memref<?xf32, strided<[?], offset: 8>>
        %v = memref.expand_shape %d [[0, 1]] output_shape [%n, %n] : memref<?xf32, strided<[?], offset: 8>> into memref<?x?xf32, strided<[?, ?], offset: 8>>""",
        lambda m: m[:, 1, 2].reshape(2, 2),
    ),
    "transpose": (
        f"""%s = memref.collapse_shape %m [[0], [1, 2]] : {CUBE} into memref<4x?xf32>
        %v = memref.transpose %s (i, j) -> (j, i) : memref<4x?xf32> to memref<?x4xf32, strided<[1, ?]>>""",
        lambda m: m.reshape(4, -1).T,
    ),
    "reinterpret unranked": (
        f"""%u = memref.cast %m : {CUBE} to memref<*xf32>
        %far = memref.memory_space_cast %u : memref<*xf32> to memref<*xf32, 1>
        %near = memref.memory_space_cast %far : memref<*xf32, 1> to memref<*xf32>
        %rank = memref.rank %near : memref<*xf32>
        %size = memref.dim %near, %n : memref<*xf32>
        %v = memref.reinterpret_cast %near to offset: [%rank], sizes: [%size, 2], strides: [%n, 30] : memref<*xf32> to memref<?x2xf32, strided<[?, 30], offset: ?>>""",
        lambda m: m.reshape(-1)[3 + 2 * np.arange(6)[:, None] + [0, 30]],
    ),
    "reshape": (
        f"""%shape = memref.get_global @shape : memref<2xi32>
        %v = memref.reshape %m(%shape) : ({CUBE}, memref<2xi32>) -> memref<?x?xf32>""",
        lambda m: m.reshape(15, 8),
    ),
    "reshape unranked": (
        f"""%fixed = memref.get_global @shape : memref<2xi32>
        %shape = memref.cast %fixed : memref<2xi32> to memref<?xi32>
        %u = memref.reshape %m(%shape) : ({CUBE}, memref<?xi32>) -> memref<*xf32>
        %v = memref.cast %u : memref<*xf32> to memref<?x?xf32>""",
        lambda m: m.reshape(15, 8),
    ),
}  # fmt: skip


def copying(view):
    type = view.rpartition(" to " if " into " not in view.splitlines()[-1] else " into ")[2]
    type = view.rpartition("-> ")[2] if "memref.reshape" in view.splitlines()[-1] else type
    return f"""
    memref.global "private" constant @shape : memref<2xi32> = dense<[15, 8]>
    func.func @take(%m: {CUBE}, %n: index, %c1: index) -> memref<?x?xf32> {{
      %c0 = arith.constant 0 : index
      {view}
      %any = memref.cast %v : {type} to {ANY}
      %rows = memref.dim %any, %c0 : {ANY}
      %columns = memref.dim %any, %c1 : {ANY}
      %copy = memref.alloc(%rows, %columns) : memref<?x?xf32>
      memref.copy %any, %copy : {ANY} to memref<?x?xf32>
      return %copy : memref<?x?xf32>
    }}"""


@pytest.mark.parametrize("name", VIEWS)
def test_views_show_what_numpys_do(name):
    view, expected = VIEWS[name]
    cube = np.arange(120, dtype=np.float32).reshape(4, 5, 6)
    np.testing.assert_array_equal(pymlir.compile(copying(view)).take(cube, 2, 1), expected(cube))


def test_no_memref_op_is_left_and_upstream_accepts_the_result():
    for view, _ in VIEWS.values():
        lowered = upstream_opt(opt(copying(view), *PASSES))
        assert "memref." not in lowered


def test_buffers_are_aligned_viewed_grown_and_freed():
    program = pymlir.compile("""
    memref.global "private" @calls : memref<i32> = dense<40>
    memref.global "private" @spare : memref<2xi32> = uninitialized
    func.func @f(%out: memref<3xf32>, %n: index) -> (index, i32) {
      %c4 = arith.constant 4 : index
      %bytes = memref.alloc(%n) {alignment = 256} : memref<?xi8>
      %sure = memref.assume_alignment %bytes, 256 : memref<?xi8>
      %address = memref.extract_aligned_pointer_as_index %sure : memref<?xi8> -> index
      %floats = memref.view %sure[%c4][] : memref<?xi8> to memref<3xf32>
      memref.copy %out, %floats : memref<3xf32> to memref<3xf32>
      %more = memref.realloc %bytes : memref<?xi8> to memref<4096xi8>
      %c8 = arith.constant 8 : index
      %tail = memref.view %more[%c8][] : memref<4096xi8> to memref<2xf32>
      %head = memref.subview %out[0] [2] [1] : memref<3xf32> to memref<2xf32, strided<[1]>>
      memref.alloca_scope {
        %stack = memref.alloca() : memref<2xf32>
        %two:2 = memref.distinct_objects %tail, %stack : memref<2xf32>, memref<2xf32>
        %u = memref.cast %two#0 : memref<2xf32> to memref<*xf32>
        memref.copy %u, %two#1 : memref<*xf32> to memref<2xf32>
        memref.copy %stack, %head : memref<2xf32> to memref<2xf32, strided<[1]>>
      }
      memref.prefetch %more[%c4], read, locality<1>, data : memref<4096xi8>
      %unranked = memref.cast %more : memref<4096xi8> to memref<*xi8>
      memref.dealloc %unranked : memref<*xi8>
      %calls = memref.get_global @calls : memref<i32>
      %one = arith.constant 1 : i32
      %before = memref.atomic_rmw addi %one, %calls[] : (i32, memref<i32>) -> i32
      return %address, %before : index, i32
    }""")
    data = np.array([1, 2, 3], np.float32)
    address, calls = program.f(data, 16)
    assert (address % 256, calls, data.tolist()) == (0, 40, [2, 3, 3])
    assert program.f(data, 16)[1] == 41


ATOMICS = {
    "f32": {"addf": 3.5, "mulf": -15, "maximumf": 6, "minimumf": -2.5, "maxnumf": 6, "minnumf": -2.5, "assign": -2.5},
    "i32": {"addi": 3, "muli": -18, "andi": 4, "ori": -1, "xori": -5, "maxs": 6, "maxu": -3, "mins": -3, "minu": 6},
}  # fmt: skip


@pytest.mark.parametrize("type, dtype, operand", [("f32", np.float32, -2.5), ("i32", np.int32, -3)])
def test_atomics_update_the_element_and_give_the_old_one(type, dtype, operand):
    buffer, kinds = f"memref<?x{type}>", ATOMICS[type]
    updates = "\n".join(
        f"""%i{n} = arith.constant {n} : index
        %r{n} = memref.atomic_rmw {kind} %x, %m[%i{n}] : ({type}, {buffer}) -> {type}"""
        for n, kind in enumerate(kinds)
    )
    program = pymlir.compile(f"""
    func.func @f(%m: {buffer}, %last: index, %x: {type}) -> ({type}, {type}, {type}) {{
      {updates}
      %seen = memref.generic_atomic_rmw %m[%last] : {buffer} {{
      ^bb0(%old: {type}):
        %new = arith.sub{type[0]} %old, %x : {type}
        memref.atomic_yield %new : {type}
      }}
      return %r0, %r1, %seen : {type}, {type}, {type}
    }}""")
    data = np.full(len(kinds) + 1, 6, dtype)
    assert program.f(data, len(kinds), operand) == (6, 6, 6)
    assert data.tolist() == [*kinds.values(), 6 - operand]


def test_the_options_choose_the_allocator():
    text = f"func.func @f(%n: index) {{ %m = memref.alloc(%n) : {FLAT}  memref.dealloc %m : {FLAT}  return }}"
    lowered = opt(text, "finalize-memref-to-llvm{use-aligned-alloc use-generic-functions}")
    assert "call @_mlir_memref_to_llvm_aligned_alloc" in lowered
    assert "call @_mlir_memref_to_llvm_free" in upstream_opt(lowered)


def test_a_layout_without_strides_is_refused():
    type = "memref<8xf32, affine_map<(d0) -> (d0 floordiv 4, d0 mod 4)>>"
    text = f"func.func @f(%m: {type}, %i: index) {{ %x = memref.load %m[%i] : {type}  return }}"
    refused(text, "not a memref with strides", "finalize-memref-to-llvm")
