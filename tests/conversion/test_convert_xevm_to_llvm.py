"""XeVM's ops call the built-ins that mlir-opt 22 calls, and carry cache decorations."""

import re

import pytest

from tests.codegen.xevm.kernels import warnings_of
from tests.support import opt, refused, upstream_opt

PASS = "convert-xevm-to-llvm"
PLACE = "!llvm.ptr<1>, i32, i32, i32, i32, i32"
VALUES = [
    "vector<8xi16>",
    "vector<8xi32>",
    "vector<8xf32>",
    "vector<4xf32>",
    "vector<8xf16>",
    "i32",
]


def function(*ops):
    """%v0 and so on have the types in `VALUES`."""
    values = ", ".join(f"%v{n}: {type}" for n, type in enumerate(VALUES))
    body = "\n".join(ops)
    return f"llvm.func @f(%p: !llvm.ptr<1>, %s: !llvm.ptr<3>, %n: i32, {values}) {{\n{body}\nllvm.return }}"


def tile(
    action, bits, height, width, more="", value="", types=")", surface="%p, %n, %n, %n, %n, %n"
):
    sizes = f"elem_size_in_bits = {bits} : i32, tile_width = {width} : i32, tile_height = {height} : i32"
    return f"xevm.block{action}2d {surface}{value} <{{{sizes}{more}}}> : ({PLACE}{types}"


def load(bits, height, width, blocks, share, turned="false", packed="false"):
    more = f", v_blocks = {blocks} : i32, transpose = {turned}, pack_register = {packed}"
    return tile("load", bits, height, width, more, types=f") -> vector<{share}>")


def product(a, b, d, k, *numbers):
    operands = ", ".join(f"%v{n}" for n in numbers)
    types = ", ".join(VALUES[n] for n in numbers)
    return f"""xevm.mma {operands} {{shape = <m = 8, n = 16, k = {k}>, types = <d = {d}, a = {a}, b = {b}, c = {d}>}}
      : ({types}) -> {VALUES[numbers[-1]]}"""


def calls(text):
    return re.findall(r"llvm\.call spir_funccc (@\w+)", text)


def test_the_built_ins_are_upstreams():
    text = function(
        load(16, 8, 16, 2, "16xi16"),
        load(8, 8, 32, 1, "16xi8"),
        load(16, 16, 16, 1, "8xi32", packed="true"),
        load(32, 16, 8, 1, "8xi32", turned="true"),
        tile("store", 32, 8, 16, value=", %v1", types=", vector<8xi32>)"),
        tile("store", 16, 8, 16, value=", %v0", types=", vector<8xi16>)"),
        tile("prefetch", 8, 8, 32, ", v_blocks = 2 : i32"),
        "xevm.blockload %p : (!llvm.ptr<1>) -> vector<4xi64>",
        "xevm.blockload %s : (!llvm.ptr<3>) -> i8",
        "xevm.blockstore %s, %v0 : (!llvm.ptr<3>, vector<8xi16>)",
        "xevm.blockstore %p, %v5 : (!llvm.ptr<1>, i32)",
        "xevm.prefetch %p : (!llvm.ptr<1>)",
        product("f16", "f16", "f32", 16, 0, 1, 2),
        product("bf16", "bf16", "f32", 16, 0, 1, 2),
        product("tf32", "tf32", "f32", 8, 3, 2, 2),
        "xevm.local_id.y : i64\nxevm.local_size.x : i64\nxevm.group_id.z : i64\nxevm.group_count.x : i64",
    )
    assert calls(opt(text, PASS)) == calls(upstream_opt(text, f"--{PASS}"))


def test_integer_products_have_the_names_that_intels_compiler_defines():
    text = function(
        product("u8", "s8", "s32", 32, 0, 1, 1), product("s4", "u4", "s32", 64, 0, 1, 1)
    )
    assert calls(opt(text, PASS)) == [
        "@_Z36intel_sub_group_u8_i8_matrix_mad_k32Dv8_tDv8_iS0_",
        "@_Z36intel_sub_group_i4_u4_matrix_mad_k64Dv8_sDv8_jDv8_i",
    ]


@pytest.mark.parametrize(
    ("control", "decoration", "first", "third"),
    [
        ("load_cache_control<L1uc_L2c_L3uc>", 6442, 0, 0),
        ("load_cache_control<L1c_L2uc_L3c>", 6442, 1, 1),
        ("load_cache_control<L1s_L2c_L3uc>", 6442, 2, 0),
        ("load_cache_control<ir>", 6442, 3, 3),
        ("store_cache_control<L1uc_L2wb_L3uc>", 6443, 0, 0),
        ("store_cache_control<L1wt_L2uc_L3wb>", 6443, 1, 2),
        ("store_cache_control<L1wb_L2wb_L3uc>", 6443, 2, 0),
        ("store_cache_control<L1s_L2uc_L3wb>", 6443, 3, 2),
    ],
)
def test_decorations_have_the_numbers_of_spv_intel_cache_controls(
    control, decoration, first, third
):
    given = f"{{cache_control = #xevm.{control}}}"
    loads = (
        f"xevm.prefetch %p <{given}> : (!llvm.ptr<1>)",
        f"llvm.load %p {given} : !llvm.ptr<1> -> i32",
    )
    stores = (
        f"xevm.blockstore %p, %n <{given}> : (!llvm.ptr<1>, i32)",
        f"llvm.store %n, %p {given} : i32, !llvm.ptr<1>",
    )
    lowered = opt(function(*(loads if "load" in control else stores)), PASS).replace(" : i32", "")
    assert lowered.count(str([[decoration, 0, first, 0], [decoration, 1, third, 0]])) == 2


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (load(32, 1, 8, 2, "1xi32"), "16 elements or more"),
        (
            tile("store", 32, 4, 16, value=", %v1", types=", vector<8xi32>)"),
            "128 bits from each lane",
        ),
        (product("f16", "bf16", "f32", 16, 0, 1, 2), "types that the hardware lacks"),
        (product("f16", "f16", "f32", 32, 0, 1, 2), "for f16, k = 16"),
        ("xevm.memfence <{scope = #xevm.mem_scope<cluster>}>", "a scope of workgroup, device"),
    ],
    ids=range(5),
)
def test_refusals_say_what_is_allowed(op, message):
    refused(function(op), message, PASS)


def test_a_narrow_surface_gets_a_warning():
    op = tile("prefetch", 16, 8, 16, ", v_blocks = 1 : i32", surface="%p, %w, %n, %w, %n, %n")
    text = function("%w = llvm.mlir.constant(32 : i32) : i32", op)
    (warning,) = warnings_of(lambda: opt(text, PASS))
    assert "a width of 32 bytes" in warning
