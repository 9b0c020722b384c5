"""XeGPU for a subgroup or a work-group gives NumPy's values, whatever layouts it states."""

import numpy as np
import pytest

import pymlir
from pymlir.dialects.xegpu.attributes import describing
from pymlir.syntax import parse_attribute
from tests.codegen.xevm.kernels import kernel, run, spirv, validate
from tests.support import IS_LONG, ROOT, opt, refused

EXAMPLE = (ROOT / "examples/xegpu_workgroup_matmul.mlir").read_text()
DTYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "i8": "i1", "i32": "i4"}


def numbers(shape, element, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(DTYPES[element])


def text_of(shape, element):
    return "x".join([*map(str, shape), element])


def random_layout(random, shape, subgroups):
    """Any grid of the subgroups, in either order, with shares that repeat or are copies."""
    rows = random.choice([n for n in range(1, subgroups + 1) if subgroups % n == 0])
    data = [random.choice([n for n in range(1, size + 1) if size % n == 0][-4:]) for size in shape]
    order = random.permutation(2).tolist()
    grid = f"sg_layout = [{rows}, {subgroups // rows}], sg_data = [{data[0]}, {data[1]}]"
    return f"#xegpu.layout<{grid}, order = {order}>"


class Tiles:
    """Writes a kernel's lines. Each access to %NAME, which is 80x128, may state a random layout."""

    def __init__(self, seed, subgroups):
        self.random, self.subgroups, self.lines = np.random.default_rng(seed), subgroups, []

    def layout(self, shape, name="layout"):
        is_stated = self.subgroups > 1 and (not self.lines or self.random.random() < 0.6)
        return f"{{{name} = {random_layout(self.random, shape, self.subgroups)}}}" * bool(is_stated)

    def access(self, name, shape, element, at, value=None):
        stated, tile = self.layout(shape), text_of(shape, element)
        type = f"!xegpu.tensor_desc<{tile}>"
        self.lines.append(
            f"%{name}_d = xegpu.create_nd_tdesc %{name} : memref<80x128x{element}> -> {type}"
        )
        place = f"%{name}_d[{at[0]}, {at[1]}] {stated}"
        self.lines.append(
            f"xegpu.store_nd {value}, {place} : vector<{tile}>, {type}"
            if value
            else f"%{name}_v = xegpu.load_nd {place} : {type} -> vector<{tile}>"
        )


def window(array, at, shape):
    """Zeros lie beyond the edges."""
    return np.pad(array, ((0, 128), (0, 128)))[at[0] :, at[1] :][: shape[0], : shape[1]]


def stored(array, at, tile):
    expected = array.copy()
    part = expected[at[0] :, at[1] :][: tile.shape[0], : tile.shape[1]]
    part[...] = tile[: part.shape[0], : part.shape[1]]
    return expected


@pytest.mark.parametrize("seed", range(60) if IS_LONG else [2])
def test_random_products(seed):
    random = np.random.default_rng(seed)
    subgroups, factor = random.choice([1, 2, 4, 6]), ["f16", "i8"][seed % 2]
    m, n, k = [
        random.choice(each)
        for each in ([4, 16, 24, 32], [16, 32, 48], [32, 32, 64, 96][: 4 if IS_LONG else 2])
    ]
    total, at = "i32" if factor == "i8" else "f32", (random.choice([0, 60]), random.choice([4, 96]))
    tiles, operands = Tiles(seed, subgroups), []
    arrays = [numbers((80, 128), each, n) for n, each in enumerate((factor, factor, total))]
    for name, shape, array in zip("ab", ((m, k), (k, n)), arrays, strict=False):
        step = random.choice([1, -1])
        tiles.access(name, shape[::step], factor, at)
        types = f"vector<{text_of(shape[::step], factor)}> to vector<{text_of(shape, factor)}>"
        tiles.lines.append(f"%{name}_t = vector.transpose %{name}_v, {[0, 1][::step]} : {types}")
        operands.append(window(array, at, shape[::step]).transpose([0, 1][::step]).astype(int))
    a, b, d = text_of((m, k), factor), text_of((k, n), factor), text_of((m, n), total)
    stated = tiles.layout((m, n), "layout_cd")
    tiles.lines.append(
        f"%d = xegpu.dpas %a_t, %b_t {stated} : vector<{a}>, vector<{b}> -> vector<{d}>"
    )
    tiles.access("c", (m, n), total, at, "%d")
    signature = (
        f"%a: memref<80x128x{factor}>, %b: memref<80x128x{factor}>, %c: memref<80x128x{total}>"
    )
    expected = stored(arrays[2], at, operands[0] @ operands[1])
    run(
        kernel(signature, "\n".join(tiles.lines), subgroups + seed % 3 * int(subgroups > 1)),
        *arrays,
    )
    np.testing.assert_array_equal(arrays[2], expected)


@pytest.mark.parametrize("seed", range(60) if IS_LONG else [2])
def test_random_updates_by_a_reduction(seed):
    """In place, with more subgroups than the layouts name, on tiles that blocks may not fit."""
    random = np.random.default_rng(seed + 1000)
    subgroups, element = random.choice([1, 2, 3, 8]), random.choice(["f16", "f32", "f64"])
    shape, dim = (random.choice([1, 6, 16, 32]), random.choice([4, 8, 16, 24, 48])), seed % 2
    at, tiles = (random.choice([3, 70]), random.choice([2, 112])), Tiles(seed, subgroups)
    tile, line = f"vector<{text_of(shape, element)}>", f"vector<{shape[1 - dim]}x{element}>"
    upright = f"vector<{text_of([1 if n == dim else shape[n] for n in (0, 1)], element)}>"
    tiles.access("x", shape, element, at)
    tiles.lines.append(f"""
      %zeros = arith.constant dense<0.0> : {line}
      %sums = vector.multi_reduction <add>, %x_v, %zeros [{dim}] : {tile} to {line}
      %upright = vector.shape_cast %sums : {line} to {upright}
      %spread = vector.broadcast %upright : {upright} to {tile}
      %new = arith.subf %x_v, %spread : {tile}
      %y = memref.cast %x : memref<80x128x{element}> to memref<80x128x{element}>
      gpu.barrier""")
    tiles.access("y", shape, element, at, "%new")
    array = numbers((80, 128), element, seed)
    old = window(array, at, shape)
    expected = stored(array, at, old - old.sum(dim, keepdims=True))
    launched = subgroups + seed % 3 * int(subgroups > 1)
    run(kernel(f"%x: memref<80x128x{element}>", "\n".join(tiles.lines), launched), array)
    np.testing.assert_array_equal(array, expected)


def test_packed_and_side_by_side_loads_through_a_carried_descriptor():
    two = "!xegpu.tensor_desc<16x16xf16, #xegpu.block_tdesc_attr<array_length = 2>>"
    left, out = "!xegpu.tensor_desc<8x16xf16>", "!xegpu.tensor_desc<8x16xf32>"
    body = f"""
      %zeros = arith.constant dense<0.0> : vector<8x16xf32>
      %a_d = xegpu.create_nd_tdesc %a : memref<8x32xf16> -> {left}
      %b_d = xegpu.create_nd_tdesc %b[0, 0] : memref<32x32xf16> -> {two}
      %r:2 = scf.for %k = %c0 to %c32 step %c16 iter_args(%sum = %zeros, %d = %b_d) -> (vector<8x16xf32>, {two}) {{
        xegpu.prefetch_nd %d : {two}
        %x = xegpu.load_nd %a_d[0, %k] : {left} -> vector<8x16xf16>
        %both = xegpu.load_nd %d <{{packed}}> : {two} -> vector<2x8x16x2xf16>
        %y = vector.extract %both[1] : vector<8x16x2xf16> from vector<2x8x16x2xf16>
        %next = xegpu.dpas %x, %y, %sum : vector<8x16xf16>, vector<8x16x2xf16>, vector<8x16xf32> -> vector<8x16xf32>
        %moved = xegpu.update_nd_offset %d, [16, 0] : {two}
        scf.yield %next, %moved : vector<8x16xf32>, {two}
      }}
      %c_d = xegpu.create_nd_tdesc %c : memref<8x16xf32> -> {out}
      xegpu.store_nd %r#0, %c_d[0, 0] : vector<8x16xf32>, {out}"""
    a, b, c = numbers((8, 32), "f16"), numbers((32, 32), "f16", 1), np.zeros((8, 16), "f4")
    text = kernel("%a: memref<8x32xf16>, %b: memref<32x32xf16>, %c: memref<8x16xf32>", body)
    run(text, a, b, c)
    assert (c == a @ b[:, 16:]).all()
    assert "transform_16b_16r16x2c" in spirv(text, format="llvm").decode()


def test_chunks_bit_casts_and_a_matrix_in_shared_memory():
    rows, columns = [f"#xegpu.layout<sg_layout = {each}>" for each in ([2, 1], [1, 2])]
    matrix = "!xegpu.mem_desc<32x4xf16>"
    body = f"""
      %step = vector.step : vector<32xindex>
      %four = arith.constant dense<4> : vector<32xindex>
      %offsets = arith.muli %step, %four : vector<32xindex>
      %mask = vector.constant_mask [30] : vector<32xi1>
      %words = xegpu.load %in[%offsets], %mask <{{chunk_size = 2, layout = {rows}}}>
          : memref<128xi32>, vector<32xindex>, vector<32xi1> -> vector<32x2xi32>
      %halves = vector.bitcast %words : vector<32x2xi32> to vector<32x4xf16>
      %m = xegpu.create_mem_desc %slm : memref<256xi8, 3> -> {matrix}
      xegpu.store_matrix %halves, %m[0, 0] : vector<32x4xf16>, {matrix}
      gpu.barrier
      %part = xegpu.load_matrix %m[16, 0] <{{layout = {columns}}}> : {matrix} -> vector<16x4xf16>
      %back = vector.bitcast %part : vector<16x4xf16> to vector<16x2xi32>
      vector.store %back, %out[%c0, %c0] : memref<16x2xi32>, vector<16x2xi32>"""
    given, out = np.arange(128, dtype="i4") * 65537, np.ones((16, 2), "i4")
    signature, slm = (
        "%in: memref<128xi32>, %out: memref<16x2xi32>",
        "workgroup(%slm: memref<256xi8, 3>)",
    )
    run(kernel(signature, body, 2, slm), given, out)
    assert (out[:14] == given.reshape(32, 4)[16:30, :2]).all() and not out[14:].any()


def test_a_transposed_factor_is_loaded_so_and_nothing_is_shuffled():
    code = spirv(EXAMPLE, format="llvm").decode()
    assert "transpose_32b_16r8x1c" in code and "shuffle" not in code.replace("shufflevector", "")
    a, b, c = numbers((70, 40), "f16"), numbers((100, 40), "f16", 1), np.ones((70, 100), "f4")
    pymlir.compile(EXAMPLE, "cpu").matmul(a, b, c)
    assert (c == a @ b.T + 1).all()
    with pytest.raises(pymlir.MLIRError, match="whole 32-bit words"):
        pymlir.compile(EXAMPLE, "cpu").matmul(a[:, :39].copy(), b[:, :39].copy(), c)


def test_upstreams_steps_in_upstreams_order():
    steps = "wg-to-sg-distribute", "blocking", "propagate-layout", "subgroup-distribute"
    outlined = opt(EXAMPLE, "gpu-launch-sink-index-computations", "gpu-kernel-outlining")
    stated = opt(outlined, "xegpu-propagate-layout")
    assert "layout_result_0 = #xegpu.slice<#xegpu.layout<sg_layout = [4, 1, 2]" in stated
    lanes = opt(stated, *[f"xegpu-{each}" for each in (*steps, "vector-linearize")])
    assert "#xegpu.layout" not in lanes and lanes.count("xegpu.dpas") == 8
    validate(spirv(lanes))
    assert "gpu.binary" in opt(EXAMPLE, "gpu-lower-to-xevm-pipeline{xegpu-op-level=workgroup}")
    refused(
        outlined, "say xegpu-op-level=workgroup", "gpu-lower-to-xevm-pipeline{xegpu-op-level=lane}"
    )


def test_linearizing_leaves_one_cast_at_each_end():
    text = """func.func @f(%x: vector<2x4xf32>) -> vector<2x4xf32> {
      %y = arith.addf %x, %x : vector<2x4xf32>
      %z = math.exp %y : vector<2x4xf32>
      return %z : vector<2x4xf32> }"""
    flat = opt(text, "xegpu-vector-linearize", "cse")
    assert flat.count("shape_cast") == 2 and flat.count(": vector<8xf32>\n") == 2


def test_an_attribute_as_a_linear_layout():
    text = "sg_layout = [2, 4], sg_data = [8, 32], lane_layout = [1, 16], lane_data = [2, 1], order = [0, 1]"
    layout = parse_attribute(f"#xegpu.layout<{text}>").linear((32, 64), 16)
    assert layout.at(1, lane=3) == (1, 3)
    assert [layout.at(0, wave=n) for n in (1, 2, 4)] == [(8, 0), (0, 32), (0, 0)]
    assert describing(layout).linear((32, 64), 16).threads == layout.threads


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sg_data = [16, 32]", "sg_data = [24, 32]", "each size must be a multiple of sg_data"),
        ("{layout_cd", "{layout_a = #xegpu.layout<sg_layout = [8, 1], sg_data = [8, 32]>, layout_cd", "8 rows in layout_a, but 16"),
        ("arith.constant 128", "arith.constant 64", "need a multiple of 16, from 128"),
        ("arith.muli %y,", "arith.muli %tx,", "its work-items may disagree"),
        ("32x", "24x", "a K that is a multiple of 16"),
    ],
)  # fmt: skip
def test_refusals_say_what_is_allowed(old, new, message):
    text = EXAMPLE.replace(old, new).replace(f"x{old}", f"x{new}")
    refused(text, message, "gpu-lower-to-xevm-pipeline")


