"""Passes on structured ops."""

PASSES = {
    "linalg-fold-unit-extent-dims": "unit_dims",
    "linalg-fuse-elementwise-ops": "fusion",
    "linalg-fuse-tensors": "fusion_planning",
    "linalg-insertions-to-selects": "insertions",
    "linalg-generalize-named-ops": "generalize",
    "linalg-guard-arguments": "overlaps",
    "linalg-hoist-assertions": "assertions",
    "linalg-serialize-overlaps": "overlaps",
    "linalg-specialize-generic-ops": "specialize",
    "linalg-vectorize-for-cpu": "cpu",
    "resolve-ranked-shaped-type-result-dims": "unit_dims",
    "resolve-shaped-type-result-dims": "unit_dims",
}
