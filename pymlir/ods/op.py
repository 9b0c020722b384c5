"""Declaring ops: one class gives the constructor, accessors, verifier, parser and printer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, dataclass_transform

from pymlir.ir import Attribute, Block, MLIRError, Operation, Region, Site, Type, Value
from pymlir.ir.attribute import REQUIRED
from pymlir.ir.attribute_view import Attributes
from pymlir.ir.builder import current_site, insert
from pymlir.ir.registry import declaring_dialect, is_bundled
from pymlir.ir.traits import ConstantLike, Terminator, Trait
from pymlir.ods import fields
from pymlir.ods.declaration import Declaration
from pymlir.ods.effects import Effect, NoMemoryEffect, RecursiveEffects, Speculatable
from pymlir.ods.fields import AttrField, Field
from pymlir.ods.op_format import OpFormat
from pymlir.ods.type_traits import field_type
from pymlir.syntax import Parser, Printer

OpT = TypeVar("OpT", bound="Op")


def _keyword(*, default: Any, kw_only: bool = True) -> Any:
    """Tells type checkers of an argument that every constructor takes."""


if TYPE_CHECKING:

    class _AttributesField:
        """The constructor takes any mapping, and the op shows one that can be changed."""

        def __get__(self, op: object, owner: object = None) -> Attributes: ...
        def __set__(self, op: object, attributes: Mapping[str, Attribute]) -> None: ...

    class _RegionsField:
        """The constructor takes any sequence, and the op shows a tuple."""

        def __get__(self, op: object, owner: object = None) -> tuple[Region, ...]: ...
        def __set__(self, op: object, regions: Sequence[Region]) -> None: ...


class _Slotted(type):
    """Keeps every op class free of a per-instance dictionary."""

    def __new__(cls, title: str, bases: Any, namespace: dict[str, Any], /, **keywords: Any) -> Any:
        namespace.setdefault("__slots__", ())
        return super().__new__(cls, title, bases, namespace, **keywords)


class Interface(metaclass=_Slotted):
    """The base of an op interface: a mix-in that passes test for with `isinstance`."""

    traits: ClassVar[list[Trait]] = []


@dataclass_transform(
    eq_default=False,
    field_specifiers=(
        _keyword, fields.operand, fields.optional, fields.variadic, fields.operand_groups,
        fields.attr, fields.flag,
        fields.successor, fields.variadic_successor,
    ),
)  # fmt: skip
class _Declared(Operation, metaclass=_Slotted):
    pass


class Op(_Declared):
    """The base of declared ops: `class Name(Op, name="dialect.name")`.

    The constructor takes the operand, attribute and successor fields in order, and puts the op at
    the insertion point. By keyword it takes `result_types` where they cannot be inferred, further
    `attributes`, finished `regions` and a `site`. A class without a name is a base for others,
    which inherit its fields, traits and format.
    """

    if TYPE_CHECKING:
        result_types: Sequence[Type] = _keyword(default=(), kw_only=True)
        attributes: _AttributesField = _keyword(default=(), kw_only=True)  # type: ignore[override]
        regions: _RegionsField = _keyword(default=(), kw_only=True)
        site: Site = _keyword(default=(), kw_only=True)

    traits: ClassVar[list[Trait]] = []
    format: ClassVar[str | None] = None
    declaration: ClassVar[Declaration] = Declaration({}, ())
    is_registered = True
    _fields: ClassVar[Mapping[str, Field]] = {}
    _formats: ClassVar[dict[tuple[Any, ...], OpFormat]] = {}
    _format: ClassVar[OpFormat]

    def __init_subclass__(cls, name: str = "") -> None:
        try:
            _declare(cls, name)
        except TypeError as error:
            raise type(error)(f"{name or cls.__name__}: {error}") from None

    if not TYPE_CHECKING:

        def __init__(self, *args, **keywords):
            self._construct(args, keywords)

    def _construct(self, args: tuple[Any, ...], given: dict[str, Any]) -> None:
        declaration = self.declaration
        result_types = [given.pop("type")] if "type" in given else given.pop("result_types", None)
        attributes = dict(given.pop("attributes", ()))
        regions, site = given.pop("regions", None), given.pop("site", None) or current_site()
        count = len(given) + len(args)
        given.update(zip(declaration.positional, args, strict=False))
        if len(given) != count or not given.keys() <= declaration.argument_names:
            names = ", ".join(field.name for field in declaration.arguments)
            raise TypeError(f"{type(self).__name__} takes ({names})")
        for field in declaration.arguments:
            if field.name in given:
                if isinstance(field, AttrField) and (stored := field.stored(given[field.name])):
                    if field.arity == "one" or stored is not field.default_attribute:
                        attributes[field.ir_name] = stored
            elif given.setdefault(field.name, field.default) is REQUIRED:
                raise TypeError(f"{type(self).__name__} needs '{field.name}'")
        operands, successors = [
            layout.flatten([given[field.name] for field in layout.fields], attributes)
            for layout in (declaration.operands, declaration.successors)
        ]
        for operand in operands:
            if not isinstance(operand, Value):
                raise TypeError(f"an operand of {type(self).__name__} is not a Value: {operand!r}")
        if regions is None:
            regions = [Region() for field in declaration.regions.fields if not field.is_many]
        try:
            self._assemble(operands, result_types, attributes, regions, successors, site)
        except MLIRError as error:
            raise error.at(site) from None
        insert(self)

    def _assemble(
        self,
        operands: Sequence[Value],
        result_types: Sequence[Type] | None,
        attributes: dict[str, Attribute],
        regions: Iterable[Region],
        successors: Iterable[Block],
        site: Site,
    ) -> None:
        """Set the op up from flat parts, inferring the result types if they are not given."""
        defaults = self.default_attributes
        merged = {**defaults, **attributes} if attributes else defaults
        if result_types is None:
            self._operands, self._attributes, self.site = tuple(operands), merged, site
            self.results, self.regions, self._successors = (), tuple(regions), tuple(successors)
            result_types = self._checked_inference()
        self._initialize(tuple(operands), result_types, merged, site)
        self._attach(regions, successors)

    def _checked_inference(self) -> Sequence[Type]:
        try:
            return self.infer_result_types()
        except (AssertionError, AttributeError, LookupError, ValueError) as error:
            raise self.error("cannot infer its result types from these operands") from error

    def infer_result_types(self) -> Sequence[Type]:
        """The result types, from the operands and attributes; by default as the traits say.

        The op has no results yet. The verifier holds the op to what an override gives.
        """
        declaration = self.declaration
        types = {
            field.name: field_type(self, field.name)
            for field in declaration.operands.fields
            if not field.sizes
        }
        declaration.infer(declaration.result_plan, types, self._attributes)
        found: Sequence[Type] | None = declaration.flat_result_types(types, {})
        if found is None:
            keyword = "type" if isinstance(self, Value) else "result_types"
            raise TypeError(f"{type(self).__name__} needs {keyword}=..., which it cannot infer")
        return found

    def accepts_result_types(self, inferred: Sequence[Type]) -> bool:
        """Whether the op's result types may stand for the inferred ones."""
        return tuple(inferred) == self.result_types

    def verify_declaration(self) -> None:
        self.declaration.verify(self)
        if type(self).infer_result_types is not Op.infer_result_types:
            inferred = self._checked_inference()
            if not self.accepts_result_types(inferred):
                wanted, found = (", ".join(map(str, t)) for t in (inferred, self.result_types))
                raise self.error(f"has result types ({found}), but ({wanted}) are inferred")
        self.verify_types()

    def verify_types(self) -> None:
        """Check what follows from the types and attributes alone, never from the op's place.

        Prefer it to `verify`: it runs once for all ops that agree in those.
        """

    def effects(self) -> list[Effect] | None:
        """The op's own memory effects; None if unknown. By default as the traits say."""
        traits = self.declaration.effect_traits
        if traits or NoMemoryEffect in self.all_traits or RecursiveEffects in self.all_traits:
            return [effect for trait in traits for effect in trait.effects(self)]
        return None

    def is_speculatable(self) -> bool:
        """Whether it is harmless to run the op, and any inside it, where the program would not."""
        return Speculatable in self.all_traits

    def result_names(self) -> Sequence[str | None]:
        layout = self.declaration.results
        return [
            None if number else field.ir_name
            for field, size in zip(layout.fields, layout.sizes(self), strict=True)
            for number in range(size)
        ]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if cls.format is None:
            raise MLIRError(f"'{cls.name}' has no custom assembly form")
        op: Self = cls._format.reader.parse(cls, parser)
        return op

    def print(self, printer: Printer) -> str:
        return self._format.print(self, printer)

    @classmethod
    def _print_function(cls) -> Callable[[Any, Printer], str]:
        """`print`, less a call for each op."""
        return cls._format.print if cls.print is Op.print else cls.print


