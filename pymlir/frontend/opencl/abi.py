"""The indices that follow a kernel's own arguments, counted in their order."""

LAUNCH_ARGUMENTS = 4
"""The global offsets in x, y and z, and the number of dimensions."""
UNEVEN_ARGUMENTS = 9
"""Only where groups may be uneven. For each axis: the groups before this launch's, the global
size, and the enqueued local size."""
IMAGE_ARGUMENTS = 5
"""For each image: its width, height and depth, its channel order and its channel type."""
USUAL_OFFSETS = 1 << 40
"""Code for the usual call counts on global offsets below this."""
