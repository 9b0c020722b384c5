"""pymlir-opt: read MLIR, run passes on it, and print it."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from pymlir.tools.command import exit_code


def main(argv: Sequence[str] | None = None) -> int:
    def command() -> int:
        # Imported here, where the collector rests: scanning the new classes slows the start.
        from pymlir.tools.opt_job import run

        return run(sys.argv[1:] if argv is None else argv)

    return exit_code(command)


if __name__ == "__main__":
    sys.exit(main())
