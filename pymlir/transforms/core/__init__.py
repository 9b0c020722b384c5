"""Passes that know no dialect."""

PASSES = {
    "canonicalize": "canonicalize",
    "control-flow-sink": "control_flow_sink",
    "cse": "cse",
    "duplicate-function-elimination": "duplicate_functions",
    "inline": "inline",
    "loop-invariant-code-motion": "loop_invariant_code_motion",
    "mem2reg": "mem2reg",
    "print-ir": "printing",
    "print-op-stats": "printing",
    "remove-dead-values": "remove_dead_values",
    "sccp": "sccp",
    "strip-debuginfo": "strip_debuginfo",
    "symbol-dce": "symbol_dce",
    "symbol-privatize": "symbol_privatize",
    "view-op-graph": "view_op_graph",
}
