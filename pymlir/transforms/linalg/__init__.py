"""Passes on structured ops."""

PASSES = {
    "linalg-generalize-named-ops": "generalize",
    "linalg-serialize-overlaps": "overlaps",
    "linalg-vectorize-for-cpu": "cpu",
}
