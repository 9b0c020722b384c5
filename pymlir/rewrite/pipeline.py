"""Pipelines as text: `builtin.module(func.func(cse),canonicalize{top-down=false})`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias, get_args, get_origin, get_type_hints

from pymlir.ir import MLIRError, Source
from pymlir.ir.diagnostics import did_you_mean
from pymlir.rewrite.passes import Pass, find_pass
from pymlir.syntax.cursor import Cursor, token

_NAME = token(r"[\w.-]+")
_BRACED = r"""\{(?:[^{}"']|"[^"]*"|'[^']*'|\{[^{}]*\})*\}"""
_SETTING = rf"""([^\s=]+)(?:=("[^"]*"|'[^']*'|{_BRACED}|\S*))?"""
_MAX_NESTING = 64
_BOOLEANS = {"true": True, "1": True, "": True, "false": False, "0": False}


class Nested(NamedTuple):
    """Steps to run on each op called `anchor` (or "any") directly inside the current one."""

    anchor: str
    steps: Sequence[Step]


Step: TypeAlias = Pass | Nested


def _setting(text: str, kind: Any) -> Any:
    if get_origin(kind) in (tuple, Sequence):
        return tuple(
            [_setting(item.strip(), get_args(kind)[0]) for item in text.split(",") if item]
        )
    kind = next(iter(get_args(kind)), kind)  # Of `int | None`, the int.
    try:
        if hasattr(kind, "named"):
            return kind.named(text)
        return _BOOLEANS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise MLIRError(f"expected a value of type {kind.__name__}, not '{text}'") from None


def make_pass(name: str, options: str = "") -> Pass:
    """The pass `name`, set up by `options` such as `chip=gfx942 O=3`."""
    kind = find_pass(name)
    fields = {option.name: field for field, option in kind.options.items()}
    settings = {}
    for key, text in re.findall(_SETTING, options) if options else ():
        if key not in fields:
            hint = did_you_mean(key, fields) or f"; it has: {', '.join(fields) or 'none'}"
            raise MLIRError(f"pass '{name}' has no option '{key}'{hint}")
        text = text[1:-1] if text[:1] in ("'", '"', "{") else text
        try:
            settings[fields[key]] = _setting(text, get_type_hints(kind)[fields[key]])
        except MLIRError as error:
            raise MLIRError(f"option '{key}' of '{name}': {error.diagnostic.message}") from None
    return kind(**settings)


def parse_pipeline(text: str) -> list[Step]:
    """The steps of a pipeline."""
    cursor = Cursor(Source(text, "<pipeline>"))

    def step(depth: int) -> Step:
        start, name = cursor.position, cursor.require(cursor.scan(_NAME), "the name of a pass")
        if depth > _MAX_NESTING:
            raise cursor.error(f"a pipeline may nest {_MAX_NESTING} deep", start)
        if cursor.peek("("):
            return Nested(name, cursor.delimited("(", lambda: step(depth + 1)))
        try:
            return make_pass(name, (cursor.scan(token(_BRACED)) or "{}")[1:-1])
        except MLIRError as error:
            raise error.at((cursor.source, start)) from None

    steps = [] if cursor.at_end else cursor.separated(lambda: step(0))
    if not cursor.at_end:
        raise cursor.expected("',' or the end of the pipeline")
    return steps


def setting_text(value: Any) -> str:
    """An option's value, as a pipeline spells it."""
    if type(value) in (tuple, list):
        return ",".join(map(setting_text, value))
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def pipeline_text(step: Step, newline: str = "\n") -> str:
    """The inverse of `parse_pipeline`, with a line for each pass."""
    if isinstance(step, Nested):
        inner = ",".join([f"{newline}  {pipeline_text(s, newline + '  ')}" for s in step.steps])
        return f"{step.anchor}({inner}{newline})"
    settings = []
    for field, option in step.options.items():
        if (value := getattr(step, field)) is not None:
            text = setting_text(value)
            quote = "" if re.fullmatch(r"[\w.,+-]+", text) else "'" if '"' in text else '"'
            settings.append(f"{option.name}={quote}{text}{quote}")
    return f"{step.name}{{{' '.join(settings)}}}" if settings else step.name
