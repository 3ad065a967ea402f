"""Two tests of a fitted curve: whether there is any curve, and whether the form describes it."""

import numpy as np
from scipy.special import chdtrc, fdtrc

from steadfit.arrays import Floats, Indices
from steadfit.curves.descent import triangulate
from steadfit.curves.weighted import WeightedFit

FLAT, MISFIT = 0.01, 0.001
# On very many rows the test would find a misfit that is lost in the noise.
LEAST_MISFIT = 1.05
# On few rows the test has little power. So the larger the share that a curve explains, the laxer its level.
EXPLAINED, LEVELS = np.array([[0.0], [0.6], [0.95]]), np.array([[FLAT], [0.05], [1.0]])
MOST_STRETCHES = 12


def flat_levels(fit: WeightedFit) -> tuple[int, ...]:
    """The levels of the category whose curve is not clearly better than a constant."""
    level, y, layout = fit.problem.level, fit.problem.y, fit.problem.layout
    means = np.bincount(level, fit.weights * y) / (np.bincount(level, fit.weights) + 1e-300)
    totals = np.bincount(level, fit.weights * (y - means[level]) ** 2)
    gains = np.maximum(totals - np.bincount(level, fit.residuals**2 * fit.used) - fit.rounding, 0.0)
    spent = max(len(layout.form.parameters) - 1, 1)
    chances = fdtrc(spent, max(fit.freedom, 1), gains / spent / (fit.variance + fit.rounding))
    return tuple(np.flatnonzero(~((chances <= LEVELS) & (gains > EXPLAINED * totals)).any(axis=0)).tolist())


def misfit(fit: WeightedFit) -> float:
    """A lack-of-fit test. Returns the residual SD over the SD among neighbouring rows, or 0 if it passes.

    Each column is cut into stretches of neighbouring rows, and an F test compares the curve with one that has
    its own shift in each stretch. If the stretches are replicates, that is the test against pure error.
    """
    problem, count, found = fit.problem, len(fit.jacobian), 0.0
    for order, groups in problem.along_columns if fit.squares > fit.rounding else ():
        rows = order[fit.used[order]]
        starts = _stretches(groups[fit.used[order]], problem.level[rows], problem.layout.levels)
        lengths, roots = np.append(starts[1:], len(rows)) - starts, np.sqrt(fit.precisions[rows])
        columns = np.vstack([fit.design, fit.residuals])[:, rows]
        means = np.add.reduceat(columns * roots, starts, 1) / np.add.reduceat(roots**2, starts)
        within = columns - means.repeat(lengths, 1) * roots
        within = np.ascontiguousarray(within * (np.abs(within) > 1e-10 * np.abs(columns)))
        left = len(rows) - len(starts) - np.count_nonzero(triangulate(within, count).diagonal())
        if 0 < left < fit.freedom and (noise := float(within[count] @ within[count]) / left) > fit.rounding:
            ratio = max(fit.squares / noise - left, 0.0) / (fit.freedom - left)
            if fdtrc(fit.freedom - left, left, ratio) * problem.x.shape[1] < MISFIT:
                found = max(found, (fit.variance / noise) ** 0.5)
        if not found and np.ptp(roots) and _each_alone(fit.residuals[rows], starts, lengths) < MISFIT / 10:
            misses = (problem.y - fit.fitted)[rows]
            scatter = misses - (np.add.reduceat(misses, starts) / lengths).repeat(lengths)
            found = float(np.mean(misses**2) * (len(rows) - len(starts)) / (scatter @ scatter)) ** 0.5
    return found if found >= LEAST_MISFIT else 0.0


def _each_alone(residuals: Floats, starts: Indices, lengths: Indices) -> float:
    """Fisher's combination of the t tests that each stretch's mean residual is 0.

    Each test uses the stretch's own variance, so weights that have absorbed a misfit cannot hide it.
    """
    means = np.add.reduceat(residuals, starts) / lengths
    squares = np.add.reduceat((residuals - means.repeat(lengths)) ** 2, starts)
    known = squares > 1e-12 * means**2
    means, squares, lengths = means[known], squares[known], lengths[known]
    chances = fdtrc(1, lengths - 1, means**2 * lengths * (lengths - 1) / squares)
    return float(chdtrc(2 * len(means), -2 * np.log(chances + 1e-300).sum())) if len(means) else 1.0


def _stretches(groups: Indices, level: Indices, levels: int) -> Indices:
    """The first row of each stretch. Neighbouring groups of replicates are joined if many or small."""
    if groups[-1] > min(len(groups) / 1.5, 2 * MOST_STRETCHES * levels):
        length = max(len(groups) / (MOST_STRETCHES * levels), 2.0)
        groups = (groups.searchsorted(groups) / length).astype(np.intp) + level * len(groups)
    return np.flatnonzero(np.append(True, groups[1:] != groups[:-1]))
