"""From the llvm dialect to machine code, and each back end's passes."""

PASSES = {
    "convert-gpu-to-xevm": "xevm",
    "cpu-add-entries": "cpu.entries",
    "cpu-call-launchers": "cpu.launches",
    "cpu-check-bounds": "cpu.bounds",
    "cpu-convert-to-llvm": "cpu.lowering",
    "cpu-expand-ops": "cpu.lowering",
    "cpu-lower-device-memory": "cpu.device_memory",
    "cpu-lower-failures": "cpu.failures",
    "cpu-remove-memory-spaces": "cpu.spaces",
    "cpu-rename-library-symbols": "cpu.symbols",
    "cpu-share-variables": "cpu.symbols",
    "gpu-fit-launches": "passes.kernel_modules",
    "gpu-internalize": "passes.kernel_modules",
    "gpu-merge-modules": "passes.kernel_modules",
    "gpu-module-to-binary": "passes.gpu_module_to_binary",
    "gpu-set-target": "passes.kernel_modules",
    "gpu-work-groups": "passes.gpu_work_groups",
    "nvvm-attach-target": "passes.nvvm_attach_target",
    "rocdl-attach-target": "passes.rocdl_attach_target",
    "xevm-attach-target": "passes.xevm_attach_target",
}
