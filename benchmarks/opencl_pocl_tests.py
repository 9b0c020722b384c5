"""PoCL's tests/workgroup and tests/kernel on pymlir's CPU target.

    python benchmarks/opencl_pocl_tests.py CHECKOUT [NAME ...]

CHECKOUT is pocl/pocl. The cases are those of its CMakeLists.txt files that its two generic drivers
run. Work-items may print in any order, so the lines of a work-group test are compared sorted.
"""

from __future__ import annotations

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

TIME_LIMIT = 600
_COMPLAINT = re.compile("fail|expected|want|wrong", re.IGNORECASE)
_CASE = re.compile(
    r'^\s*add_test_pocl\(NAME "([^"]+)"([^)]*?)COMMAND "(?:run_kernel|kernel)"([^)]*)\)',
    re.MULTILINE,
)


def run(file: Path, sizes: list[int]) -> None:
    """Do as PoCL's drivers: with sizes, as run_kernel.c; without, as kernel.c."""
    from pymlir.opencl import Program

    if not sizes:
        print(f"Running test {file.stem}...")
    for kernel in Program(file).build(["-I", str(file.parent)]).all_kernels():
        groups, *local = sizes or [1, 1]
        count = groups * int(np.prod(local))
        arrays = [np.arange(4 * count, dtype=np.int32) for _ in range(kernel.num_args)]
        kernel((groups * local[0], *local[1:]), local, *arrays)
        for position, value in enumerate(arrays[-1][:count] if arrays else ()):
            print(f"{position}: {value}")
    print("OK")


def cases(folder: Path) -> Iterator[tuple[str, Path, list[str], str | None]]:
    """Each case's name, file, sizes and expected output."""
    for name, options, command in _CASE.findall((folder / "CMakeLists.txt").read_text()):
        file, *words = command.replace('"', " ").split()
        expected = re.search(r'EXPECTED_OUTPUT "([^"]+)"', options)
        text = (folder / expected[1]).read_text() if expected else None
        yield name, (folder / file).with_suffix(".cl"), list(filter(str.isdigit, words)), text


def verdict(file: Path, sizes: list[str], expected: str | None) -> str:
    command = [sys.executable, __file__, "--run", str(file), *sizes]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        return f"over {TIME_LIMIT} s"
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "rror" in line]
        return errors[-1] if errors else f"exit status {done.returncode}"
    lines = [line for line in done.stdout.splitlines() if line not in ("", "OK")]
    if expected is None:
        return next((line for line in lines if _COMPLAINT.search(line)), "pass")
    wanted = [line for line in expected.splitlines() if line not in ("", "OK")]
    if sizes:
        lines, wanted = sorted(lines), sorted(wanted)
    pairs = zip([*lines, None], [*wanted, None], strict=False)
    return next((f"printed {a!r} for {b!r}" for a, b in pairs if a != b), "pass")


def main(checkout: str, *names: str) -> None:
    for folder in ("workgroup", "kernel"):
        verdicts = []
        for name, file, sizes, expected in cases(Path(checkout, "tests", folder)):
            if not names or any(each in name for each in names):
                start = time.perf_counter()
                verdicts.append(verdict(file, sizes, expected))
                print(f"{name} ({time.perf_counter() - start:.1f} s): {verdicts[-1]}", flush=True)
        print(f"{folder}: {verdicts.count('pass')} of {len(verdicts)} pass")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        run(Path(sys.argv[2]), list(map(int, sys.argv[3:])))
    else:
        main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
