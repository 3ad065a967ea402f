"""A batch of errors with one cause, such as another unit for some years, or dinosaurs among mammals.

X predicts such rows, so they would pass for real. But nothing joins them to the other rows.
"""

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.tuning.constants import MOST_SET_ASIDE, STEP_ROWS
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.noise import Noise, Residuals
from steadfit.tuning.regions import Region, find_regions


def find_groups_apart(residuals: Residuals, noise: Noise, marginals: Marginals) -> tuple[Region, ...]:
    """`noise` is Gaussian and of one size, since a group would pass for a long tail or a noisy region."""
    table, counts = marginals.table, marginals.sample.copies * ~marginals.far
    # An exact fit knows nothing of a level that it has not seen, and its spread there is vast.
    among = (counts > 0) & ~marginals.is_fill & ~marginals.tied & (residuals.spreads < 1e3)
    far, groups = among & (np.abs(residuals.values - noise.centre) > noise.floor), []
    if marginals.local or np.count_nonzero(far) < 3 or not table.measured.any():
        return ()
    for region in find_regions(table, residuals.values, far, counts * among):
        inside = region.holds(table.values) & among
        group, others = inside & far, among & ~inside & ~far
        among &= ~inside
        minority = max(3, 0.75 * inside.sum()) <= group.sum() < MOST_SET_ASIDE * len(among)
        first, *further = region.conditions
        if not (minority and others.any()) or further or first.low == first.high:
            continue
        # Rows at its edges may be partly affected, and count as its neighbours.
        cells, half = table.values[first.column], abs(float(np.median(residuals.values[group]))) / 2
        core = group & (np.abs(residuals.values) > half)
        # If the other rows' fit is unsure there, and points towards the group, X predicts it.
        distance = abs(float(np.median(residuals.y[group]) - np.median(residuals.y[others])))
        predicted = 2 * half < 0.7 * distance and np.median(residuals.spreads[group]) > 1
        if core.sum() >= 3 and not (predicted or _is_step(cells, group, others)):
            jump, error = _jump(cells, residuals.values, core, others | (group & ~core), noise.sd)
            if jump > max(noise.floor, 0.7 * half, 3 * error):
                groups.append(region.widened(table.values))
    return tuple(groups)


def _jump(cells: Floats, residuals: Floats, group: Mask, others: Mask, sd: float) -> tuple[float, float]:
    """By how much the residuals leap between the group and the nearest other rows, and how unsure that is.

    Along a bend they grow with the distance from those rows, so any such trend is followed back to them.
    """
    ordered = np.sort(cells[others])
    after = ordered.searchsorted(cells[group])
    beside = ordered.take(np.stack((after - 1, after)), mode="clip")
    distances = np.abs(cells[group] - beside).min(axis=0)
    side = np.sign(np.median(residuals[group]))
    misses, centred = side * residuals[group], distances - distances.mean()
    level, share, squares = float(misses.mean()), 1 / len(misses), float(centred @ centred)
    if centred @ misses > 2.5 * sd * squares**0.5:
        slope = float(centred @ misses) / squares
        level, share = level - slope * distances.mean(), share + distances.mean() ** 2 / squares
        misses = misses - slope * centred
    nearest = np.abs(cells[others] - cells[group][distances.argmin()]).argsort()[:3]
    return float(level - side * residuals[others][nearest].mean()), float(
        misses.std(ddof=1) * max(share, 1.0) ** 0.5
    )


def _is_step(cells: Floats, group: Mask, others: Mask) -> bool:
    """Whether the group is the end of a column that has no gap before it, as after a change of tariff."""
    lower, middle, upper = np.quantile(cells[group], (0.25, 0.5, 0.75))
    offsets, count = cells[others] - middle, int(group.sum())
    at_end = min(np.count_nonzero(offsets < 0), np.count_nonzero(offsets > 0)) < count / 4
    # Where cells lie evenly, an eighth as many other rows are within 1.25 interquartile ranges of its middle.
    # Rows that share one cell, such as time 0, have no range, so a tenth of the others' stands in.
    width = upper - lower or float(np.ptp(np.quantile(offsets, (0.25, 0.75)))) / 10
    close = np.count_nonzero(np.abs(offsets) < 2.2 * width)
    return bool(
        at_end
        and count >= min(STEP_ROWS, len(cells) / 5)
        and close >= max(count // 8, min(count // 2 - 1, 3), 1)
    )
