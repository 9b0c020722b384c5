"""Hints for LLVM's optimiser: aliasing, access groups and loop annotations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects.llvm.records import Aliased, record
from pymlir.ir import Attribute, DistinctAttr, FusedLoc, MLIRError, StringAttr
from pymlir.ods import ListOf, Op, array_of, attr
from pymlir.ods.parameter_syntax import syntax_for
from pymlir.syntax import AttributeParser, AttributePrinter


class TypeNode(Aliased):
    """A node of the type-based alias analysis tree."""


class _Scope(Aliased):
    def verify(self) -> None:
        if not isinstance(self.arguments[0], StringAttr | DistinctAttr):
            raise MLIRError("id of an alias scope must be a StringAttr or a DistinctAttr")


class _Braced(ListOf):
    def parse(self, parser: AttributeParser) -> Any:
        return tuple(parser.delimited("{", lambda: self.item.parse(parser)))

    def print(self, printer: AttributePrinter, value: Any) -> str:
        return f"{{{super().print(printer, value)}}}"


def _hint(mnemonic: str, summary: str, fields: str, base: type = Aliased, **kinds: Any) -> Any:
    return record(f"llvm.{mnemonic}", summary, fields, kinds, (base,))


AccessGroupAttr = _hint("access_group", "A set of memory accesses.", "id:distinct")
AliasDomainAttr = _hint(
    "alias_scope_domain", "A family of alias scopes.", "id:any description:str?"
)
AliasScopeAttr = _hint(
    "alias_scope",
    "A set of accesses, which others may promise not to alias.",
    "id:any domain:alias_scope_domain description:str?",
    _Scope,
)
record(
    "llvm.tbaa_root",
    "The root of a type tree.",
    "id:str?",
    bases=(TypeNode,),
    format="(`<` struct(params)^ `>`)?",
)
_Member = record(
    "llvm.tbaa_member",
    "A type's member, at its offset.",
    "typeDesc:node offset:int",
    {"node": TypeNode},
    format="`<` params `>`",
)
_hint(
    "tbaa_type_desc",
    "A type, for alias analysis.",
    "id:str members:members",
    TypeNode,
    members=_Braced(syntax_for(_Member)),
)
TBAATagAttr = _hint(
    "tbaa_tag",
    "The type through which memory is accessed.",
    "base_type:tbaa_type_desc access_type:tbaa_type_desc offset:int constant:bool=",
)
record(
    "llvm.mmra_tag",
    "A memory model relaxation.",
    "prefix:str suffix:str",
    bases=(Aliased,),
    format="`<` $prefix `` `:` `` $suffix `>`",
)

# For each loop transformation: its own settings, and the loops that it leaves to annotate.
_LOOP_HINTS = {
    "vectorize": (
        "disable:bool? predicateEnable:bool? scalableEnable:bool? width:integer?",
        "Vectorized Epilogue All",
    ),
    "interleave": ("count:integer", ""),
    "unroll": (
        "disable:bool? count:integer? runtimeDisable:bool? full:bool?",
        "Unrolled Remainder All",
    ),
    "unroll_and_jam": (
        "disable:bool? count:integer?",
        "Outer Inner RemainderOuter RemainderInner All",
    ),
    "licm": ("disable:bool? versioningDisable:bool?", ""),
    "distribute": ("disable:bool?", "Coincident Sequential Fallback All"),
    "pipeline": ("disable:bool? initiationinterval:integer?", ""),
    "peeled": ("count:integer?", ""),
    "unswitch": ("partialDisable:bool?", ""),
}
for _name, (_settings, _followups) in _LOOP_HINTS.items():
    _hint(
        f"loop_{_name}",
        f"A loop's `{_name}` settings.",
        _settings + "".join(f" followup{each}:loop_annotation?" for each in _followups.split()),
    )
LoopAnnotationAttr = _hint(
    "loop_annotation",
    "All the hints for one loop.",
    "disableNonforced:bool? vectorize:loop_vectorize? interleave:loop_interleave? "
    "unroll:loop_unroll? unrollAndJam:loop_unroll_and_jam? licm:loop_licm? "
    "distribute:loop_distribute? pipeline:loop_pipeline? peeled:loop_peeled? "
    "unswitch:loop_unswitch? mustProgress:bool? isVectorized:bool? startLoc:place? endLoc:place? "
    "parallelAccesses:access_group*",
    place=FusedLoc,
)


class Aliasing(Op):
    """An op whose accesses take part in alias analysis."""

    alias_scopes: Sequence[Attribute] | None = attr(
        array_of(AliasScopeAttr), default=None, kw_only=True
    )
    noalias_scopes: Sequence[Attribute] | None = attr(
        array_of(AliasScopeAttr), default=None, kw_only=True
    )
    tbaa: Sequence[Attribute] | None = attr(array_of(TBAATagAttr), default=None, kw_only=True)


class Access(Aliasing):
    """An op that accesses memory, and may belong to access groups."""

    access_groups: Sequence[Attribute] | None = attr(
        array_of(AccessGroupAttr), default=None, kw_only=True
    )
