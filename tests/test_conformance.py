"""Holds the figures of docs/compatibility.md, by conform.py's own checks.

The command runs in this process, which spares starting it once for each file.
"""

import importlib.util
from functools import cache

import pytest

from pymlir.ir import Source
from pymlir.tools.opt import Job
from pymlir.tools.opt_arguments import parse_arguments
from tests.support import needs, shared

EVERYTHING = ["upstream", "xe"]
CANONICAL = [
    f"upstream/{name}" for name in ("Arith", "SCF", "ControlFlow", "Func", "MemRef", "Affine")
]
FLOORS = [
    ("generic", EVERYTHING, 1.0),
    ("custom", EVERYTHING, 0.97),
    ("print", EVERYTHING, 0.966),  # The rest use the `test` dialect that mlir-opt has built in.
    ("reject", EVERYTHING, 0.97),
    ("--cse", ["upstream"], 0.95),
    ("--canonicalize", CANONICAL, 0.75),
    ("--lower-affine", ["upstream/Affine"], 0.9),
    ("--convert-scf-to-cf", ["upstream/SCF"], 0.9),
    ("--loop-invariant-code-motion", ["upstream/SCF"], 0.9),
    ("--convert-linalg-to-loops", ["upstream/Linalg"], 0.9),
    ("--convert-xegpu-to-xevm", ["xe"], 0.9),
]


@cache
def conform():
    spec = importlib.util.spec_from_file_location("conform", shared("tools/conform.py"))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.CACHE.mkdir(exist_ok=True)
    return module


def ours(chunks, *flags):
    job = Job(*parse_arguments(["--allow-unregistered-dialect", *flags]))
    return [job.process(Source(chunk)).strip() for chunk in chunks]


@pytest.mark.parametrize(("check", "folders", "floor"), FLOORS, ids=[row[0] for row in FLOORS])
def test_share_of_chunks_that_agree_with_upstream(check, folders, floor):
    needs("mlir-opt-22")
    files = [
        file for folder in folders for file in sorted(shared(f"corpus/{folder}").rglob("*.mlir"))
    ]
    verdicts = [ok for file in files for _, ok in conform().judge(ours, check, file)]
    print(f"{check} {sum(verdicts)}/{len(verdicts)}")
    assert sum(verdicts) / len(verdicts) >= floor
