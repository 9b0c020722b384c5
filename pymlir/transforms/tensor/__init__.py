"""Passes on programs whose values are tensors."""

PASSES = {
    "linalg-decompose-ops": "composites",
    "tensor-check-shapes": "shape_checks",
    "tensor-decompose-ops": "decomposition",
    "tensor-inline-calls": "inline_calls",
}
