"""The caller's arrays, checked."""

from numbers import Real
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.threads import by_blocks

# Squares of larger numbers overflow when they are added up.
LARGEST = 1e150


def refuse_masked(argument: str, given: Any) -> None:
    if isinstance(given, np.ndarray) and type(given) is not np.ndarray and np.ma.is_masked(given):
        raise ValueError(f"{argument} has masked entries; drop or fill those rows first.")


def numbers(argument: str, given: Any, dimensions: int, first_row: int = 0, gaps: bool = False) -> np.ndarray:
    """A real, finite array of the given rank. `gaps` allows NaN. Its type is kept, to save a copy."""
    refuse_masked(argument, given)
    array = np.asarray(given)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument} must be real.")
    if array.dtype.kind in "mM":
        array = np.where(np.isnat(array), np.nan, array.astype(float))
    if array.dtype.kind not in "biuf":
        try:
            array = array.astype(float)
        except ValueError as error:
            raise ValueError(f"{argument} must hold numbers: {error}") from None
    if array.ndim != dimensions:
        raise ValueError(f"{argument} must have {dimensions} dimension(s); its shape is {array.shape}.")
    if array.dtype.kind == "f" and array.size:
        _check_finite(argument, array, first_row, gaps)
    return array


def is_sparse(given: Any) -> bool:
    return hasattr(given, "tocsr")


def is_dask(given: Any) -> bool:
    # xarray has Dask's protocol even in memory, but no partitions.
    return hasattr(type(given), "__dask_graph__") and hasattr(type(given), "to_delayed")


def matrix(given: Any, first_row: int = 0, gaps: bool = False) -> Any:
    """X as `numbers` gives it or, if it is sparse, as tidy float64 CSR that may share the caller's memory."""
    if not is_sparse(given):
        return numbers("X", given, 2, first_row, gaps)
    from scipy.sparse import csr_array

    if given.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must be real.")
    if given.ndim != 2:
        raise ValueError(f"X must have 2 dimension(s); its shape is {given.shape}.")
    X = csr_array(given, dtype=float)
    X.check_format()  # Compiled loops trust the indices.
    if not (X.has_canonical_format and X.data.flags.carray and X.indices.flags.carray):
        X = X.copy()
        X.sum_duplicates()
    if X.nnz:
        _check_finite("X", X.data, first_row, gaps, X.indptr)
    return X


def _check_finite(
    argument: str, array: np.ndarray, first_row: int, gaps: bool, row_starts: np.ndarray | None = None
) -> None:
    if array.flags.forc and _summed_squares(array) < min(1e300, float(np.finfo(array.dtype).max)):
        return
    if gaps:
        array = np.where(np.isnan(array), 0.0, array)
    extreme = float(np.abs([array.min(), array.max()]).max())
    if extreme <= LARGEST:
        return
    row = np.argwhere(~(np.abs(array, dtype=float) <= LARGEST))[0][0]
    if row_starts is not None:
        row = row_starts.searchsorted(row, "right") - 1
    found = (
        "NaN" if np.isnan(extreme) else "infinity" if np.isinf(extreme) else f"a value beyond ±{LARGEST:g}"
    )
    raise ValueError(
        f"{argument} contains {found} (first in row {first_row + row}, counting from 0); "
        "drop or mend such rows."
    )


def _summed_squares(array: np.ndarray) -> float:
    """One quick sweep, which is finite only if every cell is finite and of moderate size."""
    flat, step = array.ravel("K"), 2**19
    with np.errstate(all="ignore"):
        parts = by_blocks(lambda some: np.einsum("i,i", flat[some], flat[some]), (len(flat), 1), step)
        return float(np.einsum("i,i", flat, flat) if len(flat) <= 4 * step else sum(parts))


def targets_and_weights(y: Any, sample_weight: Any, count: int) -> tuple[Floats, Floats]:
    """For a whole table, which must have some weight."""
    y, weights = checked_vectors(y, sample_weight, count)
    if not count:
        raise ValueError("X has no rows.")
    if sample_weight is not None and not weights.any():
        raise ValueError("sample_weight must not be all zero.")
    return y, weights


def checked_vectors(y: Any, sample_weight: Any, count: int, advice: str = "") -> tuple[Floats, Floats]:
    """y and the weights of `count` rows. The `advice` is for lengths that differ."""
    y = numbers("y", y, 1).astype(float, copy=False)
    if len(y) != count:
        raise ValueError(f"X has {count} rows but y has {len(y)}{advice}.")
    if sample_weight is None:
        return y, np.ones(count)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(count, sample_weight)
    weights = numbers("sample_weight", sample_weight, 1).astype(float)
    if len(weights) != count:
        raise ValueError(f"X has {count} rows but sample_weight has {len(weights)}{advice}.")
    if weights.min(initial=0) < 0:
        raise ValueError("sample_weight must not be negative.")
    return y, weights


def are_whole(values: Floats) -> bool:
    return bool((np.abs(values - values.round()) <= 1e-9 * np.abs(values)).all())
