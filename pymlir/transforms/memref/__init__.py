"""Passes on memrefs."""

PASSES = {
    "check-shapes": "shape_checks",
    "expand-strided-metadata": "expand_strided_metadata",
    "refuse-stack-results": "stack_results",
}
