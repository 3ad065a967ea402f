"""s(x), the size of the noise: a product of smooth trends in the columns and the fitted value."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, tie_bounds, weighted_mean
from steadfit.data.rows import Design
from steadfit.tuning.constants import FEW_FOR_SCALE, WIDEST_RATIO
from steadfit.tuning.regions import SortedCells, rank_terms

KNOT_SHARES = np.linspace(0, 1, 17) - 1e-9
DEGREE = 4
# Legendre's polynomials of degrees 1 to 4, as coefficients of the powers 0 to 4.
LEGENDRE = np.array([[0, 8, 0, 0, 0], [-4, 0, 12, 0, 0], [0, -12, 0, 20, 0], [3, 0, -30, 0, 35]]) / 8
MOST_TERMS = 12
ROWS_PER_TERM = 20
# A residual counts for no more than this many times its expected size, so that one row cannot make a trend.
LARGEST_RATIO = 4.0
LARGEST_LOG = 4.0
# Of a `proportional` scale, as shares of the fitted values' range.
CONSTANTS = np.geomspace(1 / WIDEST_RATIO, 3, 16)


@dataclass(frozen=True)
class Trend:
    """The log of a factor, linear between knots and level beyond them."""

    column: int | None
    """Of the centred inputs; None for the fitted value."""
    knots: Floats
    logs: Floats


@dataclass(frozen=True)
class Scale:
    trends: tuple[Trend, ...] = ()
    largest_log: float = LARGEST_LOG

    def at(self, fitted: Floats, cells: Mapping[int, Floats] | Floats) -> Floats:
        logs = np.zeros(len(fitted))
        for trend in self.trends:
            logs += np.interp(
                fitted if trend.column is None else cells[trend.column], trend.knots, trend.logs
            )
        return np.exp(logs.clip(-self.largest_log, self.largest_log))

    def of(self, fitted: Floats, inputs: Design) -> Floats:
        used = [trend.column for trend in self.trends if trend.column is not None]
        cells = inputs.take_columns(np.array(used, dtype=np.intp)).to_array().T
        return self.at(fitted, dict(zip(used, cells, strict=True)))


def find_scale(residuals: Floats, counts: Floats, fitted: Floats, table: SortedCells) -> tuple[Scale, Floats]:
    """`fit_scale` on the rows with a count, and on the columns that a quick test finds promising."""
    used = counts > 0
    related = related_columns(np.where(used, residuals, 0.0), counts, fitted, table.rank_terms, -2.0)
    if related is None and counts.sum() >= FEW_FOR_SCALE:
        return Scale(), np.ones(np.count_nonzero(used))
    related = np.zeros(0, np.intp) if related is None else related
    columns = {int(at): table.values[at, used] for at in table.graded[related]}
    return best_scale(np.abs(residuals[used]), counts[used], fitted[used], columns, len(table.graded))


def fit_scale(
    sizes: Floats, counts: Floats, fitted: Floats, columns: Mapping[int, Floats], searched: int
) -> tuple[Scale, Floats]:
    """The scale of residuals of these sizes, and what it would be at each row had that row been left out.

    Polynomials in each variable's rank enter a gamma regression one at a time, while a score test finds
    one that is clearly more than the best of `searched` columns would be by chance.
    """
    variables = [fitted, *columns.values()]
    count, mean = float(counts.sum()), weighted_mean(sizes, counts)
    if count < ROWS_PER_TERM or not mean > 0:
        return Scale(), np.ones(len(sizes))
    terms: Floats = np.empty((len(variables), DEGREE, len(sizes)))
    bases = [_polynomials(each, counts, out) for each, out in zip(variables, terms, strict=True)]
    hurdles = np.full(terms.shape[:2], _hurdle(searched) + 1.5 * np.arange(DEGREE))
    terms, rooted, sizes = terms.reshape(-1, len(sizes)), np.sqrt(counts), sizes / mean
    lengths, axes = np.einsum("ij,ij,j->i", terms, terms, counts), rooted[None] / count**0.5
    chosen: list[int] = []
    design, coef, leverage = np.ones((1, len(sizes))), np.zeros(1), np.zeros(len(sizes))
    while True:
        # `axes` span the chosen terms. `lengths` are the squared lengths of what they leave of each term.
        axis = axes[-1]
        lengths = np.maximum(lengths - (terms @ (axis * rooted)) ** 2, 0.0)
        leverage += axis**2 / np.maximum(counts, 1.0)
        coef, excess = _gamma_fit(design, sizes, counts, coef)
        scores = (terms @ (_beside(axes, excess * rooted) * rooted)) ** 2 / (lengths + 1e-6 * count)
        margins = scores / (excess**2 @ counts / count + 1e-6) - hurdles.ravel()
        best = int(margins.argmax())
        if margins[best] <= 0 or len(chosen) >= min(MOST_TERMS, count // ROWS_PER_TERM):
            break
        chosen.append(best)
        axis = _beside(axes, terms[best] * rooted)
        axes = np.concatenate([axes, axis[None] / (axis @ axis) ** 0.5])
        design, coef = np.concatenate([design, terms[best, None]]), np.append(coef, 0.0)
        hurdles[best // DEGREE] = 4.0  # A variable that is already known to matter has no search to pay for.

    logs: dict[int, Floats] = {}
    for term, weight in zip(chosen, coef[1:], strict=True):
        variable, degree = divmod(term, DEGREE)
        logs[variable] = logs.get(variable, 0.0) + weight * bases[variable][1][degree]
    names = [None, *columns]
    trends = tuple(Trend(names[at], bases[at][0], heights) for at, heights in logs.items())
    own_effect = excess * np.minimum(leverage, 0.5) * bool(chosen)
    return Scale(trends), np.exp((coef[1:] @ design[1:] - own_effect).clip(-LARGEST_LOG, LARGEST_LOG))


def related_columns(
    residuals: Floats, counts: Floats, fitted: Floats, terms: Floats, margin: float
) -> Indices | None:
    """The columns that pass Glejser's test by `margin`; None if none does, nor the fitted value."""
    ratios = (residuals / (weighted_mean(np.abs(residuals), counts) or 1.0)).clip(
        -LARGEST_RATIO, LARGEST_RATIO
    )
    excess = np.abs(ratios) - weighted_mean(np.abs(ratios), counts)
    # Under skewed noise, the fit's own error adds to the score's variance.
    influence = excess - weighted_mean(np.sign(ratios), counts) * (ratios - weighted_mean(ratios, counts))
    weighted, chance = (counts * excess).astype(np.float32), counts @ influence**2 + 1e-9
    related = np.flatnonzero(
        ((terms @ weighted) ** 2).max(axis=0) / chance > _hurdle(terms.shape[1]) + margin
    )
    order = fitted.argsort()[None]
    by_fit = ((rank_terms(order, *tie_bounds(fitted[order])) @ weighted) ** 2).max() / chance
    return related if len(related) or by_fit > _hurdle(1) + margin else None


