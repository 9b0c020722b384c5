"""A small dialect that uses each part of the ODS."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir import ods
from pymlir.ir import Attribute, Block, Folded, IntegerAttr, Type, Value, constant_int, i1, index
from pymlir.ods import DynamicIndexList  # noqa: F401  (a format below names it)

dialect = ods.Dialect("toy", constant=lambda value, type: Constant(value))

Predicate = ods.IntegerEnumKind(ods.Enum("eq ne lt"))
Math = ods.EnumKind("toy.math", ods.Flags({"none": 0, "a": 1, "b": 2, "c": 4, "all": 7}, ","), "")
Axis = ods.EnumKind("toy.axis", ods.Enum("x y z"), "An axis.", format="$value")


class Fixed(ods.TypeDef, name="toy.fixed", format="`<` $width `,` $fraction `>`"):
    """A fixed-point number."""

    width: int
    fraction: int


class Box(ods.TypeDef, name="toy.box", format="`<` $content (`,` $label^)? `>`"):
    """Any type, with a label."""

    content: Type
    label: str | None = None


class Target(ods.AttrDef, name="toy.target", format="(`<` struct($level, $chip, $fast)^ `>`)?"):
    """Settings by name."""

    level: int = 2
    chip: str = "any"
    fast: bool = False


class Constant(ods.OpValue, name="toy.constant"):
    """An integer."""

    traits = [ods.ConstantLike, ods.Pure, ods.AllTypesMatch("value", "output")]
    format = "attr-dict $value"

    value: Attribute = ods.attr(IntegerAttr)
    output = ods.result()


class Binary(ods.OpValue):
    traits = [ods.Pure, ods.SameOperandsAndResultType]
    format = "$lhs `,` $rhs (`math` `` $math^)? attr-dict `:` type($output)"

    lhs: Value = ods.operand()
    rhs: Value = ods.operand()
    math: frozenset[str] = ods.attr(Math, default="none", name="mathFlags")
    output = ods.result()


class Add(Binary, name="toy.add"):
    """A sum."""

    traits = [ods.Commutative]

    def fold(self) -> Folded:
        lhs, rhs = constant_int(self.lhs), constant_int(self.rhs)
        if lhs is not None and rhs is not None:
            return IntegerAttr(lhs + rhs, self.type)
        return self.lhs if rhs == 0 else None


Mul = ods.declare_op(Binary, "toy.mul", "A product.")


class Compare(ods.OpValue, name="toy.compare"):
    """A comparison."""

    traits = [ods.Pure, ods.SameTypeOperands]
    format = "$predicate `,` $lhs `,` $rhs attr-dict `:` type($lhs)"

    predicate: str = ods.attr(Predicate)
    lhs: Value = ods.operand(ods.SignlessInteger)
    rhs: Value = ods.operand(ods.SignlessInteger)
    output = ods.result(i1)


class Slice(ods.OpValue, name="toy.slice"):
    """Operands of every arity."""

    format = """
        $source `` custom<DynamicIndexList>($offsets, $static_offsets)
        oilist(`mask` $mask | `along` $axis | `exact` $exact)
        attr-dict `:` type($source) `to` type($output)
    """

    source: Value = ods.operand()
    offsets: Sequence[Value] = ods.variadic(index)
    static_offsets: Sequence[int] = ods.attr(ods.DenseI64ArrayAttr)
    mask: Value | None = ods.optional(i1, default=None)
    axis: str | None = ods.attr(Axis, default=None)
    exact: bool = ods.flag(default=False)
    output = ods.result()

    def verify_types(self) -> None:
        ods.verify_mixed(self, "offset", self.offsets, self.static_offsets)


class Split(ods.Op, name="toy.split"):
    """Two named results."""

    traits = [ods.AllTypesMatch("whole", "low", "high")]
    format = "(`signed` $signed^)? $whole attr-dict `:` type($whole)"

    whole: Value = ods.operand(Fixed)
    signed: bool = ods.flag(default=False)
    low = ods.result()
    high = ods.result()


class Scope(ods.Op, name="toy.scope"):
    """A region with an implicit terminator."""

    traits = [ods.ImplicitTerminator("toy.yield"), ods.RecursiveEffects]
    format = "(`->` type($outputs)^)? $body attr-dict"

    outputs = ods.variadic_result()
    body = ods.region(blocks=1)


class Yield(ods.Op, name="toy.yield"):
    """Ends a scope."""

    traits = [ods.Pure, ods.ReturnLike, ods.HasParent("toy.scope")]
    format = "attr-dict ($values^ `:` type($values))?"

    values: Sequence[Value] = ods.variadic(default=())


class Jump(ods.Op, ods.BranchOp, name="toy.jump"):
    """A branch."""

    format = "$target (`(` $values^ `:` type($values) `)`)? attr-dict"

    target: Block = ods.successor()
    values: Sequence[Value] = ods.variadic(default=())

    def successor_operands(self, number: int) -> Sequence[Value]:
        return self.values

    def set_successor_operands(self, number: int, values: Sequence[Value]) -> None:
        self.values = values
