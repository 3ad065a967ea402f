"""In wide sparse rows, the far targets that a column of their own explains."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import bdtrc

from steadfit.arrays import Floats, Mask

# Misses agree if they lie within this share of their mean.
AGREEMENT = 0.25
# The chance that an error is cleared because others fell in one of its columns.
FALSE_CLEARING = 0.02


def borne_out(matrix: Any, errors: Floats, doubted: Mask) -> Mask:
    """The doubted rows that are most of some column's rows and miss alike, which errors seldom would.

    A fit that lacks them all has nothing to predict them by, however real their level is.
    """
    rows, sizes = np.flatnonzero(doubted), np.bincount(matrix.indices, matrix.data != 0, matrix.shape[1])
    cells = sparse.coo_array(matrix[rows])
    cells.eliminate_zeros()
    columns, misses = cells.col, errors[rows][cells.row]
    means = np.bincount(columns, misses)[columns] / np.bincount(columns)[columns]
    agree = np.abs(misses - means) < AGREEMENT * np.abs(means)
    alike, sizes = np.bincount(columns, agree)[columns], sizes[columns]
    # That so many of the column's other rows are wrong too, in any one of the row's columns.
    chance = bdtrc(alike - 2, sizes.astype(int) - 1, doubted.mean()) * np.bincount(cells.row)[cells.row]
    found = np.zeros_like(doubted)
    found[rows[cells.row[agree & (2 * alike > sizes) & (chance < FALSE_CLEARING)]]] = True
    return found
