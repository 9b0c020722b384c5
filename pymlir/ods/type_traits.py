"""Traits that relate an op's types. Formats and constructors infer types from them, too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pymlir.ir import (
    Operation,
    ShapedType,
    TensorType,
    Type,
    UnrankedTensorType,
    UnrankedType,
    VectorType,
    element_type,
)
from pymlir.ir.shaped import compatible_shapes
from pymlir.ir.traits import Trait
from pymlir.ods.fields import Field


class TypeRule(NamedTuple):
    """The type of the field `target` follows from that of `source`."""

    target: str
    source: str
    derive: Callable[[Any], Any] = lambda type: type


class TypeTrait(Trait):
    """A trait from which types can be inferred."""

    def rules(self, fields: Sequence[Field]) -> list[TypeRule]:
        raise NotImplementedError


def field_type(op: Operation, name: str) -> Any:
    """The type of a field: a list for a variadic one, None for an absent one."""
    field = op.declaration.fields[name]  # type: ignore[attr-defined]
    if field.role == "attribute":
        return attribute_type(op._attributes.get(field.ir_name))
    value = getattr(op, name)
    return [each.type for each in value] if field.is_many else value and value.type


def attribute_type(attribute: object) -> Type | None:
    """The type of an attribute; a type stands for itself."""
    return attribute if isinstance(attribute, Type) else getattr(attribute, "type", None)


def _all_pairs(names: Sequence[str], fields: Sequence[Field]) -> list[TypeRule]:
    many = {field.name for field in fields if field.is_many}
    return [TypeRule(a, b) for b in names for a in names if a != b and (b not in many or a in many)]


class AllTypesMatch(TypeTrait):
    """The named operands, results and attributes have one type."""

    def __init__(self, *names: str) -> None:
        super().__init__(f"AllTypesMatch({', '.join(names)})")
        self.names = names

    def rules(self, fields: Sequence[Field]) -> list[TypeRule]:
        return _all_pairs(self.names, fields)

    def verify_types(self, op: Operation) -> None:
        types = [type for name in self.names if (type := field_type(op, name)) is not None]
        if not types or types.count(types[0]) == len(types) and not isinstance(types[0], list):
            return
        if not all(isinstance(type, list) for type in types):
            types = [
                each for type in types for each in (type if isinstance(type, list) else [type])
            ]
        if any(type != types[0] for type in types):
            raise op.error(f"requires all of {{{', '.join(self.names)}}} to have the same type")


class TypeFrom(TypeTrait):
    """The type of `target` is `derive` of the type of `source`: upstream's `TypesMatchWith`.

    A variadic field's type is a list. Where a field is absent there is nothing to check.
    """

    def __init__(self, target: str, source: str, derive: Callable[[Any], Any]) -> None:
        super().__init__(f"TypeFrom({target}, {source})")
        self.rule = TypeRule(target, source, derive)

    def rules(self, fields: Sequence[Field]) -> list[TypeRule]:
        return [self.rule]

    def verify_types(self, op: Operation) -> None:
        target, source, derive = self.rule
        found, given = field_type(op, target), field_type(op, source)
        if found is None or given is None:
            return
        wanted = derive(given)
        if isinstance(found, list):
            wanted = [wanted] * len(found) if isinstance(wanted, Type) else list(wanted)
        if found != wanted:
            shown = ", ".join(map(str, wanted)) if isinstance(wanted, list) else wanted
            raise op.error(f"requires '{target}' to have type '{shown}', to match '{source}'")


class _SameType(TypeTrait):
    def __init__(self, description: str, *roles: str) -> None:
        super().__init__(description)
        self.roles = roles

    def rules(self, fields: Sequence[Field]) -> list[TypeRule]:
        names = [field.name for field in fields if field.role in self.roles]
        many = {field.name for field in fields if field.is_many}
        return [rule for rule in _all_pairs(names, fields) if rule.source not in many] + [
            TypeRule(target, source, lambda types: types[0])
            for source in names
            for target in names
            if source in many and target != source
        ]

    def verify_types(self, op: Operation) -> None:
        values = op._operands + op.results if "result" in self.roles else op._operands
        if len({value.type for value in values}) > 1:
            whom = " and ".join(f"{role}s" for role in self.roles)
            raise op.error(f"requires the same type for all {whom}")


class _Check(Trait):
    def __init__(self, description: str, message: str, holds: Callable[[Operation], bool]) -> None:
        super().__init__(description)
        self.message = message
        self.holds = holds

    def verify_types(self, op: Operation) -> None:
        if not self.holds(op):
            raise op.error(self.message)


def _same_shapes(types: Sequence[Type]) -> bool:
    distinct = set(types)
    return all(compatible_shapes(a, b) for a in distinct for b in distinct)


_MAPPABLE = VectorType, TensorType, UnrankedTensorType


def _is_elementwise(op: Operation) -> bool:
    operands = [each.type for each in op._operands if isinstance(each.type, _MAPPABLE)]
    results = [each.type for each in op.results if isinstance(each.type, _MAPPABLE)]
    if not operands and not results:
        return True
    one_kind = len({type(each) for each in operands + results}) == 1
    whole = bool(operands) and len(results) == len(op.results)
    return whole and one_kind and _same_shapes(operands + results)


class AllElementTypesMatch(Trait):
    """The named operands and results have one element type."""

    def __init__(self, *names: str) -> None:
        super().__init__(f"AllElementTypesMatch({', '.join(names)})")
        self.names = names

    def verify_types(self, op: Operation) -> None:
        types = [field_type(op, name) for name in self.names]
        if len({element_type(type) for type in types if type is not None}) > 1:
            raise op.error(f"requires all of {{{', '.join(self.names)}}} to have one element type")


class AllShapesMatch(Trait):
    """The named operands and results have one shape."""

    def __init__(self, *names: str) -> None:
        super().__init__(f"AllShapesMatch({', '.join(names)})")
        self.names = names

    def verify_types(self, op: Operation) -> None:
        types = [field_type(op, name) for name in self.names]
        known = [type for type in types if type is not None and not isinstance(type, UnrankedType)]
        if len({type.shape if isinstance(type, ShapedType) else None for type in known}) > 1:
            raise op.error(f"requires all of {{{', '.join(self.names)}}} to have the same shape")


SameTypeOperands = _SameType("SameTypeOperands", "operand")
"""All operands have one type."""
SameOperandsAndResultType = _SameType("SameOperandsAndResultType", "operand", "result")
"""All operands and results have one type, from which the results' is inferred."""
SameOperandsAndResultShape = _Check(
    "SameOperandsAndResultShape",
    "requires the same shape for all operands and results",
    lambda op: _same_shapes([*op.operand_types, *op.result_types]),
)
"""All operands and results have shapes that agree."""
SameOperandsAndResultElementType = _Check(
    "SameOperandsAndResultElementType",
    "requires the same element type for all operands and results",
    lambda op: len(set(map(element_type, [*op.operand_types, *op.result_types]))) <= 1,
)
"""All operands and results have one element type."""
Elementwise = _Check(
    "Elementwise",
    "requires its vector or tensor operands and all its results to have one kind and shape",
    _is_elementwise,
)
"""On vectors and tensors, the op works on each element as it does on scalars."""
