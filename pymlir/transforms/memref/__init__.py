"""Passes on memrefs."""

PASSES = {
    "check-shapes": "shape_checks",
    "expand-realloc": "expand_realloc",
    "expand-strided-metadata": "expand_strided_metadata",
    "fold-memref-alias-ops": "fold_alias_ops",
    "memref-expand": "expand",
    "refuse-stack-results": "stack_results",
}
