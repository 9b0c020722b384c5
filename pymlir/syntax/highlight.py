"""MLIR text as coloured HTML."""

from __future__ import annotations

import re
from html import escape

# Mid tones, to be legible on light and dark backgrounds alike.
_KINDS = {
    "comment": (r"//.*", "#808080"),
    "op": (r'"\w+\.[\w.$]+"(?=\()|\b[a-z]\w*\.[\w.$]+|\b(?:module|return|call)\b', "#a04fd0"),
    "string": (r'"(?:[^"\\\n]|\\.)*"', "#2e8b57"),
    "value": (r"[%^][\w$.#-]+", "#2f7fd0"),
    "symbol": (r"[@#][\w$.]+", "#c06a10"),
    "type": (
        r"![\w$.]+|(?:\b|(?<=[0-9?]x))(?:[su]?i\d+|b?f\d\w*|index|memref|tensor|vector)\b",
        "#10958c",
    ),
    "number": (r"(?<![\w.])-?\d[\d.]*(?:[eE][-+]?\d+)?", "#c0504d"),
}
_TOKEN = re.compile("|".join(f"(?P<{k}>{v[0]})" for k, v in _KINDS.items()) + "|[<>&]")


def highlight(text: str) -> str:
    """HTML for the inside of a `<pre>`. It needs no style sheet."""

    def span(match: re.Match[str]) -> str:
        if match.lastgroup is None:
            return escape(match[0])
        return f'<span style="color:{_KINDS[match.lastgroup][1]}">{escape(match[0])}</span>'

    return _TOKEN.sub(span, text)
