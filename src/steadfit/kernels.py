"""Kernel functions, evaluated a block at a time on dense or SciPy sparse rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from steadfit.arrays import Floats, column_medians

KERNELS = ("rbf", "laplacian", "linear", "poly", "sigmoid")

Matrix = Any  # a two-dimensional NumPy array or a CSR matrix

# Beyond this squared distance from the centre, |a|² + |b|² − 2a·b keeps under ten digits.
_FAR = 1e5
# Sparse blocks fuller than this are multiplied faster by BLAS, and expand at most 16 times.
_FULL = 1 / 16


@dataclass(frozen=True, eq=False)
class Kernel:
    """k(a, b), with `gamma` a number or one number for each column.

    rbf: exp(−Σ γ(a − b)²); laplacian: exp(−Σ γ|a − b|); linear: a·b;
    poly: (Σ γab + coef0)^degree; sigmoid: tanh(Σ γab + coef0).

    `block` does everything at once. For many blocks of the same rows, take `centre` and the factors
    once, then call `of_factors` on slices of them.
    """

    name: str = "rbf"
    gamma: float | Floats = 1.0
    degree: int = 3
    coef0: float = 0.0

    def __post_init__(self) -> None:
        if self.name not in KERNELS:
            raise ValueError(f"kernel must be one of {', '.join(KERNELS)}; got {self.name!r}.")
        if not np.all(np.isfinite(self.gamma) & (np.asarray(self.gamma) >= 0)):
            raise ValueError(f"gamma must be finite and not negative; got {self.gamma!r}.")

    @property
    def stationary(self) -> bool:
        """Whether k is the exponential of a distance, which no shift of the rows changes."""
        return self.name in ("rbf", "laplacian")

    def block(self, A: Matrix, B: Matrix) -> Floats:
        """The dense matrix of k(a, b), with a row for each row of A."""
        centre = self.centre(B)
        return self.of_factors(self.left_factor(A, centre), self.right_factor(self.left_factor(B, centre)))

    def diagonal(self, X: Matrix) -> Floats:
        """k(x, x) for each row."""
        if self.stationary:
            return np.ones(X.shape[0])
        return self._of_products(_squared_norms(self.left_factor(X, self.centre(X))))

    def centre(self, X: Matrix) -> Floats:
        """The point to measure from, so that offsets in X cost no precision."""
        return central_row(X) if self.stationary and X.shape[0] else np.zeros(X.shape[1])

    def left_factor(self, X: Matrix, centre: Floats) -> Matrix:
        """The rows, centred and scaled. For rbf, two more columns put the norms inside the matrix product."""
        stretch = {"linear": 1.0, "laplacian": self.gamma, "rbf": np.sqrt(2 * self.gamma)}
        Z = shifted(X, centre, stretch.get(self.name, np.sqrt(self.gamma)))
        if self.name != "rbf":
            return Z
        ends = np.ones((Z.shape[0], 2))
        ends[:, 1] = -0.5 * _finite(_squared_norms(Z))
        return (
            sparse.hstack([Z, sparse.csr_array(ends)], "csr") if sparse.issparse(Z) else np.hstack([Z, ends])
        )

    def right_factor(self, left: Matrix) -> Matrix:
        """The same rows as the other operand: for rbf, the last two columns change places."""
        if self.name != "rbf":
            return left
        stack = partial(sparse.hstack, format="csr") if sparse.issparse(left) else np.hstack
        return stack([left[:, :-2], left[:, -2:][:, ::-1]])

    def of_factors(self, left: Matrix, right: Matrix) -> Floats:
        """The dense block of kernel values."""
        if not (left.shape[0] and right.shape[0]):
            return np.empty((left.shape[0], right.shape[0]))
        if sparse.issparse(left) or sparse.issparse(right):
            left, right = _same_storage(left, right)
        if self.name == "laplacian":
            arguments = _city_block(left, right)
            return np.exp(np.negative(arguments, out=arguments), out=arguments)
        with np.errstate(over="ignore", invalid="ignore"):  # `_of_products` reports overflow
            arguments = expanded(left @ right.T)
        if self.name != "rbf":
            return self._of_products(arguments)
        _redo_far_pairs(left, right, arguments)
        return np.exp(arguments, out=arguments)

    def _of_products(self, arguments: Floats) -> Floats:
        """Kernel values from inner products, in place."""
        if self.name != "linear":
            arguments += self.coef0
        if self.name == "sigmoid":
            np.tanh(arguments, out=arguments)
        elif self.name == "poly":
            _raise_to(arguments, self.degree)
        return _finite(arguments)


def scale_gamma(X: Matrix, weights: Floats) -> float:
    """scikit-learn's `gamma="scale"`, 1 / (columns × variance of all cells), with rows weighted."""
    share = weights / weights.sum()
    width = X.shape[1]
    origin = X[0, 0]  # a constant X then has a variance of exactly 0
    if sparse.issparse(X):
        stored = np.diff(X.indptr)
        cells = np.append(X.data, 0.0) - origin
        mass = np.append(np.repeat(share, stored), share @ (width - stored)) / width
        cells -= mass @ cells
        variance = (mass * cells) @ cells
    else:
        cells = X - origin
        cells -= share @ cells.mean(axis=1)
        variance = share @ _squared_norms(cells) / width
    return float(1 / (width * _finite(variance))) if variance else 1.0


