"""Reading a whole file as the command line does."""

from steadfit.tables.pieces import TableFiles
from steadfit.tables.table import ReadOptions


def read_table(path, names=None, kinds=None, **options):
    """With every note that a user would be shown."""
    files = TableFiles(str(path), ReadOptions(**options))
    (piece,) = files.pieces(names or files.names, kinds or {})
    table = piece.read()
    table.notes[:0] = files.notes
    return table
