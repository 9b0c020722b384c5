import numpy as np
import pytest

import pymlir
from pymlir.dialects import arith, builtin, func, memref, scf
from pymlir.ir import MemRefType, i32, index
from tests.support import opt, refused, same_as_upstream


def function(body, results=""):
    return f"""
    func.func @f(%a: index, %b: index, %p: i1, %x: f32, %t: tensor<8xf32>) -> ({results}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {body}
    }}"""


def test_every_op_reads_and_prints_as_upstream():
    body = """
      %n = arith.constant 9 : i16
      scf.for unsigned %i = %n to %n step %n : i16 {} {note}
      %sum = scf.for %i = %a to %b step %c1 iter_args(%s = %x) -> f32 { scf.yield %s : f32 }
      scf.if %p {} else { "x.use"() : () -> () }
      %either = scf.if %p -> f32 { scf.yield %x : f32 } else { scf.yield %sum : f32 }
      %w = scf.while (%i = %a) : (index) -> f32 { scf.condition(%p) %x : f32 }
           do { ^bb0(%y: f32): scf.yield %b : index } attributes {note}
      %r = scf.parallel (%i, %j) = (%a, %a) to (%b, %b) step (%c1, %c1) init (%x) -> f32 {
        scf.reduce(%x : f32) { ^bb0(%l: f32, %m: f32): scf.reduce.return %l : f32 }
      }
      scf.parallel (%i) = (%a) to (%b) step (%c1) {}
      scf.forall (%i, %j) in (4, %a) {} {mapping = [#gpu.thread<x>, #gpu.thread<y>]}
      %u = scf.forall (%i) = (1) to (%b) step (2) shared_outs(%o = %t) -> tensor<8xf32> {
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %t into %o[0] [8] [1] : tensor<8xf32> into tensor<8xf32>
        }
      }
      %s = scf.index_switch %a -> f32 case -2 { scf.yield %x : f32 } default { scf.yield %r : f32 }
      scf.index_switch %a case 2 { scf.yield } default {}
      %e = scf.execute_region -> f32 no_inline { cf.br ^next  ^next: scf.yield %x : f32 }
      return"""
    same_as_upstream(function(body))


@pytest.mark.parametrize(
    "body, message",
    [
        ("%r = scf.for %i = %a to %b step %a iter_args(%s = %x) -> f32 { scf.yield %a : index }", "yielded values"),
        ("%r = scf.for %i = %a to %b step %a iter_args(%s = %x) -> (f32, f32) {}", "1 loop-carried values, but 2 types"),
        ("%r = scf.if %p -> f32 { scf.yield %x : f32 }", "must have an else block"),
        ("scf.while : () -> () { scf.yield } do { scf.yield }", "terminate with 'scf.condition'"),
        ("scf.parallel (%i) = (%a) to (%b) step (%c0) {}", "must be positive"),
        ("%r = scf.parallel (%i) = (%a) to (%b) step (%c1) init (%x) -> f32 {}", "reduced values"),
        ("scf.forall (%i, %j) in (4) {}", "expected 2 upper bound values"),
        ("scf.index_switch %a case 1 { scf.yield } case 1 { scf.yield } default {}", "duplicate case"),
    ],
)  # fmt: skip
def test_faults_are_refused(body, message):
    refused(function(body + "\nreturn"), message)


