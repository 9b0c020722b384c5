"""Reads an op by its assembly format. Each element becomes a small function, once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pymlir.ir import UNIT, Attribute, Region, Type
from pymlir.ods.fields import AttrField, Field
from pymlir.ods.format import Call, Clauses, Element, FormatError, Group, Literal, Variable
from pymlir.ods.traits import SingleBlock, ensure_terminator
from pymlir.syntax import OperandRef, Parser

if TYPE_CHECKING:
    from pymlir.ods.op_format import OpFormat


class _Parts:
    """What has been read of one op. Keys are field names, or a directive such as "operands"."""

    __slots__ = ("attributes", "items", "types")

    def __init__(self) -> None:
        self.attributes: dict[str, Attribute] = {}
        self.items: dict[str, Any] = {}
        self.types: dict[str, Any] = {}


Step = Callable[[Parser, _Parts], object]
_OPENERS = {"operand": "%", "region": "{", "successor": "^"}
_READERS: dict[str, Callable[[Parser], Any]] = {
    "operand": Parser.operand, "region": Parser.region, "successor": Parser.successor,
}  # fmt: skip


def _key(element: Element) -> str:
    assert isinstance(element, Variable | Call)
    return element.name


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, OperandRef | Type) else list(value)


def _add_attributes(parser: Parser, parts: _Parts, attributes: dict[str, Attribute]) -> None:
    if twice := attributes.keys() & parts.attributes.keys():
        raise parser.error(f"attribute '{min(twice)}' occurs more than once")
    parts.attributes |= attributes


class FormatReader:
    def __init__(self, format: OpFormat) -> None:
        self.format = format
        self.declaration = format.declaration
        self.steps = self._sequence(format.elements)

    def parse(self, kind: Any, parser: Parser) -> Any:
        parts, declaration = _Parts(), self.declaration
        for step in self.steps:
            step(parser, parts)
        attributes, items, types = parts.attributes, parts.items, parts.types
        if "operands" in types:
            self._share_operand_types(parser, parts)
        if "results" in types and len(declaration.results.fields) == 1:
            field = declaration.results.fields[0]
            types[field.name] = types["results"] if field.is_many else [*types["results"], None][0]
        declaration.infer(self.format.plan, types, attributes)
        result_types = types.get("results")
        if result_types is None and self.format.gives_result_types:
            result_types = declaration.flat_result_types(types, attributes)
        operands = self._operands(parser, parts)
        regions = self._regions(items) if declaration.regions.fields else ()
        successors = items.get("successors", ())
        if declaration.successors.fields and not successors:
            values = [items.get(field.name, ()) for field in declaration.successors.fields]
            successors = declaration.successors.flatten(values, attributes)
        op: Any = object.__new__(kind)
        op._assemble(operands, result_types, attributes, regions, successors, parser.builder.site)
        return op

    def _share_operand_types(self, parser: Parser, parts: _Parts) -> None:
        """Give each operand field its part of `type(operands)`."""
        left = list(parts.types["operands"])
        if "operands" not in parts.items:
            for field in self.declaration.operands.fields:
                count = len(_as_list(parts.items.get(field.name)))
                taken, left = left[:count], left[count:]
                parts.types[field.name] = taken if field.is_many or not taken else taken[0]
            if left:
                raise parser.error("more operand types than operands")

    def _operands(self, parser: Parser, parts: _Parts) -> list[Any]:
        items, types, layout = parts.items, parts.types, self.declaration.operands
        if "operands" in items:
            given = types["operands"] if "operands" in types else types[layout.fields[0].name]
            return parser.resolve_all(items["operands"], given)
        values: list[Any] = []
        for field in layout.fields:
            refs, given = items.get(field.name), types.get(field.name)
            if field.sizes:
                groups = refs or ()
                given = [given] * len(groups) if isinstance(given, Type) else given or ()
                if len(groups) != len(given):
                    raise parser.error(f"expected types for each list of '{field.name}'")
                values.append(list(map(parser.resolve_all, groups, given)))
            elif field.is_many:
                values.append(parser.resolve_all(refs or (), () if given is None else given))
            elif refs is None:
                values.append(None)
            elif isinstance(given, Type):
                values.append(parser.resolve(refs, given))
            else:
                raise parser.error(f"expected a type for '{field.name}'", refs.at)
        return layout.flatten(values, parts.attributes)

    def _regions(self, items: dict[str, Any]) -> list[Region]:
        regions: list[Region] = list(items.get("regions", ()))
        for field in self.declaration.regions.fields:
            if field.name in items:
                regions += items[field.name] if field.is_many else [items[field.name]]
            elif not field.is_many and "regions" not in items:
                regions.append(Region())
        return regions

    # From elements to steps.

    def _sequence(self, elements: Sequence[Element]) -> list[Step]:
        return [self._step(e) for e in elements if not (isinstance(e, Literal) and e.is_spacing)]

    def _step(self, element: Element, qualified: bool = False) -> Step:
        match element:
            case Literal(text):
                return lambda parser, parts: parser.expect(text)
            case Variable(name):
                field = self.declaration.fields[name]
                if isinstance(field, AttrField):
                    return self._attribute(field, qualified)
                return self._items(name, field)
            case Group():
                return self._group(element)
            case Clauses():
                return self._clauses(element)
            case Call("qualified", (inner,)):
                return self._step(inner, qualified=True)
            case Call("type", (inner,)):
                return self._types(inner, qualified)
            case Call("functional-type", (inputs, results)):
                return self._functional_type(inputs, results)
            case Call("custom"):
                return self._custom(element)
            case Call("attr-dict"):
                return lambda parser, parts: _add_attributes(parser, parts, parser.attr_dict())
            case Call("attr-dict-with-keyword"):
                return lambda p, parts: _add_attributes(p, parts, p.attr_dict_with_keyword())
            case Call("prop-dict"):
                return _read_properties
            case Call("operands" | "regions" | "successors" as name):
                role: Any = name[:-1]
                return self._items(name, Field(role, "variadic"))
        raise FormatError(f"{element} cannot stand here")

    def _attribute(self, field: AttrField, qualified: bool) -> Step:
        kind, name = field.kind, field.ir_name

        def read(parser: Parser, parts: _Parts) -> None:
            if field.arity == "optional" and not kind.is_next(parser):
                return
            start = parser.position
            attribute = parser.attribute() if qualified else kind.parse(parser)
            if not kind.accepts(attribute):
                raise parser.error(f"expected {kind.description} for '{name}'", start)
            parts.attributes[name] = attribute

        return read

    def _items(self, key: str, field: Field) -> Step:
        opener, read_one = _OPENERS[field.role], _READERS[field.role]
        if field.role == "region":
            read_one = self._region

        def read(parser: Parser, parts: _Parts) -> None:
            if field.sizes:
                groups = parser.separated(lambda: parser.operands("(")) if parser.peek("(") else []
                parts.items[key] = groups
            elif field.arity == "one" or parser.peek(opener):
                many = field.is_many
                parts.items[key] = (
                    parser.separated(lambda: read_one(parser)) if many else read_one(parser)
                )
            elif field.is_many:
                parts.items[key] = []

        return read

    def _region(self, parser: Parser) -> Region:
        region = parser.region()
        if self.format.terminator:
            ensure_terminator(region, self.format.terminator)
        elif not region.blocks and SingleBlock in self.declaration.traits:
            region.add_block()
        return region

    def _types(self, element: Element, qualified: bool) -> Step:
        key = _key(element)
        field = self.declaration.fields.get(key) or Field("operand", "variadic")
        kind: Any = field.constraint.kind
        stripped = not qualified and getattr(kind, "is_declared", False) and not field.is_many

        def read(parser: Parser, parts: _Parts) -> None:
            if field.sizes:
                group = lambda: parser.delimited("(", parser.type)  # noqa: E731
                parts.types[key] = parser.separated(group) if parser.peek("(") else []
            elif field.is_many:
                parts.types[key] = parser.types() if parser.at_type else []
            elif field.arity == "one" or parser.at_type:
                parts.types[key] = parser.stripped(kind) if stripped else parser.type()

        return read

    def _functional_type(self, inputs: Element, results: Element) -> Step:
        def read(parser: Parser, parts: _Parts) -> None:
            start, signature = parser.position, parser.function_type()
            for element, types in ((inputs, signature.inputs), (results, signature.results)):
                field = self.declaration.fields.get(_key(element))
                if field is None or field.is_many:
                    parts.types[_key(element)] = list(types)
                elif len(types) == 1 or (not types and field.arity == "optional"):
                    parts.types[field.name] = types[0] if types else None
                else:
                    raise parser.error(f"expected one type for '{field.name}'", start)

        return read

    def _custom(self, call: Call) -> Step:
        parse = self.format.directives[call.custom].parse
        refs = [e.arguments[0] for e in call.arguments if isinstance(e, Call) and e.name == "ref"]
        outputs = [e for e in call.arguments if not (isinstance(e, Call) and e.name == "ref")]

        def read(parser: Parser, parts: _Parts) -> bool:
            found = parse(parser, *[self._recall(parts, element) for element in refs])
            if found is not None:
                values = [found] if len(outputs) == 1 else found
                for element, value in zip(outputs, values, strict=True):
                    self._store(parser, parts, element, value)
            return found is not None

        return read

    def _recall(self, parts: _Parts, element: Element) -> Any:
        if isinstance(element, Call) and element.name == "type":
            return parts.types.get(_key(element.arguments[0]))
        field = self.declaration.fields.get(_key(element))
        if isinstance(field, AttrField):
            attribute = parts.attributes.get(field.ir_name)
            return field.absent if attribute is None else field.kind.view(attribute)
        return parts.attributes if element == Call("attr-dict") else parts.items.get(_key(element))

    def _store(self, parser: Parser, parts: _Parts, element: Element, value: Any) -> None:
        field = (
            self.declaration.fields.get(_key(element)) if isinstance(element, Variable) else None
        )
        if isinstance(field, AttrField):
            if (attribute := field.stored(value)) is not None:
                parts.attributes[field.ir_name] = attribute
        elif isinstance(element, Call) and element.name == "type":
            parts.types[_key(element.arguments[0])] = value
        elif element == Call("attr-dict"):
            _add_attributes(parser, parts, value)
        elif value is not None:
            parts.items[_key(element)] = value

    def _starts(self, element: Element) -> Callable[[Parser], bool]:
        """A test of whether the text at the cursor starts `element`."""
        match element:
            case Literal(text):
                return lambda parser: parser.peek(text)
            case Call("qualified", (inner,)):
                return self._starts(inner)
            case Call("type"):
                return lambda parser: parser.at_type
        field = self.format.fields_in([element])[0]
        if isinstance(field, AttrField):
            return field.kind.is_next
        opener = "(" if field.sizes else _OPENERS[field.role]
        return lambda parser: parser.peek(opener)

    def _group(self, group: Group) -> Step:
        first = group.first
        flag = self.format.flag_of(group.anchor) if group.anchor != first else None
        branches = []
        for elements in (group.present, group.absent):
            steps = self._sequence([e for e in elements if not (flag and e == group.anchor)])
            if flag and group.anchor in elements:
                steps.append(_setter(flag))
            branches.append(steps)
        is_custom = isinstance(first, Call) and bool(first.custom)
        attempt = branches[0].pop(0) if is_custom else None
        starts = None if is_custom else self._starts(first)

        def read(parser: Parser, parts: _Parts) -> None:
            present = attempt(parser, parts) if attempt else starts and starts(parser)
            for step in branches[not present]:
                step(parser, parts)

        return read

    def _clauses(self, element: Clauses) -> Step:
        clauses: dict[str, list[Step]] = {}
        for keyword, *rest in element.clauses:
            assert isinstance(keyword, Literal)
            flag = self.format.flag_of(rest[0]) if len(rest) == 1 else None
            clauses[keyword.text] = [_setter(flag)] if flag else self._sequence(rest)

        def read(parser: Parser, parts: _Parts) -> None:
            seen = set()
            while keyword := next(filter(parser.peek, clauses), None):
                if keyword in seen:
                    raise parser.error(f"the '{keyword}' clause can appear at most once")
                seen.add(keyword)
                parser.expect(keyword)
                for step in clauses[keyword]:
                    step(parser, parts)

        return read


def _setter(flag: AttrField) -> Step:
    return lambda parser, parts: parts.attributes.setdefault(flag.ir_name, UNIT)


def _read_properties(parser: Parser, parts: _Parts) -> None:
    if parser.accept("<"):
        _add_attributes(parser, parts, parser.attr_dict())
        parser.expect(">")
