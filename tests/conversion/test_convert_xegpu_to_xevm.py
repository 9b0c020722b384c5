"""Every op and hint against mlir-opt 22, and what is refused or warned of."""

from itertools import product

import pytest

from tests.codegen.xevm.kernels import warnings_of
from tests.support import opt, refused, same_as_upstream

PASS = "convert-xegpu-to-xevm"
ARGUMENTS = """%m: memref<64x64xf16>, %row: memref<256xf32>, %slm: memref<256xf32, 3>, %p: i64, %i: index,
  %on: i1, %at: vector<1xindex>, %mask: vector<1xi1>"""


def function(body, arguments=ARGUMENTS):
    """Each result named %r... is used, so that its bridge back is compared too."""
    lines = [line.strip() for line in body.splitlines()]
    results = [
        (line.split()[0], line.rpartition("-> ")[2]) for line in lines if line.startswith("%r")
    ]
    uses = "".join(f'"test.use"({name}) : ({type}) -> ()\n' for name, type in results)
    return f"""gpu.module @k [#xevm.target<chip = "pvc">] {{
      gpu.func @f({arguments}) {{\n{body}\n{uses}gpu.return }}
    }}"""


def tile(shape, element, share, access="", encoding="", store=False):
    type, vector = f"!xegpu.tensor_desc<{shape}x{element}{encoding}>", f"vector<{share}x{element}>"
    body = f"""
      %d = xegpu.create_nd_tdesc %p, shape: [128, %i], strides: [256, 1] : i64 -> {type}
      %r = xegpu.load_nd %d[%i, 8] {access} : {type} -> {vector}"""
    return body + f"\nxegpu.store_nd %r, %d[4, %i] : {vector}, {type}" * store


def descriptor(type, result="8x16xf32", sizes=""):
    tile = f"!xegpu.tensor_desc<{result}>"
    offsets = ", ".join(["%i"] * result.count("x"))
    share = "vector<8xf32>"
    return function(
        f"""%d = xegpu.create_nd_tdesc %s{sizes} : {type} -> {tile}
            %r = xegpu.load_nd %d[{offsets}] : {tile} -> {share}
            xegpu.store_nd %r, %d[{offsets}] : {share}, {tile}""",
        f"%s: {type}, %i: index",
    )


TWO = ", #xegpu.block_tdesc_attr<array_length = 2>"
BLOCKED = ", #xegpu.mem_layout<block = [8, 16]>"


def matrix(layout, value, flags=""):
    type = f"!xegpu.mem_desc<16x16xf32{layout}>"
    return f"""
      %d = xegpu.create_mem_desc %slm : memref<256xf32, 3> -> {type}
      %r = xegpu.load_matrix %d[%i, 3] {flags} : {type}, index -> {value}
      xegpu.store_matrix %r, %d[2, %i] {flags} : {value}, {type}, index"""


def scattered(memory, type, offset, mask, value, chunk=""):
    kinds = {"%i": "index", "%on": "i1", "%at": "vector<1xindex>", "%mask": "vector<1xi1>"}
    types = f"{type}, {kinds[offset]}, {kinds[mask]}"
    return f"""
      %r = xegpu.load {memory}[{offset}], {mask} {chunk} : {types} -> {value}
      xegpu.store %r, {memory}[{offset}], {mask} {chunk} : {value}, {types}"""


def dpas(a, b, c, accumulate=True):
    types = [f"vector<{each}>" for each in (a, b, c)]
    return function(
        f"%r = xegpu.dpas %a, %b{', %c' * accumulate} : {', '.join(types[: 2 + accumulate])} -> {types[2]}",
        ", ".join(f"%{name}: {type}" for name, type in zip("abc", types, strict=True)),
    )


