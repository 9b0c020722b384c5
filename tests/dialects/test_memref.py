import pytest

from tests.support import opt, refused, same_as_upstream

DYNAMIC = "memref<?x?xf32, strided<[?, ?], offset: ?>>"


def function(body):
    return f"""
    memref.global "private" constant @table : memref<2xi32> = dense<[1, 2]> {{alignment = 16}}
    memref.global @spare : memref<f32> = uninitialized
    func.func @f(%m: memref<8x4xf32>, %d: memref<?x?xf32>, %bytes: memref<64xi8>, %i: index, %x: f32) {{
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      {body}
      return
    }}"""


def test_every_op_reads_and_prints_as_upstream():
    body = f"""
      %a = memref.alloc(%i) {{alignment = 64}} : memref<?xf32>
      %s = memref.alloca()[%i] : memref<2xindex, strided<[?]>>
      %r = memref.realloc %a(%i) : memref<?xf32> to memref<?xf32>
      %g = memref.get_global @table : memref<2xi32>
      %v = memref.load %m[%i, %i] {{nontemporal = true}} : memref<8x4xf32>
      memref.store %v, %d[%i, %i] : memref<?x?xf32>
      memref.copy %m, %d : memref<8x4xf32> to memref<?x?xf32>
      memref.prefetch %m[%i, %i], write, locality<2>, data : memref<8x4xf32>
      %old = memref.atomic_rmw maximumf %x, %r[%i] : (f32, memref<?xf32>) -> f32
      %seen = memref.generic_atomic_rmw %r[%i] : memref<?xf32> {{ ^bb0(%y: f32): memref.atomic_yield %x : f32 }}
      memref.dma_start %m[%i, %i], %r[%i], %i, %g[%i], %i, %i : memref<8x4xf32>, memref<?xf32>, memref<2xi32>
      memref.dma_wait %g[%i], %i : memref<2xi32>
      %scoped = memref.alloca_scope -> f32 {{ memref.alloca_scope.return %x : f32 }}
      %u = memref.cast %m : memref<8x4xf32> to memref<*xf32>
      %far = memref.memory_space_cast %u : memref<*xf32> to memref<*xf32, 1>
      %al = memref.assume_alignment %m, 16 : memref<8x4xf32>
      %two:2 = memref.distinct_objects %m, %d : memref<8x4xf32>, memref<?x?xf32>
      %n = memref.dim %u, %i : memref<*xf32>
      %rank = memref.rank %u : memref<*xf32>
      %p = memref.extract_aligned_pointer_as_index %m : memref<8x4xf32> -> index
      %meta:6 = memref.extract_strided_metadata %d : memref<?x?xf32> -> memref<f32>, index, index, index, index, index
      %row = memref.subview %m[%i, 1] [1, 2] [1, 2] : memref<8x4xf32> to memref<2xf32, strided<[2], offset: ?>>
      %re = memref.reinterpret_cast %u to offset: [%i], sizes: [2, %i], strides: [%i, 1] : memref<*xf32> to {DYNAMIC}
      %flat = memref.collapse_shape %m [[0, 1]] : memref<8x4xf32> into memref<32xf32>
      %deep = memref.expand_shape %r [[0, 1]] output_shape [%i, 2] : memref<?xf32> into memref<?x2xf32>
      %tr = memref.transpose %m (i, j) -> (j, i) : memref<8x4xf32> to memref<4x8xf32, strided<[1, 4]>>
      %view = memref.view %bytes[%i][%i] : memref<64xi8> to memref<?x2xf32>
      %shaped = memref.reshape %m(%g) : (memref<8x4xf32>, memref<2xi32>) -> memref<?x?xf32>
      memref.dealloc %r : memref<?xf32>"""
    same_as_upstream(function(body))


