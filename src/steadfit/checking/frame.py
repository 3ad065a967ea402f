"""`steadfit.check`."""

import sys
from typing import Any

import narwhals as nw
import numpy as np

from steadfit.checking.search import search
from steadfit.data.frames import columns_of, is_frame
from steadfit.report.frames import frame_like


def check(frame: Any, *, verbose: bool = False) -> Any:
    """The cells of a table that look wrong beside the rest of their row, worst first.

    Parameters
    ----------
    frame : pandas, Polars or Arrow frame
        Columns of numbers are judged; text and dates help to predict them. It is not changed.
    verbose : bool, default=False
        Print each stage to standard error.

    Returns
    -------
    A frame of the same library, empty if nothing looks wrong, with the columns

    - `row`: the label in a pandas index, or else the position from 0;
    - `column` and `value`;
    - `expected`: the value that would fit;
    - `score`: log₁₀ of the odds that the cell is wrong;
    - `reason`: the likely slip, if one fits.
    """
    if not is_frame(frame):
        raise ValueError(
            f"check needs a pandas, Polars or Arrow frame in memory; got {type(frame).__name__}."
        )
    cells = search(
        columns_of(frame), lambda message: print(message, file=sys.stderr) if verbose else None
    ).cells
    table = nw.from_native(frame, eager_only=True)
    names, index = {str(name): name for name in table.columns}, nw.maybe_get_index(table)
    rows = np.array([cell.row for cell in cells], np.intp)
    columns = {
        "row": rows if index is None else index[rows].to_flat_index(),
        "column": np.fromiter((names[cell.column] for cell in cells), object),
    }
    for name, kind in {"value": float, "expected": float, "score": float, "reason": object}.items():
        columns[name] = np.array([getattr(cell, name) for cell in cells], kind)
    return frame_like(frame, columns)
