"""Does a default fit keep what is real and drop what is wrong?

Each kind is drawn at several sizes, as it is and with 2% of y overwritten by a fill value. The yardstick is
least squares on the rows that are really sound. A run passes if, on those rows,
- it is about as near the truth as that fit,
- it calls at most 2% of them (or one row) errors, and
- where y is never negative, its predictions add up to within 10% of y's total.
"""

import warnings

import numpy as np
import pandas as pd

from benchmarks.kinds_of_rows import FURTHER, MAIN
from benchmarks.noises import chosen, seeded
from benchmarks.timing import print_header, print_row
from steadfit import RobustRegressor


def tables(kinds, seed, runs):
    for name, (draw, sizes) in kinds.items():
        for n in sizes:
            for run in range(runs):
                g = seeded(name, n, run, seed)
                X, truth, y, *wrong = draw(g, n)
                filled = chosen(g, n, 0.02 * (run % 2))
                y = np.where(filled, 999 * np.abs(y).max(), y)
                yield name, n, pd.DataFrame(X), truth, y, ~(filled | (wrong[0] if wrong else False))


def fault(model, X, truth, y, sound):
    """What is wrong with a fitted model, if anything."""
    design = pd.get_dummies(X[sound]).assign(one=1).to_numpy(float)
    truth, y, predicted = truth[sound], y[sound], model.predict(X[sound])
    best = design @ np.linalg.lstsq(design, y)[0]
    chance = np.mean((y - best) ** 2) * (3 * design.shape[1] / len(y) + 0.002)
    if not np.mean((predicted - truth) ** 2) <= 2 * np.mean((best - truth) ** 2) + chance:
        return "far from the truth"
    if np.count_nonzero(~model.inlier_mask_[sound]) > max(1, 0.02 * len(y)):
        return "sound rows accused"
    return "total lost" if y.min() >= 0 and abs(predicted.sum() / y.sum() - 1) > 0.1 else "passes"


def passed(kinds, seed=0, runs=8):
    """The share of each kind's runs."""
    outcomes = [
        (name, fault(RobustRegressor().fit(X, y), X, truth, y, sound) == "passes")
        for name, _, X, truth, y, sound in tables(kinds, seed, runs)
    ]
    return pd.DataFrame(outcomes, columns=["kind", "passed"]).groupby("kind")["passed"].mean()


def main():
    warnings.simplefilter("ignore")
    print_header("Real or wrong", "kinds", "runs that pass", "worst kind", "its share")
    for title, kinds in (("main", MAIN), ("further", FURTHER)):
        shares = passed(kinds)
        print_row(f"{len(kinds)} {title}", shares.mean(), shares.idxmin(), shares.min())
