"""Debug information, as LLVM's DWARF metadata has it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from pymlir.dialects.llvm import base  # noqa: F401  (the attributes below join its dialect)
from pymlir.dialects.llvm.records import Aliased, record
from pymlir.ods import AttrDef, Enum, Flags, ParameterSyntax
from pymlir.syntax import AttributeParser, AttributePrinter


class Node(AttrDef):
    """Any piece of debug information."""


class Scope(Node):
    """A piece that may hold declarations."""


class TypeNode(Scope):
    """A source language's type."""


class _Dwarf(ParameterSyntax):
    """The name of a DWARF constant of one family."""

    def __init__(self, prefix: str) -> None:
        self.prefix = f"DW_{prefix}_"

    def is_next(self, parser: AttributeParser) -> bool:
        return parser.text.startswith(self.prefix, parser.position)

    def parse(self, parser: AttributeParser) -> Any:
        if not self.is_next(parser):
            raise parser.expected(f"a name that starts with {self.prefix}")
        return parser.keyword()

    def print(self, printer: AttributePrinter, value: Any) -> str:
        return str(value)


class _Bits(Flags):
    """Flags that print in the order given, and for which the empty set is the default."""

    def __call__(self) -> frozenset[str]:
        return frozenset()

    def parse(self, parser: AttributeParser) -> Any:
        text = parser.optional_string()
        return super().parse(parser) if text is None else self.normalize(text.split("|"))

    def from_number(self, number: int) -> Any:
        return frozenset(
            [c for c, bit in self.cases.items() if bit.bit_count() == 1 and number & bit]
        )

    def print(self, printer: AttributePrinter, value: Any) -> str:
        shown = [case for case in self.cases if case in value and case not in ("Bit0", "Bit1")]
        if {"Private", "Protected"} <= value:
            shown = ["Public", *shown[2:]]
        text = "|".join(shown)
        return f'"{text}"' if len(shown) > 1 else text


def _bits(names: str, **others: int) -> _Bits:
    cases = {
        name: 1 << bit
        for bit, synonyms in enumerate(names.split())
        for name in synonyms.split("/")
        if name != "-"
    }
    return _Bits(cases | others, "|")


_OPERATION = _Dwarf("OP")


class ExpressionElementAttr(AttrDef, name="llvm.di_expression_elem"):
    """One DWARF operation, with its integers or type encodings."""

    opcode: str
    values: Sequence[int | str] = ()

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        opcode = _OPERATION.parse(parser)
        if not parser.peek("("):
            return cls(opcode)
        encoding = _Dwarf("ATE")
        return cls(
            opcode,
            parser.delimited(
                "(",
                lambda: encoding.parse(parser) if encoding.is_next(parser) else parser.integer(),
            ),
        )

    def print(self, printer: AttributePrinter) -> str:
        return self.opcode + (f"({', '.join(map(str, self.values))})" if self.values else "")


class ExpressionAttr(AttrDef, name="llvm.di_expression"):
    """A DWARF expression."""

    operations: Sequence[ExpressionElementAttr] = ()

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<")
        operations = []
        if parser.peek("["):
            operations = parser.delimited("[", lambda: parser.stripped(ExpressionElementAttr))
        parser.expect(">")
        return cls(operations)

    def print(self, printer: AttributePrinter) -> str:
        operations = ", ".join([each.print(printer) for each in self.operations])
        return f"<[{operations}]>" if operations else "<>"


class _NameTable(Enum):
    def __call__(self) -> str:
        return "Default"


_KINDS = {
    "node": Node,
    "scope": Scope,
    "typed": TypeNode,
    "tag": _Dwarf("TAG"),
    "encoding": _Dwarf("ATE"),
    "language": _Dwarf("LANG"),
    "convention": _Dwarf("CC"),
    "emission": Enum("None Full LineTablesOnly DebugDirectivesOnly"),
    "names": _NameTable("Default GNU None Apple"),
    "flags": _bits(
        "Bit0/Private Bit1/Protected FwdDecl AppleBlock ReservedBit4 Virtual Artificial Explicit "
        "Prototyped ObjcClassComplete ObjectPointer Vector StaticMember LValueReference "
        "RValueReference ExportSymbols SingleInheritance/MultipleInheritance/VirtualInheritance - "
        "IntroducedVirtual BitField NoReturn - TypePassByValue TypePassByReference EnumClass Thunk "
        "NonTrivial BigEndian LittleEndian AllCallsDescribed",
        Public=3,
        Zero=0,
    ),
    "properties": _bits(
        "Virtual PureVirtual LocalToUnit Definition Optimized Pure Elemental Recursive "
        "MainSubprogram Deleted - ObjCDirect"
    ),
}


