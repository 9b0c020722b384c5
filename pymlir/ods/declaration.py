"""All that an op's class declares, and the checks and inference that follow from it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pymlir.ir import Attribute, MLIRError, Operation, Type
from pymlir.ir.attribute import REQUIRED
from pymlir.ir.traits import Trait
from pymlir.ods.effects import EffectTrait
from pymlir.ods.fields import AttrField, Field, Role
from pymlir.ods.layout import Layout
from pymlir.ods.traits import (
    AttrSizedOperandSegments,
    SameVariadicOperandSize,
    SameVariadicResultSize,
)
from pymlir.ods.type_traits import TypeRule, TypeTrait, attribute_type


class Declaration:
    """The fields and traits of an op class."""

    def __init__(self, fields: dict[str, Field], traits: Sequence[Trait]) -> None:
        self.fields = fields
        self.traits = traits
        self.attributes = [field for field in fields.values() if isinstance(field, AttrField)]
        self.operands = self._layout(
            "operand", SameVariadicOperandSize in traits, AttrSizedOperandSegments in traits
        )
        self.results = self._layout("result", SameVariadicResultSize in traits)
        self.regions = self._layout("region")
        self.successors = self._layout("successor")
        self.layouts = self.operands, self.results, self.regions, self.successors
        self.size_names = frozenset(
            {self.operands.segments, self.results.segments, *[f.sizes for f in fields.values()]}
            - {""}
        )
        """The attributes that only hold the lengths of fields."""
        self.arguments = [f for f in fields.values() if f.role not in ("result", "region")]
        self.positional = [field.name for field in self.arguments if not field.kw_only]
        self.argument_names = frozenset([field.name for field in self.arguments])
        self._type_checks = [
            t.verify_types for t in traits if type(t).verify_types is not Trait.verify_types
        ]
        self.effect_traits = [trait for trait in traits if isinstance(trait, EffectTrait)]
        every = list(fields.values())
        self.rules = [r for t in traits if isinstance(t, TypeTrait) for r in t.rules(every)]
        named = {name for rule in self.rules for name in rule[:2]}
        named.update(name for trait in self.effect_traits for name in trait.fields)
        if unknown := named - fields.keys():
            raise TypeError(f"a trait names no field: {', '.join(sorted(map(str, unknown)))}")
        if self.regions.segments or self.successors.segments:
            raise TypeError("only one region field, and one successor field, may be variadic")
        self.result_plan = self.plan([field.name for field in self.operands.fields])

    def _layout(self, role: Role, equal: bool = False, segmented: bool = False) -> Layout:
        return Layout(role, [f for f in self.fields.values() if f.role == role], equal, segmented)

    # Inference.

    def plan(self, given: Collection[str]) -> list[TypeRule]:
        """The rules, in order, that find more types once those of the `given` fields are known."""
        known = {*given, *[field.name for field in self.attributes]}
        steps = []
        for field in self.operands.fields + self.results.fields:
            only = field.constraint.only
            if (
                only
                and field.name not in known
                and (field.role == "operand" or field.arity == "one")
            ):
                known.add(field.name)
                steps.append(TypeRule(field.name, field.name, lambda _, only=only: only))  # type: ignore[misc]
        # An optional source may be absent, so it is the last resort.
        rules = sorted(self.rules, key=lambda rule: self.fields[rule.source].arity == "optional")
        while rule := next((r for r in rules if r.source in known and r.target not in known), None):
            known.add(rule.target)
            steps.append(rule)
        return steps

    def infer(
        self, plan: Sequence[TypeRule], types: dict[str, Any], attributes: Mapping[str, Attribute]
    ) -> None:
        """Follow a plan, adding to the `types` of fields."""
        for target, source, derive in plan:
            field = self.fields[source]
            if isinstance(field, AttrField):
                given = attribute_type(attributes.get(field.ir_name))
            else:
                given = types.get(source)
                if isinstance(given, Type) and not field.constraint.accepts(given):
                    wanted = field.constraint.description
                    raise MLIRError(f"'{source}' must be {wanted}, but got '{given}'")
            types[target] = derive(given) if given is not None or source == target else None

    def flat_result_types(self, types: Mapping[str, Any], attributes: dict[str, Attribute]) -> Any:
        """The result types in order, from those of the fields; None if one is unknown."""
        values = [types.get(field.name) for field in self.results.fields]
        for position, field in enumerate(self.results.fields):
            if values[position] is None and field.arity == "one":
                return None
            if field.is_many and not isinstance(values[position], list | tuple):
                values[position] = [] if values[position] is None else [values[position]]
        return self.results.flatten(values, attributes)

    # Verification.

    def verify(self, op: Operation) -> None:
        """Check the counts, types and attributes of `op`."""
        for field in self.attributes:
            attribute = op._attributes.get(field.ir_name)
            if attribute is None and field.default is REQUIRED:
                raise op.error(f"requires attribute '{field.ir_name}'")
            if attribute is not None and not field.kind.accepts(attribute):
                raise op.error(
                    f"attribute '{field.ir_name}' failed to satisfy constraint: "
                    f"{field.kind.description}"
                )
        for layout in self.layouts:
            if layout.fields or layout.items(op):
                self._verify_items(op, layout)
        for check in self._type_checks:
            check(op)

    def _verify_items(self, op: Operation, layout: Layout) -> None:
        items, number = layout.items(op), 0
        if (tests := layout.fixed_tests) is not None and len(tests) == len(items):
            for accepts, item in zip(tests, items, strict=True):
                if not accepts(item.type):
                    break
            else:
                return
        if layout.role in ("region", "successor") and not layout.varying:
            if len(items) == len(layout.fields):
                return
        for field, size in zip(layout.fields, layout.sizes(op), strict=True):
            if (size != 1 and field.arity != "variadic") or field.sizes:
                layout.check_arity(op, field, size)
            if layout.role in ("operand", "result"):
                for position in range(number, number + size):
                    if not field.constraint.accepts(items[position].type):
                        raise op.error(
                            f"{layout.role} #{position} must be {field.constraint.description}, "
                            f"but got '{items[position].type}'"
                        )
            number += size

    def verify_block_counts(self, op: Operation) -> None:
        for field, regions in zip(self.regions.fields, self.regions.split(op), strict=True):
            if field.blocks is not None and any(len(r.blocks) != field.blocks for r in regions):
                raise op.error(f"region '{field.name}' must have {field.blocks} blocks")
