"""Passes on structured control flow."""

PASSES: dict[str, str] = {}