def _node(mnemonic: str, kind: type, summary: str, fields: str, aliased: bool = True) -> Any:
    bases = (kind, Aliased) if aliased else (kind,)
    format = {"file": "`<` $name `in` $directory `>`", "null_type": ""}.get(mnemonic)
    settings = {} if format is None else {"format": format}
    return record(f"llvm.di_{mnemonic}", summary, fields, _KINDS, bases, **settings)


_PLACE = "file:di_file? line:int="
_RECURSIVE = "recId:distinct? isRecSelf:bool="
_SIZE = "sizeInBits:int= alignInBits:int="

_node("file", Scope, "A source file.", "name:str directory:str")
_node(
    "compile_unit", Scope, "A translation unit.",
    "id:distinct sourceLanguage:language file:di_file producer:str? isOptimized:bool "
    "emissionKind:emission nameTableKind:names= splitDebugFilename:str?",
)  # fmt: skip
_node(
    "module", Scope, "A source module.",
    "file:di_file? scope:scope? name:str? configMacros:str? includePath:str? apinotes:str? "
    "line:int= isDecl:bool=",
)  # fmt: skip
_node("namespace", Scope, "A namespace.", "name:str? scope:scope? exportSymbols:bool")
_node(
    "subprogram", Scope, "A function.",
    f"{_RECURSIVE} id:distinct? compileUnit:di_compile_unit? scope:scope? name:str? "
    f"linkageName:str? {_PLACE} scopeLine:int= subprogramFlags:properties= "
    "type:di_subroutine_type? retainedNodes:node* annotations:node*",
)  # fmt: skip
_node("lexical_block", Scope, "A block of source.", f"scope:scope {_PLACE} column:int=")
_node(
    "lexical_block_file", Scope, "A block's part in another file.",
    "scope:scope file:di_file? discriminator:int",
)  # fmt: skip
_node(
    "common_block", Scope, "A Fortran common block.",
    f"scope:scope decl:di_global_variable? name:str {_PLACE}",
)  # fmt: skip
_node("null_type", TypeNode, "No type, as for a void result.", "")
_node("basic_type", TypeNode, "A scalar.", "tag:tag? name:str sizeInBits:int= encoding:encoding?")
_node(
    "derived_type", TypeNode, "A pointer, member, typedef or qualified type.",
    f"tag:tag? name:str? baseType:typed? {_SIZE} offsetInBits:int= dwarfAddressSpace:int? "
    "extraData:node?",
)  # fmt: skip
_node(
    "composite_type", TypeNode, "A struct, union, enum or array.",
    f"{_RECURSIVE} tag:tag? name:str? {_PLACE} scope:scope? baseType:typed? flags:flags= {_SIZE} "
    "dataLocation:di_expression? rank:di_expression? allocated:di_expression? "
    "associated:di_expression? elements:node*",
)  # fmt: skip
_node(
    "string_type", TypeNode, "A Fortran string.",
    f"tag:tag? name:str {_SIZE} stringLength:node? stringLengthExp:di_expression? "
    "stringLocationExp:di_expression? encoding:encoding?",
)  # fmt: skip
_node("subroutine_type", TypeNode, "A signature.", "callingConvention:convention? types:typed*")
_node(
    "subrange", Node, "An array's dimension.",
    "count:any? lowerBound:any? upperBound:any? stride:any?", aliased=False,
)  # fmt: skip
_node(
    "generic_subrange", Node, "The dimensions of an array of unknown rank.",
    "count:any? lowerBound:any upperBound:any? stride:any", aliased=False,
)  # fmt: skip
_node("annotation", Node, "A source annotation.", "name:str value:str", aliased=False)
_node(
    "imported_entity", Node, "A name brought into a scope.",
    f"tag:tag? scope:scope entity:node {_PLACE} name:str? elements:node*",
)  # fmt: skip
_node(
    "global_variable", Node, "A global variable.",
    "scope:scope? name:str? linkageName:str? file:di_file line:int type:typed "
    "isLocalToUnit:bool= isDefined:bool= alignInBits:int=",
)  # fmt: skip
_node(
    "global_variable_expression", Node, "Where a global variable is.",
    "var:di_global_variable expr:di_expression?",
)  # fmt: skip
LocalVariableAttr = _node(
    "local_variable", Node, "A local variable or an argument.",
    f"scope:scope name:str? {_PLACE} arg:int= alignInBits:int= type:typed? flags:flags=",
)  # fmt: skip
LabelAttr = _node("label", Node, "A source label.", f"scope:scope name:str? {_PLACE}")
