"""--verify-diagnostics: holds what was reported against `expected-error {{...}}` comments."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from pymlir.ir import Diagnostic, MLIRError, Source

_COMMENT = re.compile(
    r"expected-(error|note|remark|warning)(-re)? *(?:@([+-][0-9]{1,9}|above|below|unknown))? *"
    r"\{\{(.*)\}\}"
)


class _Expected(NamedTuple):
    severity: str
    line: int | None
    text: str
    pattern: re.Pattern[str]
    offset: int


def _pattern(text: str, has_regexes: bool) -> re.Pattern[str]:
    pieces = re.split(r"\{\{(.*?)\}\}", text) if has_regexes else [text]
    return re.compile("".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(pieces)))


def _expectations(source: Source) -> list[_Expected]:
    matches = list(_COMMENT.finditer(source.text))
    lines = [source.line_and_column(match.start())[0] for match in matches]
    marked, found = set(lines), []
    for match, line in zip(matches, lines, strict=True):
        severity, has_regexes, place, text = match.groups()
        if place in ("above", "below"):
            while line in marked:
                line += 1 if place == "below" else -1
        elif place and place != "unknown":
            line += int(place)
        try:
            pattern = _pattern(text, bool(has_regexes))
        except re.error as error:
            raise MLIRError(f"invalid regex: {error}", (source, match.start())) from None
        at = None if place == "unknown" else line
        found.append(_Expected(severity, at, text, pattern, match.start()))
    return found


def mismatches(source: Source, reported: Iterable[Diagnostic]) -> list[Diagnostic]:
    """An error for each diagnostic that was not expected, and each expected that did not come.

    A note that nothing expects is let through.
    """
    expected = _expectations(source)
    met, errors = set(), []
    for diagnostic in [each for top in reported for each in (top, *top.notes)]:
        at = diagnostic.position
        line = at.line if at is not None and at.file == source.name else None
        matching = [
            each
            for each in expected
            if (each.severity, each.line) == (diagnostic.severity, line)
            and each.pattern.search(diagnostic.message)
        ]
        met.update(matching)
        if not matching and diagnostic.severity != "note":
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            errors.append(Diagnostic("error", message, diagnostic.site))
    for each in expected:
        if each not in met:
            message = f'expected {each.severity} "{each.text}" was not produced'
            errors.append(Diagnostic("error", message, (source, each.offset)))
    return errors
