"""From a table that was read to the rows and columns that are fitted."""
