"""From the syntax of declarations to types."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from pycparser import c_ast

from pymlir.frontend.opencl.c_types import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    VECTOR_LENGTHS,
    VOID,
    Array,
    CType,
    Numeric,
    PointerTo,
    Qualified,
    Record,
)
from pymlir.frontend.opencl.numbers import known
from pymlir.frontend.opencl.parser import ADDRESS_SPACES, Attributes, Node, site_of
from pymlir.frontend.opencl.scopes import Meaning, Parameter, Unit
from pymlir.ir import MLIRError

_MAX_OBJECT_BYTES = 1 << 31
_LONE_WORDS: dict[str, CType] = {"void": VOID, "float": FLOAT, "double": DOUBLE, "_Bool": BOOL}
_INTEGER_BITS = {
    "": 32, "int": 32, "char": 8, "short": 16, "int short": 16, "long": 64, "int long": 64,
    "long long": 64, "int long long": 64,
}  # fmt: skip


def _qualify(base: Qualified, words: Sequence[str]) -> Qualified:
    spaces = {word for word in words if word in ADDRESS_SPACES} | {base.space} - {"private"}
    if len(spaces) > 1:
        raise MLIRError(f"conflicting address spaces: {', '.join(sorted(spaces))}")
    qualifiers = base.qualifiers.union(words).difference(ADDRESS_SPACES)
    return Qualified(base.type, spaces.pop() if spaces else "private", qualifiers)


class Declarators(ABC):
    """Reads types, and keeps the names in scope."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.scope = unit.scope

    @abstractmethod
    def integer_constant(self, node: Node) -> int: ...

    def define(self, name: str, meaning: Meaning) -> None:
        old = self.scope.maps[0].get(name)
        if old is not None and not (isinstance(old, Qualified) and old == meaning):
            raise MLIRError(f"redefinition of '{name}'")
        self.scope[name] = meaning

    def define_type(self, node: Node) -> None:
        declared, attributes = self.type_of(node.type), self.unit.attributes.get(node, {})
        if lengths := attributes.get("ext_vector_type"):
            lanes, scalar = self.integer_constant(lengths[0]), declared.type
            if lanes not in VECTOR_LENGTHS or not isinstance(scalar, Numeric) or scalar == BOOL:
                raise MLIRError(f"there is no vector of {lanes} '{scalar}'")
            declared = declared.holding(scalar.with_lanes(lanes))
        if isinstance(record := declared.type, Record):
            record.name = record.name or node.name
            record.alignment = max(record.alignment, self._alignment(attributes))
        self.define(node.name, declared)

    def type_of(self, node: Node) -> Qualified:
        try:
            return self._type_of(node)
        except MLIRError as error:
            raise error.at(site) if (site := site_of(node)) else error from None

    def _type_of(self, node: Node) -> Qualified:
        match node:
            case c_ast.Typename():
                return self.type_of(node.type)
            case c_ast.TypeDecl():
                return _qualify(self.type_of(node.type), node.quals or ())
            case c_ast.IdentifierType():
                return self._named(node.names)
            case c_ast.PtrDecl():
                return _qualify(Qualified(PointerTo(self.type_of(node.type))), node.quals)
            case c_ast.ArrayDecl():
                return self._array(node)
            case c_ast.Struct() | c_ast.Union():
                return Qualified(self._record(node))
            case c_ast.Enum():
                self._enumerate(node)
                return Qualified(INT)
            case c_ast.FuncDecl():
                raise MLIRError("function pointers are not supported")
        raise MLIRError("this kind of type is not supported")

    def _named(self, words: list[str]) -> Qualified:
        if len(words) == 1:
            if isinstance(typedef := self.scope.get(words[0]), Qualified):
                return typedef
            if words[0] in _LONE_WORDS:
                return Qualified(_LONE_WORDS[words[0]])
        rest = sorted(word for word in words if word not in ("signed", "unsigned"))
        if " ".join(rest) not in _INTEGER_BITS or len(words) - len(rest) > 1:
            raise MLIRError(f"'{' '.join(words)}' is not a type of OpenCL C")
        return Qualified(
            Numeric("u" if "unsigned" in words else "s", _INTEGER_BITS[" ".join(rest)])
        )

    def _array(self, node: Node) -> Qualified:
        element, length = self.type_of(node.type), None
        if element.type is VOID:
            raise MLIRError("an array cannot hold 'void'")
        if node.dim is not None:
            try:
                length = self.integer_constant(node.dim)
            except NotConstant as error:
                site = error.diagnostic.site
                raise MLIRError("variable-length arrays are not supported", site) from None
            if not 0 <= length * element.type.size < _MAX_OBJECT_BYTES:
                raise MLIRError(f"an array cannot have {length} elements")
        return element.holding(Array(element.type, length))

    def _alignment(self, attributes: Attributes) -> int:
        if "aligned" not in attributes:
            return 1
        alignment = self.integer_constant(attributes["aligned"][0]) if attributes["aligned"] else 16
        if alignment <= 0 or alignment.bit_count() != 1:
            raise MLIRError(f"the alignment {alignment} is not a power of two")
        return alignment

    def _record(self, node: Node) -> Record:
        keyword = "struct" if isinstance(node, c_ast.Struct) else "union"
        tag = f"{keyword} {node.name}"
        found = (self.scope if node.decls is None else self.scope.maps[0]).get(tag)
        # A node is met again for each declarator that shares it, and each time it is inlined.
        record = self.unit.records.get(node)
        if record is None:
            earlier = found.type if isinstance(found, Qualified) else None
            record = earlier if isinstance(earlier, Record) else Record(keyword, node.name)
        if node.name:
            self.scope[tag] = Qualified(record)
        if node.decls is not None and node not in self.unit.records:
            if record.is_complete:
                raise MLIRError(f"redefinition of '{record}'")
            self.unit.records[node] = record
            self._lay_out(record, node)
        return record

    def _lay_out(self, record: Record, node: Node) -> None:
        attributes = self.unit.attributes.get(node, {})
        for field in node.decls:
            own, declared = self.unit.attributes.get(field, {}), self.type_of(field.type)
            if field.bitsize is not None:
                raise MLIRError("bit-fields are not supported", site_of(field))
            if field.name and record.find(field.name):
                raise MLIRError(f"duplicate member '{field.name}'", site_of(field))
            natural = 1 if "packed" in attributes | own else declared.type.alignment
            record.lay_out(field.name, declared, max(natural, self._alignment(own)))
        record.alignment = max(record.alignment, self._alignment(attributes))
        record.is_complete = True

    def _enumerate(self, node: Node) -> None:
        value = -1
        for each in node.values.enumerators if node.values else ():
            value = value + 1 if each.value is None else self.integer_constant(each.value)
            self.scope[each.name] = known(value, INT)

    def parameters_of(self, function: Node) -> list[Parameter]:
        parameters = []
        for node in function.args.params if function.args else ():
            if isinstance(node, c_ast.ID):
                raise MLIRError(f"unknown type name '{node.name}'", site_of(node))
            declared = self.type_of(node.type)
            if isinstance(declared.type, Array):
                declared = Qualified(PointerTo(declared.holding(declared.type.element)))
            if declared.type is VOID and (node.name or len(function.args.params) > 1):
                raise MLIRError("a parameter cannot be 'void'", site_of(node))
            if declared.space != "private":
                raise MLIRError(f"a parameter cannot itself be __{declared.space}", site_of(node))
            if declared.type is not VOID:
                parameters.append(Parameter(node.name, declared, node))
        return parameters


class NotConstant(MLIRError):
    """An expression's value is needed, and is not known until run time."""
