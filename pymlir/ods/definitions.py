"""Declaring a dialect's types and attributes."""

from __future__ import annotations

from importlib import import_module
from typing import Any, ClassVar, Self

from pymlir.ir import Attribute, Type
from pymlir.ir.registry import declaring_dialect
from pymlir.ir.types import dialect_text
from pymlir.ods.format import FormatError
from pymlir.ods.parameter_format import ParameterFormat
from pymlir.syntax import AttributeParser, AttributePrinter


class _Definition(Attribute):
    full_name: ClassVar[str]
    format: ClassVar[str] = ""
    is_declared: ClassVar[bool] = False
    _format: ClassVar[ParameterFormat | None] = None

    def __init_subclass__(cls, name: str = "", format: str | None = None) -> None:
        super().__init_subclass__()
        if not name:
            return
        cls.full_name, cls.is_declared = name, True
        cls.format = cls.format if format is None else format
        if cls.format or cls.print is _Definition.print:
            try:
                cls._format = ParameterFormat(cls, cls.format)
            except FormatError as error:
                raise FormatError(f"{name}: {error}") from None
        dialect = declaring_dialect(name)
        (dialect.types if issubclass(cls, Type) else dialect.attributes)[name.partition(".")[2]] = (
            cls
        )

    @classmethod
    def normalize(cls, *arguments: Any) -> tuple[Any, ...]:
        return tuple(
            [
                each.syntax.normalize(value) if each.syntax and value is not None else value
                for each, value in zip(cls.parameters.values(), arguments, strict=True)
            ]
        )

    @classmethod
    def is_next(cls, parser: AttributeParser) -> bool:
        """Whether the text at the cursor starts the parameters."""
        return cls._format.is_next(parser) if cls._format else parser.peek("<")

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        """Read what follows the name. Override it, with `print`, where no format will do."""
        assert cls._format is not None
        parsed: Self = cls._format.parse(parser)
        return parsed

    def print(self, printer: AttributePrinter) -> str:
        """The text that follows the name."""
        assert self._format is not None
        return self._format.print(printer, self)

    def __reduce__(self) -> tuple[Any, ...]:
        # By name, since the class of an `EnumKind` cannot be imported.
        module = declaring_dialect(self.full_name).module
        return _unpickle, (module, self.full_name, isinstance(self, Type), self.arguments)

    def text(self, printer: AttributePrinter) -> str:
        dialect, _, mnemonic = self.full_name.partition(".")
        sigil = "!" if isinstance(self, Type) else "#"
        return dialect_text(sigil, dialect, mnemonic + self.print(printer))


def _unpickle(module: str, name: str, is_type: bool, arguments: tuple[Any, ...]) -> Any:
    import_module(module)
    dialect = declaring_dialect(name)
    return (dialect.types if is_type else dialect.attributes)[name.partition(".")[2]](*arguments)


class AttrDef(_Definition):
    """The base of a dialect's attributes: `class A(AttrDef, name="d.a", format="...")`.

    Its annotated fields are its parameters.
    """


class TypeDef(_Definition, Type):
    """The base of a dialect's types: `class T(TypeDef, name="d.t", format="...")`.

    Its annotated fields are its parameters.
    """
