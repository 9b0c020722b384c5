"""Passes within a level. The pass `a-b` is the module `a_b`."""
