"""Passes on the llvm dialect."""

PASSES = {
    "llvm-hoist-allocas": "hoist_allocas",
    "llvm-require-lowered": "require_lowered",
}
