"""What the passes into and out of AIR share."""