def _hurdle(searched: int) -> float:
    """Chance exceeds this squared score, in any of the columns or the fitted value, about once in fifty."""
    return 2 * np.log(searched + 1) + 5


def _beside(axes: Floats, vector: Floats) -> Floats:
    """The part of the vector at right angles to these orthonormal axes."""
    return vector - (axes @ vector) @ axes


def _polynomials(values: Floats, counts: Floats, out: Floats) -> tuple[Floats, np.ndarray]:
    """Knots at quantiles and Legendre polynomials of their ranks. `out` gets those at the values."""
    order = values.argsort()
    ordered, below = values[order], np.zeros(len(values) + 1)
    counts[order].cumsum(out=below[1:])
    knots = np.array([*dict.fromkeys(ordered[below[1:].searchsorted(KNOT_SHARES * below[-1])].tolist())])
    ranks = (below[ordered.searchsorted(knots)] + below[ordered.searchsorted(knots, "right")]) / below[-1]
    basis = legendre(ranks - 1)
    for heights, at_rows in zip(basis, out, strict=True):
        at_rows[order] = np.interp(ordered, knots, heights)
    return knots, basis


def legendre(points: Floats) -> Floats:
    """A row for each degree from 1."""
    squares = points * points
    return LEGENDRE[:, :1] + LEGENDRE[:, 1:] @ np.array(
        [points, squares, squares * points, squares * squares]
    )


