"""Passes on kernels and their launches."""

PASSES = {
    "air-gpu-outlining": "air_outlining",
    "fence-spin-loops": "polling",
    "gpu-async-region": "async_region",
    "gpu-choose-layouts": "choose_layouts",
    "gpu-clear-allocations": "reach_buffers",
    "gpu-eliminate-barriers": "eliminate_barriers",
    "gpu-fence-atomics": "atomics",
    "gpu-kernel-outlining": "kernel_outlining",
    "gpu-launch-sink-index-computations": "sink_index_computations",
    "gpu-map-parallel-loops": "map_parallel_loops",
    "gpu-merge-identical-kernels": "identical_kernels",
    "gpu-narrow-indices": "narrow_indices",
    "gpu-order-lanes": "polling",
    "gpu-outline-launches": "air_outlining",
    "gpu-pipeline-copies": "pipeline_copies",
    "gpu-reach-buffers": "reach_buffers",
    "gpu-reconverge-subgroups": "reconverge_subgroups",
    "gpu-report-failures": "report_failures",
    "gpu-scope-atomics": "atomics",
    "gpu-unroll-private-loops": "unroll_private_loops",
}
