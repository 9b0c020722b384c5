"""Random instances of declared ops, types and attributes, found by trying until one verifies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from random import Random
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from pymlir import ir
from pymlir.dialects import builtin, func
from pymlir.ir.attribute import REQUIRED
from pymlir.ods import Enum, Flags, ImplicitTerminator, Op, Symbol, ensure_terminator
from pymlir.ods.fields import AttrField, Field
from pymlir.syntax import parse_attribute

_SCALARS = "i1 i8 i16 i32 i64 index f16 bf16 f32 f64".split()
_FORMS = (
    "{} {} {} vector<4x{}> vector<2x4x{}> vector<[4]x{}> tensor<4x{}> tensor<?x4x{}> memref<4x{}> "
    "memref<?x4x{}> memref<{}> memref<*x{}>"
).split()
_ATTRIBUTES = (
    'true|false|"a"|"b c"|@f|unit|[]|[0]|[1, 0]|[[0, 1]]|["a"]|[true]|[{}]|{}|array<i64>|'
    "array<i64: 0>|"
    "array<i64: 1, 0>|array<i64: 2, 4>|array<i32>|array<i32: 0>|array<i32: 0, 1, 2, 3>|1.5 : f32|"
    "2.5 : f64|affine_map<(d0) -> (d0)>|affine_map<(d0, d1) -> (d1, d0)>|affine_map<() -> (4)>|"
    "affine_map<()[s0] -> (s0 * 2)>|affine_set<(d0) : (d0 >= 0)>|() -> ()|dense<1> : vector<4xi32>"
).split("|") + [f"{n} : {t}" for n in (0, 1, 4) for t in ("i8", "i16", "i32", "i64", "index")]
ATTEMPTS = 30


@cache
def _builtin(text: str) -> Any:
    return parse_attribute(text)


class Sampler:
    """Draws from `rng` for the given dialects, whose types and attributes join the builtin ones."""

    def __init__(self, rng: Random, dialects: Sequence[ir.Dialect]) -> None:
        self.rng = rng
        self.types: list[ir.Type] = [_builtin(f.format(s)) for f in _FORMS for s in _SCALARS]
        self.attributes: list[ir.Attribute] = [*map(_builtin, _ATTRIBUTES)]
        own = [self.instance(kind) for each in dialects for kind in [*each.types.values()] * 3]
        self.types += [type for type in own if type is not None] * 4
        self.theme: list[ir.Type] = []

    # Types and attributes.

    def instance(self, kind: Any, depth: int = 2) -> Any:
        """One of a declared type or attribute; None if no valid one turns up.

        Only a format says which values of the parameters can be written.
        """
        for _ in range(ATTEMPTS if depth and (kind.format or not kind.parameters) else 0):
            with suppress(ir.MLIRError, LookupError):
                hints = get_type_hints(kind)
                chosen = {
                    name: self._parameter(hints[name], each.syntax, depth)
                    for name, each in kind.parameters.items()
                    if each.default is REQUIRED or self.rng.random() < 0.5
                }
                return kind(**chosen)
        return None

    def _case(self, enum: Enum) -> Any:
        cases = list(enum.cases)
        count = self.rng.randint(1, min(2, len(cases)))
        return self.rng.sample(cases, count) if isinstance(enum, Flags) else self.rng.choice(cases)

    def _parameter(self, hint: Any, syntax: Any, depth: int) -> Any:
        choice, arguments = self.rng.choice, get_args(hint)
        if isinstance(syntax, Enum):
            return self._case(syntax)
        if syntax is not None:
            raise LookupError("the values of a parameter with its own syntax are unknown")
        if isinstance(hint, UnionType):
            return self._parameter(choice([a for a in arguments if a is not NoneType]), None, depth)
        if get_origin(hint) is not None:
            return [self._parameter(arguments[0], None, depth) for _ in range(choice((1, 2)))]
        if getattr(hint, "is_declared", False):
            return choice([each for each in [self.instance(hint, depth - 1)] if each is not None])
        pool: list[Any] = [0, 1, 2, 3, 16, True, False, "a", "b c", 0.5]
        if hint in (int, bool, str, float):
            return choice([each for each in pool if type(each) is hint])
        return choice([each for each in [*self.attributes, *self.types] if isinstance(each, hint)])

    def _attribute(self, field: AttrField) -> ir.Attribute:
        kind = field.kind
        if (enum := getattr(kind, "enum", None)) is not None:
            candidates = [kind.attribute(self._case(enum))]
        elif (definition := getattr(kind, "definition", None)) is not None:
            candidates = [each for each in [self.instance(definition)] if each is not None]
        else:
            candidates = [*self.attributes, *self.rng.choices(self.types, k=4)]
        return self.rng.choice([each for each in candidates if kind.accepts(each)])

    def _type(self, accepts: Callable[[ir.Type], bool]) -> ir.Type:
        """Mostly one like those that the op has already, since its types must often agree."""
        elements = {ir.element_type(each) for each in self.theme} | {ir.i1, ir.index}
        alike = [each for each in self.types if ir.element_type(each) in elements]
        for pool, chance in ((self.theme, 0.7), (alike, 0.8 * bool(self.theme)), (self.types, 1)):
            if self.rng.random() < chance and (fitting := list(filter(accepts, pool))):
                self.theme.append(self.rng.choice(fitting))
                return self.theme[-1]
        raise LookupError("no known type fits")

    # Ops.

    def module(self, kind: type[Op]) -> builtin.Module | None:
        """A valid module with one such op; None if none turns up."""
        for _ in range(ATTEMPTS):
            # A verifier refuses most tries, and an op's own constructor may refuse in any way.
            with suppress(ir.MLIRError, LookupError, TypeError), ir.detached(ir.UNKNOWN):
                module = self._try(kind)
                ir.verify(module)
                return module
        return None

    def _field_types(self, field: Field, known: dict[str, Any]) -> list[ir.Type]:
        found = known.get(field.name)
        count = self.rng.randint(field.arity == "one", 2 if field.is_many else 1)
        if isinstance(found, list | tuple):
            return list(found)
        only = found or field.constraint.only
        return [only or self._type(field.constraint.accepts) for _ in range(count)]

    def _try(self, kind: type[Op]) -> builtin.Module:
        declaration, self.theme = kind.declaration, []
        attributes = {
            field.ir_name: self._attribute(field)
            for field in declaration.attributes
            if field.default is REQUIRED or self.rng.random() < 0.25
        }
        body, known = ir.Block(), dict[str, Any]()
        values: dict[str, Any] = {}
        for field in declaration.operands.fields + declaration.results.fields:
            declaration.infer(declaration.plan(known), guessed := dict(known), attributes)
            types = [] if field.sizes else self._field_types(field, guessed)
            known[field.name] = types if field.is_many else next(iter(types), None)
            items = [body.add_argument(t) for t in types] if field.role == "operand" else types
            values[field.name] = items if field.is_many else next(iter(items), None)
        operands, results = [
            layout.flatten([values[field.name] for field in layout.fields], attributes)
            for layout in (declaration.operands, declaration.results)
        ]
        successors = [ir.Block() for _ in declaration.successors.fields]
        op = self._self_built(kind, values, attributes) or kind.create(
            operands, results, attributes, self._regions(kind), successors
        )
        if op.has(Symbol) and not operands:
            module = builtin.Module()
            module.body.entry.insert(op)
            return module
        body.insert(op)
        for block in [body] * (not op.is_terminator) + successors:
            block.insert(func.Return.create())
        with builtin.Module() as module:
            signature = ir.FunctionType(body.argument_types, ())
            func.Func("f", signature, regions=(ir.Region(body, *successors),))
        return module

    def _self_built(
        self, kind: type[Op], values: dict[str, Any], attributes: dict[str, ir.Attribute]
    ) -> Op | None:
        """The op from its own constructor, if it has one, which may know what its body must be."""
        declaration = kind.declaration
        if not declaration.regions.fields or kind.__init__ is Op.__init__:
            return None
        given = {field.name: values[field.name] for field in declaration.operands.fields}
        for field in declaration.attributes:
            if field.ir_name in attributes:
                given[field.name] = attributes[field.ir_name]
        return kind(**given)

    def _regions(self, kind: type[Op]) -> list[ir.Region]:
        regions = [ir.Region() for _ in kind.declaration.regions.fields]
        for region in regions:
            region.add_block(self.rng.choices([ir.index, *self.theme], k=self.rng.randint(0, 1)))
            for trait in kind.declaration.traits:
                if isinstance(trait, ImplicitTerminator):
                    ensure_terminator(region, trait.name)
        return regions