@pytest.mark.parametrize(
    "body, message",
    [
        ("%r = memref.alloc() : memref<?xf32>", "dimension operand count"),
        ("%r = memref.alloc() {alignment = 3} : memref<f32>", "power of two"),
        ("%r = memref.load %m[%i] : memref<8x4xf32>", "expected 2 but got 1"),
        ("%r = memref.cast %m : memref<8x4xf32> to memref<4x8xf32>", "cast incompatible"),
        ("%r = memref.get_global @table : memref<3xi32>", "does not match"),
        ("%r = memref.atomic_rmw addi %x, %m[%i, %i] : (f32, memref<8x4xf32>) -> f32", "an integer type"),
        ("%r = memref.subview %m[1, 0] [2, 4] [1, 1] : memref<8x4xf32> to memref<2x4xf32>", "offset: 4"),
        ("%r = memref.subview %m[0, 0] [2, 3] [1, 2] : memref<8x4xf32> to memref<2x3xf32, strided<[4, 2]>>", "runs out-of-bounds: 4 >= 4"),
        ("%r = memref.subview %m[0, 0] [2, 4] [1, 1] : memref<8x4xf32> to memref<4xf32>", "size mismatch"),
        ("%r = memref.collapse_shape %m [[1, 0]] : memref<8x4xf32> into memref<32xf32>", "contiguous"),
        ("%r = memref.expand_shape %bytes [[0, 1]] output_shape [8, 4] : memref<64xi8> into memref<8x4xi8>", "to be 32"),
        ("%r = memref.reinterpret_cast %m to offset: [1], sizes: [4], strides: [1] : memref<8x4xf32> to memref<4xf32>", "offset = 1"),
        ("%r = memref.transpose %m (i, j) -> (j, i) : memref<8x4xf32> to memref<4x8xf32>", "not equivalent"),
        ("%r = memref.view %bytes[%i][] : memref<64xi8> to memref<?xf32>", "number of size operands"),
    ],
)  # fmt: skip
def test_faults_are_refused(body, message):
    refused(function(body), message)


CANONICAL = {
    "constant size": ("%r = memref.alloc(%c2, %i) : memref<?x?xf32>", "memref<?x?xf32>"),
    "unread": ("%a = memref.alloc() : memref<f32>  memref.store %x, %a[] : memref<f32>  %r = memref.rank %m : memref<8x4xf32>", "index"),
    "dim": ("%a = memref.alloc(%i) : memref<3x?xf32>  %c1 = arith.constant 1 : index  %r = memref.dim %a, %c1 : memref<3x?xf32>", "index"),
    "subview": (f"%r = memref.subview %m[%c2, %c0] [%c2, %i] [%i, %c2] : memref<8x4xf32> to {DYNAMIC}", DYNAMIC),
    "subview of cast": ("""%k = memref.cast %m : memref<8x4xf32> to memref<?x?xf32>
        %r = memref.subview %k[1, 0] [1, 2] [1, 1] : memref<?x?xf32> to memref<2xf32, strided<[1], offset: ?>>""", "memref<2xf32, strided<[1], offset: ?>>"),
    "reshapes": ("""%e = memref.expand_shape %bytes [[0, 1, 2]] output_shape [4, 4, 4] : memref<64xi8> into memref<4x4x4xi8>
        %r = memref.collapse_shape %e [[0, 1], [2]] : memref<4x4x4xi8> into memref<16x4xi8>""", "memref<16x4xi8>"),
    "own metadata": (f"""%q:6 = memref.extract_strided_metadata %d : memref<?x?xf32> -> memref<f32>, index, index, index, index, index
        %r = memref.reinterpret_cast %q#0 to offset: [%q#1], sizes: [%q#2, %q#3], strides: [%q#4, %q#5] : memref<f32> to {DYNAMIC}""", DYNAMIC),
    "view": ("%r = memref.view %bytes[%i][%c2] : memref<64xi8> to memref<?xf32>", "memref<?xf32>"),
    "scope": ("%r = memref.alloca_scope -> f32 { memref.copy %m, %m : memref<8x4xf32> to memref<8x4xf32>  memref.alloca_scope.return %x : f32 }", "f32"),
}  # fmt: skip


@pytest.mark.parametrize("name", CANONICAL)
def test_canonical_forms_are_upstreams(name):
    body, type = CANONICAL[name]
    text = function(f'{body}\n"x.use"(%r) : ({type}) -> ()')
    assert opt(text, "canonicalize") != opt(text)
    same_as_upstream(text, "canonicalize")
