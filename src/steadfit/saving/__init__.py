"""Model files: their format, and the migrations from older ones."""
