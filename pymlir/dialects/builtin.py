"""The builtin dialect's ops. Its types and attributes are in `pymlir.ir`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from pymlir.ir import Folded, InsertionPoint, Value, at_end
from pymlir.ods import (
    AffineScope,
    Dialect,
    GraphRegions,
    IsolatedFromAbove,
    NoRegionArguments,
    NoTerminator,
    Op,
    Pure,
    SingleBlock,
    StrAttr,
    Symbol,
    SymbolNameAttr,
    SymbolTable,
    attr,
    region,
    variadic,
    variadic_result,
)
from pymlir.syntax.file_notes import notes_of

if TYPE_CHECKING:
    from pymlir.rewrite.manager import Runnable

__all__ = ["Module", "UnrealizedConversionCast", "dialect"]

dialect = Dialect(
    "builtin", "The module, and the cast that conversions leave behind.", is_lane_wise=True
)


class Module(Op, name="builtin.module"):
    """A container of symbols. `with Module() as module:` builds into it."""

    __slots__ = ("_building", "_verified_state", "file_notes")
    traits = [
        AffineScope,
        IsolatedFromAbove,
        NoRegionArguments,
        SymbolTable,
        Symbol,
        NoTerminator,
        SingleBlock,
        GraphRegions,
    ]
    format = "($sym_name^)? attr-dict-with-keyword $body"
    default_dialect = "builtin"

    sym_name: str | None = attr(SymbolNameAttr, default=None)
    sym_visibility: str | None = attr(StrAttr, default=None)
    body = region(blocks=1)

    def _construct(self, args: tuple[Any, ...], given: dict[str, Any]) -> None:
        super()._construct(args, given)
        if not self.body.blocks:
            self.body.add_block()

    def _copy_extras(self, original: Self) -> None:
        self.file_notes = notes_of(original)

    def __enter__(self) -> Self:
        self._building: InsertionPoint = at_end(self.body.entry).__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._building.__exit__()
        del self._building

    def run(self, *steps: Runnable) -> Self:
        """Run passes, or pipelines given as text, verifying after each. Gives the module."""
        from pymlir.rewrite import run_passes

        run_passes(self, *steps)
        return self

    def verify(self) -> None:
        for name in self.discardable_attributes:
            if "." not in name:
                raise self.error(
                    f"can only contain attributes with dialect-prefixed names, found: '{name}'"
                )


class UnrealizedConversionCast(Op, name="builtin.unrealized_conversion_cast"):
    """Stands for a change of types that a partial conversion has not carried out."""

    traits = [Pure]
    format = "($inputs^ `:` type($inputs))? `to` type($outputs) attr-dict"

    inputs: Sequence[Value] = variadic()
    outputs = variadic_result()

    def verify_types(self) -> None:
        if not self.results:
            raise self.error("expected at least one result for cast operation")

    def fold(self) -> Folded:
        if self.operand_types == self.result_types:
            return self.inputs
        source = self.inputs[0].op if self.inputs else None
        if isinstance(source, UnrealizedConversionCast) and source.results == self.inputs:
            return source.inputs if source.operand_types == self.result_types else None
        return None
