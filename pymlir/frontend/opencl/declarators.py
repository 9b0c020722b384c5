"""From the syntax of declarations to types."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from pycparser import c_ast

from pymlir.frontend.opencl.attributes import PACK, Attributes
from pymlir.frontend.opencl.c_types import (
    ACCESSES,
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    VECTOR_LENGTHS,
    VOID,
    Array,
    CType,
    ImageType,
    Numeric,
    PointerTo,
    Qualified,
    Record,
)
from pymlir.frontend.opencl.numbers import Number, convert, known
from pymlir.frontend.opencl.parser import ADDRESS_SPACES, Node, site_of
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
    type = base.type
    for access in set(words).intersection(ACCESSES):
        if not isinstance(type, ImageType):
            raise MLIRError(f"only an image can be '{access}'")
        type = ImageType(type.name, access)
    qualifiers = base.qualifiers | {word for word in words if word not in spaces}
    return Qualified(type, spaces.pop() if spaces else "private", qualifiers, base.aligned)


def _enum_type(values: Sequence[int], is_packed: bool) -> Numeric:
    """As clang has it: unsigned unless a value is negative, and as wide as need be."""
    kind = "s" if min(values) < 0 else "u"
    for type in [Numeric(kind, bits) for bits in (8, 16, 32, 64) if is_packed or bits >= 32]:
        if _fits(values, type):
            return type
    raise MLIRError("no integer type holds all values of the enum")


def _fits(values: Sequence[int], type: Numeric) -> bool:
    return type.limits[0] <= min(values) and max(values) <= type.limits[1]


class Declarators(ABC):
    """Reads types, and keeps the names in scope."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.scope = unit.scope

    @abstractmethod
    def typed_constant(self, node: Node) -> Number:
        """The value of an expression that must be a known integer."""

    def integer_constant(self, node: Node) -> int:
        return int(self.typed_constant(node).data)

    def define(self, name: str, meaning: Meaning) -> None:
        old = self.scope.maps[0].get(name)
        if old is not None and not (isinstance(old, Qualified) and old == meaning):
            raise MLIRError(f"redefinition of '{name}'")
        self.scope[name] = meaning

    def define_type(self, node: Node) -> None:
        declared = self.aligned_type_of(node)
        if isinstance(record := declared.type, Record):
            record.name = record.name or node.name
        self.define(node.name, declared)

    def aligned_type_of(self, declaration: Node) -> Qualified:
        """That of a typedef or a variable, whose alignment an attribute may lower too."""
        declared = self.type_of(declaration.type)
        alignment = self._alignment(self.unit.attributes.get(declaration, {}))
        return declared.with_alignment(alignment) if alignment else declared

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
                return _qualify(self._vector(self.type_of(node.type), node), node.quals or ())
            case c_ast.IdentifierType():
                return self._named(node.names)
            case c_ast.PtrDecl():
                return _qualify(self._pointer_to(self.type_of(node.type)), node.quals)
            case c_ast.ArrayDecl():
                return self._array(node)
            case c_ast.Struct() | c_ast.Union():
                return Qualified(self._record(node))
            case c_ast.Enum():
                return self._enum(node)
            case c_ast.FuncDecl():
                raise MLIRError("function pointers are not supported")
        raise MLIRError("this kind of type is not supported")

    def _pointer_to(self, target: Qualified) -> Qualified:
        if isinstance(target.type, ImageType):
            raise MLIRError("there are no pointers to images")
        if "private" in target.qualifiers:
            target = target._replace(qualifiers=target.qualifiers - {"private"})
        elif target.space == "private" and self.unit.options.version >= 200:
            target = target._replace(space="generic")
        return Qualified(PointerTo(target))

    def _vector(self, element: Qualified, node: Node) -> Qualified:
        """The vector that a declarator's attributes make of its type, if they do."""
        attributes, scalar = self.unit.attributes.get(node, {}), element.type
        for name in attributes.keys() & {"ext_vector_type", "vector_size"}:
            count = self.integer_constant(attributes[name][0])
            lanes, rest = divmod(count, max(scalar.size, 1) if name == "vector_size" else 1)
            is_scalar = isinstance(scalar, Numeric) and scalar != BOOL and not scalar.is_vector
            if (
                not isinstance(scalar, Numeric)
                or not is_scalar
                or rest
                or lanes not in VECTOR_LENGTHS
            ):
                raise MLIRError(f"{name}({count}) makes no OpenCL vector of '{scalar}'")
            return element.holding(scalar.with_lanes(lanes))
        return element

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
        if element.aligned and element.type.size % element.aligned:
            raise MLIRError(f"the size of '{element.type}' is not a multiple of its alignment")
        return element._replace(type=Array(element.type, length))

    def _alignment(self, attributes: Attributes, name: str = "aligned") -> int:
        """0 if none is asked for."""
        alignments = [self.integer_constant(each) for each in attributes.get(name, ())]
        for alignment in alignments:
            if alignment <= 0 or alignment.bit_count() != 1:
                raise MLIRError(f"the alignment {alignment} is not a power of two")
        return max(alignments, default=0)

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
        limit = self._alignment(attributes, PACK)
        for field in node.decls:
            if isinstance(field, c_ast.StaticAssert):
                self.assert_statically(field)
                continue
            own, declared = self.unit.attributes.get(field, {}), self.type_of(field.type)
            if field.bitsize is not None:
                raise MLIRError("bit-fields are not supported", site_of(field))
            if field.name and record.find(field.name):
                raise MLIRError(f"duplicate member '{field.name}'", site_of(field))
            is_anonymous = (
                isinstance(field.type, c_ast.Struct | c_ast.Union) and not field.type.name
            )
            if not field.name and not is_anonymous:
                continue
            if isinstance(type := declared.type, Array) and field is node.decls[-1]:
                declared = declared._replace(type=Array(type.element, type.length or 0))
            natural = 1 if "packed" in attributes | own else declared.alignment
            alignment = max(natural, self._alignment(own))
            record.lay_out(field.name, declared, min(alignment, limit or alignment))
        record.alignment = max(record.alignment, self._alignment(attributes))
        record.is_complete = True

    def assert_statically(self, node: Node) -> None:
        if not self.integer_constant(node.cond):
            cause = f"static assertion failed: {getattr(node.message, 'value', '')}"
            raise MLIRError(cause, site_of(node))

    def _enum(self, node: Node) -> Qualified:
        if node.values is None:
            if not isinstance(found := self.scope.get(f"enum {node.name}"), Qualified):
                raise MLIRError(f"'enum {node.name}' is not defined")
            return found
        values, last = {}, known(-1, INT)
        for each in node.values.enumerators:
            if each.value is not None:
                last = self.typed_constant(each.value)
            else:
                last = known(last.data + 1, last.type if last.data < last.type.limits[1] else LONG)
            self.scope[each.name] = last = convert(last, INT) if _fits([last.data], INT) else last
            values[each.name] = last.data
        attributes = self.unit.attributes.get(node, {})
        type = _enum_type(list(values.values()), "packed" in attributes)
        if not _fits(list(values.values()), INT):
            self.scope.update({name: known(value, type) for name, value in values.items()})
        declared = Qualified(type).with_alignment(self._alignment(attributes) or type.alignment)
        self.scope[f"enum {node.name}"] = declared
        return declared

    def parameters_of(self, function: Node) -> list[Parameter]:
        parameters = []
        for node in function.args.params if function.args else ():
            if isinstance(node, c_ast.ID):
                raise MLIRError(f"unknown type name '{node.name}'", site_of(node))
            declared = self.type_of(node.type)
            if isinstance(declared.type, Array):
                declared = self._pointer_to(declared.holding(declared.type.element))
            if declared.type is VOID and (node.name or len(function.args.params) > 1):
                raise MLIRError("a parameter cannot be 'void'", site_of(node))
            if declared.space != "private":
                raise MLIRError(f"a parameter cannot itself be __{declared.space}", site_of(node))
            if declared.type is not VOID:
                parameters.append(Parameter(node.name, declared, node))
        return parameters


class NotConstant(MLIRError):
    """An expression's value is needed, and is not known until run time."""
