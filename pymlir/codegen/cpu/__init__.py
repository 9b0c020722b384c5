"""The CPU back end: kernels become loops over work-items, and modules become machine code."""
