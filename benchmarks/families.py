"""Deviances beside glum and scikit-learn's Newton solver, each at the loosest tolerance that reaches 1e-7."""

import warnings
from functools import partial

import numpy as np
from sklearn import linear_model

from benchmarks.timing import best_time, print_header, print_row
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.losses.families import Bernoulli, Gamma, Poisson, Tweedie
from steadfit.solvers.problem import Problem
from steadfit.solvers.solve import solve

SHAPES = [(200_000, 50), (1_000_000, 10)]
ACCURACY = 1e-7


def table(family, count, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, width)) + rng.normal(size=(count, 1))
    mean = family.link.predict(0.5 + X @ rng.normal(size=width) * 0.5 / width**0.5)
    draw = {
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(2, mean / 2),
        "tweedie": lambda: rng.gamma(rng.poisson(mean**0.5), mean**0.5),
        "bernoulli": lambda: rng.random(count) < mean,
    }
    return X, draw[family.name]().astype(float)


def ours(family, X, y, tol=1e-10):
    """From the caller's arrays, so the check of y and the copy of X are timed too."""
    family.check_target(y)
    rows = Rows(DenseDesign.of(X, np.zeros(X.shape[1]), True), y, np.ones(len(y)))
    return solve(Problem(rows, family, 0.0, np.append(0.0, np.ones(X.shape[1]))), tol=tol).coef


def coefficients(model, X, y):
    return np.append(model.fit(X, y).intercept_, model.coef_)


def scikit_learn(family, X, y, tol):
    if isinstance(family, Bernoulli):
        return coefficients(
            linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=tol), X, y
        )
    kind = {"poisson": linear_model.PoissonRegressor, "gamma": linear_model.GammaRegressor}.get(
        family.name, partial(linear_model.TweedieRegressor, power=family.exponent)
    )
    return coefficients(kind(alpha=0, solver="newton-cholesky", tol=tol), X, y)


def glum(family, X, y, tol):
    from glum import GeneralizedLinearRegressor

    name = {"bernoulli": "binomial", "tweedie": "tweedie (1.5)"}.get(family.name, family.name)
    model = GeneralizedLinearRegressor(alpha=0, family=name, link=family.link.name, gradient_tol=tol)
    return coefficients(model, X, y)


def at_accuracy(fit, exact):
    for tol in 10.0 ** -np.arange(3, 13):
        if np.abs(fit(tol) - exact).max() <= ACCURACY:
            break
    return best_time(partial(fit, tol))[0]


def main():
    warnings.simplefilter("ignore")
    print_header(
        "Deviances, in seconds", "loss", "shape", "ours", "error", "scikit-learn", "glum", "speed-up"
    )
    for count, width in SHAPES:
        for family in (Poisson(), Gamma(), Tweedie(1.5), Bernoulli()):
            X, y = table(family, count, width)
            exact = scikit_learn(family, X, y, 1e-12)
            seconds, coef = best_time(partial(ours, family, X, y))
            peers = [at_accuracy(partial(peer, family, X, y), exact) for peer in (scikit_learn, glum)]
            error = float(np.abs(coef - exact).max())
            print_row(family.name, f"{count:,} × {width}", seconds, error, *peers, min(peers) / seconds)
