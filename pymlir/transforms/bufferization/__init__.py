"""From tensors to memrefs, and the lifetimes of the buffers."""

PASSES = {
    "buffer-deallocation-pipeline": "deallocation",
    "buffer-deallocation-simplification": "deallocation",
    "buffer-hoisting": "placement",
    "buffer-loop-hoisting": "placement",
    "buffer-plan-memory": "planning",
    "buffer-results-to-out-params": "results",
    "drop-equivalent-buffer-results": "results",
    "eliminate-empty-tensors": "empty_tensors",
    "empty-tensor-to-alloc-tensor": "empty_tensors",
    "one-shot-bufferize": "one_shot",
    "optimize-allocation-liveness": "placement",
    "promote-buffers-to-stack": "placement",
    "ownership-based-buffer-deallocation": "deallocation",
    "tensor-reuse-carried": "empty_tensors",
}
