"""XeVM's ops on the CPU, against NumPy models of the Khronos layouts."""

from functools import partial

import numpy as np
import pytest

import pymlir
from pymlir.codegen.xevm.surfaces import guard_block_accesses
from pymlir.dialects import func
from tests.codegen.xevm.kernels import kernel, pointer, run, spirv, validate

ROWS, BYTES_WIDE, PITCH = 40, 80, 96
SURFACE = f"""
  %width = arith.constant {BYTES_WIDE} : i32
  %height = arith.constant {ROWS} : i32
  %pitch = arith.constant {PITCH} : i32
"""
OPERANDS, TYPES = "%m_at, %width, %height, %pitch", "!llvm.ptr<1>, i32, i32, i32, i32, i32"
MARGIN = 128


def dealt(matrix):
    """A row for each lane. Rows narrower than the subgroup go several at a time."""
    run = max(matrix.shape[1] // 16, 1)
    return matrix.reshape(-1, 16, run).transpose(1, 0, 2).reshape(16, -1)


def noise(shape, bits):
    return np.random.default_rng(bits).integers(1, 1 << bits, shape, f"u{bits // 8}")


def places(bits):
    """Inside, over each corner, and wholly outside."""
    columns, step = BYTES_WIDE * 8 // bits, 32 // bits
    found = [(step, 3), (-2 * step, -1), (columns - 2 * step, ROWS - 1), (columns, 0), (0, -40)]
    return np.array(found, "i4")


def at_each_place(body):
    return f"""{SURFACE}
    %count = memref.dim %places, %c0 : memref<?x2xi32>
    scf.for %p = %c0 to %count step %c1 {{
      %x = memref.load %places[%p, %c0] : memref<?x2xi32>
      %y = memref.load %places[%p, %c1] : memref<?x2xi32>
      {body}
    }}"""


@pytest.mark.parametrize(
    ("bits", "height", "width", "blocks", "kind"),
    [
        (8, 8, 32, 2, ""), (8, 2, 64, 1, ""), (8, 8, 16, 4, ""), (8, 8, 8, 1, ""),
        (16, 8, 16, 1, ""), (16, 32, 16, 2, ""), (16, 4, 32, 1, ""), (16, 1, 16, 1, ""),
        (32, 8, 16, 1, ""), (32, 8, 8, 2, ""),
        (8, 32, 16, 2, "packed"), (16, 16, 16, 2, "packed"),
        (32, 16, 8, 1, "transposed"), (32, 32, 4, 1, "transposed"), (32, 8, 4, 1, "transposed"),
    ],
)  # fmt: skip
def test_block_loads(bits, height, width, blocks, kind):
    word = 32 if kind == "packed" else bits
    count = height * width * blocks * bits // word // 16
    memory, lanes = f"memref<{ROWS}x?xi{bits}>", f"memref<?x16x{count}xi{word}>"
    body = f"""
      %v = xevm.blockload2d {OPERANDS}, %x, %y <{{elem_size_in_bits = {bits} : i32,
        tile_width = {width} : i32, tile_height = {height} : i32, v_blocks = {blocks} : i32,
        transpose = {str(kind == "transposed").lower()}, pack_register = {str(kind == "packed").lower()}}}>
        : ({TYPES}) -> vector<{count}xi{word}>
      vector.store %v, %out[%p, %t, %c0] : {lanes}, vector<{count}xi{word}>"""
    signature = f"%m: {memory}, %places: memref<?x2xi32>, %out: {lanes}"
    surface, starts = noise((ROWS, PITCH * 8 // bits), bits), places(bits)
    found = np.ones((len(starts), 16, count), f"u{word // 8}")
    run(kernel(signature, pointer("m", memory) + at_each_place(body)), surface, starts, found)

    padded = np.pad(surface[:, : BYTES_WIDE * 8 // bits], MARGIN)
    for (x, y), shares in zip(starts + MARGIN, found, strict=True):
        tiles = np.hsplit(padded[y : y + height, x : x + width * blocks], blocks)
        if kind == "transposed":
            tiles = [tile.T for tile in tiles]
        if kind == "packed":
            tiles = [tile.T.copy().view("u4").T for tile in tiles]
        np.testing.assert_array_equal(shares, np.hstack([dealt(tile) for tile in tiles]))


@pytest.mark.parametrize(
    ("bits", "height", "width"), [(8, 8, 16), (8, 4, 32), (16, 8, 16), (32, 8, 16), (32, 1, 16)]
)
def test_block_stores(bits, height, width):
    share = f"vector<{height * width // 16}xi{bits}>"
    memory, lanes = f"memref<{ROWS}x?xi{bits}>", f"memref<16x?xi{bits}>"
    body = f"""
      %v = vector.load %in[%t, %c0] : {lanes}, {share}
      xevm.blockstore2d {OPERANDS}, %x, %y, %v <{{elem_size_in_bits = {bits} : i32,
        tile_width = {width} : i32, tile_height = {height} : i32}}> : ({TYPES}, {share})
      gpu.barrier"""
    signature = f"%m: {memory}, %places: memref<?x2xi32>, %in: {lanes}"
    tile, starts = noise((height, width), bits), places(bits)
    surface = np.zeros((ROWS, PITCH * 8 // bits), tile.dtype)
    text = kernel(signature, pointer("m", memory) + at_each_place(body))
    run(text, surface, starts, dealt(tile).copy())

    columns = BYTES_WIDE * 8 // bits
    expected = np.zeros((ROWS + 2 * MARGIN, columns + 2 * MARGIN), tile.dtype)
    for x, y in starts + MARGIN:
        expected[y : y + height, x : x + width] = tile
    np.testing.assert_array_equal(surface[:, :columns], expected[MARGIN:-MARGIN, MARGIN:-MARGIN])
    assert not surface[:, columns:].any()


@pytest.mark.parametrize(
    ("start", "width", "pitch", "x", "is_fast"),
    [(0, 64, 80, 20, 1), (8, 64, 80, 2, 0), (0, 32, 80, 2, 0), (0, 66, 80, 20, 0), (0, 64, 72, -2, 0), (0, 64, 80, 3, 0)],
)  # fmt: skip
def test_lanes_stand_in_where_the_hardware_is_not_specified(
    guarded, start, width, pitch, x, is_fast
):
    memory = noise((1024,), 16)
    memory = memory[-memory.ctypes.data % 64 // 2 + start :]
    surface = memory[: 6 * pitch].reshape(12, -1)[:, : width // 2]
    before, found, ran = np.pad(surface, MARGIN), np.ones((16, 32), "u2"), np.zeros(1, "i4")
    guarded(memory, found, ran, width, pitch, x)
    tiles = np.hsplit(before[MARGIN - 1 : MARGIN + 15, MARGIN + x :][:, :32], 2)
    np.testing.assert_array_equal(found, np.hstack([dealt(tile) for tile in tiles]))
    before[MARGIN + 6 : MARGIN + 14, MARGIN + x :][:, :16] = tiles[0][:8]
    np.testing.assert_array_equal(surface, before[MARGIN:-MARGIN, MARGIN:-MARGIN])
    assert ran[0] == is_fast


@pytest.fixture(scope="module")
def guarded():
    """What the back end for Intel makes of a load and a store, and a note of the instruction."""
    body = f"""{pointer("m", "memref<?xi16>")}
      %rows = arith.constant 12 : i32
      %above = arith.constant -1 : i32
      %below = arith.constant 6 : i32
      %v = xevm.blockload2d %m_at, %width, %rows, %pitch, %x, %above <{{elem_size_in_bits = 16 : i32,
        tile_width = 16 : i32, tile_height = 16 : i32, v_blocks = 2 : i32, transpose = false,
        pack_register = false}}> : ({TYPES}) -> vector<32xi16>
      vector.store %v, %out[%t, %c0] : memref<16x32xi16>, vector<32xi16>
      gpu.barrier
      %top = vector.shuffle %v, %v [0, 1, 2, 3, 4, 5, 6, 7] : vector<32xi16>, vector<32xi16>
      xevm.blockstore2d %m_at, %width, %rows, %pitch, %x, %below, %top <{{elem_size_in_bits = 16 : i32,
        tile_width = 16 : i32, tile_height = 8 : i32}}> : ({TYPES}, vector<8xi16>)"""
    signature = "%m: memref<?xi16>, %out: memref<16x32xi16>, %ran: memref<1xi32>, %width: i32, %pitch: i32, %x: i32"
    validate(spirv(text := kernel(signature, body)))
    guard_block_accesses(module := pymlir.parse(text))
    (load,) = module.walk("xevm.blockload2d")
    with pymlir.ir.before(load):
        load.enclosing(func.Func).body.arguments[2][0] = 1
    return pymlir.compile(module).f


@pytest.mark.parametrize(("bits", "count"), [(8, 16), (16, 4), (32, 1), (32, 8), (64, 2)])
def test_row_blocks(bits, count):
    word, row = f"i{bits}", f"memref<{16 * count}xi{bits}>"
    share = f"vector<{count}x{word}>" if count > 1 else word
    body = f"""{pointer("a", row)} {pointer("b", row)}
      %v = xevm.blockload %a_at : (!llvm.ptr<1>) -> {share}
      xevm.blockstore %b_at, %v : (!llvm.ptr<1>, {share})
      %w = vector.broadcast %v : {share} to vector<{count}x{word}>
      vector.store %w, %out[%t, %c0] : memref<16x{count}x{word}>, vector<{count}x{word}>"""
    source = noise(16 * count, bits)
    copy, shares = np.zeros_like(source), np.zeros((16, count), source.dtype)
    run(
        kernel(f"%a: {row}, %b: {row}, %out: memref<16x{count}x{word}>", body), source, copy, shares
    )
    np.testing.assert_array_equal(shares, source.reshape(count, 16).T)
    np.testing.assert_array_equal(copy, source)


def encoded(matrix, kind):
    """The bytes of each row."""
    matrix = np.ascontiguousarray(matrix)
    if kind in ("s4", "u4"):
        return (matrix[..., ::2] & 15 | matrix[..., 1::2] << 4).astype("u1")
    if kind == "bf16":
        return (matrix.astype("f4").view("u4") >> 16).astype("u2").view("u1")
    dtypes = {"f16": "f2", "tf32": "f4", "f32": "f4", "s32": "i4", "s8": "i1", "u8": "u1"}
    return matrix.astype(dtypes[kind]).view("u1")


@pytest.mark.parametrize(
    ("a", "b", "d", "m", "k"),
    [
        ("f16", "f16", "f32", 8, 16), ("f16", "f16", "f16", 4, 16), ("f16", "f16", "f32", 1, 16),
        ("bf16", "bf16", "f32", 8, 16), ("bf16", "bf16", "bf16", 2, 16),
        ("tf32", "tf32", "f32", 8, 8), ("tf32", "tf32", "f32", 1, 8),
        ("s8", "s8", "s32", 8, 32), ("u8", "s8", "s32", 2, 32), ("s8", "u8", "s32", 4, 32),
        ("s4", "u4", "s32", 8, 64), ("u4", "s4", "s32", 1, 64),
    ],
)  # fmt: skip
def test_matrix_products(a, b, d, m, k):
    random = np.random.default_rng(m)
    ranges = {"s8": (-128, 128), "u8": (0, 256), "s4": (-8, 8), "u4": (0, 16)}
    left, right, addend = [
        random.integers(*ranges.get(kind, (-3, 4)), (2, *shape))
        for kind, shape in ((a, (m, k)), (b, (k, 16)), (d, (m, 16)))
    ]
    whole_rounds = np.pad(left, ((0, 0), (0, -m % max(16 // k, 1)), (0, 0)), constant_values=9)
    shares = [
        encoded(np.vstack([dealt(each) for each in matrices]), kind)
        for matrices, kind in ((whole_rounds, a), (right, b), (addend, d))
    ]
    total = {"s32": "i32"}.get(d, d)
    words = ("f32", "f32", total) if a == "tf32" else ("i16", "i32", total)
    counts = [each.shape[1] * 8 // int(word[-2:]) for each, word in zip(shares, words, strict=True)]
    vectors = [f"vector<{count}x{word}>" for count, word in zip(counts, words, strict=True)]
    body = "".join(
        f"""%{name}_bytes = vector.load %{name}s[%t, %c0] : memref<32x?xi8>, vector<{share.shape[1]}xi8>
            %{name} = vector.bitcast %{name}_bytes : vector<{share.shape[1]}xi8> to {vector}
        """
        for name, share, vector in zip("abc", shares, vectors, strict=True)
    )
    result = f"vector<{shares[2].shape[1]}xi8>"
    body += f"""
      %d = xevm.mma %a, %b, %c {{shape = <m = {m}, n = 16, k = {k}>, types = <d = {d}, a = {a}, b = {b}, c = {d}>}}
        : ({", ".join(vectors)}) -> {vectors[2]}
      %d_bytes = vector.bitcast %d : {vectors[2]} to {result}
      vector.store %d_bytes, %cs[%t, %c0] : memref<32x?xi8>, {result}"""
    run(kernel(", ".join(f"%{name}s: memref<32x?xi8>" for name in "abc"), body, 2), *shares)
    expected = np.vstack([dealt(each) for each in left @ right + addend])
    np.testing.assert_array_equal(shares[2], encoded(expected, d))


def test_ids():
    queries = "lane_id subgroup_id subgroup_size local_id.x local_size.x group_id.y group_count.z"
    body = "".join(
        f"""%id{n} = xevm.{query} : i32
            %at{n} = arith.constant {n} : index
            memref.store %id{n}, %out[%t, %at{n}] : memref<48x7xi32>
        """
        for n, query in enumerate(queries.split())
    )
    found = np.zeros((48, 7), "i4")
    run(kernel("%out: memref<48x7xi32>", body, 3), found)
    assert found.tolist() == [[t % 16, t // 16, 16, t, 48, 0, 1] for t in range(48)]


@pytest.mark.parametrize(("type", "dtype"), [("f16", "f2"), ("f32", "f4"), ("i64", "i8")])
def test_shuffles_and_reductions_stay_within_a_subgroup(type, dtype):
    memory = f"memref<4x32x{type}>"
    body = f"""
      %five = arith.constant 5 : i32
      %all = arith.constant 16 : i32
      %v = memref.load %m[%c0, %t] : {memory}
      %crossed, %ok = gpu.shuffle xor %v, %five, %all : {type}
      %fifth, %ok2 = gpu.shuffle idx %v, %five, %all : {type}
      %sum = gpu.subgroup_reduce add %v : ({type}) -> {type}
      xevm.memfence <{{addrspace = #xevm.addr_space<global>, scope = #xevm.mem_scope<workgroup>}}>
      memref.store %crossed, %m[%c1, %t] : {memory}
      memref.store %fifth, %m[%c2, %t] : {memory}
      memref.store %sum, %m[%c3, %t] : {memory}"""
    found, items = np.zeros((4, 32), dtype), np.arange(32)
    found[0] = values = np.random.default_rng(0).integers(-50, 50, 32)
    run(kernel(f"%m: {memory}", body, 2), found)
    sums = values.reshape(2, 16).sum(1).repeat(16)
    np.testing.assert_array_equal(found[1:], [values[items ^ 5], values[items & 16 | 5], sums])


def with_subgroup_size(size, query):
    return f"""module attributes {{gpu.container_module}} {{
      gpu.module @k {{
        gpu.func @g(%m: memref<32xindex>) kernel attributes {{intel_reqd_sub_group_size = {size} : i32}} {{
          %t = gpu.thread_id x
          {query}
          memref.store %lane, %m[%t] : memref<32xindex>
          gpu.return
        }}
      }}
      func.func @f(%m: memref<32xindex>) {{
        %c1 = arith.constant 1 : index
        %c32 = arith.constant 32 : index
        gpu.launch_func @k::@g blocks in (%c1, %c1, %c1) threads in (%c32, %c1, %c1) args(%m : memref<32xindex>)
        return
      }}
    }}"""


def test_a_kernel_with_no_xe_op_follows_intels_attribute():
    lanes = np.zeros(32, "i8")
    pymlir.compile(with_subgroup_size(16, "%lane = gpu.lane_id"), "cpu").f(lanes)
    np.testing.assert_array_equal(lanes, np.arange(32) % 16)


@pytest.mark.parametrize(
    "compile", [partial(pymlir.compile, target="cpu"), spirv], ids=["cpu", "pvc"]
)
def test_xe_ops_need_16_lanes(compile):
    query = "%id = xevm.lane_id : i32\n%lane = arith.index_cast %id : i32 to index"
    with pytest.raises(pymlir.MLIRError, match="needs a wave size of 16, not 32"):
        compile(with_subgroup_size(32, query))
