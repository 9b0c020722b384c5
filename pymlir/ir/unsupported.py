"""Dialects, passes and flags that other MLIR tools have and pymlir lacks.

They are asked for only once a name has not been found, to tell it from a slip. Each table maps a
reason to names, which may have shell wildcards.
"""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase

UPSTREAM = "mlir-opt has it, and pymlir does not"
_NPU = "it belongs to MLIR-AIR's NPU back end; use air-to-rocdl, for a GPU or the CPU"

DIALECTS = {
    UPSTREAM: """
        acc amx arm_neon arm_sme arm_sve emitc irdl mpi nvgpu omp pdl pdl_interp ptr quant shape
        shard smt sparse_tensor spirv test wasmssa x86vector
    """,
    "it is StableHLO's versioned form": "vhlo",
    "export StableHLO instead": "mhlo",
    "have torch-mlir lower it to linalg on tensors, TOSA or StableHLO": "torch torch_c",
    _NPU: "aie aiex aievec airrt",
}

PASSES = {
    UPSTREAM: """
        acc-* *openacc* omp-* offload-* arm-* *-arm-* *-to-amx *emitc* *spirv* *-spv *nvgpu* *spars*
        *shard* *quant-* *-shape-* shape-* *-pdl-* test-* *-test *-apfloat affine-data-copy-generate
        affine-expand-index-ops-as-affine affine-fold-memref-alias-ops affine-loop-coalescing
        affine-pipeline-data-transfer affine-raise-from-memref affine-simplify-min-max
        amdgpu-emulate-atomics amdgpu-fold-memrefs-ops amdgpu-maskedload-to-load
        amdgpu-resolve-strided-metadata arith-emulate-* arith-int-range-narrowing
        async-func-to-async-runtime async-parallel-for async-runtime-* async-to-async-runtime
        bubble-down-memory-space-casts composite-fixed-point-pass convert-affine-for-to-gpu
        convert-arith-to-amdgpu convert-async-to-llvm convert-complex-to-libm
        convert-complex-to-rocdl-library-calls convert-linalg-to-std convert-math-to-rocdl
        convert-math-to-xevm convert-scf-to-openmp convert-vector-to-gpu
        ensure-debug-info-scope-on-llvm-func flatten-memref form-expressions
        generate-runtime-verification gpu-decompose-memrefs lift-cf-to-scf linalg-block-pack-matmul
        linalg-detensorize linalg-fold-into-elementwise linalg-inline-scalar-operands
        linalg-morph-ops llvm-add-comdats llvm-legalize-for-export llvm-optimize-for-nvvm-target
        llvm-target-to-* llvm-use-default-visibility lower-host-to-llvm
        lower-vector-to-from-elements-to-shuffle-tree math-expand-ops math-sincos-fusion
        memref-emulate-wide-int mlprogram-pipeline-globals normalize-memrefs reify-result-shapes
        scf-for-loop-range-folding set-llvm-module-datalayout simplify-depthwise-conv
        snapshot-op-locations sroa topological-sort tosa-arith-const-to-tosa-const
        tosa-attach-target tosa-convert-integer-type-to-signless tosa-infer-shapes
        tosa-layerwise-constant-fold tosa-make-broadcastable tosa-narrow-*
        tosa-optional-decompositions tosa-reduce-transposes tosa-validate
        transform-dialect-check-uses transform-infer-effects transform-preload-library
        xegpu-fold-alias-ops xegpu-optimize-block-loads
    """,
    _NPU: """
        aie-* airrt-* air-to-std air-annotate-* air-*-ping-pong* air-opt-*-dma-bds
        air-broadcast-detection air-enforce-channel-fifo-order air-fuse-alloc-dealloc
        air-fuse-channels air-herd-assign air-herds-to-json air-hoist-* air-isolate-async-dma-*
        air-label-* air-linalg-to-func air-loop-fusion air-lower-herd-parallel
        air-merge-unrolled-devices air-place-herds air-prune-linalg-generic-input-dma
        air-shrink-memref-sizes-by-access air-specialize-* air-split-* air-unroll-channel-by-factor
        air-unroll-loop-for-pipelining-pattern
    """,
    "MLIR-AIR's air-opt has it, and pymlir does not": """
        affine-loop-opt air-automatic-tiling air-dependency-parse-graph air-fuse-nested-herd
        air-fuse-parallel-launch air-herd-vectorize air-linalg-name air-linalg-op-stats
        air-loop-merging air-loop-permutation air-lower-linalg-tensors
        air-override-memref-memory-space air-pipeline-reduce air-regularize-loop air-renumber-dma
        air-resolve-tensor-opoperand-conflicts air-return-elimination air-rm-linalg-name
        air-transform air-unroll-outer-affine-loops air-verify-hierarchy-locality
        air-wrap-func-with-parallel
    """,
}

FLAGS = {
    UPSTREAM: """
        irdl-file log-actions-to log-mlir-actions-filter profile-actions-to remark-format
        remark-policy remarks-* run-reproducer output-split-marker
        elide-resource-data-from-bytecode mlir-debug-counter mlir-diagnostic-verbosity-level
        mlir-disable-diagnostic-notes mlir-enable-debugger-hook mlir-generate-reproducer
        mlir-output-format mlir-pass-pipeline-*-reproducer mlir-pass-statistics*
        mlir-pretty-debuginfo mlir-print-assume-verified mlir-print-debug-counter
        mlir-print-elementsattrs-with-hex-if-larger mlir-print-op-on-diagnostic
        mlir-print-skip-regions mlir-print-stacktrace-on-diagnostic mlir-print-unique-ssa-ids
        mlir-print-value-users mlir-timing-display mlir-use-nameloc-as-prefix
        mlir-very-unsafe-disable-verifier-on-parsing debug debug-only
    """,
    "a plug-in is a Python module, which --load-plugin imports": "load-*-plugin",
}


def why_unsupported(name: str, table: Mapping[str, str]) -> str | None:
    """The reason that one of the tables gives for `name`, if it lists it."""
    for reason, patterns in table.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return reason
    return None
