"""Lane-level XeGPU on the CPU, against NumPy; and each stateful form against its twin."""

import numpy as np
import pytest

import pymlir
from tests.codegen.xevm.kernels import kernel, run, spirv
from tests.support import ROOT

MATRIX, ROW = "memref<24x48xf32>", "memref<1152xf32>"
TILE, SHARE = "!xegpu.tensor_desc<8x16xf32>", "vector<8xf32>"
ALL_LANES = str(list(range(0, 48, 3)))


def numbers(*shape, dtype="f4"):
    return np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)


def copied(type, shape, body):
    source, target = numbers(*shape), np.zeros(shape, "f4")
    run(kernel(f"%a: {type}, %b: {type}", body), source, target)
    return source, target


# Each copies three tiles that step by (5, 16), from (2, 4) on, to the places from (1, -4) on.
TILE_WALKS = {
    "offsets at the access": f"""
      %from = xegpu.create_nd_tdesc %a : {MATRIX} -> {TILE}
      %to = xegpu.create_nd_tdesc %b : {MATRIX} -> {TILE}
      affine.for %i = 0 to 3 {{
        %y = affine.apply affine_map<(i) -> (2 + 5 * i)>(%i)
        %x = affine.apply affine_map<(i) -> (4 + 16 * i)>(%i)
        %y2 = arith.subi %y, %c1 : index
        %x2 = arith.subi %x, %c8 : index
        %v = xegpu.load_nd %from[%y, %x] : {TILE} -> {SHARE}
        xegpu.store_nd %v, %to[%y2, %x2] : {SHARE}, {TILE}
      }}""",
    "carried through scf.for": f"""
      %from = xegpu.create_nd_tdesc %a[%c2, 4] : {MATRIX} -> {TILE}
      %to = xegpu.create_nd_tdesc %b[1, -4] : {MATRIX} -> {TILE}
      %last:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%s = %from, %d = %to) -> ({TILE}, {TILE}) {{
        xegpu.prefetch_nd %s : {TILE}
        %v = xegpu.load_nd %s : {TILE} -> {SHARE}
        xegpu.store_nd %v, %d : {SHARE}, {TILE}
        %s2 = xegpu.update_nd_offset %s, [5, %c16] : {TILE}
        %d2 = xegpu.update_nd_offset %d, [5, 16] : {TILE}
        scf.yield %s2, %d2 : {TILE}, {TILE}
      }}
      %w = xegpu.load_nd %last#0 : {TILE} -> {SHARE}
      xegpu.store_nd %w, %last#1 : {SHARE}, {TILE}""",
    "carried through scf.while and scf.if": f"""
      %from = xegpu.create_nd_tdesc %a[2, 4] : {MATRIX} -> {TILE}
      %to = xegpu.create_nd_tdesc %b : {MATRIX} -> {TILE}
      scf.while (%i = %c0, %s = %from, %d = %to) : (index, {TILE}, {TILE}) -> (index, {TILE}, {TILE}) {{
        %more = arith.cmpi ult, %i, %c3 : index
        scf.condition(%more) %i, %s, %d : index, {TILE}, {TILE}
      }} do {{
      ^bb0(%i: index, %s: {TILE}, %d: {TILE}):
        %v = xegpu.load_nd %s : {TILE} -> {SHARE}
        xegpu.store_nd %v, %d[1, -4] : {SHARE}, {TILE}
        %s2 = scf.if %true -> {TILE} {{
          %moved = xegpu.update_nd_offset %s, [5, 16] : {TILE}
          scf.yield %moved : {TILE}
        }} else {{
          scf.yield %s : {TILE}
        }}
        %d2 = xegpu.update_nd_offset %d, [5, 16] : {TILE}
        %next = arith.addi %i, %c1 : index
        scf.yield %next, %s2, %d2 : index, {TILE}, {TILE}
      }}""",
}


