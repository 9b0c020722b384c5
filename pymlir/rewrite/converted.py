"""The converted side of a conversion, and the casts that bridge the two sides meanwhile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, overload

from pymlir.ir import (
    Block,
    BlockArgument,
    Operation,
    Region,
    Type,
    Value,
    at_start,
    before,
    insert,
)
from pymlir.ir.builder import current_site
from pymlir.ir.registry import op_class
from pymlir.rewrite.type_converter import TypeConverter

CAST = "builtin.unrealized_conversion_cast"


class Converted:
    """What a lowering calls `new`: `new(x)` is the converted twin of a value, a list or a type.

    The IR stays valid throughout. Where old and new types meet there is a cast, which `new` looks
    through, so `new(value).op` is the lowered producer while `value.op` may be such a cast.
    """

    def __init__(self, types: TypeConverter) -> None:
        self.types = types
        self.casts: list[Operation] = []
        self._cast_class = op_class(CAST)
        self._twins: dict[tuple[Value, tuple[Type, ...]], Operation] = {}

    @overload
    def __call__(self, old: Value) -> Value: ...
    @overload
    def __call__(self, old: Type) -> Type: ...
    @overload
    def __call__(self, old: Sequence[Value]) -> list[Value]: ...
    @overload
    def __call__(self, old: Sequence[Type]) -> list[Type]: ...
    def __call__(self, old: Any) -> Any:
        if isinstance(old, Value):
            return self.as_types(old, (self.types(old.type),))[0]
        if isinstance(old, Type):
            return self.types(old)
        return [
            new
            for each in old
            for new in (self.types.expand(each) if isinstance(each, Type) else self.expand(each))
        ]

    def expand(self, value: Value) -> Sequence[Value]:
        """The values that stand for `value`, where its type becomes several or none."""
        return self.as_types(value, self.types.expand(value.type))

    def as_types(self, value: Value, types: tuple[Type, ...]) -> Sequence[Value]:
        """`value` with these types: what it was cast from, or a cast beside its definition."""
        if types == (value.type,):
            return (value,)
        source = value.op
        while isinstance(source, self._cast_class) and len(source.results) == 1:
            if source.operand_types == types:
                return source.operands
            source = source.operands[0].op if len(source.operands) == 1 else None
        twin = self._twins.get((value, types))
        if twin is None or twin.is_erased:
            assert value.block is not None
            twin = self._twins[value, types] = self._cast([value], types)
            value.block.insert(twin, value.op.next_op if value.op else value.block.first_op)
        return twin.results

    def _cast(self, values: Sequence[Value], types: Sequence[Type]) -> Operation:
        self.casts.append(self._cast_class.create(values, types, site=current_site()))
        return self.casts[-1]

    def cast(self, values: Value | Sequence[Value], type: Type) -> Value:
        """A value of `type` that stands for `values`, built at the insertion point if need be."""
        values = [values] if isinstance(values, Value) else values
        if len(values) == 1 and values[0].type is type:
            return values[0]
        return insert(self._cast(values, [type])).results[0]

    def replace(self, op: Operation, values: Sequence[Value | Sequence[Value]]) -> None:
        """Replace an op by new values of any type: one, or a list, for each result."""
        if len(values) != len(op.results):
            raise ValueError(f"'{op.name}' has {len(op.results)} results, not {len(values)}")
        for old, new in zip(op.results, values, strict=True):
            if old.has_uses:
                with before(op):
                    old.replace_all_uses_with(self.cast(new, old.type))
        op.erase()

    def convert_arguments(
        self,
        block: Block,
        types_for: Callable[[BlockArgument], Sequence[Type]] | None = None,
        combine: Callable[[BlockArgument, Sequence[Value]], Value | Sequence[Value]] | None = None,
    ) -> None:
        """Give the block's arguments their converted types, or those that `types_for` gives.

        `combine` may build, at the block's start, what stands for an old argument from new ones.
        """
        replaced = []
        for old in list(block.arguments):
            types = tuple(types_for(old) if types_for else self.types.expand(old.type))
            if types != (old.type,):
                new = [block.add_argument(type, old.site, at=old.number) for type in types]
                if old.has_uses:
                    with at_start(block):
                        whole = combine(old, new) if combine else new
                        old.replace_all_uses_with(self.cast(whole, old.type))
                replaced.append(old)
        block.erase_arguments([old.number for old in replaced])

    def convert_region(self, region: Region) -> None:
        """Convert the arguments of every block."""
        for block in region.blocks:
            self.convert_arguments(block)

    def _resolve_casts(self) -> None:
        """Remove the casts that turned out needless, and let materializers build the others."""
        for cast in self.casts:
            source = cast.operands[0].op if not cast.is_erased and cast.operands else None
            if isinstance(source, self._cast_class) and source.results == cast.operands:
                if source.operand_types == cast.result_types:
                    cast.replace_with(source.operands)
        pending = list(self.casts)
        while pending:
            cast = pending.pop()
            if not cast.is_erased and cast.is_unused:
                pending += [v.op for v in cast.operands if isinstance(v.op, self._cast_class)]
                cast.erase()
        for cast in self.casts:
            for materialize in self.types.materializers:
                if not cast.is_erased and len(cast.results) == 1:
                    with before(cast):
                        value = materialize(cast.operands, cast.results[0].type)
                    if value is not None:
                        cast.replace_with(value)
