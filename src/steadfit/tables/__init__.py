"""Tables in, model files in and out."""

from steadfit.tables.options import ReadOptions
from steadfit.tables.sources import open_table, read_table
from steadfit.tables.table import Fault, OpenTable, Table

__all__ = ["Fault", "OpenTable", "ReadOptions", "Table", "open_table", "read_table"]
