"""Rows and their storage: dense, sparse, frames and partitions."""
