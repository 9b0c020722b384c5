"""Passes on programs whose values are tensors."""

PASSES = {
    "fold-tensor-subset-ops": "subset_folding",
    "linalg-decompose-ops": "composites",
    "tensor-decompose-ops": "decomposition",
    "tensor-fold-signs": "signs",
    "tensor-inline-calls": "inline_calls",
}

ELEMENT_TYPE = "pymlir.element_type"
"""On an argument or a result of signless integers: the type that callers see."""