def _attribute_accessor(field: AttrField) -> property:
    name, view, absent = field.ir_name, field.kind.view, field.absent

    def get(op: Op) -> Any:
        attribute = op._attributes.get(name)
        return absent if attribute is None else view(attribute)

    return property(get, lambda op, value: op.set_attribute(name, field.stored(value)))


def _all_traits(kind: type[Op]) -> tuple[Trait, ...]:
    traits: list[Trait] = []
    for base in reversed(kind.__mro__):
        if (own := base.__dict__.get("traits")) is None:
            continue
        if not isinstance(own, Sequence) or not all(isinstance(trait, Trait) for trait in own):
            raise TypeError("`traits` must be a list of traits")
        traits += own
    for trait in traits:
        traits += [implied for implied in trait.implies if implied not in traits]
    return tuple(dict.fromkeys(traits))


def _own_fields(kind: type[Op]) -> dict[str, Field]:
    own = {name: field for name, field in kind.__dict__.items() if isinstance(field, Field)}
    for name, field in own.items():
        if name in _RESERVED or not name.isidentifier():
            raise TypeError(f"a field cannot be called '{name}'; give its IR name as name=...")
        field.name, field.ir_name = name, field.ir_name or name
    return own


def _declare(kind: Any, name: str) -> None:
    kind._fields = _own_fields(kind)
    every: dict[str, Field] = {}
    for base in reversed(kind.__mro__):
        every |= base.__dict__.get("_fields", {})
    traits = _all_traits(kind)
    if (every, traits) != (kind.declaration.fields, kind.declaration.traits):
        _install(kind, Declaration(every, traits))
    if not name:
        return
    declaration = kind.declaration
    if not is_bundled(kind.__module__):
        _check_users_op(kind, name)
    results = declaration.results
    if issubclass(kind, Value) and (len(results.fields) != 1 or results.varying):
        raise TypeError("an OpValue declares exactly one result")
    if kind.result_names is Op.result_names and len(results.fields) < 2:
        kind.result_names = Operation.result_names
    kind.has_custom_syntax = kind.format is not None or kind.print is not Op.print
    if kind.format is not None:
        owner = next(base for base in kind.__mro__ if "format" in base.__dict__)
        infers = kind.infer_result_types is not Op.infer_result_types
        key = kind.format, declaration, owner.__module__, infers
        if key not in Op._formats:
            Op._formats[key] = OpFormat(*key)
        kind._format = Op._formats[key]
    kind.name = name
    declaring_dialect(name).ops[name] = kind


