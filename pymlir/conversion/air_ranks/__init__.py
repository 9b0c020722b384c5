"""Programs of several ranks, as one process's program with calls to the runtime."""
