"""Fits that can tell how far off each row would be, had it been left out."""
