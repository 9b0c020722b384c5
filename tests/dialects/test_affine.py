import itertools
import random

import pytest

from pymlir.dialects.affine.flattening import simplify
from pymlir.ir import AffineConstant, AffineDim, AffineMap, AffineSymbol
from pymlir.ir.affine import apply_operator
from tests.support import opt, refused, same_as_upstream


def function(body):
    return f"""
    memref.global constant @table : memref<2x2xi32> = dense<[[1, 2], [3, 4]]>
    func.func @f(%m: memref<?x?xf32>, %tag: memref<1xi32>, %a: index, %b: index, %x: f32) {{
      %c4 = arith.constant 4 : index
      {body}
      return
    }}"""


def test_every_op_reads_and_prints_as_upstream():
    body = """
      %sum = affine.for %i = max affine_map<()[s0] -> (s0, 0)>()[%a] to %b step 2 iter_args(%s = %x) -> f32 {
        %j = affine.apply affine_map<(d0)[s0] -> (d0 floordiv 2 + s0)>(%i)[%a]
        %v = affine.load %m[%j - 1, symbol(%a) * 2] : memref<?x?xf32>
        affine.store %v, %m[0, %i mod 3] {note} : memref<?x?xf32>
        affine.prefetch %m[%i, %j], read, locality<3>, instr : memref<?x?xf32>
        affine.dma_start %m[%i, 0], %m[0, %j], %tag[0], %c4, %a, %b : memref<?x?xf32>, memref<?x?xf32>, memref<1xi32>
        affine.dma_wait %tag[0], %c4 : memref<1xi32>
        %w = affine.vector_load %m[%i, 0] : memref<?x?xf32>, vector<4xf32>
        affine.vector_store %w, %m[%j, 0] : memref<?x?xf32>, vector<4xf32>
        %r = affine.if affine_set<(d0)[s0] : (d0 - s0 >= 0, d0 mod 2 == 0)>(%i)[%b] -> f32 {
          affine.yield %v : f32
        } else { affine.yield %s : f32 }
        affine.yield %r : f32
      }
      %top = affine.parallel (%i, %j) = (0, max(%a, 1)) to (min(symbol(%b), 9), %a + 4) step (2, 1) reduce ("maximumf") -> f32 {
        affine.yield %x : f32
      }
      %low = affine.min affine_map<(d0)[s0] -> (d0, s0 + 1)>(%a)[%b]
      %high = affine.max affine_map<(d0) -> (d0, 7)>(%a)
      %digits:3 = affine.delinearize_index %a into (%b, 4) : index, index, index
      %whole = affine.linearize_index disjoint [%a, %b] by (2, %b) : index
      %loose = affine.linearize_index [%a, %b] by (8) : index"""
    same_as_upstream(function(body))


VARYING = 'affine.for %i = 0 to 4 { %n = "x.make"() : () -> index '


@pytest.mark.parametrize(
    "body, message",
    [
        (VARYING + "%v = affine.load %m[%n, 0] : memref<?x?xf32> }", "as a dimension id"),
        (VARYING + "%v = affine.load %m[symbol(%i), 0] : memref<?x?xf32> }", "as a symbol"),
        (VARYING + "affine.for %j = 0 to %n {} }", "as a symbol"),
        (VARYING + "%v = affine.apply affine_map<()[s0] -> (s0)>()[%i] }", "dimensional operand"),
        ("%v = affine.load %m[%a] : memref<?x?xf32>", "must equal memref rank"),
        ("%v = affine.apply affine_map<(d0) -> (d0, d0)>(%a)", "one value"),
        ("%v = affine.min affine_map<(d0) -> (d0)>(%a, %b)", "operand count"),
        ("affine.for %i = affine_map<() -> (0, 1)>() to 4 {}", "'max' prefix"),
        ("affine.for %i = 0 to 4 step -1 {}", "positive"),
        ('%v = affine.parallel (%i) = (0) to (4) reduce ("addi") -> f32 { affine.yield %x : f32 }', "cannot match"),
        ("%v:3 = affine.delinearize_index %a into (4) : index, index, index", "basis element for each"),
    ],
)  # fmt: skip
def test_faults_are_refused(body, message):
    refused(function(body), message)


