"""Can the default's coefficients be published? Generated studies in which an effect is known.

The standard is least squares, or the link's quasi-likelihood, with HC2 errors (CR1 with groups) on the
complete rows that are really sound. A kind holds if
- the 95% interval of `coef_table()` covers the truth in 90% of runs, or within 4 points of the standard's,
- its median width is at most 1.25 times the standard's, and
- in 95% of the runs, `coef_` lies within one and a half half-widths of the estimate.
"""

import warnings

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from benchmarks.kinds_of_studies import FURTHER, MAIN
from benchmarks.noises import seeded
from benchmarks.timing import print_header, print_row
from steadfit import RobustRegressor


def linearised(design, y, link, offset):
    """The working response and weights at the optimum of Poisson's or the binomial likelihood."""
    mean = (y + y.mean()) / 2
    linear = np.log(mean if link == "log" else mean / (1 - mean))
    for _ in range(20):
        weights = mean if link == "log" else mean * (1 - mean)
        working, root = linear - offset + (y - mean) / weights, np.sqrt(weights)
        linear = offset + design @ np.linalg.lstsq(design * root[:, None], working * root)[0]
        mean = np.exp(linear) if link == "log" else expit(linear)
    return working, weights


def standard(X, y, rows, term, link=None, sample_weight=None, groups=None, exposure=None):
    """The term's estimate, and the half-width of its interval."""
    rows = rows & X.notna().all(axis=1).to_numpy()
    columns, y = pd.get_dummies(X[rows], prefix_sep="=", drop_first=True).assign(one=1), y[rows]
    design = columns.to_numpy(float)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight[rows]
    if exposure is not None:
        y, weights = linearised(design, y, "log", np.log(exposure[rows]))
    elif link:
        y, weights = linearised(design, y, link, 0.0)
    design, y = design * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    inverse = np.linalg.pinv(design)
    influence, residuals = inverse[list(columns).index(term)], y - design @ (inverse @ y)
    if groups is None:
        leverage = np.minimum((design * inverse.T).sum(axis=1), 0.999)
        variance, freedom = ((influence * residuals) ** 2 / (1 - leverage)).sum(), len(y) - design.shape[1]
    else:
        sums = np.bincount(groups[rows], influence * residuals)
        variance, freedom = sums @ sums * len(sums) / (len(sums) - 1), len(sums) - 1
    return influence @ y, stats.t.ppf(0.975, freedom) * np.sqrt(variance)


def outcome(study):
    X, y, fit, settings = (
        pd.DataFrame(study.X),
        np.asarray(study.y, float),
        study.fit or {},
        study.settings or {},
    )
    term, reference = ("t", None) if pd.api.types.is_numeric_dtype(X["t"]) else ("t=c", {"t": "a"})
    sound = np.ones(len(y), bool) if study.wrong is None else ~study.wrong
    estimate, half = standard(X, y, sound, term, settings.get("link"), **fit)
    table = RobustRegressor(**settings).fit(X, y, **fit).coef_table(reference=reference)
    row = table.set_index("term").loc[term]
    return {
        "covers": row["low"] <= study.truth <= row["high"],
        "standard covers": abs(estimate - study.truth) <= half,
        "width": np.nan_to_num((row["high"] - row["low"]) / (2 * half), nan=np.inf),
        "coef_ agrees": abs(row["coef"] - row["estimate"]) <= 0.75 * (row["high"] - row["low"]),
    }


def scores(draw, runs=200, seed=0):
    """The shares of a kind's runs, the median width, and whether it holds."""
    found = pd.DataFrame([outcome(draw(seeded(draw.__name__, seed, run))) for run in range(runs)])
    covers, usual, _, agrees = found.mean()
    width = found["width"].median()
    return covers, usual, width, agrees, covers >= min(0.9, usual - 0.04) and width <= 1.25 and agrees >= 0.95


def main():
    warnings.simplefilter("ignore")
    for title, kinds in (("main", MAIN), ("further", FURTHER)):
        print_header(
            f"Known effects, {title} kinds",
            "kind",
            "covers",
            "standard covers",
            "width",
            "coef_ agrees",
            "holds",
        )
        for name, draw in kinds.items():
            *figures, holds = scores(draw)
            print_row(name.replace("_", " "), *figures, "yes" if holds else "no")
