"""The metadata that instructions and functions carry. Debug information is left out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pymlir.ir import ArrayAttr, Attribute, DenseArrayAttr, IntegerAttr, Operation
from pymlir.ir.strings import quote

# The unit attributes of an op, and the empty nodes that stand for them.
_MARKS = {
    "invariant": "invariant.load",
    "invariantGroup": "invariant.group",
    "rocdl.no_remote_memory": "amdgpu.no.remote.memory",
    "rocdl.no_fine_grained_memory": "amdgpu.no.fine.grained.memory",
    "rocdl.ignore_denormal_mode": "amdgpu.ignore.denormal.mode",
    "rocdl.last_use": "amdgpu.last.use",
}
_LISTS = {
    "alias_scopes": "alias.scope",
    "noalias_scopes": "noalias",
    "access_groups": "llvm.access.group",
}
CACHE_CONTROLS = "xevm.DecorationCacheControl"
ATTACHED = frozenset(
    [*_MARKS, *_LISTS, "nontemporal", "tbaa", "loop_annotation", "branch_weights", CACHE_CONTROLS]
) | {"llvm.mmra"}

# For each loop hint: LLVM's name, and whether that is a mark, a count, or a switch to turn over.
_LOOP_HINTS = {
    "disableNonforced": ("disable_nonforced", "mark"),
    "mustProgress": ("mustprogress", "mark"),
    "isVectorized": ("isvectorized", "count"),
    "unroll.disable": ("unroll.disable", "choice"),
    "unroll.full": ("unroll.full", "mark"),
    "unroll.runtimeDisable": ("unroll.runtime.disable", "mark"),
    "unroll.count": ("unroll.count", "count"),
    "unrollAndJam.disable": ("unroll_and_jam.disable", "choice"),
    "unrollAndJam.count": ("unroll_and_jam.count", "count"),
    "vectorize.disable": ("vectorize.enable", "opposite"),
    "vectorize.predicateEnable": ("vectorize.predicate.enable", "switch"),
    "vectorize.scalableEnable": ("vectorize.scalable.enable", "switch"),
    "vectorize.width": ("vectorize.width", "count"),
    "interleave.count": ("interleave.count", "count"),
    "distribute.disable": ("distribute.enable", "opposite"),
    "licm.versioningDisable": ("licm_versioning.disable", "mark"),
    "pipeline.disable": ("pipeline.disable", "switch"),
    "pipeline.initiationinterval": ("pipeline.initiationinterval", "count"),
    "peeled.count": ("peeled.count", "count"),
    "unswitch.partialDisable": ("unswitch.partial.disable", "mark"),
}


class Metadata:
    """The numbered nodes of one module."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[object, str] = {}

    def node(self, *parts: str) -> str:
        if parts not in self._names:
            self._names[parts] = self._define(parts, distinct=False)
        return self._names[parts]

    def _define(self, parts: Iterable[str], distinct: bool) -> str:
        """In a distinct node, an empty part is the node itself."""
        name = f"!{len(self.lines)}"
        body = ", ".join([part or name for part in parts])
        self.lines.append(f"{name} = {'distinct ' * distinct}!{{{body}}}")
        return name

    def integers(self, values: Iterable[int]) -> str:
        return self.node(*[f"i32 {value}" for value in values])

    def of(self, hint: Any) -> str:
        """The node for an attribute of alias analysis, or for an access group."""
        if hint not in self._names:
            self._names[hint] = self._hint(hint)
        return self._names[hint]

    def _hint(self, hint: Any) -> str:
        match hint.full_name.removeprefix("llvm."):
            case "access_group":
                return self._define((), distinct=True)
            case "alias_scope":
                return self._define(("", self.of(hint.domain)), distinct=True)
            case "tbaa_root" if hint.id is not None:
                return self.node(f"!{quote(hint.id)}")
            case "tbaa_type_desc":
                members = [f"{self.of(m.typeDesc)}, i64 {m.offset}" for m in hint.members]
                return self.node(f"!{quote(hint.id)}", *members)
            case "tbaa_tag":
                types = self.of(hint.base_type), self.of(hint.access_type)
                return self.node(*types, f"i64 {hint.offset}", *["i64 1"] * hint.constant)
        return self._define(("",), distinct=True)

    def _loop(self, annotation: Any) -> str:
        hints = []
        for path, (name, form) in _LOOP_HINTS.items():
            value = annotation
            for step in path.split("."):
                value = value and getattr(value, step)
            if value is None or (form == "mark" and not value):
                continue
            if form == "choice" and not value:
                name = name.replace("disable", "enable")
            parts = [f'!"llvm.loop.{name}"']
            if form == "count":
                parts.append(f"i32 {int(getattr(value, 'value', value))}")
            elif form in ("switch", "opposite"):
                parts.append(f"i1 {int(value == (form == 'switch'))}")
            hints.append(self.node(*parts))
        if groups := annotation.parallelAccesses:
            hints.append(self.node('!"llvm.loop.parallel_accesses"', *map(self.of, groups)))
        return self._define(("", *hints), distinct=True)

    def attachments(self, op: Operation) -> str:
        """What follows the op's instruction."""
        pairs = [self._attachment(*each) for each in op.attributes.items() if each[0] in ATTACHED]
        return "".join([f", !{kind} {node}" for kind, node in filter(None, pairs)])

    def _attachment(self, name: str, value: Attribute) -> tuple[str, str] | None:
        if name in _MARKS:
            return _MARKS[name], self.node()
        if name == "nontemporal":
            return name, self.integers([1])
        if name == "llvm.mmra":
            tags: Any = value.elements if isinstance(value, ArrayAttr) else [value]
            pairs = [self.node(*[f"!{quote(part)}" for part in tag.arguments]) for tag in tags]
            return "mmra", pairs[0] if len(pairs) == 1 else self.node(*pairs)
        if name == "loop_annotation":
            return "llvm.loop", self._loop(value)
        if isinstance(value, DenseArrayAttr):
            return "prof", self.node('!"branch_weights"', *[f"i32 {n}" for n in value.values])
        if not isinstance(value, ArrayAttr) or not value.elements:
            return None
        if name == CACHE_CONTROLS:
            rows = [
                [each.value for each in row.children() if isinstance(each, IntegerAttr)]
                for row in value.elements
            ]
            return "spirv.DecorationCacheControlINTEL", self.node(*map(self.integers, rows))
        nodes = [self.of(each) for each in value.elements]
        return (name, nodes[0]) if name == "tbaa" else (_LISTS[name], self.node(*nodes))
