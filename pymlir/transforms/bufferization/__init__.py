"""From tensors to memrefs, and the lifetimes of the buffers."""

PASSES = {
    "buffer-deallocation-pipeline": "deallocation",
    "buffer-plan-memory": "planning",
    "buffer-results-to-out-params": "results",
    "drop-equivalent-buffer-results": "results",
    "eliminate-empty-tensors": "empty_tensors",
    "empty-tensor-to-alloc-tensor": "empty_tensors",
    "one-shot-bufferize": "one_shot",
    "tensor-reuse-carried": "empty_tensors",
}
