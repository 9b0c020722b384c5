"""From XeGPU for a work-group or a subgroup to XeGPU for a lane."""

PASSES = {
    "xegpu-blocking": "distribute",
    "xegpu-propagate-layout": "distribute",
    "xegpu-subgroup-distribute": "distribute",
    "xegpu-vector-linearize": "linearize",
    "xegpu-wg-to-sg-distribute": "distribute",
}
