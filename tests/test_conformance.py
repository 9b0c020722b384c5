"""Holds a floor under the figures of docs/compatibility.md and docs/passes.md."""

import pytest

from benchmarks.agreement import judge
from tests.support import IS_LONG, needs, shared

EVERYTHING = ["upstream", "xe"]
CANONICAL = [
    f"upstream/{name}" for name in ("Arith", "SCF", "ControlFlow", "Func", "MemRef", "Affine")
]
FLOORS = [
    ("generic", EVERYTHING, 1.0),
    ("custom", EVERYTHING, 0.97),
    ("print", EVERYTHING, 0.96),  # 3% use the `test` dialect that mlir-opt has built in.
    ("reject", EVERYTHING, 0.97),
    ("bytecode", ["upstream/Builtin", "upstream/Func"], 0.98),
    ("cse", ["upstream"], 0.93),
    ("canonicalize", CANONICAL, 0.97),
    ("lower-affine", ["upstream/Affine"], 0.9),
    ("convert-scf-to-cf", ["upstream/SCF"], 0.9),
    ("loop-invariant-code-motion", ["upstream/SCF"], 0.9),
    ("convert-linalg-to-loops", ["upstream/Linalg"], 0.95),
    ("convert-xegpu-to-xevm", ["xe"], 0.9),
]
if IS_LONG:
    FLOORS += [
        ("affine-loop-normalize", ["upstream/Affine"], 0.99),
        ("affine-scalrep", ["upstream/Affine"], 0.99),
        ("affine-loop-tile", ["upstream/Affine"], 0.93),
        ("func.func(affine-loop-unroll)", ["upstream/Affine"], 0.85),
        ("affine-loop-invariant-code-motion", ["upstream/Affine"], 0.85),
        ("affine-parallelize", ["upstream/Affine"], 0.86),
        ("affine-loop-fusion", ["upstream/Affine"], 0.42),
        ("func.func(affine-loop-unroll-jam)", ["upstream/Affine"], 0.21),
        ("scf-parallel-loop-tiling", ["upstream/SCF"], 0.99),
        ("scf-forall-to-parallel", ["upstream/SCF"], 0.99),
        ("scf-forall-to-for", ["upstream/SCF"], 0.99),
        ("scf-parallel-loop-fusion", ["upstream/SCF"], 0.81),
        ("scf-for-loop-peeling", ["upstream/SCF"], 0.59),
        ("remove-dead-values", ["upstream/SCF"], 0.86),
        ("func.func(gpu-map-parallel-loops),convert-parallel-loops-to-gpu", ["upstream/SCF"], 0.96),
        ("fold-memref-alias-ops", ["upstream/MemRef"], 0.99),
        ("int-range-optimizations", ["upstream/Arith"], 0.91),
        ("linalg-generalize-named-ops", ["upstream/Linalg"], 0.98),
        ("convert-linalg-to-affine-loops", ["upstream/Linalg"], 0.96),
        ("linalg-fuse-elementwise-ops", ["upstream/Linalg"], 0.89),
        ("linalg-fold-unit-extent-dims", ["upstream/Linalg"], 0.89),
        ("convert-openmp-to-llvm", ["upstream"], 0.88),
        ("transform-interpreter", ["upstream"], 0.59),
    ]


@pytest.mark.parametrize(("check", "folders", "floor"), FLOORS, ids=[row[0] for row in FLOORS])
def test_share_of_chunks_that_agree_with_upstream(check, folders, floor):
    needs("mlir-opt-22")
    every = 4 if "upstream" in folders and not IS_LONG else 1
    verdicts = judge(check, [shared(f"corpus/{folder}") for folder in folders], every).values()
    print(f"{check} {sum(verdicts)}/{len(verdicts)}")
    assert sum(verdicts) / len(verdicts) >= floor
