"""Where the noise is larger: its spread as a product of smooth trends in the columns and the fitted value."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander

from steadfit.arrays import Floats, weighted_mean

KNOTS = 17
DEGREE = 4
MOST_TERMS = 12
ROWS_PER_TERM = 20
# A residual counts for no more than this many times its expected size, so that one row cannot make a trend.
LARGEST_RATIO = 4.0
LARGEST_LOG = 4.0


@dataclass(frozen=True)
class Trend:
    """The log of a factor, linear between knots and level beyond them."""

    column: int | None
    """Of the centred inputs; None for the fitted value."""
    knots: Floats
    logs: Floats


@dataclass(frozen=True)
class Spread:
    trends: tuple[Trend, ...] = ()
    largest_log: float = LARGEST_LOG

    def at(self, fitted: Floats, cells: dict[int, Floats]) -> Floats:
        logs = np.zeros(len(fitted))
        for trend in self.trends:
            logs += np.interp(
                fitted if trend.column is None else cells[trend.column], trend.knots, trend.logs
            )
        return np.exp(logs.clip(-self.largest_log, self.largest_log))


def fit_spread(
    sizes: Floats, counts: Floats, fitted: Floats, columns: Floats | None
) -> tuple[Spread, Floats]:
    """The spread of residuals of these sizes, and what it would be at each row had that row been left out.

    Polynomials in each variable's rank enter a gamma regression one at a time, while a score test finds
    one that is clearly more than the best of so many would be by chance.
    """
    variables = [fitted, *(() if columns is None else columns)]
    count, mean = float(counts.sum()), weighted_mean(sizes, counts)
    if count < ROWS_PER_TERM or not mean > 0:
        return Spread(), np.ones(len(sizes))
    bases = [_polynomials(values, counts) for values in variables]
    terms = np.concatenate([at_rows for _, _, at_rows in bases])
    hurdle = 2 * np.log(len(variables)) + 5 + 1.5 * (np.arange(len(terms)) % DEGREE)
    rooted = np.sqrt(counts)
    unexplained, axis = terms * rooted, rooted / count**0.5
    chosen: list[int] = []
    coef, leverage = np.zeros(0), np.zeros(len(sizes))
    while True:
        unexplained -= np.outer(unexplained @ axis, axis)
        leverage += axis**2 / np.maximum(counts, 1.0)
        design = np.vstack([np.ones(len(sizes)), terms[chosen]])
        coef, excess = _gamma_fit(design, sizes / mean, counts, np.append(coef, 0.0))
        lengths = np.einsum("ij,ij->i", unexplained, unexplained)
        scores = (unexplained @ (excess * rooted)) ** 2 / (lengths + 1e-6 * count)
        # A variable that is already known to matter has no search to pay for.
        familiar = np.isin(np.arange(len(terms)) // DEGREE, np.array(chosen) // DEGREE)
        margins = scores / (weighted_mean(excess**2, counts) + 1e-6) - np.where(familiar, 4.0, hurdle)
        best = int(margins.argmax())
        if margins[best] <= 0 or len(chosen) >= min(MOST_TERMS, count // ROWS_PER_TERM):
            break
        chosen.append(best)
        axis = unexplained[best] / lengths[best] ** 0.5

    logs: dict[int, Floats] = {}
    for term, weight in zip(chosen, coef[1:], strict=True):
        variable, degree = divmod(term, DEGREE)
        logs[variable] = logs.get(variable, 0.0) + weight * bases[variable][1][degree]
    trends = tuple(Trend(at - 1 if at else None, bases[at][0], heights) for at, heights in logs.items())
    own_effect = excess * np.minimum(leverage, 0.5) * bool(chosen)
    return Spread(trends), np.exp((coef[1:] @ design[1:] - own_effect).clip(-LARGEST_LOG, LARGEST_LOG))


def _polynomials(values: Floats, counts: Floats) -> tuple[Floats, np.ndarray, Floats]:
    """Knots at quantiles, Legendre polynomials of each knot's rank, and those interpolated at the values."""
    distinct, places = np.unique(values, return_inverse=True)
    masses = np.bincount(places, counts) / counts.sum()
    reached = masses.cumsum()
    picked = np.unique(reached.searchsorted(np.linspace(0, 1, KNOTS) - 1e-9))
    knots, basis = distinct[picked], legvander((2 * reached - masses - 1)[picked], DEGREE).T[1:]
    return knots, basis, np.array([np.interp(distinct, knots, heights)[places] for heights in basis])


def _gamma_fit(design: Floats, sizes: Floats, counts: Floats, coef: Floats) -> tuple[Floats, Floats]:
    """Coefficients of the log of the expected size, and each size over its expectation, less one."""
    step = np.linalg.solve((design * counts) @ design.T + 0.01 * np.eye(len(design)), design * counts)
    for _ in range(25):
        expected = np.exp((coef @ design).clip(-3 * LARGEST_LOG, 3 * LARGEST_LOG))
        excess = np.minimum(sizes / expected, LARGEST_RATIO) - 1
        change = step @ excess
        coef = coef + change / max(1.0, np.abs(change).max())
        if np.abs(change).max() < 1e-3:
            break
    return coef, excess
