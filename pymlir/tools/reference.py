"""Writes the reference pages of the bundled dialects, or of the Python API, into a folder."""

from __future__ import annotations

import os
import sys

from pymlir.ir.registry import bundled_dialect_names, find_dialect
from pymlir.ods.reference import reference_page
from pymlir.tools import api_reference
from pymlir.tools.command import ArgumentParser, exit_code, write_output

_NOTICE = "<!-- Generated from the declarations by `python -m pymlir.tools.reference`. -->\n\n"


def pages() -> dict[str, str]:
    """Each page, by its file's name."""
    dialects = filter(None, map(find_dialect, bundled_dialect_names()))
    return {f"{dialect.name}.md": _NOTICE + reference_page(dialect) for dialect in dialects}


def api_pages() -> dict[str, str]:
    return {name: _NOTICE + page for name, page in api_reference.pages().items()}


def _run() -> int:
    parser = ArgumentParser(prog="python -m pymlir.tools.reference", description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--api", action="store_true", help="write those of the Python API")
    arguments = parser.parse_args()
    os.makedirs(arguments.folder, exist_ok=True)
    for name, page in (api_pages() if arguments.api else pages()).items():
        write_output(os.path.join(arguments.folder, name), page)
    return 0


if __name__ == "__main__":
    sys.exit(exit_code(_run))
