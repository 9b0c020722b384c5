"""Loading and launching compiled code."""
