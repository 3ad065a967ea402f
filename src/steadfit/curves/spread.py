"""The variance function of a curve's noise, chosen by likelihood from a short list.

The model is Gaussian noise whose SD follows the fitted value, mixed with a few gross errors. An assay plate
has too few wells for the free trends of `tuning.scale`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steadfit.arrays import SD_PER_MEDIAN, Floats, Indices, Mask
from steadfit.curves.problem import CurveProblem

# The share of rows that are expected to be wrong, and then to lie anywhere in the curve's range.
WRONG_SHARE = 0.02
# The candidates: the three `parts` of a `Spread`, and a handicap, which is minus the log prior odds against
# constant variance. Constant and wholly proportional noise are the commonest.
KINDS = np.array(
    [
        [0, 0, 0, 0],
        [3, 0, 0, 4],
        [10, 0, 0, 3],
        [30, 0, 0, 2.5],
        [100, 0, 0, 1.5],
        [1e3, 0, 0, 1.5],
        [1e5, 0, 0, 2.5],
        [0, 3, 0, 4.5],
        [0, 8, 0, 4.5],
        [0, 0, 4, 4.5],
        [0, 0, 15, 3.5],
    ]
)
PARTS, HANDICAPS = KINDS[:, :3], KINDS[:, 3]
# The handicap of a separate SD for each level of the category: this, plus 1 for each level.
LEVELS_HANDICAP = 1.0
# A level's log SD is shrunk towards the mean of all, by a prior worth so many rows.
PRIOR_ROWS = 2.0


class Spread(NamedTuple):
    """The noise's SD along the curve, in units of its constant component."""

    parts: Floats = PARTS[0]
    """The largest SDs of three more components, which add as variances. One is in proportion to the curve.
    One peaks halfway up, as from errors in the dose. One falls as the curve rises, as in a percentage of
    inhibition."""
    low: float = 0.0
    high: float = 1.0
    by_level: Floats | None = None
    """A factor for each level of the category."""

    @property
    def follows_curve(self) -> bool:
        return bool(self.parts.any())

    @property
    def varies(self) -> bool:
        return self.follows_curve or self.by_level is not None

    def along(self, fitted: Floats) -> Floats:
        heights = np.minimum(np.maximum((fitted - self.low) / (self.high - self.low or 1.0), 0.0), 1.0)
        shapes = fitted / (max(-self.low, self.high) or 1.0), 4 * heights * (1 - heights), 1 - heights
        return np.sqrt(1 + self.parts**2 @ np.square(shapes))

    def at(self, fitted: Floats, level: Indices) -> Floats:
        return self.along(fitted) * (1.0 if self.by_level is None else self.by_level[level])


class Candidates(NamedTuple):
    """An entry for each kind of noise; with a category, another for each with a size by level."""

    costs: Floats
    """Minus the log-likelihood, with the handicap."""
    sound: Mask
    sizes: Floats
    low: float
    high: float

    def spread(self, at: int) -> Spread:
        by_level, kind = divmod(at, len(HANDICAPS))
        sizes = self.sizes[at] / np.median(self.sizes[at]) if by_level else None
        return Spread(PARTS[kind], self.low, self.high, sizes)


@dataclass(frozen=True)
class Mixture:
    problem: CurveProblem

    @cached_property
    def noisy(self) -> Mask:
        """All but the rows at a value such as 0 or 100%, which say nothing of the noise in the others."""
        y, ordered = self.problem.y, np.sort(self.problem.y)
        ties = ordered.searchsorted(y, "right") - ordered.searchsorted(y)
        tied = ties >= np.where((y == ordered[0]) | (y == ordered[-1]), 3, max(len(y) / 5, 3))
        tied |= (y == 0) & (ordered[0] == 0)
        return ~tied | tied.all()

    @cached_property
    def _members(self) -> Floats | None:
        """A 0/1 column for each level, or None unless every level has rows enough for an SD of its own."""
        layout = self.problem.layout
        if layout.levels == 1:
            return None
        members = 1.0 * ((self.problem.level[:, None] == np.arange(layout.levels)) & self.noisy[:, None])
        return members if members.sum(axis=0).min() >= len(layout.logged) / layout.levels + 4 else None

    def candidates(self, fitted: Floats, inflation: Floats | float, real: Mask) -> Candidates:
        """`inflation` is as in `WeightedFit`. The `real` rows are known to be no errors."""
        problem, noisy, low, high = self.problem, self.noisy, float(fitted.min()), float(fitted.max())
        precisions = problem.weights / Spread(PARTS, low, high).along(fitted) ** 2
        squares = precisions * ((problem.y - fitted) ** 2 / inflation)
        least = 1e-24 * (precisions @ problem.y**2)[:, None] + 1e-300
        variances = _typical(squares[:, noisy]) + least
        errors = WRONG_SHARE / (high - low + 10 * np.sqrt(variances[0] / problem.weights.mean()))
        errors, heights = errors * ~real + 1e-300, np.sqrt(precisions / (2 * np.pi))
        # Noise that is larger than the curve does not come from the curve.
        relative = PARTS @ (1 / (np.array([max(-low, high), high - low, high - low]) + 1e-150))

        def by_em(variances: Floats, members: Floats, level: Any, handicap: float) -> tuple[Any, ...]:
            for _ in range(3):
                each = variances[:, level]
                densities = np.exp(squares / (-2 * each)) * heights / np.sqrt(each)
                beliefs = np.maximum(densities / (densities + errors), real)
                counts = beliefs @ members + 1e-300
                variances = (beliefs * squares) @ members / counts + least
                if members.shape[1] > 1:
                    logs = np.log(variances)
                    variances *= np.exp((logs.mean(axis=1)[:, None] - logs) / (1 + counts / PRIOR_ROWS))
            costs, sizes = HANDICAPS + handicap - np.log(densities + errors) @ noisy, np.sqrt(variances)
            return np.where(sizes.min(axis=1) * relative > 1, np.inf, costs), beliefs > 0.5, sizes

        costs, sound, sizes = by_em(variances, noisy[:, None].astype(float), slice(None), 0.0)
        if (members := self._members) is not None:
            variances = np.hstack([_typical(squares[:, own > 0]) for own in members.T]) + least
            more = by_em(variances, members, problem.level, LEVELS_HANDICAP + members.shape[1])
            costs, sound = np.append(costs, more[0]), np.vstack([sound, more[1]])
            sizes = np.tile(more[2], (2, 1))
        return Candidates(costs, sound, sizes, low, high)


def _typical(squares: Floats) -> Floats:
    return SD_PER_MEDIAN**2 * np.sort(squares)[:, squares.shape[1] // 2, None]
