"""What the `%names` and `^names` of a text stand for, including those used before defined."""

from __future__ import annotations

from pymlir.ir.attribute import Type
from pymlir.ir.block import Block
from pymlir.ir.diagnostics import MLIRError
from pymlir.ir.listener import listening
from pymlir.ir.source import Source
from pymlir.ir.value import BlockArgument, Value


class ValueNames:
    """The values in scope, by name without the `%`."""

    def __init__(self, source: Source, kept: dict[Value, str] | None) -> None:
        self.source = source
        self.kept = kept
        """Where to record each value's name for good, if anywhere."""
        self.defined: dict[str, Value] = {}
        self.awaited: dict[str, Value] = {}

    def use(self, name: str, type: Type, at: int) -> Value:
        value = self.defined.get(name)
        if value is None:
            name = name.removesuffix("#0")
            value = self.defined.get(name) or self.awaited.get(name)
        if value is None:
            if name.partition("#")[0] in self.defined:
                raise MLIRError("reference to invalid result number", (self.source, at))
            value = self.awaited[name] = BlockArgument(None, 0, type, (self.source, at))
        if value.type is not type:
            raise MLIRError(
                f"use of value '%{name}' expects different type than prior uses: "
                f"'{type}' vs '{value.type}'",
                (self.source, at),
            ).note("prior use here", value.site)
        return value

    def define(self, name: str, value: Value, at: int) -> None:
        if self.defined.setdefault(name, value) is not value:
            error = MLIRError(f"redefinition of SSA value '%{name}'", (self.source, at))
            raise error.note("previously defined here", self.defined[name].site)
        if self.kept is not None and "#" not in name:
            self.kept[value] = name
        if self.awaited and (stand_in := self.awaited.pop(name, None)) is not None:
            if stand_in.type is not value.type:
                raise MLIRError(
                    f"definition of SSA value '%{name}' has type '{value.type}'", (self.source, at)
                ).note(f"previously used here with type '{stand_in.type}'", stand_in.site)
            with listening(None):
                stand_in.replace_all_uses_with(value)

    def forget_since(self, count: int) -> None:
        """Leave a region that was entered when `count` names were defined."""
        for _ in range(len(self.defined) - count):
            self.defined.popitem()

    def check_complete(self) -> None:
        for name, stand_in in self.awaited.items():
            raise MLIRError(f"use of undeclared SSA value name '%{name}'", stand_in.site)


class BlockNames:
    """The blocks of one region, by name without the `^`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.blocks: dict[str, Block] = {}
        self.awaited: dict[str, int] = {}

    def use(self, name: str, at: int) -> Block:
        if name not in self.blocks:
            self.blocks[name], self.awaited[name] = Block(), at
        return self.blocks[name]

    def define(self, name: str, at: int) -> Block:
        block = self.use(name, at)
        if self.awaited.pop(name, None) is None:
            raise MLIRError(f"redefinition of block '^{name}'", (self.source, at))
        return block

    def check_complete(self) -> None:
        for name, at in self.awaited.items():
            raise MLIRError(f"reference to an undefined block '^{name}'", (self.source, at))