CANONICAL = {
    "chain": """%p = affine.apply affine_map<(d0) -> (d0 * 4 + 1)>(%a)
        %r = affine.apply affine_map<(d0, d1)[s0] -> ((d0 - 1) floordiv 2 + d1 * s0)>(%p, %b)[%c4]""",
    "nested minima": """%p = affine.min affine_map<()[s0] -> (s0 + 2, 16)>()[%a]
        %r = affine.min affine_map<()[s0, s1] -> (s1, s0, s1)>()[%p, %b]""",
    "counter range": """%r = "x.make"() : () -> index
        affine.for %i = 0 to 32 step 8 { affine.for %j = 0 to 8 {
          affine.store %x, %m[(%i + %j) floordiv 16, (%i + %j) mod 8] : memref<?x?xf32> } }""",
    "bounds": """%r = affine.apply affine_map<(d0) -> (d0 + 3)>(%a)
        affine.for %i = %c4 to min affine_map<(d0) -> (d0, d0, 90)>(%r) { "x.use"(%i) : (index) -> () }""",
    "idle loop": "%r = affine.for %i = 0 to 9 iter_args(%s = %a) -> index { affine.yield %b : index }",
    "true set": "%r = affine.if affine_set<() : (0 == 0)>() -> index { affine.yield %a : index } else { affine.yield %b : index }",
    "constant table": """%t = memref.get_global @table : memref<2x2xi32>
        %v = affine.load %t[1, 0] : memref<2x2xi32>  %r = arith.index_cast %v : i32 to index""",
    "split and joined": """%d:3 = affine.delinearize_index %a into (2, %b, 8) : index, index, index
        %r = affine.linearize_index [%b, %d#1, %d#2] by (%b, 8) : index""",
    "joined and split": """%w = affine.linearize_index disjoint [%a, %b] by (2, 16) : index
        %q, %r, %s = affine.delinearize_index %w into (2, 4, %c4) : index, index, index""",
}  # fmt: skip


@pytest.mark.parametrize("name", CANONICAL)
def test_canonical_forms_are_upstreams(name):
    text = function(CANONICAL[name] + '\n"x.use"(%r) : (index) -> ()')
    assert opt(text, "canonicalize") != opt(text)
    same_as_upstream(text, "canonicalize")


def random_expr(rng, depth):
    symbol, constant = AffineSymbol(0), AffineConstant(rng.choice([1, 2, 3, 4, 8]))
    if not depth:
        return rng.choice([AffineDim(0), AffineDim(1), symbol, -constant])
    kind = rng.choice(["+", "+", "*", "floordiv", "ceildiv", "mod"])
    rhs = random_expr(rng, depth - 1) if kind == "+" else rng.choice([constant, constant, symbol])
    return apply_operator(kind, random_expr(rng, depth - 1), rhs)


def test_simplifying_keeps_the_value():
    rng = random.Random(1)
    exprs = [random_expr(rng, 3) for _ in range(200)]
    half = AffineSymbol(0) // 2
    exprs.append((half + AffineSymbol(0) * 3 // 4) // AffineSymbol(0))
    before, after = (AffineMap(2, 1, tuple(each)) for each in (exprs, map(simplify, exprs)))
    assert before is not after
    for point in itertools.product([-9, 0, 14], [-2, 5], [1, 4, 7]):
        assert before.evaluate(point) == after.evaluate(point) != None  # noqa: E711


@pytest.mark.parametrize("subscript, is_inlined", [("%k", True), ("symbol(%k)", False)])
def test_a_call_is_inlined_only_where_symbols_stay_valid(subscript, is_inlined):
    text = f"""
    func.func private @put(%m: memref<8xf32>, %k: index, %x: f32) {{
      affine.store %x, %m[{subscript}] : memref<8xf32>
      return
    }}
    func.func @f(%m: memref<8xf32>, %x: f32) {{
      affine.for %i = 0 to 8 {{ func.call @put(%m, %i, %x) : (memref<8xf32>, index, f32) -> () }}
      return
    }}"""
    assert ("call @put" not in opt(text, "inline{default-pipeline=cse}")) == is_inlined