@pytest.mark.parametrize("form", TILE_WALKS)
def test_offsets_are_rows_then_columns(form):
    source, target = copied(MATRIX, (24, 48), TILE_WALKS[form])
    wide, expected = np.pad(source, ((0, 0), (0, 16))), np.zeros((24, 4 + 48), "f4")
    for y, x in (2, 4), (7, 20), (12, 36):
        expected[y - 1 : y + 7, x - 4 : x + 12] = wide[y : y + 8, x : x + 16]
    np.testing.assert_array_equal(target, expected[:, 4:])


RUN = "!xegpu.tensor_desc<32xf32>"
ROW_WALKS = {
    "offsets at the access": f"""
      %from = xegpu.create_nd_tdesc %a : {ROW} -> {RUN}
      %to = xegpu.create_nd_tdesc %b : {ROW} -> {RUN}
      %v = xegpu.load_nd %from[%c4] : {RUN} -> vector<2xf32>
      xegpu.store_nd %v, %to[0] : vector<2xf32>, {RUN}
      %w = xegpu.load_nd %from[68] : {RUN} -> vector<2xf32>
      xegpu.store_nd %w, %to[%c32] : vector<2xf32>, {RUN}""",
    "carried through scf.for": f"""
      %from = xegpu.create_nd_tdesc %a[%c4] : {ROW} -> {RUN}
      %to = xegpu.create_nd_tdesc %b[0] : {ROW} -> {RUN}
      scf.for %i = %c0 to %c2 step %c1 iter_args(%s = %from, %d = %to) -> ({RUN}, {RUN}) {{
        xegpu.prefetch_nd %s : {RUN}
        %v = xegpu.load_nd %s : {RUN} -> vector<2xf32>
        xegpu.store_nd %v, %d : vector<2xf32>, {RUN}
        %s2 = xegpu.update_nd_offset %s, [64] : {RUN}
        %d2 = xegpu.update_nd_offset %d, [%c32] : {RUN}
        scf.yield %s2, %d2 : {RUN}, {RUN}
      }}""",
}


@pytest.mark.parametrize("form", ROW_WALKS)
def test_rows(form):
    source, target = copied(ROW, (1152,), ROW_WALKS[form])
    np.testing.assert_array_equal(np.trim_zeros(target, "b"), np.r_[source[4:36], source[68:100]])


def scattered_walk(lanes, offsets, mask):
    type = f"!xegpu.tensor_desc<{lanes}x2xf32, #xegpu.scatter_tdesc_attr<chunk_size = 2>>"
    indices, bits = f"vector<{lanes}xindex>", f"vector<{lanes}xi1>"
    return f"""
      %offsets = {offsets}
      %mask = {mask}
      %step = arith.constant dense<100> : {indices}
      %from = xegpu.create_tdesc %a, %offsets : {ROW}, {indices} -> {type}
      %to = xegpu.create_tdesc %b, %offsets : {ROW}, {indices} -> {type}
      scf.for %i = %c0 to %c3 step %c1 iter_args(%s = %from, %d = %to) -> ({type}, {type}) {{
        xegpu.prefetch %s : {type}
        %v = xegpu.load %s, %mask : {type}, {bits} -> vector<2xf32>
        xegpu.store %v, %d, %mask : vector<2xf32>, {type}, {bits}
        %s2 = xegpu.update_offset %s, %step : {type}, {indices}
        %d2 = xegpu.update_offset %d, %step : {type}, {indices}
        scf.yield %s2, %d2 : {type}, {type}
      }}"""


