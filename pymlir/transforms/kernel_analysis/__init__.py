"""What the passes that tune kernels know: the values of indices, and who accesses which memory."""
