"""Finding wrong cells in a whole table, with no target."""
