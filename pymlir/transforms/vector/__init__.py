"""Patterns that spell vector ops as simpler vector and arith ops, for the lowerings to share."""

PASSES = {"lower-vector-mask": "passes", "lower-vector-multi-reduction": "passes"}
