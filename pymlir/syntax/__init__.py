"""The textual form: the grammar, the parser and the printer."""

from pymlir.syntax.attribute_parser import AttributeParser
from pymlir.syntax.attribute_printer import AttributePrinter
from pymlir.syntax.file_parser import parse_attribute, parse_source, parse_type
from pymlir.syntax.parser import Argument, OperandRef, Parser
from pymlir.syntax.printer import Printer, print_op

__all__ = [
    "Argument",
    "AttributeParser",
    "AttributePrinter",
    "OperandRef",
    "Parser",
    "Printer",
    "parse_attribute",
    "parse_source",
    "parse_type",
    "print_op",
]
