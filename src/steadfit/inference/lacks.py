"""What a linear fit lacks: bends, interactions or a log link that would predict its left-out residuals.

All candidates are screened by a few matrix products. The best are then fitted to the residuals, and kept
only if they lower the leave-one-out error by a margin that matters and that chance does not explain.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from steadfit.arrays import TINY, Floats
from steadfit.linalg import damped_inverse_root
from steadfit.links import Log, Logit
from steadfit.terms.formula import Factor, Term
from steadfit.terms.spline import Spline

# The share of the error that an addition must remove to be worth the user's trouble.
LEAST_GAIN = 0.025
# Marks a link that is advised for the range of its predictions alone.
NO_GAIN = 1e-9
# So far may a fitted chance lie outside [0, 1], as by a penalty's pull on the levels of a category.
LEAST_EXCESS = 0.01
# How often, at most, chance alone may pass each of the two tests: for terms, and for the link.
FALSE_ALARMS = 0.02
# By how many times the RMSE a trial can add to one row's error.
MOST_HARM = 3.0
FEWEST_ROWS = 7
MOST_ADDED = 3
MOST_TRIED = 3
MOST_BINS = 10
MOST_COLUMNS = 500
# Among fewer different values, a bend can be as rough as the effects of labels.
FEWEST_LABELS = 8
_RIDGES = np.logspace(-7, 0, 8)


@dataclass(frozen=True)
class Lacks:
    terms: tuple[Term, ...] = ()
    """A bent factor, or a pair of factors; the clearest first."""
    terms_gain: float = 0.0
    """The share of the left-out RMSE that they remove together."""
    log_gain: float = 0.0
    """The same for a log link instead (a logit link for shares), or 0. See also `NO_GAIN`."""
    labels: str = ""
    """A column of whole numbers that act as labels. If there is one, `terms_gain` is that of its levels."""
    bends_tried: bool = False
    """Whether a number that is fitted straight was checked for one."""

    def __bool__(self) -> bool:
        return bool(self.terms or self.log_gain or self.labels)


@dataclass(frozen=True)
class Misfit:
    """A weighted least-squares problem whose targets are the fit's left-out residuals."""

    columns: Floats
    """The fit's columns, one in each row of this array, centred and of unit variance."""
    residuals: Floats
    weights: Floats
    """They sum to 1."""

    @classmethod
    def of(cls, columns: Floats, residuals: Floats, weights: Floats) -> "Misfit":
        weights = weights / weights.sum()
        residuals = residuals - residuals @ weights
        return cls(_standardised(columns, weights), residuals / (np.abs(residuals).max() or 1.0), weights)

    @property
    def error(self) -> float:
        return float(self.residuals**2 @ self.weights) ** 0.5

    def bounded(self, errors: Floats) -> Floats:
        """A trial may fling one far-out row away, which a real fit would set aside or not follow."""
        most = np.abs(self.residuals) + MOST_HARM * self.error
        return errors.clip(-most, most)

    def after(self, added: Floats, parents: Floats) -> "Misfit":
        """With the leave-one-out residuals of the best ridge fit on what is new in the added columns."""
        rooted, count = np.sqrt(self.weights), len(self.weights)
        known = self.columns if len(self.columns) <= min(MOST_COLUMNS, count / 3) else parents
        known, added = np.vstack([np.ones(count), known]) * rooted, added * rooted
        known = damped_inverse_root(known @ known.T, (1e-9,)) @ known
        added, rest = added - (added @ known.T) @ known, np.maximum(1 - (known**2).sum(axis=0), 1e-3)
        sizes, axes = np.linalg.eigh(added @ added.T)
        new = sizes > 1e-8
        axes = axes.T[new] @ added / np.sqrt(sizes[new, None])
        shrunk = sizes[new] / (sizes[new] + _RIDGES[:, None] * sizes[-1])
        # A left-out residual is the plain one over 1 − leverage, before and after.
        plain = self.residuals * rooted * rest
        tried = (plain - (shrunk * (axes @ plain)) @ axes) / np.maximum(rest - shrunk @ axes**2, 1e-3 * rest)
        tried = self.bounded(tried / rooted) * rooted
        best = (tried**2).sum(axis=1).argmin()
        columns = np.vstack([self.columns, axes[shrunk[best] > 0.5] / rooted])
        return Misfit(columns, tried[best] / rooted, self.weights)