# In each, the first 11 lanes copy two elements at 3 * lane, and again 100 and 200 further on.
OWN = """
  %eleven = arith.constant 11 : index
  %on = arith.cmpi ult, %t, %eleven : index
  %own = arith.muli %t, %c3 : index
"""
SCATTERED_WALKS = {
    "offsets at the access": f"""
      affine.for %i = 0 to 300 step 100 {{
        %at = arith.addi %own, %i : index
        xegpu.prefetch %a[%at] : {ROW}, index
        %v = xegpu.load %a[%at], %on <{{chunk_size = 2}}> : {ROW}, index, i1 -> vector<2xf32>
        xegpu.store %v, %b[%at], %on <{{chunk_size = 2}}> : vector<2xf32>, {ROW}, index, i1
      }}""",
    "a descriptor of one lane": scattered_walk(
        1, "vector.broadcast %own : index to vector<1xindex>", "vector.broadcast %on : i1 to vector<1xi1>"
    ),
    "a descriptor of all lanes": scattered_walk(
        16, f"arith.constant dense<{ALL_LANES}> : vector<16xindex>", "vector.constant_mask [11] : vector<16xi1>"
    ),
}  # fmt: skip


@pytest.mark.parametrize("form", SCATTERED_WALKS)
def test_gathers_and_scatters(form):
    source, target = copied(ROW, (1152,), OWN + SCATTERED_WALKS[form])
    expected = np.zeros_like(source)
    touched = [turn + 3 * lane + n for turn in (0, 100, 200) for lane in range(11) for n in (0, 1)]
    expected[touched] = source[touched]
    np.testing.assert_array_equal(target, expected)


def test_a_masked_lane_reads_nothing_and_gets_zero():
    body = f"""{OWN}
      %far = arith.constant 1099511627776 : index
      %at = arith.select %on, %t, %far : index
      %v = xegpu.load %a[%at], %on : {ROW}, index, i1 -> f32
      %w = arith.subf %v, %v : f32
      %x = math.exp %w : f32
      %y = arith.addf %v, %x : f32
      memref.store %y, %b[%t] : {ROW}"""
    source, target = copied(ROW, (1152,), body)
    np.testing.assert_array_equal(target[:16], np.r_[source[:11], [0] * 5] + 1)


def test_a_surface_follows_its_memref_or_its_own_shape():
    view = "memref<?x?xf32, strided<[?, 1], offset: ?>>"
    body = f"""
      %from = xegpu.create_nd_tdesc %a : {view} -> {TILE}
      %index = memref.extract_aligned_pointer_as_index %b : {MATRIX} -> index
      %address = arith.index_cast %index : index to i64
      %to = xegpu.create_nd_tdesc %address, shape: [%c4, 16], strides: [48, 1] : i64 -> {TILE}
      %v = xegpu.load_nd %from[3, 8] : {TILE} -> {SHARE}
      xegpu.store_nd %v, %to[0, 0] : {SHARE}, {TILE}"""
    source, target = numbers(24, 48)[2:8, 16:36], np.full((24, 48), -1, "f4")
    expected = target.copy()
    expected[:4, :16] = np.pad(source[3:, 8:], ((0, 1), (0, 4)))
    run(kernel(f"%a: {view}, %b: {MATRIX}", body), source, target)
    np.testing.assert_array_equal(target, expected)


def test_a_transposed_load_feeds_a_product():
    halves, words = "!xegpu.tensor_desc<8x16xf16>", "!xegpu.tensor_desc<16x8xi32>"
    body = f"""
      %left = xegpu.create_nd_tdesc %a : memref<8x32xf16> -> {halves}
      %right = xegpu.create_nd_tdesc %b : memref<16x16xi32> -> {words}
      %sum = xegpu.create_nd_tdesc %c : memref<8x16xf32> -> {TILE}
      %x = xegpu.load_nd %left[0, 16] : {halves} -> vector<8xf16>
      %pairs = xegpu.load_nd %right[0, 8] <{{transpose = array<i64: 1, 0>}}> : {words} -> vector<8xi32>
      %y = vector.bitcast %pairs : vector<8xi32> to vector<16xf16>
      %z = xegpu.dpas %x, %y : vector<8xf16>, vector<16xf16> -> {SHARE}
      xegpu.store_nd %z, %sum[0, 0] : {SHARE}, {TILE}"""
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 16, 32)).astype("f2")
    product = np.zeros((8, 16), "f4")
    signature = "%a: memref<8x32xf16>, %b: memref<16x16xi32>, %c: memref<8x16xf32>"
    run(kernel(signature, body), a[:8], b.view("i4"), product)
    np.testing.assert_array_equal(product, a[:8, 16:] @ b[:, 16:].T)


