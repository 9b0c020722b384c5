"""The xegpu and xevm dialects print as upstream does, and refuse what it refuses."""

import re
import subprocess

import pytest

import pymlir
from pymlir.dialects import xegpu, xevm
from tests.support import needs, opt, same_as_upstream

LANES = "#xegpu.layout<lane_layout = [1, 16], lane_data = [1, 1]>"
GROUPS = (
    "#xegpu.layout<sg_layout = [2, 4], sg_data = [16, 16], inst_data = [8, 16], order = [1, 0]>"
)
TILE, PAIR = (
    "!xegpu.tensor_desc<8x16xf32>",
    "!xegpu.tensor_desc<16x16xf16, #xegpu.block_tdesc_attr<array_length = 2, boundary_check = false>>",
)
CHUNKS = "!xegpu.tensor_desc<16x2xf32, #xegpu.scatter_tdesc_attr<chunk_size = 2>>"
SINGLES = "!xegpu.tensor_desc<16xf32, #xegpu.scatter_tdesc_attr<memory_space = slm>>"
MATRIX = "!xegpu.mem_desc<16x64xf16, #xegpu.mem_layout<stride = [64, 1], block = [16, 16]>>"
SURFACE, PLACE = "%ptr, %n, %n, %n, %n, %n", "!llvm.ptr<1>, i32, i32, i32, i32, i32"

