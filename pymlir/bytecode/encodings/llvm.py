"""The llvm dialect's debug information and loop annotations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pymlir.bytecode.codecs import (
    BOOL,
    OPTIONAL_VARINT,
    STRING,
    VARINT,
    Codec,
    Encoding,
    Record,
    attribute_of,
    case_of,
    fields,
    in_turn,
    list_of,
    optional,
    optional_attribute_of,
)
from pymlir.bytecode.encodings import dwarf
from pymlir.dialects import llvm
from pymlir.dialects.llvm.debug_info import ExpressionAttr, ExpressionElementAttr
from pymlir.ir import Attribute, IntegerAttr, MLIRError, StringAttr, i1
from pymlir.ir.attribute import Parameter
from pymlir.ods import Enum, ListOf

if TYPE_CHECKING:
    from pymlir.bytecode.table_writer import Encoder

_FAMILIES = {
    each.prefix: each for each in (dwarf.TAGS, dwarf.ENCODINGS, dwarf.LANGUAGES, dwarf.CONVENTIONS)
}
_OPTIONAL_SCALARS = {
    int: OPTIONAL_VARINT,
    bool: optional(
        optional_attribute_of(IntegerAttr), lambda a: bool(a.value), lambda b: IntegerAttr(b, i1)
    ),
    str: optional(optional_attribute_of(StringAttr), lambda string: string.value, StringAttr),
}
_SCALARS = {int: VARINT, bool: BOOL, str: STRING}


def _optional_list(item: Codec) -> Codec:
    items = list_of(item)

    def write(out: Encoder, values: Any) -> None:
        BOOL.write(out, bool(values))
        if values:
            items.write(out, values)

    return Codec(lambda given: items.read(given) if BOOL.read(given) else (), write)


def _attributes(kind: Any) -> Codec:
    """Each item is stored as if it might be absent."""

    def present(item: Attribute | None) -> Attribute:
        if item is None:
            raise MLIRError("the bytecode has a list of debug information with a gap")
        return item

    return _optional_list(optional_attribute_of(kind).seen_as(present, present))


def _codec(parameter: Parameter) -> Codec:
    """A parameter's encoding follows from its syntax, and from whether it may be absent."""
    syntax, is_optional = parameter.syntax, parameter.default is None
    if isinstance(syntax, ListOf):
        return _attributes(getattr(syntax.item, "kind", Attribute))
    if isinstance(syntax, Enum):
        return case_of(syntax)
    if hasattr(syntax, "prefix"):
        return _FAMILIES[syntax.prefix].codec
    if syntax.kind in _SCALARS:
        return (_OPTIONAL_SCALARS if is_optional else _SCALARS)[syntax.kind]
    return (optional_attribute_of if is_optional else attribute_of)(syntax.kind)


def _declared(mnemonic: str, omitted: str = "") -> Record:
    """The attribute's parameters, in the order of its declaration."""
    kind = llvm.dialect.attributes[mnemonic]
    return fields(kind, **{n: _codec(p) for n, p in kind.parameters.items() if n != omitted})


def _operation(parts: tuple[int, tuple[Any, ...]]) -> ExpressionElementAttr:
    opcode, values = dwarf.OPERATIONS.name(parts[0]), parts[1]
    if opcode == "DW_OP_LLVM_convert":
        values = values[0], dwarf.ENCODINGS.name(values[1])
    return ExpressionElementAttr(opcode, values)


def _operation_parts(operation: ExpressionElementAttr) -> tuple[int, list[int]]:
    values = [dwarf.ENCODINGS.number(v) if isinstance(v, str) else v for v in operation.values]
    return dwarf.OPERATIONS.number(operation.opcode), values


_OPERATION = in_turn(VARINT, _optional_list(VARINT)).seen_as(_operation, _operation_parts)
_RECORDS = [
    _declared("di_basic_type"),
    _declared("di_compile_unit", omitted="splitDebugFilename"),
    _declared("di_composite_type"),
    _declared("di_derived_type"),
    Record(ExpressionElementAttr, _OPERATION),
    fields(ExpressionAttr, operations=_attributes(ExpressionElementAttr)),
    _declared("di_file"),
    _declared("di_global_variable"),
    _declared("di_global_variable_expression"),
    _declared("di_imported_entity"),
    _declared("di_label"),
    _declared("di_lexical_block"),
    _declared("di_lexical_block_file"),
    _declared("di_local_variable"),
    _declared("di_namespace"),
    _declared("di_subprogram"),
    _declared("di_subrange"),
    _declared("di_subroutine_type"),
    _declared("loop_annotation"),
]

ENCODING = Encoding(dict(enumerate(_RECORDS)))
