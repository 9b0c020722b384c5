"""Compiles an op's assembly format to a Python function that prints the op.

Only field names, which are identifiers, and `repr`s of literals go into the source.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pymlir.ir import Attribute, Operation, Region
from pymlir.ods.attr_kinds import AttrKind
from pymlir.ods.fields import AttrField, Field
from pymlir.ods.format import Call, Clauses, Element, FormatError, Group, Literal, Spacing, Variable
from pymlir.ods.traits import has_bare_terminator
from pymlir.syntax import Printer

if TYPE_CHECKING:
    from pymlir.ods.op_format import OpFormat
_EVERY = {
    "operands": "op._operands", "results": "op.results", "regions": "op.regions",
    "successors": "op._successors",
}  # fmt: skip
_ATTRIBUTES = "op._attributes"


def compile_printer(format: OpFormat) -> Callable[[Any, Any], str]:
    writer = _Writer(format)
    text = writer.sequence(format.elements)
    lines = [f"{name} = {code}" for code, name in writer.locals.items()]
    exec(f"def print(op, p): {'; '.join([*lines, f'return {text}'])}", writer.constants)
    function: Callable[[Any, Any], str] = writer.constants["print"]
    return function


class _Writer:
    """Each method gives the source of an expression over `op` and the printer `p`."""

    def __init__(self, format: OpFormat) -> None:
        self.format = format
        self.fields = format.declaration.fields
        self.spacing = Spacing()
        self.constants: dict[str, Any] = {}
        self.locals: dict[str, str] = {}
        self.elided = {
            *format.declaration.size_names,
            *[f.ir_name for f in format.shown_attributes],
        }
        self.defaults = {f.ir_name: f.default_attribute for f in format.declaration.attributes}

    def constant(self, value: object) -> str:
        name = f"k{len(self.constants)}"
        self.constants[name] = value
        return name

    def local(self, code: str) -> str:
        """A variable for what is worked out once, at the start."""
        return self.locals.setdefault(code, f"v{len(self.locals)}")

    def sequence(self, elements: Sequence[Element]) -> str:
        pieces, text = [], ""
        for element in elements:
            if isinstance(element, Literal) and element.text != "\\n":
                text += self.spacing.literal(element.text)
                continue
            if isinstance(element, Literal):
                code = "p.newline"
            elif isinstance(element, Group):
                code = self.group(element)
            elif isinstance(element, Clauses):
                code = " + ".join(map(self.clause, element.clauses))
            elif isinstance(element, Call) and "-dict" in element.name:
                code, self.spacing.after_punctuation = self.dictionary(element.name), False
            else:
                text += self.spacing.variable()
                code = self.value(element)
            pieces += [repr(text), code] if text else [code]
            text = ""
        pieces += [repr(text)] if text or not pieces else []
        return pieces[0] if len(pieces) == 1 else f"''.join(({', '.join(pieces)}))"

    def group(self, group: Group) -> str:
        hidden = (
            group.anchor
            if group.anchor != group.first and self.format.flag_of(group.anchor)
            else None
        )
        present, absent = [
            self.sequence([element for element in elements if element != hidden])
            for elements in (group.present, group.absent)
        ]
        if self.format.is_inverted(group):
            present, absent = absent, present
        return f"({present} if {self.is_present([group.anchor])} else {absent})"

    def clause(self, elements: Sequence[Element]) -> str:
        is_flag = len(elements) == 2 and self.format.flag_of(elements[1])
        text = self.sequence(elements[:1] if is_flag else elements)
        return f"({text} if {self.is_present(elements)} else '')"

    def is_present(self, elements: Sequence[Element]) -> str:
        tests = []
        for field in self.format.fields_in(elements):
            if isinstance(field, AttrField):
                absent = self.constant((None, field.default_attribute))
                tests.append(f"{self.local(_ATTRIBUTES)}.get({field.ir_name!r}) not in {absent}")
            else:
                is_region = field.role == "region" and not field.is_many
                tests.append(self.local(f"op.{field.name}") + ".blocks" * is_region)
        return " or ".join(tests) or "False"

    def unprinted(self, op: Operation) -> dict[str, Attribute]:
        elided, defaults = self.elided, self.defaults
        return {
            k: v for k, v in op._attributes.items() if k not in elided and defaults.get(k) is not v
        }

    def dictionary(self, name: str) -> str:
        apart = "prop-dict" in self.format.calls
        nothing = " " if name == "prop-dict" else ""  # Upstream prints the space regardless.

        def text(op: Operation, printer: Printer) -> str:
            left = self.unprinted(op)
            if name == "prop-dict":
                inherent = printer.attr_dict({k: left[k] for k in left.keys() & op.inherent_names})
                return f" <{inherent[1:]}>" if inherent else nothing
            write = printer.attr_dict if name == "attr-dict" else printer.attr_dict_with_keyword
            return write(left, op.inherent_names if apart else ()) if left else ""

        call = f"{self.constant(text)}(op, p)"
        all_shown = f"{self.local(_ATTRIBUTES)}.keys() <= {self.constant(self.elided)}"
        is_default = f"{self.local(_ATTRIBUTES)} is op.default_attributes or "
        quick = is_default if any(self.defaults.values()) else ""
        return f"({nothing!r} if {quick}{all_shown} else {call})"

    def field(self, element: Element) -> tuple[Field, str]:
        """The field that `element` names, and the source for its value."""
        assert isinstance(element, Variable | Call)
        if isinstance(element, Variable):
            field, declaration = self.fields[element.name], self.format.declaration
            for layout in declaration.layouts:
                if field in layout.fields and (at := layout.fixed_position(field)) is not None:
                    return field, f"{self.local(_EVERY[f'{field.role}s'])}[{at}]"
            code = f"op.{element.name}"
            return field, code if isinstance(field, AttrField) else self.local(code)
        if element.name not in _EVERY:
            raise FormatError(f"'{element.name}' cannot stand here")
        role: Any = element.name[:-1]
        return Field(role, "variadic"), _EVERY[element.name]

    def value(self, element: Element, qualified: bool = False) -> str:
        match element:
            case Call("qualified", (inner,)):
                return self.value(inner, qualified=True)
            case Call("type", (inner,)):
                field, code = self.field(inner)
                stripped = not qualified and getattr(field.constraint.kind, "is_declared", False)
                one = "p.stripped({}.type)" if stripped else "p.texts[{}.type]"
                return _each(field, code, one, "p.types_of({})")
            case Call("functional-type", (inputs, results)):
                return f"p.function_type({self.type_list(inputs)}, {self.type_list(results)})"
            case Call("custom", arguments, name):
                function = self.constant(self.format.directives[name].print)
                return f"{function}(p, {', '.join(map(self.argument, arguments))})"
        field, code = self.field(element)
        if isinstance(field, AttrField):
            is_plain = type(field.kind).print is AttrKind.print and field.kind.type is None
            write = "p.texts[a]"
            if not (qualified or is_plain):
                write = f"{self.constant(field.kind.print)}(p, a)"
            default = self.constant(field.default_attribute)
            stored = f"{self.local(_ATTRIBUTES)}.get({field.ir_name!r}, {default})"
            return f"({write} if (a := {stored}) else '')"
        if field.role == "operand":
            return _each(field, code, self.local("p.names.values") + "[{}]", "p.values({})")
        one = (
            "p.successor({})"
            if field.role == "successor"
            else self.constant(self.region) + "(p, {})"
        )
        return _each(field, code, one, f"', '.join([{one.format('x')} for x in {{}}])")

    def region(self, printer: Printer, region: Region) -> str:
        implicit = self.format.terminator and has_bare_terminator(region)
        return printer.region(region, terminator=not implicit)

    def type_list(self, element: Element) -> str:
        field, code = self.field(element)
        return f"[x.type for x in {code if field.is_many else f'[{code}]'} if x]"

    def argument(self, element: Element) -> str:
        match element:
            case Call("ref", (inner,)):
                return self.argument(inner)
            case Call("attr-dict"):
                return f"{self.constant(self.unprinted)}(op)"
            case Call("type", (inner,)):
                field, code = self.field(inner)
                if field.sizes:
                    return f"[[x.type for x in group] for group in {code}]"
                return self.type_list(inner) if field.is_many else f"({code} and {code}.type)"
        return self.field(element)[1]


def _each(field: Field, code: str, one: str, many: str) -> str:
    """Source that prints a field by the template for `one` item or for `many`."""
    if field.sizes:
        return f"', '.join(['(' + {many.format('group')} + ')' for group in {code}])"
    if field.is_many:
        return many.format(code)
    return one.format(code) if field.arity == "one" else f"({one.format(code)} if {code} else '')"
