"""Passes that show the IR on stderr, and leave it as it is."""

from __future__ import annotations

import json
import sys
from collections import Counter

from pymlir.ir import Operation
from pymlir.rewrite import Pass, option

__all__ = ["PrintIRPass", "PrintOpStats"]


class PrintIRPass(Pass, name="print-ir"):
    """Print the IR to stderr."""

    label: str = option(default="", help="what the heading says")

    def run(self, root: Operation) -> None:
        heading = " ".join(filter(None, ["// -----// IR Dump", self.label, "//----- //"]))
        print(heading, root, sep="\n", file=sys.stderr)


class PrintOpStats(Pass, name="print-op-stats"):
    """Print to stderr how many ops there are of each name."""

    as_json: bool = option(default=False, name="json", help="as a JSON object")

    def run(self, root: Operation) -> None:
        counts = dict(sorted(Counter([op.name for op in root.walk()]).items()))
        width = max(map(len, counts))
        rows = [f"  {name:{width}} , {count}" for name, count in counts.items()]
        table = "\n".join(["Operations encountered:", "-" * 23, *rows])
        print(json.dumps(counts, indent=2) if self.as_json else table, file=sys.stderr)
