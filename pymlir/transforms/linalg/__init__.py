"""Passes on structured ops."""

PASSES = {
    "linalg-serialize-overlaps": "overlaps",
}
