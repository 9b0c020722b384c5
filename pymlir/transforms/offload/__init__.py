"""Which work of the host's functions runs on the GPU."""

PASSES = {"gpu-place-ops": "placement"}
