"""Front ends: other languages to MLIR."""
