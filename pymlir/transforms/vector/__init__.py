"""Patterns that spell vector ops as simpler vector and arith ops, for the lowerings to share."""
