"""Censored targets: agreement and speed beside R's survreg, and the default's coverage with 40% censored."""

import warnings

import numpy as np

from benchmarks import r_peers
from benchmarks.timing import best_time, print_header, print_row
from steadfit import RobustRegressor
from steadfit.losses import Censored

ROWS, COLUMNS, SHARE, RUNS = 100_000, 10, 0.4, 150
LAWS = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "logistic": lambda rng, n: rng.logistic(size=n),
    "student_t": lambda rng, n: rng.standard_t(4, n),
    "lognormal": lambda rng, n: rng.normal(size=n),
    "weibull": lambda rng, n: -rng.gumbel(size=n),
}
NOISES = {
    "Gaussian": LAWS["gaussian"],
    "Student's t, 3 df": lambda rng, n: rng.standard_t(3, n),
    "uniform": lambda rng, n: rng.uniform(-2, 2, n),
    "exponential": lambda rng, n: rng.exponential(size=n) - 1,
    "Gaussian, 3% of y wrong": LAWS["gaussian"],
    "lognormal": LAWS["lognormal"],
    "Weibull": LAWS["weibull"],
}


def censored(y, side):
    limit = np.quantile(y, 0.5 + side * (0.5 - SHARE))
    sides = side * (side * y > side * limit)
    return np.where(sides, limit, y), sides


def beside_survreg(law):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, COLUMNS))
    y = 1 + X @ np.linspace(-0.5, 0.5, COLUMNS) + 0.7 * LAWS[law](rng, ROWS)
    y, sides = censored(np.exp(y) if law in ("lognormal", "weibull") else y, 1)
    model = RobustRegressor(Censored(law), alpha=0)
    ours, _ = best_time(lambda: model.fit(X, y, censored=sides))
    call = f'survreg(Surv(y, y < max(y)) ~ x - 1, dist = "{law.removeprefix("student_")}")'
    theirs, coef = r_peers.run("survival", call, X, y)
    return ours, theirs, theirs / ours, np.abs(np.append(model.intercept_, model.coef_) - coef).max()


def coverage(noise, rows):
    """Of the slopes. The log link is stated where it is true; a run that takes it wrongly covers nothing."""
    held, on_logs, found, accused = [], [], [], []
    logarithmic, slopes = noise in ("lognormal", "Weibull"), np.array([1.0, -0.5])
    for run in range(RUNS):
        rng = np.random.default_rng(run)
        X = rng.normal(size=(rows, 2))
        y = 10 + X @ slopes + NOISES[noise](rng, rows)
        y, sides = censored(np.exp(y / 2) if logarithmic else y, (-1, 1)[run % 2])
        wrong = np.flatnonzero(sides == 0)[: round(0.03 * rows) * ("wrong" in noise)]
        y[wrong] *= 10
        model = RobustRegressor().fit(X, y, censored=sides)
        on_logs.append(model.model_.link.name == "log")
        if logarithmic:
            model = RobustRegressor(link="log").fit(X, y, censored=sides)
        low, high = model.conf_int()[1:].T * (2 if logarithmic else 1)
        held.extend((low < slopes) & (slopes < high) & (logarithmic or not on_logs[-1]))
        found.extend(~model.inlier_mask_[wrong])
        accused.append(1 - np.delete(model.inlier_mask_, wrong).mean())
    return [100 * np.mean(each) if each else "" for each in (held, on_logs, found, accused)]


def main():
    warnings.simplefilter("ignore")
    if r_peers.available("survival"):
        columns = "law", "seconds", "survreg", "times as fast", "greatest difference"
        print_header(f"{ROWS:,} × {COLUMNS}, {SHARE:.0%} censored", *columns)
        for law in LAWS:
            print_row(law, *beside_survreg(law))
    print_header(
        "The default, in %", "noise", "rows", "covered", "log scale", "errors found", "sound accused"
    )
    for noise in NOISES:
        for rows in (60, 300):
            print_row(noise, rows, *coverage(noise, rows))