BODIES = {
    "f32 tile": tile("8x16", "f32", 8, store=True),
    "f16 tile": tile("8x16", "f16", 8, store=True),
    "bf16 tile": tile("4x16", "bf16", 4, store=True),
    "i8 tile": tile("8x32", "i8", 16, store=True),
    "i4 tile": tile("8x64", "i4", 32),
    "packed i4 tile": tile("32x32", "i4", 64, "<{packed}>"),
    "packed f16 tile": tile("16x16", "f16", 16, "<{packed}>"),
    "packed i8 tile": tile("32x16", "i8", 32, "<{packed}>"),
    "transposed tile": tile("16x8", "f32", 8, "<{transpose = array<i64: 1, 0>}>"),
    "untransposed tile": tile("8x16", "f32", 8, "<{transpose = array<i64: 0, 1>}>"),
    "array of tiles": tile("32x16", "f16", 64, encoding=TWO),
    "tile prefetch": f"""
      %d = xegpu.create_nd_tdesc %m : memref<64x64xf16> -> !xegpu.tensor_desc<8x16xf16{TWO}>
      xegpu.prefetch_nd %d[%i, 16] : !xegpu.tensor_desc<8x16xf16{TWO}>""",
    "row at constant offsets": """
      %d = xegpu.create_nd_tdesc %row : memref<256xf32> -> !xegpu.tensor_desc<32xf32>
      %r = xegpu.load_nd %d[0] : !xegpu.tensor_desc<32xf32> -> vector<2xf32>
      xegpu.store_nd %r, %d[64] : vector<2xf32>, !xegpu.tensor_desc<32xf32>""",
    "scalar gather": scattered("%row", "memref<256xf32>", "%i", "%on", "f32"),
    "one-element gather": scattered("%row", "memref<256xf32>", "%at", "%mask", "vector<1xf32>"),
    "chunked gather": scattered("%row", "memref<256xf32>", "%at", "%mask", "vector<4xf32>", "<{chunk_size = 4}>"),
    "gather at an address": scattered("%p", "i64", "%at", "%mask", "vector<2xi16>", "<{chunk_size = 2}>"),
    "shared gather": scattered("%slm", "memref<256xf32, 3>", "%at", "%mask", "vector<1xf32>"),
    "prefetches": """
      xegpu.prefetch %row[%at] : memref<256xf32>, vector<1xindex>
      xegpu.prefetch %p[%i] <{offset_align_byte = 8}> : i64, index""",
    "fences": "\n".join(
        f"xegpu.fence memory_kind = {kind}, fence_scope = {scope}"
        for kind, scope in product(("global", "slm"), ("workgroup", "gpu"))
    ),
    "matrix element": matrix("", "f32"),
    "matrix run": matrix("", "vector<4xf32>"),
    "matrix by columns": matrix(", #xegpu.mem_layout<stride = [1, 16]>", "f32"),
    "blocked matrix": matrix(BLOCKED, "vector<1xf32>"),
    "blocked matrix by columns": matrix(", #xegpu.mem_layout<stride = [1, 16], block = [8, 4]>", "vector<8xf32>"),
    "matrix block": matrix(BLOCKED, "vector<8xf32>", "{subgroup_block_io}"),
    "carried values": """
      %d = xegpu.create_nd_tdesc %m : memref<64x64xf16> -> !xegpu.tensor_desc<8x16xf16>
      %zero = arith.constant dense<0.0> : vector<8x1xf16>
      %v:2 = scf.for %n = %i to %i step %i iter_args(%e = %d, %z = %zero) -> (!xegpu.tensor_desc<8x16xf16>, vector<8x1xf16>) {
        xegpu.prefetch_nd %e[%n, 0] : !xegpu.tensor_desc<8x16xf16>
        %twice = arith.addf %z, %z : vector<8x1xf16>
        scf.yield %e, %twice : !xegpu.tensor_desc<8x16xf16>, vector<8x1xf16>
      }
      "test.use"(%v#1) : (vector<8x1xf16>) -> ()""",
}  # fmt: skip
SIZES = ", shape: [%i, 64], strides: [%i, 1]"
PROGRAMS = {name: function(body) for name, body in BODIES.items()} | {
    "static memref": descriptor("memref<32x32xf32>"),
    "view": descriptor("memref<32x32xf32, strided<[64, 1], offset: 16>>"),
    "view at any offset": descriptor("memref<32x32xf32, strided<[64, 1], offset: ?>>"),
    "dynamic memref": descriptor("memref<?x?xf32>", sizes=SIZES),
    "unsigned address": descriptor("ui64", sizes=SIZES),
    "narrow address": descriptor("i32", sizes=SIZES),
    "narrow unsigned address": descriptor("ui32", sizes=SIZES),
    "row": descriptor("memref<512xf32>", "128xf32"),
    "f16 product": dpas("8xf16", "16xf16", "8xf32"),
    "product with no addend": dpas("4xbf16", "16xbf16", "4xbf16", accumulate=False),
    "tf32 product": dpas("4xtf32", "8xtf32", "8xf32"),
    "i8 product": dpas("16xi8", "32xi8", "8xi32"),
    "ui8 product": dpas("16xui8", "32xui8", "8xi32"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_same_as_upstream(name):
    same_as_upstream(PROGRAMS[name], PASS)


def hinted(first, third, is_store):
    given = {"l1_hint": first, "l3_hint": third}
    hints = ", ".join(f"{k} = #xegpu.cache_hint<{v}>" for k, v in given.items() if v)
    block, lane = "!xegpu.tensor_desc<8x16xf16>", "memref<256xf32>, index"
    stores = f"""
      xegpu.store_nd %v, %d[0, 0] {{{hints}}} : vector<8xf16>, {block}
      xegpu.store %x, %row[%i], %on {{{hints}}} : f32, {lane}, i1"""
    loads = f"""
      "test.use"(%v) : (vector<8xf16>) -> ()
      xegpu.prefetch_nd %d[0, 0] {{{hints}}} : {block}
      xegpu.prefetch %row[%i] {{{hints}}} : {lane}
      %r{first}_{third} = xegpu.load_nd %d[0, 0] {{{hints}}} : {block} -> vector<8xf16>
      %r2{first}_{third} = xegpu.load %row[%i], %on {{{hints}}} : {lane}, i1 -> f32"""
    return stores if is_store else loads


def with_hints(pairs, is_store):
    start = "%d = xegpu.create_nd_tdesc %m : memref<64x64xf16> -> !xegpu.tensor_desc<8x16xf16>"
    body = start + "".join(hinted(*pair, is_store) for pair in pairs)
    return function(body, f"{ARGUMENTS}, %v: vector<8xf16>, %x: f32")


def test_every_pair_of_hints_is_upstreams():
    firsts = None, "uncached", "cached", "streaming", "read_invalidate"
    same_as_upstream(with_hints(product(firsts, firsts[:3]), False), PASS)
    firsts = None, "uncached", "write_back", "write_through"
    same_as_upstream(with_hints(product(firsts, firsts[:3]), True), PASS)


@pytest.mark.parametrize(
    ("first", "third", "is_store", "allowed"),
    [
        ("cached", "streaming", False, "uncached or cached for l3_hint"),
        (None, "read_invalidate", False, "uncached or cached for l3_hint"),
        ("cached", None, True, "uncached, write_back, write_through for l1_hint"),
        ("write_back", "write_through", True, "uncached or write_back for l3_hint"),
        ("write_back", None, False, "it takes cached, uncached, streaming, read_invalidate"),
    ],
)
def test_an_impossible_pair_of_hints(first, third, is_store, allowed):
    refused(with_hints([(first, third)], is_store), allowed, PASS)


LAYOUT = "#xegpu.layout<lane_layout = [1, 16], lane_data = [1, 1]>"
UNDISTRIBUTED = "only XeGPU that has been distributed to lanes"
REFUSED = [
    (tile("64x16", "f16", 64), "tile_height to be 1 or 2 or 4 or 8 or 16 or 32, not 64"),
    (tile("8x32", "f32", 16), "tile_width to be from 1 to 16, not 32"),
    (tile("8x12", "f32", 6), "whose width is a power of two"),
    (tile("16x16", "f16", 16, store=True), "tile_height to be 1 or 2 or 4 or 8, not 16"),
    (tile("16x32", "f16", 32, "<{transpose = array<i64: 1, 0>}>"), "with transpose, to be from 1 to 8, not 16"),
    (tile("8x16", "f32", 8, "<{packed}>"), "with pack_register, to be 8 or 16, not 32"),
    (tile("8x16", "f32", 16, encoding=TWO), "tile_width * v_blocks to be at most 16"),
    (tile("8x16", "f64", 8), "elements of 8, 16 or 32 bits"),
    (tile("8x16", "tf32", 8), "elements of 8, 16 or 32 bits"),
    (tile("8x16", "i1", 8), "only move elements under a byte as i4"),
    (tile("8x16", "f32", "8x16"), UNDISTRIBUTED),
    (tile("8x16", "f32", "8x16", encoding=f", {LAYOUT}"), UNDISTRIBUTED),
    (tile("256x32", "f16", "256x32", encoding=", #xegpu.layout<sg_layout = [8, 1], sg_data = [32, 32]>"), UNDISTRIBUTED),
    (matrix("", "vector<8x16xf32>"), UNDISTRIBUTED),
    ("""%o = arith.constant dense<0> : vector<16xindex>
        %k = arith.constant dense<true> : vector<16xi1>
        %r = xegpu.load %p[%o], %k : i64, vector<16xindex>, vector<16xi1> -> vector<16xf32>""", UNDISTRIBUTED),
    ("xegpu.alloc_nbarrier 4", "use 'gpu.barrier'"),
    ("%d = xegpu.create_nd_tdesc %p, shape: [64, 64], strides: [1, 64] : i64 -> !xegpu.tensor_desc<8x16xf32>", "innermost stride of 1"),
]  # fmt: skip


@pytest.mark.parametrize(("body", "message"), REFUSED, ids=range(len(REFUSED)))
def test_refusals_say_what_is_allowed(body, message):
    refused(function(body), message, PASS)


@pytest.mark.parametrize(
    ("types", "message"),
    [
        (("8x16xf16", "16x16xf16", "8x16xf32"), UNDISTRIBUTED),
        (("8xf32", "16xf32", "8xf32"), "it multiplies bf16, f16, tf32, i8"),
        (("8xf16", "16xf16", "8xi32"), "multiplies f16 or bf16 into f32 or their own type"),
        (("16xf16", "16xf16", "16xf32"), "m = 1, 2, 4 or 8"),
        (("8xf16", "8xf16", "8xf32"), "256 bits of 'b'"),
    ],
)
def test_a_product_that_the_hardware_lacks(types, message):
    refused(dpas(*types), message, PASS)


@pytest.mark.parametrize(
    ("memory", "column", "warning"),
    [
        ("memref<8x32xf16>", 2, None),
        ("memref<8x16xf16>", 0, "a width of 32 bytes"),
        ("memref<8x33xf16, strided<[40, 1]>>", 0, "a width of 66 bytes"),
        ("memref<8x36xf16>", 0, "a pitch of 72 bytes"),
        ("memref<8x32xf16, strided<[32, 1], offset: 8>>", 0, "starts 16 bytes into its buffer"),
        ("memref<8x32xf16>", 3, "starts 6 bytes into a row"),
    ],
)
def test_a_surface_against_the_rules_gets_one_warning(memory, column, warning):
    text = function(
        f"""%d = xegpu.create_nd_tdesc %m : {memory} -> !xegpu.tensor_desc<8x16xf16>
            %r = xegpu.load_nd %d[1, {column}] : !xegpu.tensor_desc<8x16xf16> -> vector<8xf16>""",
        f"%m: {memory}",
    )
    found = warnings_of(lambda: opt(text, PASS, "convert-xevm-to-llvm"))
    assert [warning in each for each in found] == [True] * bool(warning)
