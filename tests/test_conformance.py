"""Holds a floor under the figures of docs/compatibility.md and docs/passes.md."""

import pytest

from benchmarks.agreement import judge
from tests.support import needs, shared

EVERYTHING = ["upstream", "xe"]
CANONICAL = [
    f"upstream/{name}" for name in ("Arith", "SCF", "ControlFlow", "Func", "MemRef", "Affine")
]
FLOORS = [
    ("generic", EVERYTHING, 1.0),
    ("custom", EVERYTHING, 0.97),
    ("print", EVERYTHING, 0.95),  # 3% use the `test` dialect that mlir-opt has built in.
    ("reject", EVERYTHING, 0.97),
    ("cse", ["upstream"], 0.9),
    ("canonicalize", CANONICAL, 0.75),
    ("lower-affine", ["upstream/Affine"], 0.9),
    ("convert-scf-to-cf", ["upstream/SCF"], 0.9),
    ("loop-invariant-code-motion", ["upstream/SCF"], 0.9),
    ("convert-linalg-to-loops", ["upstream/Linalg"], 0.9),
    ("convert-xegpu-to-xevm", ["xe"], 0.9),
]


@pytest.mark.parametrize(("check", "folders", "floor"), FLOORS, ids=[row[0] for row in FLOORS])
def test_share_of_chunks_that_agree_with_upstream(check, folders, floor):
    needs("mlir-opt-22")
    verdicts = judge(check, [shared(f"corpus/{folder}") for folder in folders]).values()
    print(f"{check} {sum(verdicts)}/{len(verdicts)}")
    assert sum(verdicts) / len(verdicts) >= floor
