"""Passes that call a back end. The pass `a-b` is the module `a_b`."""