# An op, and the types of its operands.
OPS = [
    (f"xegpu.create_nd_tdesc %a : memref<24x32xf32> -> {TILE}", "memref<24x32xf32>"),
    (f"xegpu.create_nd_tdesc %a[0, %i, 4] : memref<2x24x32xf16> -> {PAIR}", "memref<2x24x32xf16>"),
    (f"xegpu.create_nd_tdesc %a, shape: [%i, 64], strides: [%i, 1] : ui64 -> !xegpu.tensor_desc<32x64xf32, {GROUPS}>", "ui64"),
    ("xegpu.create_nd_tdesc %a[8] : memref<64xf32, 3> -> !xegpu.tensor_desc<16xf32, #xegpu.block_tdesc_attr<memory_space = slm>>", "memref<64xf32, 3>"),
    (f"xegpu.update_nd_offset %a, [%i, 16] : {TILE}", TILE),
    (f"xegpu.prefetch_nd %a[0, %i] <{{l1_hint = #xegpu.cache_hint<cached>, layout = {LANES}}}> : {TILE}", TILE),
    (f"xegpu.load_nd %a <{{transpose = array<i64: 1, 0>}}> : {TILE} -> vector<16x8xf32>", TILE),
    (f"xegpu.load_nd %a[%i, 0] <{{packed}}> : {PAIR} -> vector<2x8x16x2xf16>", PAIR),
    (f"xegpu.load_nd %a[1, 2] {{l3_hint = #xegpu.cache_hint<streaming>, note}} : {PAIR} -> vector<32xf16>", PAIR),
    (f"xegpu.store_nd %b, %a[2, 4] <{{l2_hint = #xegpu.cache_hint<write_back>}}> : vector<8x16xf32>, {TILE}", TILE, "vector<8x16xf32>"),
    (f"xegpu.store_nd %b, %a : vector<8xf32>, {TILE}", TILE, "vector<8xf32>"),
    (f"xegpu.create_tdesc %a, %b : ui64, vector<16xindex> -> {CHUNKS}", "ui64", "vector<16xindex>"),
    (f"xegpu.create_tdesc %a, %b : memref<?xf32, 3>, vector<16xindex> -> {SINGLES}", "memref<?xf32, 3>", "vector<16xindex>"),
    (f"xegpu.update_offset %a, %b : {CHUNKS}, vector<16xindex>", CHUNKS, "vector<16xindex>"),
    (f"xegpu.prefetch %a : {CHUNKS}", CHUNKS),
    ("xegpu.prefetch %a[%b] <{offset_align_byte = 4}> : i64, vector<16xindex>", "i64", "vector<16xindex>"),
    (f"xegpu.load %a, %b : {CHUNKS}, vector<16xi1> -> vector<16x2xf32>", CHUNKS, "vector<16xi1>"),
    (f"xegpu.load %a, %b : {CHUNKS}, vector<16xi1> -> vector<2xf32>", CHUNKS, "vector<16xi1>"),
    ("xegpu.load %a[%b], %c <{chunk_size = 8}> : memref<?xf16>, vector<16xindex>, vector<16xi1> -> vector<16x8xf16>", "memref<?xf16>", "vector<16xindex>", "vector<16xi1>"),
    ("xegpu.load %a[%b], %c <{chunk_size = 4}> : i64, vector<1xindex>, vector<1xi1> -> vector<4xf32>", "i64", "vector<1xindex>", "vector<1xi1>"),
    ("xegpu.load %a[%i], %b <{chunk_size = 1}> : memref<8xf32>, index, i1 -> f32", "memref<8xf32>", "i1"),
    (f"xegpu.store %c, %a, %b : vector<16xf32>, {SINGLES}, vector<16xi1>", SINGLES, "vector<16xi1>", "vector<16xf32>"),
    ("xegpu.store %a, %b[%i], %c <{chunk_size = 2}> : vector<2xf32>, memref<8xf32>, index, i1", "vector<2xf32>", "memref<8xf32>", "i1"),
    (f"xegpu.atomic_rmw addf %a, %b, %c : {SINGLES}, vector<16xi1>, vector<16xf32> -> vector<16xf32>", SINGLES, "vector<16xi1>", "vector<16xf32>"),
    (f"xegpu.dpas %a, %b, %c {{layout_cd = {LANES}}} : vector<8x16xf16>, vector<8x16x2xf16>, vector<8x16xf32> -> vector<8x16xf32>", "vector<8x16xf16>", "vector<8x16x2xf16>", "vector<8x16xf32>"),
    ("xegpu.dpas %a, %b : vector<8xf16>, vector<16xf16> -> vector<8xf32>", "vector<8xf16>", "vector<16xf16>"),
    (f"xegpu.convert_layout %a <{{input_layout = {GROUPS}, target_layout = #xegpu.layout<sg_layout = [4, 2], sg_data = [8, 32]>}}> : vector<32x64xf16>", "vector<32x64xf16>"),
    (f"xegpu.convert_layout %a <{{input_layout = #xegpu.slice<{LANES}, dims = [0]>, target_layout = #xegpu.layout<inst_data = [16]>}}> : vector<32xf16>", "vector<32xf16>"),
    (f"xegpu.create_mem_desc %a : memref<2048xi8, 3> -> {MATRIX}", "memref<2048xi8, 3>"),
    (f"xegpu.load_matrix %a[%i, 8] <{{layout = {LANES}}}> : {MATRIX}, index -> vector<8x16xf16>", MATRIX),
    (f"xegpu.load_matrix %a[0, 8] <{{subgroup_block_io}}> : {MATRIX} -> vector<8xf16>", MATRIX),
    (f"xegpu.store_matrix %b, %a[8, 8] : f16, {MATRIX}", MATRIX, "f16"),
    ("xegpu.fence memory_kind = slm, fence_scope = gpu {ids = #xegpu.range<[1, 4]>}",),
    ("xegpu.alloc_nbarrier 8",),
    ("xegpu.init_nbarrier %a, %a : i8, i8 -> !xegpu.nbarrier", "i8"),
    ("xegpu.nbarrier_arrive %a : !xegpu.nbarrier", "!xegpu.nbarrier"),
    ("xegpu.nbarrier_wait %a : !xegpu.nbarrier", "!xegpu.nbarrier"),
    *[
        (f"""xevm.blockload2d {SURFACE} <{{elem_size_in_bits = {bits} : i32, tile_width = {width} : i32, tile_height = 16 : i32, v_blocks = 1 : i32,
            transpose = {turned}, pack_register = {packed}, cache_control = #xevm.load_cache_control<L1s_L2c_L3uc>}}> : ({PLACE}) -> vector<{share}>""",)
        for bits, width, turned, packed, share in [(16, 16, "false", "false", "16xi16"), (32, 8, "true", "false", "8xf32"), (8, 16, "false", "true", "4xi32")]
    ],
    (f"xevm.blockstore2d {SURFACE}, %a <{{elem_size_in_bits = 16 : i32, tile_width = 16 : i32, tile_height = 8 : i32}}> : ({PLACE}, vector<8xf16>)", "vector<8xf16>"),
    (f"xevm.blockstore2d {SURFACE}, %a <{{elem_size_in_bits = 8 : i32, tile_width = 32 : i32, tile_height = 4 : i32}}> : ({PLACE}, vector<8xi8>)", "vector<8xi8>"),
    (f"xevm.blockprefetch2d {SURFACE} <{{elem_size_in_bits = 8 : i32, tile_width = 32 : i32, tile_height = 8 : i32, v_blocks = 2 : i32, cache_control = #xevm.load_cache_control<ir>}}> : ({PLACE})",),
    ("xevm.blockload %ptr : (!llvm.ptr<1>) -> vector<4xi16>",),
    ("xevm.blockstore %ptr, %a <{cache_control = #xevm.store_cache_control<L1wb_L2uc_L3wb>}> : (!llvm.ptr<1>, vector<16xi8>)", "vector<16xi8>"),
    ("xevm.prefetch %ptr <{cache_control = #xevm.load_cache_control<L1c_L2c_L3c>}> : (!llvm.ptr<1>)",),
    ("xevm.memfence <{scope = #xevm.mem_scope<device>}>",),
    ("xevm.memfence <{addrspace = #xevm.addr_space<shared>, scope = #xevm.mem_scope<lane>}> {note}",),
    ("xevm.mma %a, %b, %c {shape = <m = 8, n = 16, k = 32>, types = <d = s32, a = u8, b = s8, c = s32>} : (vector<8xi16>, vector<4xi32>, vector<8xi32>) -> vector<8xi32>", "vector<8xi16>", "vector<4xi32>", "vector<8xi32>"),
    ("xevm.mma %a, %a {shape = <m = 8, n = 16, k = 16>, types = <d = f32, a = f16, b = f16>} : (vector<8xf16>, vector<8xf16>) -> vector<8xf32>", "vector<8xf16>"),
    ("xevm.lane_id range <i32, 0, 16> {on = #xevm.target<O = 3, chip = \"pvc\">} : i32",),
]  # fmt: skip
IDS = [f"{kind}.{axis}" for kind in ("local_id", "local_size", "group_id", "group_count") for axis in "xyz"]  # fmt: skip
OTHERS = [(f"xevm.{name} : i64",) for name in (*IDS, "subgroup_id", "subgroup_size")]
SWAPS = [
    (r"\d+", lambda old: str(int(old) * 2)),
    (r"\d+", lambda old: str(int(old) // 2)),
    (r"\d+", lambda old: str(int(old) + 1)),
    (r"\d+x", lambda old: ""),
    (r"f16|f32|i16|i32|index", lambda old: "i8"),
    (r"true|false", lambda old: str(old == "false").lower()),
]


def function(op, *types):
    arguments = "".join(f", %{name}: {type}" for name, type in zip("abc", types, strict=False))
    return f"func.func private @f(%i: index, %n: i32, %ptr: !llvm.ptr<1>{arguments}) {{\n{op}\nreturn\n}}"


def test_every_op_prints_as_upstream():
    texts = [function(*each).replace("@f", f"@f{n}") for n, each in enumerate(OPS + OTHERS)]
    same_as_upstream(text := "\n".join(texts))
    names = {op.name for op in pymlir.parse(text).walk()}
    assert names >= {*xegpu.dialect.ops, *xevm.dialect.ops}


def mutants(op, *types):
    """Each has one number or element type changed, in an operand's type or elsewhere in the op."""
    for number, type in enumerate(types):
        op = op.replace(type, f"${'ABC'[number]}") if len(type) > 3 else op
    parts = [op, *types]
    for number, part in enumerate(parts):
        for pattern, change in SWAPS:
            for found in re.finditer(pattern, part):
                changed = part[: found.start()] + change(found[0]) + part[found.end() :]
                op, *types = parts[:number] + [changed] + parts[number + 1 :]
                for letter, type in zip("ABC", types, strict=False):
                    op = op.replace(f"${letter}", type)
                yield function(op, *types)


def upstream_verdicts(texts):
    """None where upstream crashes."""
    command = [needs("mlir-opt-22"), "--split-input-file", "--mlir-disable-threading"]
    done = subprocess.run(command, input="\n// -----\n".join(texts), capture_output=True, text=True)
    if done.returncode in (0, 1):
        return ["func.func" in part for part in done.stdout.split("// -----")]
    half = len(texts) // 2
    return upstream_verdicts(texts[:half]) + upstream_verdicts(texts[half:]) if half else [None]


def accepts(text):
    try:
        return bool(opt(text))
    except pymlir.MLIRError as error:
        assert error.diagnostic.position
        return False


@pytest.mark.parametrize("case", OPS, ids=lambda case: case[0].split()[0])
def test_a_small_change_is_refused_just_where_upstream_refuses_it(case):
    texts = list(dict.fromkeys([function(*case), *mutants(*case)]))
    verdicts = zip(texts, upstream_verdicts(texts), strict=True)
    assert [
        (theirs, text)
        for text, theirs in verdicts
        if accepts(text) != theirs and theirs is not None
    ] == []


def test_masks_offsets_and_chunks_agree_just_where_upstream_says():
    texts = [
        f"""func.func @f(%v: {value}, %m: memref<64xf32>, %o: {offsets}, %k: {mask}) {{
          xegpu.store %v, %m[%o], %k <{{chunk_size = {chunk}}}> : {value}, memref<64xf32>, {offsets}, {mask}
          return
        }}"""
        for value in ("f32", "vector<1xf32>", "vector<4xf32>", "vector<4x4xf32>")
        for offsets in ("index", "vector<1xindex>", "vector<4xindex>")
        for mask in ("i1", "vector<1xi1>", "vector<4xi1>")
        for chunk in (1, 4)
    ]
    verdicts = zip(texts, upstream_verdicts(texts), strict=True)
    assert [text for text, theirs in verdicts if theirs not in (None, accepts(text))] == []
