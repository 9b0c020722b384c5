"""The passes that load, run and erase scripts."""

from __future__ import annotations

from pathlib import Path

from pymlir.dialects.builtin import Module
from pymlir.dialects.transform.base import ENTRY_POINT
from pymlir.dialects.transform.control import InlineSequence, NamedSequence
from pymlir.ir import MLIRError, Operation, Source, StringAttr, verify
from pymlir.rewrite import Pass, option
from pymlir.syntax import parse_source
from pymlir.syntax.file_notes import notes_of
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

__all__ = ["EraseSchedule", "PreloadLibrary", "TransformInterpreter"]


class TransformInterpreter(Pass, name="transform-interpreter"):
    """Run a transform.named_sequence of the module on the module."""

    entry_point: str = option(default=ENTRY_POINT, help="the sequence's name")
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
        libraries = notes_of([root, *root.ancestors()][-1]).libraries
        sequences = [each for home in (root, *libraries) for each in home.walk(NamedSequence)]
        defined = {each.sym_name: each for each in reversed(sequences) if not each.is_external}
        if self.entry_point not in defined:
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
        State(payload[0], defined).run(defined[self.entry_point].body.entry, [payload, *extra])


class PreloadLibrary(Pass, name="transform-preload-library"):
    """Read files of named sequences, which later runs of the interpreter find."""

    transform_library_paths: tuple[str, ...] = option(default=(), help="files, or their folders")

    def run(self, root: Operation) -> None:
        if not isinstance(top := [root, *root.ancestors()][-1], Module):
            raise top.error("must be a module, to have libraries")
        libraries = list(notes_of(top).libraries)
        for path in map(Path, self.transform_library_paths):
            for file in sorted(path.glob("*.mlir")) if path.is_dir() else [path]:
                if not file.is_file():
                    raise MLIRError(f"the transform library '{file}' is no file")
                libraries.append(parse_source(Source.decode(file.read_bytes(), str(file))))
                verify(libraries[-1])
        top.file_notes = notes_of(top)._replace(libraries=libraries)


class EraseSchedule(Pass, name="test-transform-dialect-erase-schedule"):
    """Erase the transform scripts, so that what is left can be lowered."""

    def run(self, root: Operation) -> None:
        for op in root.walk():
            if isinstance(op, NamedSequence | InlineSequence):
                op.erase()
