"""Passes on AIR, and what its lowerings share."""

PASSES = {
    "air-dependency": "dependency",
    "air-dependency-canonicalize": "dependency_canonicalize",
    "air-dma-to-channel": "dma_to_channel",
    "air-insert-launch-around-herd": "insert_launch_around_herd",
    "air-linalg-codegen": "linalg_codegen",
    "air-rank-to-launch": "rank_to_launch",
    "air-tile-linalg": "tile_linalg",
}