CANONICAL = {
    "one trip": "%r = scf.for %i = %c0 to %c1 step %c1 iter_args(%s = %a) -> index { %n = arith.muli %s, %b : index  scf.yield %n : index }",
    "carried unchanged": '%r = scf.for %i = %a to %b step %c1 iter_args(%s = %a) -> index { "x.use"(%s) : (index) -> ()  scf.yield %s : index }',
    "select": "%r = scf.if %p -> index { scf.yield %a : index } else { scf.yield %b : index }",
    "adjacent ifs": """scf.if %p { "x.use"(%p) : (i1) -> () }
        %r = scf.if %p -> index { %n = "x.make"() : () -> index  scf.yield %n : index } else { scf.yield %b : index }""",
    "nested ifs": """%r = "x.make"() : () -> index  %q = "x.test"() : () -> i1
        scf.if %p { scf.if %q { "x.use"() : () -> () } }""",
    "known case": '%r = scf.index_switch %c1 -> index case 1 { scf.yield %b : index } default { scf.yield %a : index }',
    "while comparison": """%r = scf.while : () -> index {
          %n = "x.make"() : () -> index  %c = arith.cmpi slt, %n, %b : index  scf.condition(%c) %n : index
        } do { ^bb0(%n: index): %c = arith.cmpi sge, %n, %b : index  "x.use"(%c) : (i1) -> ()  scf.yield }""",
    "while permutation": """%q, %r = scf.while (%y = %a, %z = %x) : (index, f32) -> (f32, index) { scf.condition(%p) %z, %y : f32, index }
        do { ^bb0(%z: f32, %y: index): %n:2 = "x.next"(%y, %z) : (index, f32) -> (index, f32)  scf.yield %n#0, %n#1 : index, f32 }""",
    "parallel nest": """%r = "x.make"() : () -> index
        scf.parallel (%i, %k) = (%a, %c0) to (%b, %c1) step (%c1, %c1) {
          scf.parallel (%j) = (%a) to (%b) step (%c1) { "x.use"(%i, %j, %k) : (index, index, index) -> () } }""",
    "forall": '%r = "x.make"() : () -> index  scf.forall (%i, %j) in (%c1, %b) { "x.use"(%i, %j) : (index, index) -> () }',
    "blocks": """%r = scf.execute_region -> index { cf.cond_br %p, ^l, ^m
        ^l: "x.use"() : () -> ()  scf.yield %a : index  ^m: scf.yield %b : index }""",
}  # fmt: skip


@pytest.mark.parametrize("name", CANONICAL)
def test_canonical_forms_are_upstreams(name):
    text = function(CANONICAL[name] + "\nreturn %r : index", "index")
    assert opt(text, "canonicalize") != opt(text)
    same_as_upstream(text, "canonicalize")


def test_a_guarded_value_that_a_while_forwards_twice_reaches_both_arguments():
    body = """
      %r:2 = scf.while : () -> (f32, f32) {
        %go = "x.test"() : () -> i1
        %v = scf.if %go -> f32 { %n = "x.make"() : () -> f32  scf.yield %n : f32 } else { scf.yield %x : f32 }
        scf.condition(%go) %v, %v : f32, f32
      } do { ^bb0(%l: f32, %m: f32): "x.use"(%l, %m) : (f32, f32) -> ()  scf.yield }
      return"""
    module = pymlir.parse(function(body), allow_unregistered=True).run("canonicalize")
    (use,) = (op for op in module.walk() if op.name == "x.use")
    assert [each.op.name for each in use.operands] == ["x.make", "x.make"]


def test_a_trip_count_wider_than_the_counter_is_not_zero():
    body = """
      %low = arith.constant -128 : i8
      %high = arith.constant 127 : i8
      %one = arith.constant 1 : i8
      %r = scf.for %i = %low to %high step %one iter_args(%s = %a) -> index : i8 { scf.yield %b : index }
      return %r : index"""
    assert "return %arg1" in opt(function(body, "index"), "canonicalize")


def test_the_builders_make_programs_that_run():
    def constant(value):
        return arith.Constant(value, i32)

    def halve_or_triple(n):
        is_even = arith.CmpI("eq", arith.AndI(n, constant(1)), constant(0))
        return scf.if_(
            is_even,
            lambda: [arith.ShRSI(n, constant(1))],
            lambda: [arith.AddI(arith.MulI(n, constant(3)), constant(1))],
        )[0]

    with builtin.Module() as module, func.define("steps", MemRefType([None], i32)) as (xs,):
        with scf.loop(0, memref.Dim(xs, 0)) as i:
            start = memref.Load(xs, [i])
            with scf.when(arith.CmpI("sgt", start, constant(0))):
                _, count = scf.while_(
                    [start, constant(0)],
                    lambda n, _: arith.CmpI("ne", n, constant(1)),
                    lambda n, count: [halve_or_triple(n), arith.AddI(count, constant(1))],
                )
                memref.Store(count, xs, [i])
        zero = arith.Constant(0, index)
        func.Return(scf.for_(1, 10, 2, [zero], lambda i, total: [arith.AddI(total, i)]))
    numbers = np.array([1, 6, -4, 27], np.int32)
    assert pymlir.compile(module).steps(numbers) == 25
    assert numbers.tolist() == [0, 8, -4, 111]
