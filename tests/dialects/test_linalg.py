import re

import pytest

import pymlir
from pymlir.dialects import linalg
from pymlir.dialects.linalg.contractions import TableOp
from pymlir.dialects.linalg.named import FunctionOp
from pymlir.ods import effects_of
from tests.dialects.shaped_support import function, module, refused_as_upstream, typed_by
from tests.support import opt, same_as_upstream, upstream_opt

typed = typed_by(
    x="f32", i="index", t="tensor<4x4xf32>", v="tensor<4xf32>", d="tensor<?x?xf32>",
    b="tensor<?x?x?xf32>", m="memref<4x4xf32>", p="tensor<2x4x2xf32>", q="tensor<?x?x?x?xf32>",
    w="tensor<?x?x?x?x?x?xf32>", k="tensor<2x3x3x5xf32>",
)  # fmt: skip


def maps(loops, *subscripts):
    return f"indexing_maps = [{', '.join(f'affine_map<({loops}) -> ({s})>' for s in subscripts)}]"


def named(name, kind, element, accumulator):
    """The op from a table, on memrefs, with steps other than 1 where it has them."""
    ranks = [len(each.split()) for each in getattr(kind, "subscripts", ["a"] * (kind.arity + 1))]
    elements = [*[element] * kind.arity, accumulator]
    if name == "linalg.select":
        elements[0] = "i1"
    types = [f"memref<{'?x' * rank}{each}>" for rank, each in zip(ranks, elements, strict=True)]
    types[2 : 2 + 2 * (kind.arity == 4)] = ["i32"] * 2 * (kind.arity == 4)
    uses = [f"%a{number}@{type}" for number, type in enumerate(types)]
    steps = ""
    if "strides" in kind.inherent_names:
        count = kind.subscripts[0].count("+")
        dense = f"dense<{[2, 3, 4][:count]}> : tensor<{count}xi64>"
        steps = f"{{strides = {dense}, dilations = {dense.replace('2,', '5,')}}}"
    ins = f"{', '.join(uses[:-1])} : {', '.join(types[:-1])}"
    return f"{name} {steps} ins({ins}) outs({uses[-1]} : {types[-1]})"


def table_ops():
    for name, kind in linalg.dialect.ops.items():
        if issubclass(kind, TableOp):
            yield named(name, kind, "i8", "i32")
            if not name.endswith(("unsigned", "_q")) and "quantized" not in name:
                yield named(name, kind, "f16", "f32")
        elif issubclass(kind, FunctionOp):
            element = "i32" if name.endswith("unsigned") else "f32"
            yield named(name, kind, element, element)


YIELD_FIRST = "{\n^bb0(%e0: f32, %e1: f32):\nlinalg.yield %e0 : f32\n}"
ROWS = f'{{{maps("a, b", "a, b", "a, b")}, iterator_types = ["parallel", "parallel"]}}'
OTHER_OPS = f"""
%0 = linalg.matmul {maps("m, n, k", "k, m", "k", "m, n")} {{cast = #linalg.type_fn<cast_unsigned>}} ins(%t, %v : $t, $v) outs(%t : $t) -> $t
%1 = linalg.batch_matmul {maps("b, m, n, k", "m, k", "b, k, n", "b, m, n")} ins(%t, %b : $t, $b) outs(%b : $b) -> $b
%2 = linalg.batch_reduce_matmul {{note}} ins(%b, %b : $b, $b) outs(%t : $t) -> $t
%3 = linalg.contract {maps("m, k", "k, m", "k", "m")} ins(%t, %v : $t, $v) outs(%v : $v) -> $v
%4 = linalg.elementwise kind=#linalg.elementwise_kind<exp> {maps("a, b", "a", "a, b")} ins(%v : $v) outs(%t : $t) -> $t
%5 = linalg.map {{ arith.addf {{fastmath = #arith.fastmath<fast>}} }} ins(%t, %t : $t, $t) outs(%t : $t) {{note}}
%6 = linalg.map outs(%t : $t) (%init: f32) {{
  %loop = linalg.index 0 : index
  linalg.yield %x : f32
}}
%7 = linalg.reduce {{ arith.maximumf }} ins(%t : $t) outs(%v : $v) dimensions = [1]
%8 = linalg.transpose ins(%t : $t) outs(%t : $t) permutation = [1, 0] {{note}}
%9 = linalg.broadcast ins(%v : $v) outs(%t : $t) dimensions = [1]
%10 = linalg.generic {ROWS} ins(%t : $t) outs(%t : $t) attrs = {{note}} {YIELD_FIRST} -> $t
linalg.fill ins(%x : f32) outs(%m : $m)
linalg.copy ins(%narrow@memref<4x4xi8> : memref<4x4xi8>) outs(%m : $m)
linalg.fill_rng_2d ins(%low@f64, %low, %seed@i32 : f64, f64, i32) outs(%m : $m)
%11 = linalg.pack %t padding_value(%x : f32) outer_dims_perm = [0, 1] inner_dims_pos = [0] inner_tiles = [%i] into %b : $t -> $b
%12 = linalg.unpack %p inner_dims_pos = [0] inner_tiles = [2] into %t : $p -> $t
%13 = linalg.softmax dimension(1) ins(%t : $t) outs(%t : $t) -> $t
%14 = linalg.winograd_filter_transform fmr(F_4_3) ins(%k : $k) outs(%q : $q) -> $q
%15 = linalg.winograd_input_transform fmr(F_2_3) ins(%q : $q) outs(%w : $w) -> $w
%16 = linalg.winograd_output_transform fmr(F_2_5) ins(%w : $w) outs(%q : $q) -> $q
"""

