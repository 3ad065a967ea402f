"""The same rows in each kind of storage."""

import numpy as np
from scipy import sparse

from steadfit.data.cluster import Runner, later
from steadfit.data.dense import DenseDesign
from steadfit.data.partitioned import Partitioned, Partitions
from steadfit.data.rows import Rows
from steadfit.data.sparse import SparseDesign
from steadfit.solvers.problem import Problem

STORAGES = ["dense", "sparse", "partitioned"]


def stored(X, y, weights=None, storage="dense", **fields):
    centre, weights = np.zeros(X.shape[1]), np.ones(len(y)) if weights is None else weights
    if storage == "sparse":
        return Rows(SparseDesign.of(sparse.csr_array(X), centre, True), y, weights, **fields)
    rows = Rows(DenseDesign.of(X, centre, True), y, weights, **fields)
    if storage == "dense":
        return rows
    pieces = np.array_split(np.arange(len(y)), 3)
    partitions = Partitions([later(piece.copy) for piece in pieces], list(map(len, pieces)), Runner())
    return Partitioned(
        partitions,
        lambda part, some, first: rows.take(part[some]),
        rows.weight,
        rows.take(pieces[0]),
        pieces[0],
    )


def posed(rows, loss, alpha=0.0, **settings):
    return Problem(rows, loss, alpha * rows.weight, np.append(0.0, np.ones(rows.shape[1] - 1)), **settings)