def lacking_terms(
    misfit: Misfit, spans: dict[Factor, slice], present: Sequence[Term]
) -> tuple[tuple[Term, ...], float]:
    """The terms to add, one at a time, and their gain. `spans` gives the columns of each plain term."""
    found: list[Term] = []
    first, taken = misfit.error, {frozenset(term) for term in present}
    tests = len(spans) * (len(spans) + 1) / 2
    while len(found) < MOST_ADDED and misfit.error > 1e-3 * first:
        ranked = (term for term in _screened(misfit, spans, tests) if frozenset(term) not in taken)
        trials = {term: _with_term(misfit, spans, term) for term in islice(ranked, MOST_TRIED)}
        better = [
            term
            for term, trial in trials.items()
            if misfit.error - trial.error > LEAST_GAIN * misfit.error
            and clearly_smaller(trial.residuals, misfit, tests)
        ]
        if not better:
            break
        found.append(min(better, key=lambda term: trials[term].error))
        misfit = trials[found[-1]]
        taken.add(frozenset(found[-1]))
    return tuple(found), 1 - misfit.error / first if found else 0.0


def labels_gain(misfit: Misfit, cells: Floats, tests: float) -> float:
    """The share of the error that an effect for each value removes, if it is clear and they follow no curve.

    Von Neumann's ratio of the values' mean residuals is about 2 for labels, and falls to 0 for a smooth bend.
    """
    values, places = np.unique(cells, return_inverse=True)
    if not FEWEST_LABELS <= len(values) <= len(cells) / 2:
        return 0.0
    weights, residuals = misfit.weights, misfit.residuals
    sums, sizes = np.bincount(places, weights * residuals), np.bincount(places, weights)
    means, pairs = sums / sizes, 2 / (1 / sizes[1:] + 1 / sizes[:-1])
    if pairs @ np.diff(means) ** 2 < sizes @ means**2:
        return 0.0
    # Each row is predicted from the others with its value, under a few strengths of shrinkage.
    strengths = np.array([[0.1], [1.0], [10.0]]) / len(cells)
    tried = residuals - (sums[places] - weights * residuals) / (sizes[places] - weights + strengths)
    errors = tried[(tried**2 @ weights).argmin()]
    gain = 1 - float(errors**2 @ weights) ** 0.5 / misfit.error
    return gain if gain > LEAST_GAIN and clearly_smaller(errors, misfit, tests) else 0.0


def are_shares(lowest: float, highest: float) -> bool:
    return lowest == 0 and highest == 1


def are_impossible_chances(y: Floats, fitted: Floats) -> bool:
    """Whether y is 0 or 1, and the fit leaves that range."""
    outcomes = are_shares(y.min(), y.max()) and (y == y.round()).all()
    return bool(outcomes and np.abs(fitted - 0.5).max() > 0.5 + LEAST_EXCESS)


def log_link_gain(misfit: Misfit, y: Floats, residuals: Floats) -> float:
    """The share of the error that a Poisson fit clearly removes, or a logistic one if y runs from 0 to 1."""
    weights, mean = misfit.weights, float(y @ misfit.weights)
    if y.min() < 0 or not mean or len(misfit.columns) > min(MOST_COLUMNS, len(y) / 3):
        return 0.0
    shares = are_shares(y.min(), y.max())
    y, residuals = (y, residuals) if shares else (y / mean, residuals / mean)
    line, link = y - residuals, Logit() if shares else Log()
    level = float(y @ weights)
    # Effects that multiply leave the residuals of a line high at both of its ends.
    bend = _standardised(((line - level) ** 2)[None], weights)[0]
    if not shares and (bend * residuals) @ weights <= np.linalg.norm(bend * residuals * weights):
        return 0.0
    columns = np.vstack([np.ones(len(y)), misfit.columns])
    # The ridge that suits slopes which share the explained variance equally, were the line's error all noise.
    noise, signal = residuals**2 @ weights, (line - level) ** 2 @ weights + TINY
    strength = noise / signal * len(columns) / len(y) * (level * (1 - level) if shares else 1.0)
    ridge = np.diag(np.arange(len(columns)) > 0) * (strength + 1e-9)
    start = (y + level) / 2
    linear = np.log(start / (1 - start) if shares else start)
    for _ in range(8):
        fitted, variances = link.terms(linear)[:2]
        working, weighted = linear + (y - fitted) / variances, columns * (weights * variances)
        root = damped_inverse_root(weighted @ columns.T + ridge)
        linear = (root.T @ (root @ (weighted @ working)) @ columns).clip(-20.0, 20.0)
    leverage = np.minimum(((root @ columns) ** 2).sum(axis=0) * weights * variances, 0.99)
    errors = y - link.predict(np.minimum(linear - (working - linear) * leverage / (1 - leverage), 20.0))
    errors = replace(misfit, residuals=residuals).bounded(errors)
    gain = 1 - math.sqrt(errors**2 @ weights / (residuals**2 @ weights))
    # Compared as by Pearson, lest the few largest amounts drown the evidence of the others.
    pearson = replace(misfit, residuals=residuals, weights=weights / (variances + 0.1))
    return gain if gain > LEAST_GAIN and clearly_smaller(errors, pearson, 3) else 0.0


