"""The everyday passes: against upstream, and on a dialect that they have never seen."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from pymlir import ods
from pymlir.ir import Attribute, IntegerAttr, Value, constant_int, i32
from tests.support import opt, refused, same_as_upstream


def test_cse():
    same_as_upstream(
        """
    func.func @f(%a: i32, %b: i32, %c: i1, %m: memref<i32>) -> (i32, i32, i32, i32) {
      %0 = arith.addi %a, %b : i32
      %1 = arith.addi %b, %a : i32
      %2 = arith.addi %a, %b overflow<nsw> : i32
      %3 = memref.load %m[] : memref<i32>
      %4 = memref.load %m[] : memref<i32>
      scf.if %c {
        %5 = arith.addi %a, %b : i32
        memref.store %5, %m[] : memref<i32>
      }
      %6 = memref.load %m[] : memref<i32>
      %7 = scf.if %c -> i32 { %x = arith.subi %1, %4 : i32  scf.yield %x : i32 } else { scf.yield %2 : i32 }
      %8 = scf.if %c -> i32 { %x = arith.subi %0, %3 : i32  scf.yield %x : i32 } else { scf.yield %2 : i32 }
      %9 = scf.if %c -> i32 { %x = arith.subi %3, %0 : i32  scf.yield %x : i32 } else { scf.yield %2 : i32 }
      "any.region"() ({ %y = arith.addi %a, %b : i32  "any.use"(%y) : (i32) -> () }) : () -> ()
      %dead = arith.muli %a, %a : i32
      return %6, %7, %8, %9 : i32, i32, i32, i32
    }""",
        "cse",
    )


def test_symbol_dce():
    same_as_upstream(
        """
    func.func private @ping() { call @pong() : () -> ()  return }
    func.func private @pong() { call @ping() : () -> ()  return }
    func.func private @declared()
    func.func private @used() { call @declared() : () -> ()  return }
    func.func nested @hidden_at_the_top()
    module @inner {
      func.func private @unused()
      func.func nested @named()
      func.func nested @unnamed()
    }
    func.func @main() attributes {x.table = [@inner::@named]} { call @used() : () -> ()  return }
    """,
        "symbol-dce",
    )
    refused("func.func @f() { return }", "not a symbol table", "func.func(symbol-dce)")


CALLS = """
func.func private @twice(%x: i32) -> i32 {
  %0 = arith.addi %x, %x : i32
  return %0 : i32
}
func.func private @either(%c: i1, %x: i32) -> i32 {
  cf.cond_br %c, ^doubled, ^plain
^doubled:
  %0 = call @twice(%x) : (i32) -> i32
  return %0 : i32
^plain:
  return %x : i32
}
func.func private @opaque(%x: i32) -> i32 {
  %0 = "any.op"(%x) : (i32) -> i32
  return %0 : i32
}
func.func private @kept(%x: i32) -> i32 attributes {no_inline} { return %x : i32 }
func.func private @again(%x: i32) -> i32 {
  %0 = call @again(%x) : (i32) -> i32
  return %0 : i32
}
func.func private @taken(%x: i32) -> i32 { return %x : i32 }
func.func @main(%c: i1) -> (i32, i32, i32, i32, i32, (i32) -> i32) {
  %k = arith.constant 21 : i32
  %0 = call @twice(%k) : (i32) -> i32
  %1 = call @either(%c, %k) : (i1, i32) -> i32
  %2 = scf.if %c -> i32 {
    %in = func.call @either(%c, %k) : (i1, i32) -> i32
    scf.yield %in : i32
  } else {
    %in = func.call @opaque(%k) : (i32) -> i32
    scf.yield %in : i32
  }
  %3 = call @kept(%k) : (i32) -> i32
  %4 = call @taken(%k) : (i32) -> i32
  %5 = call @again(%4) : (i32) -> i32
  %f = constant @taken : (i32) -> i32
  return %0, %1, %2, %3, %5, %f : i32, i32, i32, i32, i32, (i32) -> i32
}"""


@pytest.mark.parametrize("name", ["inline", "inline{default-pipeline=cse}", "sccp"])
def test_across_calls(name):
    same_as_upstream(CALLS, name)


def test_mutual_recursion_ends():
    text = """
    func.func @a() { call @b() : () -> ()  call @b() : () -> ()  return }
    func.func @b() { call @a() : () -> ()  call @a() : () -> ()  return }"""
    assert opt(text, "inline").count("call @") == 6


def test_sccp_through_loops():
    same_as_upstream(
        """
    func.func @f(%n: index, %c: i1) -> (i32, i32, i32) {
      %zero = arith.constant 0 : index
      %step = arith.constant 1 : index
      %one = arith.constant 1 : i32
      %0:2 = scf.for %i = %zero to %n step %step iter_args(%same = %one, %grows = %one) -> (i32, i32) {
        %a = arith.muli %same, %same : i32
        %b = arith.addi %grows, %same : i32
        scf.yield %a, %b : i32, i32
      }
      %is = arith.cmpi eq, %0#0, %one : i32
      %1 = scf.if %is -> i32 { scf.yield %0#0 : i32 } else { scf.yield %0#1 : i32 }
      return %0#0, %0#1, %1 : i32, i32, i32
    }""",
        "sccp",
    )


def test_mem2reg():
    same_as_upstream(
        """
    func.func @f(%x: i32, %c: i1) -> (i32, i32) {
      %sum = memref.alloca() : memref<i32>
      %escapes = memref.alloca() : memref<i32>
      %late = memref.alloca() : memref<i32>
      memref.store %x, %sum[] : memref<i32>
      "any.use"(%escapes) : (memref<i32>) -> ()
      cf.br ^loop
    ^loop:
      %0 = memref.load %sum[] : memref<i32>
      cf.cond_br %c, ^body, ^exit
    ^body:
      %1 = arith.addi %0, %x : i32
      memref.store %1, %sum[] : memref<i32>
      memref.store %0, %late[] : memref<i32>
      cf.cond_br %c, ^loop, ^loop
    ^exit:
      %2 = memref.load %late[] : memref<i32>
      return %0, %2 : i32, i32
    }""",
        "mem2reg",
    )


def test_what_may_trap_stays_in_its_loop():
    text = opt(
        """
    func.func @f(%n: index, %x: i32, %y: i32) {
      %seven = arith.constant 7 : i32
      affine.for %i = 0 to %n {
        %0 = arith.remsi %x, %y : i32
        %1 = arith.divsi %x, %seven : i32
        "any.use"(%0, %1) : (i32, i32) -> ()
      }
      return
    }""",
        "loop-invariant-code-motion",
    )
    assert text.index("divsi") < text.index("affine.for") < text.index("remsi")


CHAIN = """func.func @f(%x: i32) -> i32 {
  %one = arith.constant 1 : i32
  %0 = arith.addi %x, %one : i32
  %1 = arith.addi %0, %one : i32
  return %1 : i32
}"""


def test_canonicalize_options():
    assert opt(CHAIN, "canonicalize{top-down=false}").count("addi") == 1
    assert opt(CHAIN, "canonicalize{disable-patterns=combine_offsets}").count("addi") == 2
    assert opt(CHAIN, "canonicalize{enable-patterns=combine_offsets}").count("addi") == 1
    refused(CHAIN, "no fixed point", "canonicalize{max-iterations=1 test-convergence=true}")
    refused(CHAIN, "one of disabled, normal, aggressive", "canonicalize{region-simplify=much}")


own = ods.Dialect("own", constant=lambda value, type: Number(value))


class Number(ods.OpValue, name="own.number"):
    """An integer."""

    traits = [ods.ConstantLike, ods.Pure]
    format = "attr-dict $value"
    value: Attribute = ods.attr(IntegerAttr)
    output = ods.result(i32)


class Times(ods.OpValue, name="own.times"):
    """A product."""

    traits = [ods.Pure, ods.Commutative]
    format = "$lhs `,` $rhs attr-dict"
    lhs: Value = ods.operand(i32)
    rhs: Value = ods.operand(i32)
    output = ods.result(i32)

    def fold(self):
        lhs, rhs = constant_int(self.lhs), constant_int(self.rhs)
        return None if lhs is None or rhs is None else IntegerAttr(lhs * rhs, i32)


class Cell(ods.OpValue, ods.SlotAllocation, name="own.cell"):
    """Room for an integer, which starts as 3."""

    traits = [ods.Allocates("output")]
    format = "attr-dict"
    output = ods.result(i32)

    def slot_type(self):
        return i32

    def initial_value(self, type):
        return Number(IntegerAttr(3, type))


class Get(ods.OpValue, ods.SlotAccess, name="own.get"):
    """What a cell holds."""

    traits = [ods.Reads("cell")]
    format = "$cell attr-dict"
    cell: Value = ods.operand(i32)
    output = ods.result(i32)

    def can_promote(self, slot, type):
        return True


class Repeat(ods.OpValue, ods.LoopOp, ods.RegionBranchOp, name="own.repeat"):
    """Applies its body to a value any number of times."""

    traits = [ods.RecursiveEffects]
    format = "$start $body attr-dict"
    start: Value = ods.operand(i32)
    output = ods.result(i32)
    body = ods.region(blocks=1)

    def region_edges(self, source, operands):
        return [
            ods.RegionEdge(self.body, source.operands, self.body.arguments),
            ods.RegionEdge(None, source.operands, self.results),
        ]


class Next(ods.Op, name="own.next"):
    """Ends a trip."""

    traits = [ods.Pure, ods.ReturnLike]
    format = "$values attr-dict"
    values: Sequence[Value] = ods.variadic(i32)


OWN = """
func.func private @square(%x: i32) -> i32 {
  %0 = own.times %x, %x
  return %0 : i32
}
func.func @f(%x: i32) -> (i32, i32) {
  %cell = own.cell
  %three = own.get %cell
  %nine = call @square(%three) : (i32) -> i32
  %fixed = own.repeat %nine {
  ^bb0(%carried: i32):
    own.next %carried
  }
  %varying = own.repeat %x {
  ^bb0(%carried: i32):
    %0 = own.times %fixed, %x
    %1 = own.times %x, %fixed
    %2 = own.times %0, %carried
    %3 = own.times %2, %1
    own.next %3
  }
  return %fixed, %varying : i32, i32
}"""


def test_a_users_dialect():
    passes = "mem2reg", "inline", "sccp", "cse", "loop-invariant-code-motion", "canonicalize"
    assert opt(OWN, *passes) == opt("""
    func.func @f(%x: i32) -> (i32, i32) {
      %nine = own.number 9 : i32
      %factor = own.times %x, %nine
      %varying = own.repeat %x {
      ^bb0(%carried: i32):
        %0 = own.times %factor, %carried
        %1 = own.times %0, %factor
        own.next %1
      }
      return %nine, %varying : i32, i32
    }""")


@pytest.mark.parametrize(
    "name",
    [
        "canonicalize",
        "cse",
        "sccp",
        "inline",
        "mem2reg",
        "loop-invariant-code-motion",
        "symbol-dce",
    ],
)
def test_deep_nesting(name):
    depth = 300
    opening = "".join(f"%r{n} = own.repeat %x {{\n^bb0(%a{n}: i32):\n" for n in range(depth))
    closing = "".join(f"own.next %r{n + 1}\n}}\n" for n in reversed(range(depth)))
    text = f"func.func @f(%x: i32) -> i32 {{\n{opening}%r{depth} = own.times %x, %a{depth - 1}\n{closing}return %r0 : i32 }}"
    assert opt(text, name).count("own.repeat") == depth
