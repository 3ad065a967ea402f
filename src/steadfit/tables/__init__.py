"""Reading tables from files."""

from steadfit.tables.options import ReadOptions
from steadfit.tables.sources import open_table, read_table
from steadfit.tables.table import Fault, Headed, OpenTable, Table

__all__ = ["Fault", "Headed", "OpenTable", "ReadOptions", "Table", "open_table", "read_table"]