FILLED = "%0 = linalg.fill ins(%x : f32) outs(%t : $t) -> $t\n"
SIMPLIFIED = [
    "%0 = tensor.cast %t : $t to $d\n%r = linalg.matmul ins(%0, %d : $d, $d) outs(%d : $d) -> $d",
    f"%0 = linalg.generic {ROWS} ins(%t : $t) outs(%t : $t) {YIELD_FIRST} -> $t\n%r = arith.negf %0 : $t",
    "linalg.copy ins(%m : $m) outs(%m : $m)",
    FILLED + "%r = tensor.collapse_shape %0 [[0, 1]] : $t into tensor<16xf32>",
    FILLED + "%r = linalg.pack %0 inner_dims_pos = [0] inner_tiles = [2] into %p : $t -> $p",
    "%0 = linalg.unpack %p inner_dims_pos = [0] inner_tiles = [2] into %t : $p -> $t\n%r = linalg.pack %0 inner_dims_pos = [0] inner_tiles = [2] into %p : $t -> $p",
    "%0 = linalg.broadcast ins(%v : $v) outs(%t : $t) dimensions = [1]\n%1 = linalg.transpose ins(%0 : $t) outs(%t : $t) permutation = [1, 0]\n%r = arith.negf %1 : $t",
]  # fmt: skip

INVALID = {
    "%0 = linalg.matmul ins(%t, %v : $t, $v) outs(%t : $t) -> $t": "operand rank",
    "%0 = linalg.matmul ins(%t, %t : $t, $t) outs(%t : $t) -> $d": "are inferred",
    "linalg.matmul ins(%m : $m) outs(%m : $m)": "expected 2 inputs",
    "linalg.copy ins(%t : $t) outs(%m : $m)": "pure tensor or buffer",
    "linalg.fill ins(%i : index) outs(%m : $m)": "fill value type",
    "linalg.abs ins(%whole@memref<4xi32> : memref<4xi32>) outs(%whole : memref<4xi32>)": "not supported",
    "%0 = linalg.conv_2d ins(%t, %t : $t, $t) outs(%t : $t) -> $t": "at least 7",
    f"%0 = linalg.matmul {maps('m, n, k', 'm', 'k, n', 'm, n')} ins(%v, %t : $v, $t) outs(%t : $t) -> $t": "broadcast",
    f"%0 = linalg.contract {maps('m', 'm', 'm', 'm')} ins(%v, %v : $v, $v) outs(%v : $v) -> $v": "contracting",
    "%0 = linalg.reduce { arith.addf } ins(%t : $t) outs(%v : $v) dimensions = [2]": "in the range",
    "%0 = linalg.transpose ins(%t : $t) outs(%d : $d) permutation = [1, 0]": "permuted",
    "%0 = linalg.conv_1d_nwc_wcf {dilations = dense<0> : tensor<1xi64>} ins(%b, %b : $b, $b) outs(%b : $b) -> $b": "other than 0",
    "%0 = linalg.index 0 : index": "LinalgOp",
    "%0 = linalg.pack %t inner_dims_pos = [0] inner_tiles = [3] into %odd@tensor<2x4x3xf32> : $t -> tensor<2x4x3xf32>": "full tiles",
    "%0 = linalg.softmax dimension(2) ins(%t : $t) outs(%t : $t) -> $t": "incorrect dimension",
    "%0 = linalg.winograd_filter_transform fmr(F_2_5) ins(%k : $k) outs(%q : $q) -> $q": "height and width",
}


def test_every_op_has_upstreams_syntax_maps_and_body():
    text = module([typed(OTHER_OPS), *table_ops()])
    generic = opt(text, generic=True)
    assert set(re.findall(r'"(linalg\.\w+)"', generic)) == set(linalg.dialect.ops)
    assert generic == upstream_opt(text, "--mlir-print-op-generic")
    same_as_upstream(text)


def test_loops_are_upstreams():
    same_as_upstream(module(table_ops()), "convert-linalg-to-loops")


def test_canonical_forms_are_upstreams():
    same_as_upstream(module(map(typed, SIMPLIFIED)), "canonicalize")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("linalg.fill ins(%x : f32) outs(%m : $m)", ["write"]),
        ("linalg.matmul ins(%m, %m : $m, $m) outs(%m : $m)", ["read"] * 3 + ["write"]),
        ("%0 = linalg.exp ins(%t : $t) outs(%t : $t) -> $t", []),
        (
            "linalg.pack %m inner_dims_pos = [0] inner_tiles = [2] into %tiles@memref<2x4x2xf32>"
            " : $m -> memref<2x4x2xf32>",
            ["read", "write"],
        ),
    ],
)
def test_effects(body, expected):
    op = next(op for op in pymlir.parse(function(typed(body))).walk() if "linalg" in op.name)
    assert [effect.kind for effect in effects_of(op)] == expected


def test_invalid_ops_are_refused():
    refused_as_upstream({typed(body): message for body, message in INVALID.items()})
