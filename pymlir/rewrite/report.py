"""One self-contained HTML page that shows the IR after each pass, with the changes marked."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pymlir.ir import Operation, symbol_name
from pymlir.rewrite.manager import Instrument
from pymlir.rewrite.passes import Pass

_NAME = re.compile(r"[%^#][\w$.-]+")
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{title}</title>
<style>
:root {{ color-scheme: light dark }}
body {{ margin: 0; display: flex; height: 100vh; font: 14px system-ui }}
nav {{ flex: 0 0 20em; overflow: auto; border-right: 1px solid #8886 }}
nav a {{ display: block; padding: .4em .8em; color: inherit; text-decoration: none }}
nav a:hover, nav a:focus {{ background: #8883 }}
nav small {{ float: right; opacity: .7 }}
.same {{ opacity: .5 }}
main {{ flex: 1; overflow: auto; padding: 0 1em }}
section {{ display: none }}
section:target, main:not(:has(:target)) section:first-child {{ display: block }}
pre > * {{ display: block; text-decoration: none }}
pre > ::before {{ content: "  " }}
ins {{ background: #2a42 }} pre > ins::before {{ content: "+ " }}
del {{ background: #e442 }} pre > del::before {{ content: "- " }}
nav label {{ display: block; padding: .8em }}
body:has(input:not(:checked)) del {{ display: none }}
</style>
<nav><label><input type="checkbox" checked> Show removed lines</label>
"""


def _marked(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Each line with its HTML tag. Lines that were only renumbered count as unchanged."""
    from difflib import SequenceMatcher

    before, after = ([_NAME.sub("%", line).strip() for line in lines] for lines in (old, new))
    for kind, old_start, old_end, start, end in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            yield from (("del", line) for line in old[old_start:old_end])
        yield from (("div" if kind == "equal" else "ins", line) for line in new[start:end])


class HtmlReport(Instrument):
    """Records each pass's op, as the pass found and left it; `html` gives the page."""

    def __init__(self, title: str = "pymlir") -> None:
        self._title = title
        self._stages: list[tuple[str, list[str], list[str]]] = []
        self._found: dict[tuple[Pass, Operation], list[str]] = {}
        self._root: Operation | None = None

    def before_pass(self, current: Pass, op: Operation) -> None:
        if (root := [op, *op.ancestors()][-1]) is not self._root:
            self._root, lines = root, str(root).split("\n")
            self._stages.append(("input", lines, lines))
        self._found[current, op] = str(op).split("\n")

    def after_pass(self, current: Pass, op: Operation) -> None:
        title = f"{current.name} on @{name}" if (name := symbol_name(op)) else current.name
        self._stages.append((title, self._found.pop((current, op)), str(op).split("\n")))

    def html(self) -> str:
        from html import escape

        from pymlir.syntax.highlight import highlight

        links, sections = [], []
        for number, (title, old, new) in enumerate(self._stages):
            lines = list(_marked(old, new))
            added, removed = ([tag for tag, _ in lines].count(tag) for tag in ("ins", "del"))
            counts = f"<small>+{added} −{removed}</small>" if added or removed else ""
            dimmed = ' class="same"' if old == new and old is not new else ""
            links.append(f'<a href="#s{number}"{dimmed}>{escape(title)}{counts}</a>\n')
            body = "".join(f"<{tag}>{highlight(line)}\n</{tag}>" for tag, line in lines)
            sections.append(
                f'<section id="s{number}"><h2>{escape(title)}</h2><pre>{body}</pre></section>\n'
            )
        head = _HEAD.format(title=escape(self._title))
        return f"{head}{''.join(links)}</nav>\n<main>{''.join(sections)}</main></html>\n"
