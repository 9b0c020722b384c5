"""Tiles of indices and masks, evaluated symbolically at one point.

That shows which elements are adjacent in memory, and lets a lane compute one address for each
vector that it moves.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from math import gcd

from pymlir.analysis.forms import Atom, Form
from pymlir.analysis.integer_rules import apply_rule, compare, exact, opaque, width_of
from pymlir.analysis.integers import Integers
from pymlir.dialects import arith, vector
from pymlir.dialects.vector.base import dense_of
from pymlir.ir import Operation, Value, VectorType, constant_int, element_type, index, insert
from pymlir.ods import Elementwise
from pymlir.ods.interfaces import IntegerFunction
from pymlir.transforms import indices as ix
from pymlir.transforms.tiles.fragments import shape_of

Point = tuple[Form, ...]


class _Scalar:
    """Stands for an elementwise op on one element, before the rules of the integer analysis."""

    def __init__(self, op: Operation) -> None:
        self.op, self.type = op, element_type(op.results[0].type)
        self.results = (self,)
        self.operand_types = [element_type(type) for type in op.operand_types]
        self.operands = [_Typed(type) for type in self.operand_types]

    def __getattr__(self, name: str) -> object:
        return getattr(self.op, name)


@dataclass
class _Typed:
    type: object


@dataclass(frozen=True)
class _Deferred:
    """The leaf for an op that no form expresses."""

    op: Operation
    operands: Point

    @property
    def type(self) -> object:
        return element_type(self.op.results[0].type)


@dataclass(frozen=True)
class _Datum:
    """The leaf for an element that only a lane's register tells. It cannot be built."""

    tile: Value
    key: Hashable
    """Elements that have the same are equal."""

    @property
    def type(self) -> object:
        return element_type(self.tile.type)


@dataclass(frozen=True)
class Guard:
    """An integer comparison. Two that have one key agree."""

    key: Hashable
    predicate: str = field(compare=False)
    a: Form = field(compare=False)
    b: Form = field(compare=False)


