"""Kernels that the user supplies: a function, or the matrix itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, gen_batches

from steadfit.arrays import Floats, Indices
from steadfit.data.checks import numbers
from steadfit.kernels import expanded
from steadfit.svr.kernel_loops import gather
from steadfit.svr.model import Lookup


def row_count(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def matrix_lookup(K: Floats) -> Lookup:
    if K.shape[0] != K.shape[1]:
        raise ValueError(f"Precomputed matrix must be a square matrix; X is {K.shape[0]}x{K.shape[1]}.")
    # Columns of one row set against rows of another would otherwise give a confident, wrong fit.
    some = np.ix_(*2 * [np.arange(0, len(K), len(K) // 200 + 1)])
    if np.abs(K[some] - K[some].T).max() > 1e-3 * np.abs(K[some]).max():
        raise ValueError("The kernel matrix of the training rows must be symmetric.")
    return partial(_gathered, K)


class KernelFunction:
    """`function(A, B)` on whatever kind of rows the user has, called in blocks of at most `budget` bytes."""

    def __init__(self, function: Callable[[Any, Any], Any], X: Any, budget: float) -> None:
        self.function, self.X, self.entries = function, _indexable(X), int(budget / 8)

    def lookup(self) -> Lookup:
        if row_count(self.X) ** 2 <= self.entries:
            return matrix_lookup(self._block(self.X, self.X))
        return lambda rows, columns: self._block(*(_safe_indexing(self.X, k) for k in (rows, columns)))

    def product(self, X: Any, vector: Floats) -> Floats:
        """Like scikit-learn, passes all training rows: the function may rely on it."""
        X, count, height = _indexable(X), row_count(X), max(1, self.entries // row_count(self.X))
        parts = [X] if count <= height else (_safe_indexing(X, rows) for rows in gen_batches(count, height))
        return np.concatenate([self._block(part, self.X) @ vector for part in parts])

    def _block(self, A: Any, B: Any) -> Floats:
        block = self.function(A, B)
        block = numbers("The kernel's result", expanded(block), 2)
        if block.shape != (wanted := (row_count(A), row_count(B))):
            raise ValueError(f"The kernel returned shape {block.shape} for rows that need {wanted}.")
        return np.ascontiguousarray(block, float)


def _indexable(X: Any) -> Any:
    return X.tocsr() if sparse.issparse(X) else X


def _gathered(K: Floats, rows: Indices, columns: Indices) -> Floats:
    out = np.empty((len(rows), len(columns)))
    gather(K, rows, columns, out)
    return out
