"""Where a real tail ends and errors begin.

Each side of the noise is σ·(exp(g·|Z|) − 1)/g with Z Gaussian, and a share π of its rows are errors with a
Pareto tail. Every combination of σ, g and the errors' law on a grid is weighed by its posterior, so a few
rows give a wide cutoff by themselves. The cutoff is where a row is clearly an error. Rows within one standard
deviation are only counted, so that the shape of the bulk says nothing of the tail.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from steadfit.arrays import SD_PER_MEDIAN, Floats, typical_sd, weighted_quantile
from steadfit.tuning.constants import (
    ANY_SIZE,
    CLEARLY,
    ERROR_DECAY,
    ERROR_EVIDENCE,
    ERROR_ONSETS,
    ERROR_SHARE_PRIOR,
    ERROR_SHARES,
    MOST_EVIDENCE,
    SHIFT_DECAY,
    SHIFT_ONSETS,
    SHIFT_PRIOR,
    SHIFT_SHARES,
    TAIL_PRIOR,
    TAILS,
    VALLEY_SCORE,
    VALLEY_SHARE,
)

# Sizes are binned, and σ is tried, in steps of 7%, so that a change of σ only shifts the bins.
OCTAVE = 10
STEP = 2 ** (1 / OCTAVE)
# In steps from the residuals' standard deviation: the first and last edge, and the furthest σ.
FIRST, LAST, SHIFTS = 0, 110, 24
_EDGES = STEP ** np.arange(FIRST, LAST)
_SHIFTED = np.arange(2 * SHIFTS + 1)[:, None] + np.arange(LAST - FIRST)
_TAILS = np.array(TAILS)
# A large share of errors must lie well apart from the noise, or any long tail would pass for them.
_SCATTERED = [
    (share, onset, ERROR_DECAY, prior)
    for share, prior in zip(ERROR_SHARES, ERROR_SHARE_PRIOR, strict=True)
    for onset in ERROR_ONSETS
    if share <= 0.15 or onset > ERROR_ONSETS[0]
]
_BUNCHED = [(share, onset, SHIFT_DECAY, SHIFT_PRIOR) for share in SHIFT_SHARES for onset in SHIFT_ONSETS]
_SHARES, _ONSETS, _DECAYS, _ERROR_PRIOR = np.array(_SCATTERED + _BUNCHED).T
_ERROR_PRIOR /= _ERROR_PRIOR.sum()


@dataclass(frozen=True)
class Mixtures:
    """For each tail and law of errors, and each bin of |residual|/σ. Single precision halves the time."""

    log_masses: np.ndarray
    log_cores: np.ndarray
    """Of all that lies below the first edge, for each σ."""
    error_shares: np.ndarray
    errors: Floats
    """The errors' mass, which depends only on their law."""
    real: Floats
    """The mass of noise without errors, for each tail."""


@cache
def _mixtures() -> Mixtures:
    edges, g = STEP ** np.arange(FIRST - SHIFTS, LAST + SHIFTS + 1), np.maximum(_TAILS, 1e-9)[:, None]
    # Scaled so that σ is 1.48 medians, whatever g.
    scores = np.log1p(edges * SD_PER_MEDIAN * np.expm1(g / SD_PER_MEDIAN)) / g
    real = np.vectorize(math.erfc)(scores / 2**0.5)
    sizes = edges / _ONSETS[:, None]
    above, below = np.minimum(1 / sizes, 1), np.maximum(1 - sizes, 0)
    others = above**ERROR_DECAY + below
    wrong = _SHARES[:, None] * ((1 - 2 * ANY_SIZE) * above ** _DECAYS[:, None] + ANY_SIZE * others)
    beyond = ((1 - _SHARES[:, None]) * real[:, None] + wrong).reshape(-1, len(edges))
    masses, errors = 1e-300 - np.diff(beyond), -np.diff(np.tile(wrong, (len(g), 1)))
    cores = np.log1p(-beyond[:, : 2 * SHIFTS + 1])
    log_masses, cores, shares = (
        np.ascontiguousarray(table, np.float32)
        for table in (np.log(masses).T, cores.T, np.where(errors > 1e-20 * masses, errors / masses, 0))
    )
    return Mixtures(log_masses, cores, shares, -np.diff(wrong), np.maximum(-np.diff(real), 1e-100))


