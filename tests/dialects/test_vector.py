import re

from pymlir.dialects import vector
from tests.dialects.shaped_support import module, refused_as_upstream, typed_by
from tests.support import opt, same_as_upstream

typed = typed_by(
    x="f32", i="index", v="vector<4xf32>", w="vector<2x4xf32>", s="vector<[4]xf32>",
    k="vector<4xi1>", n="vector<4xi32>", m="memref<?x8xf32>", t="tensor<4x8xf32>",
)  # fmt: skip
MAPS = "indexing_maps = [affine_map<(a, b) -> (a, b)>, affine_map<(a, b) -> (b)>, affine_map<(a, b) -> (a)>]"
CONTRACT = f'vector.contract {{{MAPS}, iterator_types = ["parallel", "reduction"]}}'
EVERY_OP = f"""
%0 = vector.broadcast %x : f32 to vector<2xf32>
%1 = vector.extract %w[%i, -1] : f32 from $w
%2 = vector.insert %v, %w [1] : $v into $w
%3:4 = vector.to_elements %v : $v
%4 = vector.from_elements %x : vector<f32>
%5 = vector.step : vector<[4]xindex>
%6 = vector.vscale
%7 = vector.shape_cast %w : $w to vector<8xf32>
%8 = vector.bitcast %w : $w to vector<2x16xi8>
%9 = vector.transpose %w, [1, 0] : $w to vector<4x2xf32>
%10 = vector.shuffle %4, %4 [1, -1, 0] : vector<f32>, vector<f32>
%11 = vector.interleave %s, %s : $s -> vector<[8]xf32>
%12:2 = vector.deinterleave %v : $v -> vector<2xf32>
%13 = vector.extract_strided_slice %w {{offsets = [1], sizes = [1], strides = [1]}} : $w to vector<1x4xf32>
%14 = vector.insert_strided_slice %0, %w {{offsets = [1, 2], strides = [1]}} : vector<2xf32> into $w
%15 = vector.scalable.extract %s [4] : $v from $s
%16 = vector.scalable.insert %v, %s [0] : $v into $s
%17 = vector.fma %v, %v, %v : $v
%18 = vector.reduction <maxnumf>, %v, %x fastmath<nnan> : $v into f32
%19 = vector.multi_reduction <mul>, %w, %v [0] : $w to $v
%20:2 = vector.scan <add>, %w, %v {{inclusive = true, reduction_dim = 0 : i64}} : $w, $v
%21 = vector.outerproduct %0, %v, %w {{kind = #vector.kind<minimumf>}} : vector<2xf32>, $v
%22 = {CONTRACT} %w, %v, %0 {{note}} : $w, $v into vector<2xf32>
%23 = vector.constant_mask [1, 3] : vector<2x4xi1>
%24 = vector.create_mask %i : vector<i1>
%25 = vector.mask %k {{ vector.gather %t[%i, %i] [%n], %k, %v : $t, $n, $k, $v into $v }} : $k -> $v
%26 = vector.mask %k, %v {{ vector.yield %v : $v }} : $k -> $v
%27 = vector.load %m[%i, %i] {{alignment = 16 : i64, nontemporal = true}} : $m, $v
vector.store %w, %m[%i, %i] : $m, $w
%28 = vector.maskedload %m[%i, %i], %k, %v : $m, $k, $v into $v
vector.maskedstore %m[%i, %i], %k, %v : $m, $k, $v
%29 = vector.expandload %m[%i, %i], %k, %v : $m, $k, $v into $v
vector.compressstore %m[%i, %i], %k, %v : $m, $k, $v
%30 = vector.scatter %t[%i, %i] [%n], %k, %v : $t, $n, $k, $v -> $t
%31 = vector.transfer_read %m[%i, %i], %x, %k {{in_bounds = [true, false], permutation_map = affine_map<(a, b) -> (0, a)>}} : $m, $w
%32 = vector.transfer_write %w, %t[%i, %i] : $w, $t
%33 = vector.type_cast %static@memref<2x4xf32> : memref<2x4xf32> to memref<2x$v>
vector.print %v : $v punctuation <comma>
vector.print str "a\\n"
"""

