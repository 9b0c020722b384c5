"""The pass that runs a script, and the one that then erases it."""

from __future__ import annotations

from pymlir.dialects.transform.control import InlineSequence, NamedSequence
from pymlir.ir import MLIRError, Operation, StringAttr
from pymlir.rewrite import Pass, option
from pymlir.transforms.interpreter import (  # noqa: F401  (they register their transforms)
    buffers,
    control,
    functions,
    handles,
    loops,
    matchers,
    patterns,
    relayout,
    structured,
)
from pymlir.transforms.interpreter.state import State

__all__ = ["EraseSchedule", "TransformInterpreter"]


class TransformInterpreter(Pass, name="transform-interpreter"):
    """Run a transform.named_sequence of the module on the module."""

    entry_point: str = option(default="__transform_main", help="the sequence's name")
    debug_payload_root_tag: str = option(
        default="", help="run on the op whose transform.target_tag is this"
    )
    debug_bind_trailing_args: tuple[str, ...] = option(
        default=(), help="give each further argument the ops of this name"
    )
    disable_expensive_checks: bool = option(
        default=False, help="accepted; handles are always checked"
    )

    def run(self, root: Operation) -> None:
        entries = [each for each in root.walk(NamedSequence) if each.sym_name == self.entry_point]
        if not entries or entries[0].is_external:
            raise MLIRError(f"could not find a nested named sequence with name: {self.entry_point}")
        tag, payload = self.debug_payload_root_tag, [root]
        if tag:
            payload = [
                op
                for op in root.walk()
                if op.attributes.get("transform.target_tag") is StringAttr(tag)
            ]
            if len(payload) != 1:
                raise MLIRError(f"expected one op whose transform.target_tag is '{tag}'")
        ops = list(payload[0].walk(post_order=True))
        extra = [[op for op in ops if op.name == name] for name in self.debug_bind_trailing_args]
        State(payload[0]).run(entries[0].body.entry, [payload, *extra])


class EraseSchedule(Pass, name="test-transform-dialect-erase-schedule"):
    """Erase the transform scripts, so that what is left can be lowered."""

    def run(self, root: Operation) -> None:
        for op in root.walk():
            if isinstance(op, NamedSequence | InlineSequence):
                op.erase()
