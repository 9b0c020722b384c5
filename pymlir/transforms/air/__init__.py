"""Passes on AIR, and what its lowerings share."""

PASSES = {
    "air-insert-launch-around-herd": "insert_launch_around_herd",
    "air-tile-linalg": "tile_linalg",
}
