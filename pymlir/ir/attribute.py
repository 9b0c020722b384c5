"""The base of every immutable, interned IR value: attributes, types and affine expressions."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from threading import RLock
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform
from weakref import WeakValueDictionary

if TYPE_CHECKING:
    from pymlir.syntax.attribute_printer import AttributePrinter

REQUIRED: Any = object()
_interning = RLock()


class Parameter:
    """A parameter's default, and how a format reads and prints it."""

    def __init__(self, syntax: Any, default: Any) -> None:
        self.syntax = syntax
        self.default = default
        self.is_float = False


def param(syntax: Any = None, *, default: Any = REQUIRED) -> Any:
    """Declare a parameter whose syntax (an `Enum`, say) its annotation does not give."""
    return Parameter(syntax, default)


def _frozen(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return tuple(map(_frozen, value))
    return frozenset(value) if isinstance(value, set) else value


def _exact_key(value: Any) -> Any:
    """Python finds 0.0 equal to -0.0, and True to 1."""
    if isinstance(value, tuple):
        return tuple(map(_exact_key, value))
    return (type(value), repr(value)) if isinstance(value, float | bool) else value


class _Interning(type):
    if TYPE_CHECKING:
        parameters: dict[str, Parameter]
        _has_numbers: bool
        _instances: WeakValueDictionary[tuple[Any, ...], Any]

    def _bind(cls, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        rest = list(cls.parameters.items())[len(args) :]
        args += tuple([keywords.pop(name, parameter.default) for name, parameter in rest])
        if keywords or len(args) > len(cls.parameters) or any(arg is REQUIRED for arg in args):
            raise TypeError(f"{cls.__name__} takes ({', '.join(cls.parameters)})")
        return args

    if not TYPE_CHECKING:

        def __call__(cls, *args, **keywords):
            if keywords or len(args) != len(cls.parameters):
                args = cls._bind(args, keywords)
            if cls._has_numbers:
                return cls._exactly(_frozen(args))
            try:
                found = cls._instances.get(args)
            except TypeError:
                args, found = _frozen(args), None
            if found is not None:
                return found
            args = cls.normalize(*args)
            return cls._intern(args, args)

        def _exactly(cls, args):
            pairs = zip(cls.parameters.values(), args, strict=True)
            args = [float(a) if p.is_float and type(a) is int else a for p, a in pairs]
            args = cls.normalize(*args)
            return cls._instances.get(key := _exact_key(args)) or cls._intern(key, args)

        def _intern(cls, key, args):
            made = object.__new__(cls)
            made.__dict__.update(zip(cls.parameters, args, strict=True), arguments=args)
            made.verify()
            with _interning:
                return cls._instances.setdefault(key, made)


@dataclass_transform(eq_default=False, field_specifiers=(param,))
class Interned(metaclass=_Interning):
    """An immutable record of its annotated fields. Equal records are one object.

    Lists given to the constructor are stored as tuples.
    """

    parameters: ClassVar[dict[str, Parameter]] = {}
    if TYPE_CHECKING:

        @property
        def arguments(self) -> tuple[Any, ...]:
            """The constructor's arguments, in order."""

    def __init_subclass__(cls) -> None:
        cls.parameters = dict(cls.parameters)
        for name, annotation in cls.__annotations__.items():
            if "ClassVar" not in str(annotation):
                given = cls.__dict__.get(name, REQUIRED)
                cls.parameters[name] = (
                    given if isinstance(given, Parameter) else Parameter(None, given)
                )
                cls.parameters[name].is_float = annotation in (float, "float")
        # The bundled classes hold floats as bits, and keep to their annotations.
        cls._has_numbers = not cls.__module__.startswith("pymlir.")
        cls._instances = WeakValueDictionary()
        type.__setattr__(cls, "__match_args__", tuple(cls.parameters))

    @staticmethod
    def normalize(*arguments: Any) -> tuple[Any, ...]:
        """Give the one spelling of arguments that have several."""
        return arguments

    def verify(self) -> None:
        """Raise `MLIRError` if the arguments are not valid. Runs once, on construction."""

    def with_(self, **changes: Any) -> Any:
        """The same record with some parameters changed."""
        return type(self)(**dict(zip(self.parameters, self.arguments, strict=True)) | changes)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.arguments

    def __str__(self) -> str:
        return str(import_module("pymlir.syntax.attribute_printer").inline_text(self))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"


class Attribute(Interned):
    """Compile-time data on an op. Types, affine maps and locations are attributes too."""

    def children(self) -> Iterator[Attribute]:
        """The attributes and types directly inside this one."""
        pending = list(reversed(self.arguments))
        while pending:
            item = pending.pop()
            if isinstance(item, Attribute):
                yield item
            elif isinstance(item, tuple):
                pending.extend(reversed(item))

    def alias(self) -> str | None:
        """The name under which the printer lifts this to the top of the file, if any."""
        return None

    def text(self, printer: AttributePrinter) -> str:
        """The whole textual form. `printer` gives that of the attributes inside."""
        raise NotImplementedError


class Type(Attribute):
    """The type of a value."""