SPLAT = "%0 = vector.broadcast %x : f32 to $w\n"
TABLE = "%0 = arith.constant dense<[[1., 2., 3., 4.], [5., 6., 7., 8.]]> : $w\n"
ZERO = "%0 = arith.constant 0 : index\n"
SIMPLIFIED = [
    SPLAT + "%r = vector.extract %0[%i, 2] : f32 from $w",
    SPLAT + "%r = vector.transpose %0, [1, 0] : $w to vector<4x2xf32>",
    SPLAT + "%r = vector.shape_cast %0 : $w to vector<8xf32>",
    SPLAT + "%r = vector.broadcast %0 : $w to vector<3x2x4xf32>",
    SPLAT + "%r = vector.shuffle %0, %0 [3, 0] : $w, $w",
    TABLE + "%1 = vector.extract %0[1] : $v from $w\n%r = vector.insert %1, %0[0] : $v into $w",
    TABLE + "%r = vector.extract_strided_slice %0 {offsets = [0, 1], sizes = [2, 2], strides = [1, 1]} : $w to vector<2x2xf32>",
    TABLE + "%r = vector.shape_cast %0 : $w to vector<4x2xf32>",
    ZERO + "%r = vector.insert %x, %w [%0, %i] : f32 into $w",
    "%r = vector.extract %w [-1] : $v from $w",
    "%0 = vector.insert %v, %w [1] : $v into $w\n%r = vector.extract %0[1, 2] : f32 from $w\n%r2 = vector.extract %0[0] : $v from $w",
    "%0 = vector.transpose %w, [1, 0] : $w to vector<4x2xf32>\n%r = vector.extract %0[3, 1] : f32 from vector<4x2xf32>",
    "%0 = vector.shape_cast %w : $w to vector<8xf32>\n%r = vector.extract %0[6] : f32 from vector<8xf32>",
    "%0 = vector.insert_strided_slice %v, %w {offsets = [1, 0], strides = [1]} : $v into $w\n%r = vector.extract %0[1, 3] : f32 from $w",
    "%0 = vector.extract_strided_slice %w {offsets = [1, 1], sizes = [1, 2], strides = [1, 1]} : $w to vector<1x2xf32>\n%r = vector.extract %0[0, 1] : f32 from vector<1x2xf32>",
    "%r = vector.extract_strided_slice %w {offsets = [1], sizes = [1], strides = [1]} : $w to vector<1x4xf32>",
    "%0:4 = vector.to_elements %v : $v\n%r = vector.from_elements %0#0, %0#1, %0#2, %0#3 : $v",
    "%0 = vector.bitcast %v : $v to $n\n%r = vector.bitcast %0 : $n to vector<2xi64>",
    "%0 = arith.constant dense<-2> : vector<4xi8>\n%r = vector.bitcast %0 : vector<4xi8> to vector<1xi32>",
    "%0 = vector.shuffle %v, %v [0, 4, 1, 5, 2, 6, 3, 7] : $v, $v\n%r = arith.negf %0 : vector<8xf32>",
    "%0 = arith.constant 9 : index\n%1 = arith.constant 1 : index\n%r = vector.create_mask %1, %0 : vector<2x4xi1>",
    "%0 = vector.create_mask %i, %other@index : vector<2x4xi1>\n%r = vector.transpose %0, [1, 0] : vector<2x4xi1> to vector<4x2xi1>",
    "%0 = vector.constant_mask [4] : $k\n%r = vector.maskedload %m[%i, %i], %0, %v : $m, $k, $v into $v",
    "%0 = vector.constant_mask [0] : $k\nvector.scatter %m[%i, %i] [%n], %0, %v : $m, $n, $k, $v",
    "%0 = vector.step : vector<4xindex>\n%r = vector.gather %m[%i, %i] [%0], %k, %v : $m, vector<4xindex>, $k, $v into $v",
    "%0 = vector.constant_mask [4] : $k\n%r = vector.mask %0 { vector.reduction <add>, %v : $v into f32 } : $k -> f32",
    ZERO + "%1 = vector.transfer_write %w, %t[%0, %0] : $w, $t\n%r = vector.transfer_read %1[%0, %0], %x : $t, $w",
    "%0 = vector.transfer_write %v, %t[%i, %i] : $v, $t\n%1 = arith.negf %v : $v\n%r = vector.transfer_write %1, %0[%i, %i] : $v, $t",
    "%r = vector.multi_reduction <add>, %one@vector<1x4xf32> , %v [0] : vector<1x4xf32> to $v",
]  # fmt: skip

