"""A dialect's reference page, from its declarations."""

from __future__ import annotations

from inspect import cleandoc, getmodule
from itertools import groupby
from typing import Any

from pymlir.ir import Dialect
from pymlir.ir.attribute import REQUIRED
from pymlir.ods.enums import Enum
from pymlir.ods.fields import AttrField, Field


def _summary(kind: type) -> str:
    return cleandoc(kind.__doc__ or "")


def _syntax(kind: Any) -> list[str]:
    return [f"Format: ``` {' '.join(kind.format.split())} ```"] if kind.format else []


def _row(field: Field) -> str:
    role = field.role if field.arity == "one" else f"{field.arity} {field.role}"
    role += ", by keyword" * field.kw_only
    allowed = field.constraint.description if field.role in ("operand", "result") else ""
    if isinstance(field, AttrField):
        allowed = field.kind.description
        allowed += f", by default `{field.default_attribute}`" if field.default_attribute else ""
    name = f"`{field.name}`" + (f" (`{field.ir_name}`)" if field.ir_name != field.name else "")
    return f"| {name} | {role} | {allowed.replace('|', '&#124;')} |"


def _details(op: Any) -> list[str]:
    rows = list(map(_row, op.declaration.fields.values()))
    table = "\n".join(["| Field | Role | Constraint |", "|---|---|---|", *rows])
    traits = f"Traits: {', '.join(map(repr, op.declaration.traits))}."
    return [*_syntax(op), *[table] * bool(rows), *[traits] * bool(op.declaration.traits)]


def _op_sections(dialect: Dialect) -> list[str]:
    """Neighbouring ops that are declared alike share a section."""
    parts = []
    for details, group in groupby(dialect.ops.values(), _details):
        ops = list(group)
        if len(ops) == 1:
            parts += [f"### `{ops[0].name}` ({ops[0].__name__})", _summary(ops[0])]
        else:
            entries = [
                f"- `{op.name}` ({op.__name__}): {' '.join(_summary(op).split())}" for op in ops
            ]
            parts += [f"### `{ops[0].name}` and {len(ops) - 1} like it", "\n".join(entries)]
        parts += details
    return parts


def _definition_section(sigil: str, kind: Any) -> list[str]:
    parameters = [
        f"`{name}`"
        + ("" if each.default is REQUIRED else " (optional)")
        + (f" ({each.syntax.description})" if isinstance(each.syntax, Enum) else "")
        for name, each in kind.parameters.items()
    ]
    listed = [f"Parameters: {', '.join(parameters)}."] if parameters else []
    # An enum's class is made on the fly, and a keyword stands for its instance.
    is_named = hasattr(getmodule(kind), kind.__name__)
    title = f"### `{sigil}{kind.full_name}`" + f" ({kind.__name__})" * is_named
    return [title, _summary(kind), *_syntax(kind), *listed]


def reference_page(dialect: Dialect) -> str:
    """Markdown that lists each type, attribute and op, with the Python name of its class."""
    parts = [f"# The `{dialect.name}` dialect", dialect.summary]
    for title, sigil, kinds in (
        ("Types", "!", dialect.types),
        ("Attributes", "#", dialect.attributes),
    ):
        parts += [f"## {title}"] * bool(kinds)
        parts += [
            part for name in sorted(kinds) for part in _definition_section(sigil, kinds[name])
        ]
    parts += ["## Ops", *_op_sections(dialect)]
    return "\n\n".join(filter(None, parts)) + "\n"
