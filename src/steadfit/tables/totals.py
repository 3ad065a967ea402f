"""A last row of totals, which is no observation."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from steadfit.tables.table import Table

FEWEST_ROWS_ABOVE = 4
# In the last piece of a file, a row that is under so many times the others in every column is not their sum.
LEAST_RATIO = 2
# Below this many rows, a piece tells too little about the rest of its file.
TELLING_ROWS = 20
_TOTAL = re.compile(r"(grand |sub)?totals?|totale?|sum|summe|gesamt|mean", re.I)


def without_totals(table: Table, earlier: Sequence[Callable[[], Table]] = ()) -> Table:
    """Drop a last row that says Total, or whose numbers are the sums of those above.

    `earlier` reads the other pieces of the same file, which is done only if the row may be such a one.
    """
    if not len(table):
        return table
    above, last = table.take(slice(-1)), {name: column[-1] for name, column in table.columns.items()}
    kinds = {name: column.dtype.kind for name, column in table.columns.items()}
    labels = [name for name in last if kinds[name] == "O" and _TOTAL.fullmatch(last[name] or "")]
    labels = [name for name in labels if last[name] not in above.columns[name]]
    numbers = [name for name in last if kinds[name] == "f" and not np.isnan(last[name])]
    cells = np.array([last[name] for name in numbers])
    if earlier and len(table) >= TELLING_ROWS:
        largest = np.array([np.fmax.reduce(np.abs(above.columns[name]), initial=0.0) for name in numbers])
        if labels:
            earlier = ()
        elif not (np.abs(cells) > LEAST_RATIO * largest).any():
            return table
    count, sums = 0, np.zeros(len(numbers))
    for part in chain([above], (read() for read in earlier)):
        count += len(part)
        sums += [np.nansum(part.columns[name]) for name in numbers]
        labels = [name for name in labels if last[name] not in part.columns[name]]
    summed = cells.any() and np.allclose(cells, sums, rtol=1e-4, atol=0)
    if count < FEWEST_ROWS_ABOVE or not (labels or summed):
        return table
    note = f"Not read, being a row of totals: line {table.lines[-1]}."
    return replace(above, notes=[*table.notes, note])
