"""Writes one function's blocks: names its values, and turns block arguments into phis."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pymlir.codegen.llvm_ir.metadata import ATTACHED
from pymlir.ir import Block, MLIRError, Operation, Region, Value

if TYPE_CHECKING:
    from pymlir.codegen.llvm_ir.module import ModuleWriter

Rule = Callable[["Body", Any], str | None]
"""Gives an op's instruction, without its result's name; None if it has none."""


def label(number: int) -> str:
    return f"%b{number}"


class Body:
    """The state that the rules for instructions work with."""

    def __init__(self, module: ModuleWriter, region: Region) -> None:
        self.module, self.types, self.region = module, module.types, region
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}
        self._labels = {block: label(number) for number, block in enumerate(region.blocks)}
        self._incoming: dict[Block, list[tuple[str, Sequence[Value]]]] = {}
        self._detours: list[str] = []
        self._current = ""
        self._ops: dict[Block, list[Operation]] = {}
        for block in region.blocks:
            self._name_values(block)

    def _name_values(self, block: Block) -> None:
        names, constant = self.names, self.module.constant
        is_reached = block.is_entry or bool(block.branches)
        for argument in block.arguments:
            names[argument] = f"%v{len(names)}" if is_reached else "poison"
        ops = self._ops[block] = []
        for op in block:
            if not op.operands and op.results and (text := constant(op)) is not None:
                names[op.results[0]] = text
                continue
            ops.append(op)
            for result in op.results:
                names[result] = f"%v{len(names)}"

    def typed(self, value: Value) -> str:
        return f"{self.types[value.type]} {self.names[value]}"

    def all_typed(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self.typed, values))

    def step(self, instruction: str) -> str:
        """Write an instruction ahead of the op's own, and give its result's name."""
        name = f"%t{len(self.lines)}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def edges(self, op: Any) -> list[str]:
        """The label for each successor of a terminator.

        A phi has one value for each block before it, so a second edge takes a detour.
        """
        labels, seen = [], set()
        for number, block in enumerate(op.successors):
            source, target = self._current, self._labels[block]
            if block.arguments and block in seen:
                source = f"%e{len(self._detours)}"
                self._detours.append(f"{source[1:]}:\n  br label {target}")
                target = source
            seen.add(block)
            self._incoming.setdefault(block, []).append((source, op.successor_operands(number)))
            labels.append(f"label {target}")
        return labels

    def write(self, rule_for: Mapping[type, Rule]) -> list[str]:
        lines, names, heads = self.lines, self.names, {}
        for block, ops in self._ops.items():
            self._current, heads[block] = self._labels[block], len(lines)
            lines.append(f"{self._current[1:]}:")
            for op in ops:
                try:
                    text = rule_for[type(op)](self, op)
                except MLIRError as error:
                    raise error.at(op.site) from None
                if text is None:
                    continue
                if not ATTACHED.isdisjoint(op.attributes):
                    text += self.module.metadata.attachments(op)
                lines.append(f"  {names[op.results[0]]} = {text}" if op.results else f"  {text}")
        for block, edges in self._incoming.items():
            for argument in block.arguments:
                pairs = [f"[{names[values[argument.number]]}, {at}]" for at, values in edges]
                phi = f"{names[argument]} = phi {self.types[argument.type]} {', '.join(pairs)}"
                lines[heads[block]] += f"\n  {phi}"
        return lines + self._detours