def test_vector_ops_become_xegpu():
    body = """
      %zero = arith.constant 0.0 : f16
      %seven = arith.constant 7.0 : f32
      %a = vector.transfer_read %x[%c1, %c0, %c0], %zero : memref<2x6x32xf16>, vector<8x32xf16>
      %b = vector.load %y[%c0, %c0] : memref<16x32xf16>, vector<16x32xf16>
      %c = vector.transfer_read %bias[%c0], %seven {permutation_map = affine_map<(n) -> (0, n)>, in_bounds = [true, false]}
          : memref<12xf32>, vector<8x16xf32>
      %d = vector.contract {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>],
          iterator_types = ["parallel", "parallel", "reduction"]} %a, %b, %c : vector<8x32xf16>, vector<16x32xf16> into vector<8x16xf32>
      vector.transfer_write %d, %z[%c0, %c0] : vector<8x16xf32>, memref<7x16xf32>
      %row = vector.extract %d[0] : vector<16xf32> from vector<8x16xf32>
      %places = vector.step : vector<16xindex>
      %mask = vector.constant_mask [3] : vector<16xi1>
      vector.scatter %bias[%c8][%places], %mask, %row : memref<12xf32>, vector<16xindex>, vector<16xi1>, vector<16xf32>"""
    signature = (
        "%x: memref<2x6x32xf16>, %y: memref<16x32xf16>, %bias: memref<12xf32>, %z: memref<7x16xf32>"
    )
    outlining = "gpu-launch-sink-index-computations", "gpu-kernel-outlining"
    text = opt(kernel(signature, body), *outlining, "convert-vector-to-xegpu")
    assert [
        text.count(f"xegpu.{op} ") for op in ("load_nd", "load", "dpas", "store_nd", "store")
    ] == [2, 1, 1, 1, 1]
    x, y, bias = numbers((2, 6, 32), "f16"), numbers((16, 32), "f16", 1), numbers(12, "f32")
    expected = np.pad(x[1], ((0, 1), (0, 0))) @ y.T + np.pad(bias, (0, 4), constant_values=7)
    run(text, x, y, bias, z := np.zeros((7, 16), "f4"))
    assert (z == expected).all() and (bias[8:11] == expected[0, :3]).all()


