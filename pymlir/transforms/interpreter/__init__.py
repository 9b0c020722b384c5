"""Runs scripts of the transform dialect. Each op calls the function that a pass would."""

PASSES = {
    "test-transform-dialect-erase-schedule": "passes",
    "transform-interpreter": "passes",
    "transform-preload-library": "passes",
}
