"""Passes that call a back end."""