INVALID = {
    "%0 = vector.broadcast %v : $v to vector<2x3xf32>": "cannot broadcast",
    "%0 = vector.broadcast %v : $v to $s": "cannot broadcast",
    "%0 = vector.extract %v [4] : f32 from $v": "position attribute #1",
    "%0 = vector.insert %x, %w [1] : f32 into $w": "match dest vector rank",
    "%0 = vector.from_elements %x : $v": "do not fill",
    "%0 = vector.shape_cast %v : $v to $s": "scalable dims",
    "%0 = vector.bitcast %v : $v to vector<4xi8>": "bitwidth",
    "%0 = vector.transpose %w, [1, 1] : $w to vector<4x4xf32>": "permutation",
    "%0 = vector.shuffle %v, %v [8] : $v, $v": "out of range",
    "%0 = vector.extract_strided_slice %v {offsets = [3], sizes = [2], strides = [1]} : $v to vector<2xf32>": "confined",
    "%0 = vector.scalable.extract %s [2] : $v from $s": "multiple",
    "%0 = vector.reduction <and>, %v : $v into f32": "unsupported reduction type",
    "%0 = vector.multi_reduction <add>, %w, %v [1] : $w to $v": "incompatible",
    "%0 = vector.outerproduct %s, %v : $s, $v": "scalable",
    f"%0 = {CONTRACT} %w, %v, %v : $w, $v into $v": "disagree",
    "%0 = vector.constant_mask [0, 1] : vector<2x4xi1>": "zeros",
    "%0 = vector.mask %k { arith.negf %v : $v } : $k -> $v": "maskable",
    "%0 = vector.load %m[%i] : $m, $v": "requires 2 indices",
    "%0 = vector.load %m[%i, %i] {alignment = 3 : i64} : $m, $v": "power of two",
    "vector.transfer_write %v, %m[%i, %i] {permutation_map = affine_map<(a, b) -> (0)>} : $v, $m": "broadcast",
    "%0 = vector.transfer_read %m[%i, %i], %x {in_bounds = [true]} : $m, $w": "in_bounds",
}


def test_every_op_prints_as_upstream():
    text = module([typed(EVERY_OP)])
    assert set(re.findall(r'"(vector\.[\w.]+)"', opt(text, generic=True))) == set(
        vector.dialect.ops
    )
    same_as_upstream(text)


def test_canonical_forms_are_upstreams():
    same_as_upstream(module(map(typed, SIMPLIFIED)), "canonicalize")


def test_effects_are_upstreams():
    read = "vector.transfer_read {0} [%i, %i], %x : {1}, $v\n"
    write = "vector.store %v, %m[%i, %i] : $m, $v\n"
    bodies = [
        f"%r = {read}%r1 = {read}{write}%r2 = {read}".format(f"%{base}", f"${base}")
        for base in "mt"
    ]
    same_as_upstream(module(map(typed, bodies)), "cse")


def test_a_scalable_transfer_is_not_taken_to_be_in_bounds():
    text = module([typed(ZERO + "%r = vector.transfer_read %t[%0, %0], %x : $t, $s")])
    assert "in_bounds" not in opt(text, "canonicalize")


def test_invalid_ops_are_refused():
    refused_as_upstream({typed(body): message for body, message in INVALID.items()})