@pytest.mark.parametrize(("element", "sum", "k"), [("i8", "i32", 32), ("bf16", "f32", 16)])
def test_products_of_other_types(element, sum, k):
    left, right = f"!xegpu.tensor_desc<8x{k}x{element}>", f"!xegpu.tensor_desc<{k}x16x{element}>"
    tile, memory = f"!xegpu.tensor_desc<8x16x{sum}>", f"memref<32x64x{element}>"
    body = f"""
      %left = xegpu.create_nd_tdesc %a : {memory} -> {left}
      %right = xegpu.create_nd_tdesc %a : {memory} -> {right}
      %sum = xegpu.create_nd_tdesc %c : memref<8x16x{sum}> -> {tile}
      %x = xegpu.load_nd %left[0, 0] : {left} -> vector<{k // 2}x{element}>
      %y = xegpu.load_nd %right[0, 32] <{{packed}}> : {right} -> vector<{k}x{element}>
      %z = xegpu.dpas %x, %y : vector<{k // 2}x{element}>, vector<{k}x{element}> -> vector<8x{sum}>
      xegpu.store_nd %z, %sum[0, 0] : vector<8x{sum}>, {tile}"""
    values = np.random.default_rng(0).integers(-100, 100, (32, 64))
    dtype = "i1" if element == "i8" else pytest.importorskip("ml_dtypes").bfloat16
    product = np.zeros((8, 16), f"{sum[0]}4")
    run(kernel(f"%a: {memory}, %c: memref<8x16x{sum}>", body), values.astype(dtype), product)
    np.testing.assert_array_equal(product, values[:8, :k] @ values[:k, 32:48])


@pytest.mark.parametrize(
    ("kind", "type", "combine"),
    [("addf", "f32", np.add), ("maxs", "i32", np.maximum), ("ori", "i32", np.bitwise_or)],
)
def test_atomics(kind, type, combine):
    one, memory = f"!xegpu.tensor_desc<1x{type}, #xegpu.scatter_tdesc_attr<>>", f"memref<?x{type}>"
    body = f"""{OWN}
      %slot = arith.remui %t, %c4 : index
      %at = vector.broadcast %slot : index to vector<1xindex>
      %mask = vector.broadcast %on : i1 to vector<1xi1>
      %v = vector.load %a[%t] : {memory}, vector<1x{type}>
      %d = xegpu.create_tdesc %b, %at : {memory}, vector<1xindex> -> {one}
      %old = xegpu.atomic_rmw {kind} %d, %mask, %v : {one}, vector<1xi1>, vector<1x{type}> -> vector<1x{type}>"""
    values, totals = numbers(16, dtype=f"{type[0]}4"), np.zeros(4, f"{type[0]}4")
    expected = totals.copy()
    combine.at(expected, np.arange(11) % 4, values[:11])
    run(kernel(f"%a: {memory}, %b: {memory}", body), values, totals)
    np.testing.assert_array_equal(totals, expected)


