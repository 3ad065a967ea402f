"""Categories of many levels against pyfixest and glum, and `curve` against mgcv."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import r_peers
from benchmarks.timing import best_time, print_row
from steadfit import RobustRegressor

SHAPES = ((100_000, (900,)), (1_000_000, (20_000, 300)))
NUMBERS = 5
CURVES = {
    "wave": lambda x: np.sin(2 * np.pi * x),
    "peak": lambda x: 2 * np.exp(-(((x - 0.4) / 0.1) ** 2)),
    "line": lambda x: x,
}


def table(rows, sizes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({f"x{at}": rng.normal(size=rows) for at in range(NUMBERS)})
    mean = X.to_numpy() @ rng.normal(size=NUMBERS)
    for name, size in zip("gh", sizes, strict=False):
        codes = rng.integers(size, size=rows)
        X[name], mean = pd.Categorical(codes), mean + rng.normal(size=size)[codes]
    return X, mean + rng.normal(size=rows), mean


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def summarised(X, y):
    model = RobustRegressor().fit(X, y)
    model.summary()
    return model


def fits(X, y):
    """Each is a call that fits, and a way to the fitted values from its result."""
    from glum import GeneralizedLinearRegressor
    from pyfixest import feols

    formula = f"y ~ {' + '.join(X.columns[:NUMBERS])} | {' + '.join(X.columns[NUMBERS:])}"
    # Without a penalty, glum needs a level dropped from each category.
    glum = GeneralizedLinearRegressor(family="normal", alpha=0, drop_first=True)
    calls = {
        "squared": partial(RobustRegressor(loss="squared", alpha=0).fit, X, y),
        "self-tuned": partial(RobustRegressor().fit, X, y),
        "self-tuned, with summary": partial(summarised, X, y),
        "feols": partial(feols, formula, X.assign(y=y), vcov="hetero"),
    }
    # glum forms a dense matrix of all levels by all levels, which for 20,000 takes 3 GB a copy.
    return calls | ({"glum": partial(glum.fit, X, y)} if X["g"].nunique() <= 5_000 else {})


def categories():
    for call in fits(*table(20_000, (1_100, 60))[:2]).values():
        call()  # Imports and compilation do not count.
    print_row("rows", "levels", "fit", "seconds", "error against the true mean")
    print_row(*["---"] * 5)
    for rows, sizes in SHAPES:
        X, y, mean = table(rows, sizes)
        for name, call in fits(X, y).items():
            seconds, fitted = best_time(call, budget=2.0)
            error = rms((fitted.predict() if name == "feols" else fitted.predict(X)) - mean)
            print_row(f"{rows:,}", " and ".join(map(str, sizes)), name, f"{seconds:.3f}", f"{error:.4f}")


def curves():
    if not r_peers.available("mgcv"):
        print("R with mgcv was not found on PATH, so the comparison of curves is left out.")
        return
    print_row("curve", "rows", "error", "mgcv's", "seconds", "mgcv's")
    print_row(*["---"] * 6)
    rng = np.random.default_rng(0)
    for name, truth in CURVES.items():
        for rows, repeats in ((300, 10), (10_000, 3)):
            x = rng.random((rows, 1))
            targets = truth(x) + rng.normal(0, 0.3, (rows, repeats))
            model, errors, seconds = RobustRegressor(terms="curve(x1)"), [], []
            for y in targets.T:
                seconds.append(best_time(partial(model.fit, x, y), most=2)[0])
                errors.append(model.predict(x) - truth(x[:, 0]))
            peer_seconds, fitted = r_peers.gam(x, targets)
            cells = rms(errors), rms(fitted - truth(x)), np.mean(seconds), peer_seconds
            print_row(name, f"{rows:,}", *(f"{cell:.4f}" for cell in cells))


def main():
    categories()
    print()
    curves()
