"""The protocols that solvers ask for. They are defined beside `Rows`, which they both need."""

from steadfit.data.rows import Design, Result, Source, total

__all__ = ["Design", "Result", "Source", "total"]