def _check_users_op(kind: Any, name: str) -> None:
    from inspect import getattr_static

    dialect = declaring_dialect(name)
    if is_bundled(dialect.module) and name in dialect.ops:
        if is_bundled(dialect.ops[name].__module__):
            raise TypeError("pymlir already has an op of this name")
    for interface in [each for each in kind.__mro__ if Interface in each.__bases__]:
        for method in vars(interface).keys() - {"set_successor_operands"}:
            found = getattr_static(kind, method)
            code = getattr(getattr(found, "fget", found), "__code__", None)
            if code is not None and code.co_names == ("NotImplementedError",):
                raise TypeError(f"{interface.__name__} needs '{method}' to be defined")
    names = [field.ir_name for field in kind.declaration.attributes]
    if (
        kind.is_constant
        and kind.constant_value is Operation.constant_value
        and "value" not in names
    ):
        if len(names) != 1:
            raise TypeError("ConstantLike needs one attribute, or the method constant_value")
        kind.constant_value = lambda op: op._attributes.get(names[0])


def _install(kind: Any, declaration: Declaration) -> None:
    kind.declaration = declaration
    for layout in declaration.layouts:
        for position, field in enumerate(layout.fields):
            setattr(kind, field.name, layout.accessor(position))
    for attribute in declaration.attributes:
        setattr(kind, attribute.name, _attribute_accessor(attribute))
    type.__setattr__(kind, "__match_args__", tuple(declaration.positional))
    kind.all_traits = frozenset(declaration.traits)
    kind.is_terminator, kind.is_constant = kind.has(Terminator), kind.has(ConstantLike)
    kind.inherent_names = declaration.size_names | {f.ir_name for f in declaration.attributes}
    kind.default_attributes = {
        field.ir_name: field.default_attribute
        for field in declaration.attributes
        if field.default_attribute is not None and field.arity == "one"
    }
    checks = [t.verify for t in declaration.traits if type(t).verify is not Trait.verify]
    if any(field.blocks is not None for field in declaration.regions.fields):
        checks.insert(0, declaration.verify_block_counts)
    kind.structure_checks = tuple(checks)


_RESERVED = frozenset([*dir(Op), *dir(Value), "name", "type", "op", "number"])


class OpValue(Op, Value):
    """An op with one result, which is the op itself. Its constructor also takes `type`."""

    __slots__ = ("_users", "type")

    if TYPE_CHECKING:
        type: Type = _keyword(default=(), kw_only=True)
    else:
        number = 0

    @property
    def op(self) -> Self:
        return self

    def _make_results(self, types: Sequence[Type]) -> None:
        if len(types) != 1:
            raise MLIRError(f"'{self.name}' op requires one result")
        self.type = types[0]
        self._users = {}
        self.results = (self,)


def declare_op(base: type[OpT], name: str, summary: str, **members: Any) -> type[OpT]:
    """One row of a table of ops: the op `name`, derived from `base`, with further `members`."""
    title = "".join(word.title() for word in name.replace("_", ".").split(".")[1:])
    namespace = {"__doc__": summary, "__module__": base.__module__, **members}
    made: type[OpT] = _Slotted(title, (base,), namespace, name=name)
    return made
