"""Passes that know no dialect."""

PASSES = {
    "canonicalize": "canonicalize",
    "cse": "cse",
    "inline": "inline",
    "loop-invariant-code-motion": "loop_invariant_code_motion",
    "mem2reg": "mem2reg",
    "remove-dead-values": "remove_dead_values",
    "sccp": "sccp",
    "strip-debuginfo": "strip_debuginfo",
    "symbol-dce": "symbol_dce",
    "view-op-graph": "view_op_graph",
}
