"""Passes on structured control flow."""

PASSES = {
    "scf-for-loop-peeling": "peeling",
    "scf-forall-to-for": "forall",
    "scf-forall-to-parallel": "forall",
    "scf-parallel-loop-fusion": "fusion",
    "scf-parallel-loop-tiling": "parallel_tiling",
}
