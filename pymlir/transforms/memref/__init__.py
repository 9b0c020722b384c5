"""Passes on memrefs."""

PASSES = {
    "expand-strided-metadata": "expand_strided_metadata",
}
