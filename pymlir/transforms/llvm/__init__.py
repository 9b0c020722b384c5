"""Passes on the llvm dialect."""

PASSES = {
    "llvm-hoist-allocas": "hoist_allocas",
    "llvm-request-c-wrappers": "request_c_wrappers",
    "llvm-require-lowered": "require_lowered",
}
