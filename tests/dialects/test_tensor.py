import re

from pymlir.dialects import tensor
from tests.dialects.shaped_support import module, refused_as_upstream, typed_by
from tests.support import opt, same_as_upstream

typed = typed_by(
    x="f32", i="index", j="index", t="tensor<4x6xf32>", d="tensor<?x?xf32>", v="tensor<6xf32>",
    n="tensor<2x1xindex>", s="tensor<2xindex>",
)  # fmt: skip
PADDING = "{\n^bb0(%p0: index, %p1: index):\ntensor.yield %x : f32\n}"
EVERY_OP = f"""
%0 = tensor.empty(%i) : tensor<?x2xf32>
%1 = tensor.splat %x[%i] : tensor<?xf32>
%2 = tensor.from_elements %x, %x : tensor<1x2xf32>
%3 = tensor.generate %i, %j {PADDING} : $d
%4 = tensor.extract %t[%i, %j] : $t
%5 = tensor.insert %x into %v[%i] : $v
%6 = tensor.dim %d, %i : $d
%7 = tensor.rank %d : $d
%8 = tensor.cast %t : $t to tensor<*xf32>
%9 = tensor.bitcast %v : $v to tensor<?xui32>
%10 = tensor.reshape %8(%s) : (tensor<*xf32>, $s) -> $d
%11 = tensor.collapse_shape %t [[0, 1]] : $t into tensor<24xf32>
%12 = tensor.expand_shape %1 [[0, 1]] output_shape [%i, 2] : tensor<?xf32> into tensor<?x2xf32>
%13 = tensor.extract_slice %t[%i, 0] [1, 6] [1, 1] : $t to $v
%14 = tensor.insert_slice %v into %d[0, %j] [6, 1] [2, 1] : $v into $d
%15 = tensor.concat dim(1) %t, %d : ($t, $d) -> tensor<4x?xf32>
%16 = tensor.pad %t nofold low[1, %i] high[0, 2] {PADDING} : $t to tensor<5x?xf32>
%17 = tensor.gather %t[%n] gather_dims([0]) : ($t, $n) -> tensor<2x6xf32>
%18 = tensor.scatter %17 into %t[%n] scatter_dims([0]) unique : (tensor<2x6xf32>, $t, $n) -> $t
%19 = scf.forall (%row) in (4) shared_outs(%out = %t) -> ($t) {{
  scf.forall.in_parallel {{
    tensor.parallel_insert_slice %v into %out[%row, 0] [1, 6] [1, 1] : $v into $t
  }}
}}
"""

ONE = "%one = arith.constant 1 : index\n"
VAGUE = "%0 = tensor.cast %t : $t to $d\n"
SIMPLIFIED = [
    VAGUE + "%r = tensor.cast %0 : $d to tensor<4x?xf32>",
    VAGUE + ONE + "%1 = tensor.dim %0, %one : $d\n%r = arith.addi %1, %i : index",
    VAGUE + "%r = tensor.collapse_shape %0 [[0, 1]] : $d into tensor<?xf32>",
    VAGUE + "%r = tensor.extract_slice %0[%i, 0] [1, 6] [1, 1] : $d to $v",
    VAGUE + "%r = tensor.insert_slice %v into %0[%i, 0] [1, 6] [1, 1] : $v into $d",
    VAGUE + f"%1 = tensor.pad %0 low[1, 0] high[0, 2] {PADDING} : $d to $d\n%r = arith.negf %1 : $d",
    ONE + "%r = tensor.empty(%one, %i) : $d",
    ONE + "%r = tensor.extract_slice %t[%one, 0] [%one, %j] [1, 1] : $t to $d",
    ONE + "%0 = arith.constant dense<[1., 2., 3., 4., 5., 6.]> : $v\n%1 = tensor.extract %0[%one] : $v\n%r = tensor.splat %1 : $t",
    f"%0 = tensor.generate %i, %j {PADDING} : $d\n%1 = tensor.extract %0[%j, %i] : $d\n%r = arith.negf %1 : f32",
    "%0 = tensor.insert_slice %v into %t[%i, 0] [1, 6] [1, 1] : $v into $t\n%r = tensor.extract_slice %0[%i, 0] [1, 6] [1, 1] : $t to $v",
    "%0 = tensor.splat %x : $t\n%r = tensor.collapse_shape %0 [[0, 1]] : $t into tensor<24xf32>",
    "%r = tensor.concat dim(0) %t, %t : ($t, $t) -> $d",
]  # fmt: skip

INVALID = {
    "%0 = tensor.empty() : $d": "dynamic sizes",
    "%0 = tensor.cast %t : $t to tensor<5x?xf32>": "cast incompatible",
    "%0 = tensor.bitcast %v : $v to tensor<6xi8>": "cast incompatible",
    "%0 = tensor.extract %t[%i] : $t": "number of indices",
    "%0 = tensor.from_elements %x : $v": "do not fill",
    "%0 = tensor.reshape %t(%s) : ($t, $s) -> tensor<24xf32>": "length of shape",
    "%0 = tensor.extract_slice %t[0, 1] [1, 6] [1, 1] : $t to $v": "out-of-bounds",
    "%0 = tensor.insert_slice %v into %t[0, 0] [2, 6] [1, 1] : $v into $t": "rank-reduced",
    "%0 = tensor.concat dim(0) %t, %t : ($t, $t) -> $t": "does not match",
    f"%0 = tensor.pad %t low[1, 0] high[0, 0] {PADDING} : $t to $t": "does not match",
    f"%0 = tensor.generate {PADDING} : $v": "1 arguments of type index",
    "%0 = tensor.gather %t[%n] gather_dims([1]) : ($t, $n) -> tensor<2x6xf32>": "rank-reduced",
    "%0 = tensor.scatter %t into %t[%n] scatter_dims([0]) : ($t, $t, $n) -> $t": "unique",
}


def test_every_op_prints_as_upstream():
    text = module([typed(EVERY_OP)])
    assert set(re.findall(r'"(tensor\.\w+)"', opt(text, generic=True))) == set(tensor.dialect.ops)
    same_as_upstream(text)


def test_canonical_forms_are_upstreams():
    same_as_upstream(module(map(typed, SIMPLIFIED)), "canonicalize")


def test_invalid_ops_are_refused():
    refused_as_upstream({typed(body): message for body, message in INVALID.items()})
