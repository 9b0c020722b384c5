"""Passes on structured control flow."""

PASSES = {
    "loop-invariant-subset-hoisting": "subset_hoisting",
    "scf-for-loop-canonicalization": "peeling",
    "scf-for-loop-peeling": "peeling",
    "scf-for-loop-specialization": "specialization",
    "scf-for-to-while": "to_while",
    "scf-forall-to-for": "forall",
    "scf-forall-to-parallel": "forall",
    "scf-parallel-for-to-nested-fors": "forall",
    "scf-parallel-loop-fusion": "fusion",
    "scf-parallel-loop-specialization": "specialization",
    "scf-parallel-loop-tiling": "parallel_tiling",
}