def clearly_smaller(errors: Floats, misfit: Misfit, tests: float) -> bool:
    """A paired t test on squared left-out errors, which holds whether or not the noise's spread changes.

    One useless column whose own score is z gives t ≈ z/2 − 1/z, so the limit is that of the z which chance
    exceeds in so many tests.
    """
    gains, weights = misfit.residuals**2 - errors**2, misfit.weights
    mean = gains @ weights / weights.sum()
    z = math.sqrt(2 * math.log(tests / FALSE_ALARMS))
    # With few rows for each column, the errors are far from independent.
    limit = (z / 2 - 1 / z) * (1 + (4 + len(misfit.columns)) / len(gains))
    return bool(gains @ weights > limit * np.linalg.norm((gains - mean) * weights))


def _with_term(misfit: Misfit, spans: dict[Factor, slice], term: Term) -> Misfit:
    left, *rest = (misfit.columns[spans[replace(factor, bent=False)]] for factor in term)
    if not rest:
        added = Spline.through(left[0]).columns(left[0])
        return misfit.after(added, left) if len(added) else misfit
    return misfit.after((left[:, None] * rest[0]).reshape(-1, left.shape[1]), np.vstack([left, *rest]))


def _screened(misfit: Misfit, spans: dict[Factor, slice], tests: float) -> Iterator[Term]:
    """The candidates whose score statistic is large for its degrees of freedom, the largest first."""
    factors, count = list(spans), len(misfit.weights)
    widths = np.array([span.stop - span.start for span in spans.values()])
    columns = np.vstack([misfit.columns[span] for span in spans.values()])
    starts, scores = widths.cumsum() - widths, misfit.residuals * misfit.weights
    # A product of two columns has the score Σ s·a·b, whose variance is Σ s²·a²·b².
    weighted, squares = columns * scores, columns**2
    products = (weighted @ columns.T) ** 2 / (weighted**2 @ squares.T + TINY)
    statistics = np.triu(np.add.reduceat(np.add.reduceat(products, starts), starts, axis=1), 1)
    freedom = np.outer(widths, widths).astype(float)
    numbers, bins = np.flatnonzero(widths == 1), min(MOST_BINS, max(count // 6, 4))
    own = products[starts[numbers], starts[numbers]] - 1
    stepped = _between_bins(columns[starts[numbers]], scores, bins) - bins + 1
    # A bend is shown by the square of its column or, if it is no parabola, by the column's stretches.
    statistics[numbers, numbers] = 1 + np.maximum(own, stepped / math.sqrt(bins - 1))
    excess = np.where(freedom <= min(MOST_COLUMNS, count / 4), statistics - freedom, 0.0)
    # Few rows cannot give a large statistic, and many give one for a trifle.
    needed = max(min(math.log(tests) + 2, count / 6), LEAST_GAIN * count / 4)
    clearness = (excess / np.sqrt(freedom)).ravel()
    passed = np.flatnonzero(clearness > needed)
    for first, second in zip(*np.divmod(passed[np.argsort(-clearness[passed])], len(spans)), strict=True):
        yield (replace(factors[first], bent=True),) if first == second else (factors[first], factors[second])


def _between_bins(columns: Floats, scores: Floats, bins: int) -> Floats:
    """For each column, the χ² of the scores' sums over its quantile bins."""
    edges = np.sort(columns, axis=1)[:, np.arange(1, bins) * columns.shape[1] // bins]
    places = (columns[:, None] >= edges[:, :, None]).sum(axis=1, dtype=np.int8)
    places = (places + bins * np.arange(len(columns))[:, None]).ravel()
    sums, squares = (
        np.bincount(places, np.tile(each, len(columns)), bins * len(columns)) for each in (scores, scores**2)
    )
    return (sums**2 / (squares + 1e-9 * (scores @ scores) + TINY)).reshape(-1, bins).sum(axis=1)


def _standardised(columns: Floats, weights: Floats) -> Floats:
    centred = columns - (columns @ weights)[:, None]
    sizes = np.sqrt(centred**2 @ weights)
    return centred / np.where(sizes > 1e-12 * np.abs(columns[:, 0]), sizes, np.inf)[:, None]