def _gamma_fit(design: Floats, sizes: Floats, counts: Floats, coef: Floats) -> tuple[Floats, Floats]:
    """Coefficients of the log of the expected size, and each size over its expectation, less one."""
    weighted = design * counts
    information = weighted @ design.T
    information.flat[:: len(design) + 1] += 0.01
    step = np.linalg.inv(information) @ weighted
    for _ in range(25):
        expected = np.exp((coef @ design).clip(-3 * LARGEST_LOG, 3 * LARGEST_LOG))
        excess = np.minimum(sizes / expected, LARGEST_RATIO) - 1
        change = step @ excess
        largest = max(map(abs, change.tolist()))
        coef = coef + (change / largest if largest > 1 else change)
        if largest < 1e-3:
            break
    return coef, excess


def best_scale(
    sizes: Floats,
    counts: Floats,
    fitted: Floats,
    columns: Mapping[int, Floats],
    searched: int,
    doubt: float = 0.0,
) -> tuple[Scale, Floats]:
    """As `fit_scale`, or the `proportional` scale if that is likelier. `doubt` is in its favour."""
    ranked, factors = fit_scale(sizes, counts, fitted, columns, searched)
    lead = 3 * doubt * (not ranked.trends or any(trend.column is None for trend in ranked.trends))
    lead -= 1.5 * (not ranked.trends and not doubt)
    return proportional(sizes, counts, fitted, float(misfit(sizes, factors, counts)) + lead, doubt) or (
        ranked,
        factors,
    )


def proportional(
    sizes: Floats, counts: Floats, fitted: Floats, to_beat: float, doubt: float = 0.0
) -> tuple[Scale, Floats] | None:
    """A scale in proportion to the fitted value plus a constant, if its `misfit` is under `to_beat`.

    It has one parameter, so that a dozen standards show it, and spans decades that ranks cannot. The fit's
    own error swells the quietest rows' residuals, so it is the steepest one within `doubt` nats of the best.
    """
    if not (span := float(np.ptp(fitted))):
        return None
    heights = (fitted - fitted.min()) / span
    misfits = misfit(sizes, heights + CONSTANTS[:, None], counts)
    if misfits[best := np.argmax(misfits <= misfits.min() + doubt)] >= to_beat:
        return None
    steps = CONSTANTS[best] * (WIDEST_RATIO / CONSTANTS[best]) ** (np.arange(100) / 99)
    logs = np.log(steps) - weighted_mean(np.log(heights + steps[0]), counts)
    scale = Scale((Trend(None, fitted.min() + span * (steps - steps[0]), logs),), np.log(WIDEST_RATIO))
    return scale, scale.at(fitted, {})


def misfit(misses: Floats, sizes: Floats, counts: Floats) -> Floats:
    """Minus the log-likelihood of Student's t (4 degrees of freedom) in proportion to each row of `sizes`."""
    ratios = (misses + 1e-9 * misses.max() + TINY) / sizes
    # The scale is from the mean root, which neither one far row nor one exact row can sway.
    scales = (np.sqrt(ratios) @ counts / counts.sum())[..., None] ** 2 / 0.8
    return (np.log(sizes * scales) + 2.5 * np.log1p((ratios / scales) ** 2 / 4)) @ counts
