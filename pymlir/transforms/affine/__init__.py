"""Passes on affine loop nests."""

PASSES = {
    "affine-loop-fusion": "fusion",
    "affine-loop-invariant-code-motion": "invariant_code_motion",
    "affine-loop-normalize": "normalize",
    "affine-loop-tile": "tiling",
    "affine-loop-unroll": "unrolling",
    "affine-loop-unroll-jam": "unrolling",
    "affine-parallelize": "parallelize",
    "affine-scalrep": "scalar_replacement",
    "affine-simplify-structures": "simplify",
    "affine-super-vectorize": "vectorize",
}