@pytest.mark.parametrize(
    ("layout", "times"), [("", 2), (", #xegpu.layout<sg_layout = [2, 1], sg_data = [4, 16]>", 1)]
)
def test_a_scalar_update_is_made_once_by_those_who_share_its_tile(layout, times):
    tile = f"!xegpu.tensor_desc<8x16xi32{layout}>"
    body = f"""%one_more = arith.constant 1 : i64
      %drawn = memref.atomic_rmw addi %one_more, %next[%c0] : (i64, memref<1xi64>) -> i64
      %ticket = arith.index_cast %drawn : i64 to index
      %row = arith.muli %ticket, %c8 : index
      %d = xegpu.create_nd_tdesc %a : memref<16x16xi32> -> {tile}
      %v = xegpu.load_nd %d[%row, 0] : {tile} -> vector<8x16xi32>
      %zero = arith.constant 0 : i32
      %sum = vector.multi_reduction <add>, %v, %zero [0, 1] : vector<8x16xi32> to i32
      %before = memref.atomic_rmw addi %sum, %out[%c2] : (i32, memref<3xi32>) -> i32
      %old = memref.load %out[%ticket] : memref<3xi32>
      %new = arith.addi %old, %sum : i32
      memref.store %new, %out[%ticket] : memref<3xi32>"""
    a, tickets, out = numbers((16, 16), "i32"), np.zeros(1, np.int64), np.zeros(3, np.int32)
    signature = "%a: memref<16x16xi32>, %next: memref<1xi64>, %out: memref<3xi32>"
    run(kernel(signature, body, 2), a, tickets, out)
    sums = a.reshape(2, -1).sum(1) * [1, times - 1]
    assert tickets == times and out.tolist() == [*sums, sums.sum()]
