"""Which of an op's operands, results, regions or successors belong to which field."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Any

from pymlir.ir import Attribute, Block, DenseArrayAttr, Operation, Value, i32
from pymlir.ods.fields import Field, Role

_STORAGE = {
    "operand": "_operands", "result": "results", "region": "regions", "successor": "_successors",
}  # fmt: skip


def _lengths(attributes: Mapping[str, Attribute], name: str) -> Sequence[int] | None:
    array = attributes.get(name)
    if not isinstance(array, DenseArrayAttr) or array.element is not i32:
        return None
    return array.values if min(array.values, default=0) >= 0 else None


class Layout:
    """The fields of one role, in order.

    Several fields of varying length either share the items equally, or keep their lengths in the
    attribute `segments`.
    """

    def __init__(self, role: Role, fields: list[Field], equal: bool, segmented: bool) -> None:
        self.role = role
        self.fields = fields
        self.items: Callable[[Operation], tuple[Any, ...]] = attrgetter(_STORAGE[role])
        self._slices: dict[tuple[Attribute | None, int], list[slice]] = {}
        self.varying = sum(field.arity != "one" for field in fields)
        self.segments = (
            f"{role}SegmentSizes" if segmented or (self.varying > 1 and not equal) else ""
        )
        is_fixed = role in ("operand", "result") and not self.varying and not self.segments
        self.fixed_tests = [field.constraint.accepts for field in fields] if is_fixed else None
        """The test of each item's type, if there is one item for each field."""

    def sizes(self, op: Operation) -> Sequence[int]:
        """How many items each field has. Raises if they cannot be shared out."""
        count, fixed = len(self.items(op)), len(self.fields) - self.varying
        if self.segments:
            sizes = _lengths(op._attributes, self.segments)
            if not count and self.segments not in op._attributes:
                return [0] * len(self.fields)
            if sizes is None or len(sizes) != len(self.fields) or sum(sizes) != count:
                raise op.error(
                    f"requires '{self.segments}', an array of {len(self.fields)} i32 sizes "
                    f"that add up to {count}"
                )
            return sizes
        if count < fixed or (count > fixed and not self.varying):
            least = " or more" if self.varying else ""
            raise op.error(f"expected {fixed}{least} {self.role}s, but found {count}")
        each, left = divmod(count - fixed, self.varying or 1)
        if left:
            raise op.error(f"requires its variadic {self.role}s to have the same size")
        return [1 if field.arity == "one" else each for field in self.fields]

    def split(self, op: Operation) -> list[tuple[Any, ...]]:
        """Each field's items."""
        items, sizes = self.items(op), self.sizes(op)
        return [items[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)]

    def check_arity(self, op: Operation, field: Field, count: int) -> None:
        if not field.is_many and (count > 1 or (count == 0 and field.arity == "one")):
            allowed = "one" if field.arity == "one" else "at most one"
            raise op.error(f"expected {allowed} {self.role} for '{field.name}', but found {count}")
        lengths = _lengths(op._attributes, field.sizes)
        if field.sizes and (lengths is None or sum(lengths) != count):
            raise op.error(
                f"requires '{field.sizes}', an array of i32 sizes that add up to {count}"
            )

    def flatten(self, values: Sequence[Any], attributes: dict[str, Attribute]) -> list[Any]:
        """Every field's value in one list. The lengths to keep go into `attributes`."""
        if not self.varying and not self.segments:
            return list(values)
        flat: list[Any] = []
        sizes = []
        for field, value in zip(self.fields, values, strict=True):
            start = len(flat)
            if field.sizes:
                attributes[field.sizes] = DenseArrayAttr(i32, tuple(map(len, value)))
                flat += [item for group in value for item in group]
            elif field.is_many:
                flat += [value] if isinstance(value, Value | Block) else value
            elif value is not None:
                flat.append(value)
            sizes.append(len(flat) - start)
        if self.segments:
            attributes[self.segments] = DenseArrayAttr(i32, tuple(sizes))
        return flat

    def fixed_position(self, field: Field) -> int | None:
        """The place of a field's one item, if that is the same on every op."""
        position = self.fields.index(field)
        return position if all(f.arity == "one" for f in self.fields[: position + 1]) else None

    def accessor(self, position: int) -> property:
        """The property that shows a field, and changes it if it is an operand or successor."""
        field, items = self.fields[position], self.items
        after = len(self.fields) - position - 1
        get: Callable[[Any], Any]
        if self.fixed_position(field) is not None and self.role == "operand":
            get = lambda op: op._operands[position]  # noqa: E731
        elif self.fixed_position(field) is not None:
            get = lambda op: items(op)[position]  # noqa: E731
        elif field.arity == "variadic" and self.varying == 1:
            get = lambda op: items(op)[position : -after or None]  # noqa: E731
        else:
            get = lambda op: self._value(op, position)  # noqa: E731

        def set(op: Operation, value: Any) -> None:
            values = [getattr(op, each.name) for each in self.fields]
            values[position], attributes = value, dict(op._attributes)
            flat = self.flatten(values, attributes)
            op._attributes = attributes
            setattr(op, f"{self.role}s", flat)

        return property(get, set if self.role in ("operand", "successor") else None)

    def _value(self, op: Operation, position: int) -> Any:
        field, every = self.fields[position], self.items(op)
        key = op._attributes.get(self.segments), len(every)
        if (slices := self._slices.get(key)) is None:
            sizes = self.sizes(op)
            slices = [slice(end - n, end) for n, end in zip(sizes, accumulate(sizes), strict=True)]
            self._slices[key] = slices
        items = every[slices[position]]
        if field.sizes:
            lengths = _lengths(op._attributes, field.sizes) or ()
            ends = accumulate(lengths)
            return tuple([items[end - n : end] for n, end in zip(lengths, ends, strict=True)])
        return items if field.is_many else items[0] if items else None
