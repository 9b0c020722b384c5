"""Passes from one dialect to another. The pass `a-b` is the module `a_b`."""