def cutoffs(residuals: Floats, counts: Floats, skew: float) -> tuple[float, float]:
    """The lowest and highest sound residual. The long side may have a g up to `skew` at no cost."""
    counts = counts * min(1.0, MOST_EVIDENCE / counts.sum())
    sd = typical_sd(residuals, counts)
    bins = _EDGES.searchsorted(np.abs(residuals) / sd) + (residuals >= 0) * (len(_EDGES) + 1)
    sides = np.bincount(bins, counts, 2 * len(_EDGES) + 2).astype(float).reshape(2, -1)
    excess = np.maximum(_TAILS - np.maximum([[-skew], [skew]], 0.0), 0.0)
    priors = np.exp(-TAIL_PRIOR * excess) * (1 + (_TAILS == 0))
    priors /= priors.sum(axis=1, keepdims=True)
    posteriors, limits = list(map(_posterior, sides, priors)), []
    for own, other in ((0, 1), (1, 0)):
        # What the other side says, at even odds that the two share their noise, and that they share errors.
        noises, laws = _margins(posteriors[other])
        borrowed = 1 + noises.astype(float) / priors[other] * len(noises)
        # Each error on the other side makes errors on this one likelier than a tail that the bulk lacks.
        errors = float(laws @ _SHARES) * sides[other].sum()
        borrowed *= np.exp(-np.minimum(ERROR_EVIDENCE * errors * excess[own], 30.0))
        posterior = posteriors[own] * borrowed[:, :, None] * (1 + laws / _ERROR_PRIOR)
        limits.append(min(_clear_odds(posterior, sides[own]), _valley(sides[own], float(counts.sum()))))
    low, high = limits
    return -sd * low, sd * high


def skew_of(values: Floats, counts: Floats) -> float:
    """Tukey's g from the median and outer deciles (Hoaglin). It is negative if the lower tail is longer."""
    low, middle, high = (weighted_quantile(values, counts, level) for level in (0.1, 0.5, 0.9))
    least = 1e-3 * (high - low) or 1.0
    return math.log((high - middle + least) / (middle - low + least)) / 1.2816


def _posterior(binned: Floats, prior: Floats) -> Floats:
    """Over σ, g and the law of errors, from one side's counts."""
    mixtures = _mixtures()
    used = np.flatnonzero(binned[1:])
    shifted = np.zeros((len(_SHIFTED), len(_SHIFTED) + used.max(initial=0)), np.float32)
    shifted[_SHIFTED[:, :1], _SHIFTED[:, used]] = binned[1:][used]
    logs = shifted @ mixtures.log_masses[: shifted.shape[1]] + np.float32(binned[0]) * mixtures.log_cores
    top = float(logs.max())
    posterior = np.exp(np.maximum(logs - top, -50)).reshape(len(shifted), len(prior), -1)
    posterior *= (prior[:, None] * _ERROR_PRIOR + 1e-15).astype(np.float32)
    return posterior / posterior.sum()


def _margins(posterior: Floats) -> tuple[Floats, Floats]:
    """Over σ and g; and over the law of errors."""
    flat = posterior.reshape(-1, len(_ERROR_PRIOR))
    return posterior @ np.ones(flat.shape[1], flat.dtype), np.ones(len(flat), flat.dtype) @ flat


def _over_shifts(by_shift: Floats) -> Floats:
    """Σ over σ for each bin of residuals, from a row for each σ of bins of |residual|/σ."""
    count, width = by_shift.shape
    return np.append(by_shift, np.zeros(count)).reshape(count, -1)[:, : width - count + 1].sum(axis=0)


def _clear_odds(posterior: Floats, binned: Floats) -> float:
    """The upper edge of the last bin in which a row is not clearly wrong."""
    mixtures, used, by_scale = _mixtures(), np.flatnonzero(binned[1:]), posterior.sum(axis=(1, 2))
    first, last = np.flatnonzero(by_scale > 1e-7 * by_scale.sum())[[0, -1]].tolist()
    posterior, bins = posterior[first : last + 1] / by_scale.sum(), slice(first, last + len(_EDGES))
    posterior *= posterior > 1e-9
    # In an empty bin, a new row would update the posterior. It has seen the rows of a bin that has any.
    wrong = _over_shifts(np.ones(len(_TAILS)) @ posterior @ mixtures.errors[:, bins])
    real = wrong < CLEARLY * (wrong + _over_shifts(posterior @ (1 - _SHARES) @ mixtures.real[:, bins]))
    shares = mixtures.error_shares[:, first : last + used.max(initial=0) + 1]
    present = _over_shifts(posterior.astype(np.float32).reshape(len(posterior), -1) @ shares)
    real[used] = present[used] < CLEARLY
    return float(_EDGES[0] * STEP ** np.flatnonzero(np.append(True, real))[-1])


def _valley(binned: Floats, count: float) -> float:
    """Real noise thins out steadily. So where rows clearly grow common again, errors have begun."""
    beyond = binned[::-1].cumsum()[::-1][1:]
    roots = np.sqrt(np.maximum(beyond[:-OCTAVE] - beyond[OCTAVE:], 0.0) + 3 / 8)
    # The difference of the roots of two Poisson counts has a variance of ½.
    rises = (np.maximum.accumulate(roots[::-1])[::-1] - roots) * 2**0.5 > VALLEY_SCORE
    middles = _EDGES[OCTAVE // 2 : -OCTAVE // 2]
    rises &= (middles > ERROR_ONSETS[0]) & (beyond[OCTAVE:] < VALLEY_SHARE * count)
    if not rises.any():
        return np.inf
    first = rises.argmax()
    return float(middles[first + roots[first : first + OCTAVE].argmin()])
