"""A Gaussian model of the predictors, from which a missing cell gets its expected value given its row.

With precision matrix P, the missing cells m of a standardised row z have mean −P[m,m]⁻¹·P[m,o]·z[o] and
covariance P[m,m]⁻¹. Filling with that mean leaves a linear model's slopes unbiased (regression calibration).
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.linalg import symmetrised
from steadfit.terms.resistant import sound_range

MOST_ROUNDS = 30
# A cell this many standard deviations from what its row leads one to expect lowers the row's weight.
SURPRISE = 4.5
CHUNK = 2**17
MOST_SWEPT = 12


@dataclass(frozen=True, eq=False)
class Joint:
    columns: Indices
    """Those that are modelled. All arrays here, and all cells given, have only these."""
    low: Floats
    high: Floats
    """The range of the sound cells. Cells are moved into it before they fill others, and so are fills."""
    means: Floats
    scales: Floats
    precision: Floats
    missing: Floats
    """The share of each column that was missing."""
    rows: int
    """How many it was learnt from."""

    @classmethod
    def learn(cls, columns: Indices, cells: Floats, weights: Floats) -> "Joint":
        """By EM, from the covariances of pairs. Far cells count as missing, and surprising rows for less."""
        count, width = cells.shape
        low, high = np.nan_to_num(sound_range(np.sort(cells, axis=0)))
        known = (cells >= low) & (cells <= high)
        weights = weights / weights.mean()
        present = np.maximum(weights @ known, 1e-9)
        centres = weights @ np.where(known, cells, 0.0) / present
        Z = np.where(known & (high > low), cells - centres, 0.0)
        scales = np.where(high > low, np.sqrt(weights @ (Z * Z) / present), 1.0)
        Z /= scales
        pairs = (Z.T * weights) @ Z / np.maximum((known.T * weights) @ known, 1.0)
        sizes, axes = np.linalg.eigh(pairs)
        # Pairs need not fit together. A negative variance shows the size of their error.
        covariance = (axes * np.maximum(sizes, -sizes[0])) @ axes.T
        # A prior of this many uncorrelated rows, which matters only when columns are many.
        prior = (0.5 + width * min(width / count, 1.0) / 4) / count
        measured = (known & (cells > low) & (cells < high)).any(axis=0)  # A rare 1 among 0s is no surprise.
        holes, mean = list(_by_count(~known)), np.zeros(width)
        precision = _inverse(covariance, prior)
        for _ in range(MOST_ROUNDS):
            rows = (Z - mean) * known
            unexplained = _complete(rows, holes, precision, weights)
            surprise = np.abs(rows @ (precision * measured / np.sqrt(precision.diagonal()))).max(axis=1)
            trust = weights * (SURPRISE / np.maximum(surprise, SURPRISE)) ** 4
            shift = trust @ rows / trust.sum()
            before, mean = covariance, mean + shift
            covariance = (rows.T * trust) @ rows / trust.sum() - np.outer(shift, shift)
            covariance += unexplained / count
            # The change in units of the covariance itself, against its sampling error.
            change = precision @ (covariance - before)
            precision = _inverse(covariance, prior)
            if np.sum(change * change.T) < 0.1 * width**2 / count:
                break
        missing = np.isnan(cells).mean(axis=0)
        return cls(columns, low, high, centres + scales * mean, scales, precision, missing, count)

    def standardised(self, cells: Floats) -> Floats:
        return (cells.clip(self.low, self.high) - self.means) / self.scales

    def expected(self, cells: Floats) -> Floats:
        """The rows within the sound range, with each NaN filled."""
        holes = np.isnan(cells)
        rows = np.where(holes, 0.0, self.standardised(cells))
        _complete(rows, _by_count(holes), self.precision)
        return (self.means + self.scales * rows).clip(self.low, self.high)

    def regression(self, hole: int, other_holes: list[int]) -> tuple[float, Floats]:
        """The constant and slopes by which cells within the sound range give this one's expected value."""
        holes = [hole, *(each for each in other_holes if each != hole)]
        slopes = -np.linalg.solve(self.precision[np.ix_(holes, holes)], self.precision[holes])[0]
        slopes *= self.scales[hole] / self.scales
        slopes[holes] = 0.0
        return self.means[hole] - slopes @ self.means, slopes

    def variances(self, holes: Mask, slopes: Floats) -> Floats:
        """Of Σ slope·cell over each row's holes, given the rest of the row."""
        found = np.zeros(len(holes))
        for some, at in _by_count(holes):
            steps = slopes[some[:, None], at] * self.scales[at]
            found[some] = np.einsum("ri,rij,rj->r", steps, _covariances(self.precision, at), steps)
        return found


def _inverse(covariance: Floats, prior: float) -> Floats:
    return symmetrised(np.linalg.inv(covariance + prior * np.eye(len(covariance))) * (1 + prior))


def _by_count(holes: Mask) -> Iterator[tuple[Indices, Indices]]:
    """Rows with equally many holes, whose systems are solved together, and the columns of those holes."""
    counts = np.count_nonzero(holes, axis=1)
    for count in np.unique(counts[counts > 0]).tolist():
        rows = np.flatnonzero(counts == count)
        for some in np.array_split(rows, 1 + len(rows) * count**2 // CHUNK):
            yield some, holes[some].nonzero()[1].reshape(-1, count)


def _covariances(precision: Floats, at: Indices) -> Floats:
    """P[m,m]⁻¹ for each row of `at`."""
    if at.shape[1] > MOST_SWEPT:
        return np.asarray(np.linalg.inv(precision[at[:, :, None], at[:, None, :]]), float)
    # Gauss-Jordan elimination on all rows at once: a call of LAPACK costs more than so small a task.
    systems = precision[at.T[:, None], at.T[None]]
    for pivot in range(len(systems)):
        column, size = systems[:, pivot].copy(), systems[pivot, pivot].copy()
        systems[:, pivot], systems[pivot, pivot], column[pivot] = 0.0, 1.0, 0.0
        systems[pivot] /= size
        systems -= column[:, None] * systems[pivot]
    return systems.transpose(2, 0, 1)


def _complete(
    rows: Floats, holes: Iterable[tuple], precision: Floats, weights: Floats | None = None
) -> Floats:
    """Replaces the zeros in the holes by their means. With weights, returns the sum of their covariances."""
    scores, total = rows @ precision, np.zeros(precision.size)
    for some, at in holes:
        covariances = _covariances(precision, at)
        rows[some[:, None], at] = -np.einsum("rij,rj->ri", covariances, scores[some[:, None], at])
        if weights is not None:
            places = at[:, :, None] * len(precision) + at[:, None, :]
            total += np.bincount(places.ravel(), (covariances.T * weights[some]).T.ravel(), len(total))
    return total.reshape(precision.shape)
