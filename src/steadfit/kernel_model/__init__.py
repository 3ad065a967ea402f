"""The kernel model: its columns, the search for its widths and shapes, and its fit."""
