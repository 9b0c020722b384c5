"""Kinds of fault that users have met in other implementations: ../shared/cases/reports."""

import re
import subprocess
import sys

import pytest

from tests.support import SHARED, needs

CASES = sorted((SHARED / "cases/reports").glob("*.mlir"))


def only_returns_its_seed(text):
    return re.search(r"-> i64 \{\s*return %arg0 : i64\s*\}", text)


def consumes_what_was_taken(text):
    taken = re.search(r'(%\w+) = "demo.take"', text)
    return taken and f'"demo.consume"({taken[1]}, {taken[1]})' in text


WHERE_UPSTREAM_IS_WRONG = {
    "loop-made-unreachable": only_returns_its_seed,
    "while-forwards-if-result-twice": consumes_what_was_taken,
}


@pytest.mark.skipif(not CASES, reason="../shared/cases/reports is absent")
@pytest.mark.parametrize("path", CASES or [None], ids=lambda path: path and path.stem)
def test_report(path):
    pipeline, expected = (
        line.partition(":")[2].strip() for line in path.read_text().split("\n")[:2]
    )
    arguments = [str(path), "--allow-unregistered-dialect", *pipeline.split()]
    command = [sys.executable, "-c", "import sys, pymlir.tools.opt as t; sys.exit(t.main())"]
    ours = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=60)
    if expected == "error":
        assert ours.returncode == 1 and re.match(
            rf"{re.escape(str(path))}:\d+:\d+: error: ", ours.stderr
        )
        return
    assert ours.returncode == 0, ours.stderr
    if expected == "same-as-upstream":
        theirs = subprocess.run([needs("mlir-opt-22"), *arguments], capture_output=True, text=True)
        assert ours.stdout.strip() == theirs.stdout.strip()
    else:
        assert WHERE_UPSTREAM_IS_WRONG[path.stem](ours.stdout), ours.stdout