def _is_natural(form: Form) -> Hashable:
    unit = gcd(*form.terms.values()) or 1
    return Form(form.constant // unit * unit, form.terms)


def guards(predicate: str, a: Form, b: Form) -> list[Guard]:
    """No guard if the comparison is sure to hold."""
    if compare(predicate, a.wrapped(64), b.wrapped(64), 64):
        return []
    key: Hashable = predicate, a, b
    if predicate[0] in "su":
        low, high = (a, b) if predicate[1] == "l" else (b, a)
        signs = (_is_natural(a), _is_natural(b)) if predicate[0] == "u" else ()
        key = _is_natural(high - low - predicate.endswith("t")), signs
    return [Guard(key, predicate, a, b)]


def source_point(op: Operation, point: Point) -> Point:
    """Where a broadcast, transpose or shape cast takes an element from."""
    old, new = shape_of(op.operands[0]), shape_of(op.results[0])
    if isinstance(op, vector.Transpose):
        return tuple([point[list(op.permutation).index(dim)] for dim in range(len(old))])
    if isinstance(op, vector.Broadcast):
        pairs = zip(point[len(new) - len(old) :], old, strict=True)
        return tuple([at if size > 1 else Form() for at, size in pairs])
    if [size for size in old if size > 1] == [size for size in new if size > 1]:
        kept = iter([at for at, size in zip(point, new, strict=True) if size > 1])
        return tuple([next(kept) if size > 1 else Form() for size in old])
    number, found = Form(), []
    for at, size in zip(point, new, strict=True):
        number = number * size + at
    for size in reversed(old):
        number, at = number.divmod(size)
        found.append(at)
    return tuple(found[::-1])


REARRANGING = vector.Broadcast, vector.Transpose, vector.ShapeCast


def _arithmetic_of(tile: Value) -> Operation | None:
    """The op that makes each element from single integers, or from its coordinates."""
    if (op := tile.op) is None or len(op.results) > 1:
        return None
    if dense := dense_of(tile):
        return op if dense.is_splat else None
    is_plain = isinstance(op, (vector.Step, *REARRANGING)) or op.has(Elementwise)
    return op if is_plain and all(width_of(element_type(e)) for e in op.operand_types) else None


class Points:
    """Forms for tiles. It `knows` those that are computed from coordinates and scalars alone."""

    def __init__(self, given: Mapping[Value, Form] = {}) -> None:
        self.integers = Integers(None, given)
        self._known: dict[Value, bool] = {}
        self._forms: dict[tuple[Value, Point], Form] = {}

    def knows(self, value: Value) -> bool:
        if value not in self._known:
            self._known[value] = bool(width_of(element_type(value.type))) and self._follows(value)
        return self._known[value]

    def _follows(self, value: Value) -> bool:
        if not isinstance(value.type, VectorType):
            return True
        op = _arithmetic_of(value)
        return op is not None and all(map(self.knows, op.operands))

    def form(self, value: Value | int, point: Point = ()) -> Form:
        if isinstance(value, int):
            return Form(value)
        if not isinstance(value.type, VectorType):
            return self.integers[value]
        if (value, point) not in self._forms:
            self._forms[value, point] = self._evaluate(value, point)
        return self._forms[value, point]

    def _evaluate(self, value: Value, point: Point) -> Form:
        if (op := _arithmetic_of(value)) is None:
            return opaque(_Datum(value, self._origin(value, point)))  # type: ignore[arg-type]
        if dense := dense_of(value):
            return Form(int(dense.element().value)).wrapped(width_of(dense.type.element))
        if isinstance(op, vector.Step):
            return point[0]
        if isinstance(op, REARRANGING):
            return self.form(op.operands[0], source_point(op, point))
        operands, scalar = tuple([self.form(each, point) for each in op.operands]), _Scalar(op)
        found = apply_rule(scalar, operands) if isinstance(op, IntegerFunction) else None
        if found is not None and all(leaf.source is not scalar for leaf in found.leaves):
            return found
        known = found or opaque(scalar)  # type: ignore[arg-type]
        return opaque(_Deferred(op, operands), known.low, known.high, known.divisor)  # type: ignore[arg-type]

    def _origin(self, tile: Value, point: Point) -> Hashable:
        if isinstance(tile, vector.Gather) and self.knows(tile.pass_thru):
            if self.knows_mask(tile.mask):
                read = self.form(tile.indices, point), self.form(tile.pass_thru, point)
                return *read, *self.guards(tile.mask, point)
        return point

    def knows_mask(self, mask: Value) -> bool:
        if isinstance(mask, (arith.AndI, *REARRANGING)):
            return all(map(self.knows_mask, mask.operands))
        return isinstance(mask, vector.CreateMask | vector.ConstantMask) or self.knows(mask)

    def guards(self, mask: Value, point: Point) -> list[Guard]:
        """What must hold for a mask to be set at this point."""
        match mask:
            case arith.AndI():
                return [each for part in mask.operands for each in self.guards(part, point)]
            case vector.Broadcast() | vector.Transpose() | vector.ShapeCast():
                return self.guards(mask.source, source_point(mask, point))
            case vector.CreateMask() | vector.ConstantMask():
                bounds = mask.bounds if isinstance(mask, vector.CreateMask) else mask.mask_dim_sizes
                pairs = zip(point or (Form(),), map(self.form, bounds), strict=True)
                return [each for at, bound in pairs for each in guards("slt", at, bound)]
            case arith.CmpI() if width_of(type := element_type(mask.lhs.type)):
                a, b = [self.form(each, point) for each in mask.operands]
                return (
                    guards(mask.predicate, a, b)
                    if type is index
                    else guards(mask.predicate, exact(a, type), exact(b, type))
                )
        return guards("ne", self.form(mask, point), Form())


class PointBuilder(ix.FormBuilder):
    """Builds the forms and guards of `Points`, within one block."""

    def __init__(self) -> None:
        super().__init__()
        self._conditions: dict[frozenset[Guard], Value] = {}

    def _atom(self, atom: Atom) -> Value:
        if not isinstance(atom.source, _Deferred):
            return super()._atom(atom)
        op, forms = atom.source.op, atom.source.operands
        operands = []
        for form, type in zip(forms, map(element_type, op.operand_types), strict=True):
            built = self(form)
            known = constant_int(built)
            if type is not index:
                built = (
                    arith.IndexCast(built, type=type) if known is None else ix.value(known, type)
                )
            operands.append(built)
        made = op.create(operands, [element_type(op.results[0].type)], op.attributes, site=op.site)
        return ix.as_index(insert(made).results[0])

    def condition(self, all: Sequence[Guard]) -> Value | None:
        key = frozenset(all)
        if key and key not in self._conditions:
            first, *others = dict.fromkeys(all)
            if others:
                both = [self.condition(others), self.condition([first])]
                self._conditions[key] = ix.all_of([each for each in both if each])
            else:
                self._conditions[key] = ix.compare(first.predicate, self(first.a), self(first.b))
        return self._conditions.get(key)