@pytest.mark.parametrize(
    ("layout", "arranged"),
    [
        ("", lambda m: m),
        (", #xegpu.mem_layout<stride = [1, 32]>", lambda m: m.T),
        (", #xegpu.mem_layout<block = [8, 16]>", lambda m: m.reshape(4, 8, 2, 16).transpose(0, 2, 1, 3)),
        (", #xegpu.mem_layout<stride = [1, 32], block = [8, 16]>", lambda m: m.reshape(4, 8, 2, 16).transpose(2, 0, 3, 1)),
    ],
)  # fmt: skip
def test_matrices_in_shared_memory(layout, arranged):
    shared, matrix = "memref<1024xf32, 3>", f"!xegpu.mem_desc<32x32xf32{layout}>"
    square = "memref<32x32xf32>"
    body = f"""
      %m = xegpu.create_mem_desc %slm : {shared} -> {matrix}
      affine.for %i = 0 to 32 {{
        %v = memref.load %a[%i, %t] : {square}
        xegpu.store_matrix %v, %m[%i, %t] : f32, {matrix}, index, index
      }}
      xegpu.fence memory_kind = slm, fence_scope = workgroup
      gpu.barrier
      affine.for %i = 0 to 32 {{
        %v = xegpu.load_matrix %m[%t, %i] : {matrix}, index, index -> f32
        memref.store %v, %b[%i, %t] : {square}
        %n = affine.apply affine_map<(i, t) -> (32 * i + t)>(%i, %t)
        %raw = xegpu.load %slm[%n], %true : {shared}, index, i1 -> f32
        memref.store %raw, %c[%i, %t] : {square}
      }}"""
    source, (turned, raw) = numbers(32, 32), np.zeros((2, 32, 32), "f4")
    signature = f"%a: {square}, %b: {square}, %c: {square}"
    run(kernel(signature, body, 2, f"workgroup(%slm: {shared})"), source, turned, raw)
    np.testing.assert_array_equal(turned, source.T)
    np.testing.assert_array_equal(raw.ravel(), arranged(source).ravel())


@pytest.mark.parametrize("allocate", ["alloca", "alloc"])
def test_blocks_in_shared_memory(allocate):
    shared, matrix = (
        "memref<256xf16, 3>",
        "!xegpu.mem_desc<16x16xf16, #xegpu.mem_layout<block = [16, 16]>>",
    )
    row = "!xegpu.tensor_desc<64xf16, #xegpu.block_tdesc_attr<memory_space = slm>>"
    body = f"""
      %v = vector.load %a[%t, %c0] : memref<16x4xf16>, vector<4xf16>
      %slm = memref.{allocate}() : {shared}
      %d = xegpu.create_nd_tdesc %slm : {shared} -> {row}
      xegpu.store_nd %v, %d[%c32] : vector<4xf16>, {row}
      gpu.barrier
      %m = xegpu.create_mem_desc %slm : {shared} -> {matrix}
      %w = xegpu.load_matrix %m[3, 0] {{subgroup_block_io}} : {matrix} -> vector<2xf16>
      vector.store %w, %b[%t, %c0] : memref<16x2xf16>, vector<2xf16>"""
    source, target = numbers(16, 4, dtype="f2"), np.zeros((16, 2), "f2")
    signature = "%a: memref<16x4xf16>, %b: memref<16x2xf16>"
    run(kernel(signature, body), source, target)
    np.testing.assert_array_equal(target, source[:, 1:3])
    assert b"addrspace(3) global [256 x half]" in spirv(kernel(signature, body), format="llvm")


def test_a_product_needs_all_its_lanes():
    body = """
      %a = arith.constant dense<1.0> : vector<8xf16>
      %b = arith.constant dense<1.0> : vector<16xf16>
      %c = xegpu.dpas %a, %b : vector<8xf16>, vector<16xf16> -> vector<8xf32>
      vector.store %c, %m[%c0] : memref<8xf32>, vector<8xf32>"""
    text = kernel("%m: memref<8xf32>", body).replace(
        "%items = arith.constant 16", "%items = arith.constant 8"
    )
    with pytest.raises(pymlir.MLIRError, match="whole subgroups of 16, not 8"):
        pymlir.compile(text, "cpu")


@pytest.mark.parametrize(("m", "n", "k"), [(16, 32, 32), (37, 88, 56)])
def test_the_example_multiplies_any_sizes(m, n, k):
    random = np.random.default_rng(0)
    a, b, c = [random.integers(-5, 6, shape) for shape in ((m, k), (k, n), (m, n))]
    text = (ROOT / "examples/xegpu_matmul.mlir").read_text().replace("@matmul", "@f")
    run(text, a.astype("f2"), b.astype("f2"), found := c.astype("f4"))
    np.testing.assert_array_equal(found, a @ b + c)