def central_row(X: Matrix) -> Floats:
    """Column medians of about a hundred evenly spaced rows; 0 in any column that is mostly 0."""
    return column_medians(X[:: max(1, X.shape[0] // 100)])


def shifted(X: Matrix, centre: Floats, stretch: Any = 1.0) -> Matrix:
    """A new (X − centre)·stretch. Sparse X fills in only where the centre is not 0."""
    if not sparse.issparse(X):
        return (X - centre) * stretch
    Z = sparse.csr_array(X) - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
    Z.data *= np.broadcast_to(stretch, X.shape[1])[Z.indices]
    return Z


def is_plain_product(left: Matrix, right: Matrix) -> bool:
    """Whether these RBF factors may be expanded block by block and multiplied, losing no distance."""
    near = _column(left, -1).min(initial=0) >= -_FAR or _column(right, -2).min(initial=0) >= -_FAR
    return bool(near) and _is_full(left) and _is_full(right)


def expanded(block: Matrix) -> Floats:
    return block.toarray() if sparse.issparse(block) else block


def _is_full(block: Matrix) -> bool:
    return block.size >= _FULL * block.shape[0] * block.shape[1]


def _column(block: Matrix, index: int) -> Floats:
    return block[:, [index]].toarray()[:, 0] if sparse.issparse(block) else block[:, index]


def _finite(values: Any) -> Any:
    if not np.isfinite(values).all():
        raise ValueError(
            "The kernel overflows: its values are not finite. Rescale X, or lower gamma or degree."
        )
    return values


def _squared_norms(Z: Matrix) -> Floats:
    with np.errstate(over="ignore"):
        return Z.multiply(Z).sum(axis=1) if sparse.issparse(Z) else np.einsum("ij,ij->i", Z, Z)


def _raise_to(values: Floats, degree: int) -> None:
    """In place, by repeated squaring: `np.power` takes ten times as long."""
    base = values.copy()
    values.fill(1)
    with np.errstate(over="ignore", invalid="ignore"):
        for bit in f"{degree:b}":
            values *= values
            if bit == "1":
                values *= base


def _same_storage(left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
    """Both blocks dense if that expands neither by much, or else both sparse."""
    if _is_full(left) and _is_full(right):
        return expanded(left), expanded(right)
    return sparse.csr_array(left), sparse.csr_array(right)


def _city_block(left: Matrix, right: Matrix) -> Floats:
    if not sparse.issparse(left):
        from scipy.spatial.distance import cdist

        return cdist(left, right, "cityblock")
    # The sum of the two norms, corrected in the columns that both rows use.
    distances = abs(left).sum(axis=1)[:, None] + abs(right).sum(axis=1)
    by_column = right.tocsc()
    for row, start, stop in zip(distances, left.indptr, left.indptr[1:], strict=False):
        shared = by_column[:, left.indices[start:stop]]
        a, b = np.repeat(left.data[start:stop], np.diff(shared.indptr)), shared.data
        row -= np.bincount(shared.indices, abs(a) + abs(b) - abs(a - b), len(row))
    return distances


def _redo_far_pairs(left: Matrix, right: Matrix, exponents: Floats) -> None:
    """Subtracts directly where two rows lie near each other and far from the centre."""
    norms = -_column(left, -1)
    if norms.max() <= _FAR:
        return
    for row in np.flatnonzero(norms > _FAR):
        near = np.flatnonzero(exponents[row] > -750 - 1e-13 * norms[row])
        if near.size:
            exponents[row, near] = -0.5 * _squared_norms(
                (right[near] - left[np.full(near.size, row)])[:, :-2]
            )
