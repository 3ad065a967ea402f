"""Generated tables with no wrong cell, on which `check` should list nothing."""

import numpy as np
import pandas as pd


def _linear(noise):
    def make(g, n):
        X = g.normal(size=(n, 3)) @ g.normal(size=(3, 3)) + 20
        return [*X.T, X @ [1, -1, 0.5] + noise(g, n), X[:, 0] + noise(g, n)]

    return make


def _skewed(g, n):
    size = g.normal(size=n)
    return [np.exp(3 + size + spread * g.normal(size=n)) for spread in (0.2, 0.5, 1)] + [g.gamma(1, 5, n)]


def _curved(g, n):
    a, b = g.uniform(0, 10, (2, n))
    e = g.normal(size=(3, n))
    return [a, b, np.sin(a) + 0.1 * e[0], (b - 5) ** 2 + e[1], np.exp(a / 3) + 0.5 * e[2]]


def _products(g, n):
    a, b, c = g.normal(size=(3, n))
    return [a, b, c, a * b + c + 0.2 * g.normal(size=n), a**2 + 0.3 * g.normal(size=n)]


def _fan(g, n):
    a, b = g.uniform(1, 20, n), g.normal(size=n)
    return [a, b, 3 * a + 0.3 * a * g.normal(size=n), b + np.exp(b / 2) * g.normal(size=n)]


def _counts(g, n):
    size = g.normal(size=n)
    claims = (g.random(n) < 0.3) * g.lognormal(6, 1, n).round()
    counts = g.poisson(np.exp(2 + size)), g.negative_binomial(1, 0.1, n), g.poisson(0.4, n)
    return [(40 + 10 * size).round(), *counts, claims, g.integers(1, 6, n)]


def _sums(g, n):
    price, amount, fee = g.lognormal(2, 0.7, n).round(2), g.integers(1, 40, n), g.uniform(0, 30, n).round(2)
    return [price, amount, fee, price * amount, price * amount + fee]


def _gaps(g, n):
    return [np.where(g.random(n) < 0.15, np.nan, column) for column in _skewed(g, n)]


def _group(labelled):
    def make(g, n):
        member, a, e = g.random(n) < 0.04, g.normal(50, 5, n), g.normal(size=(3, n))
        tell = np.where(member, "truck", "car") if labelled else 10 + e[2] + 9 * member
        return [tell, a, a + 2 * e[0] + 40 * member, 20 + e[1] - 10 * member]

    return make


def _timeouts(g, n):
    release, load = g.choice(list("abcd"), n), g.uniform(0, 1, n)
    slow = (release == "d") & (g.random(n) < 0.25)
    return [release, load, np.where(slow, 3000, 100 + 50 * load) + g.normal(0, 10, n)]


def _wide(g, n):
    return list((g.normal(size=(n, 4)) @ g.normal(size=(4, 30)) + g.normal(size=(n, 30))).T)


KINDS = {
    "Gaussian": _linear(lambda g, n: g.normal(size=n)),
    "Student t, 3 df": _linear(lambda g, n: g.standard_t(3, n)),
    "lognormal noise": _linear(lambda g, n: g.lognormal(0, 0.8, n)),
    "skewed": _skewed,
    "curved": _curved,
    "products": _products,
    "growing noise": _fan,
    "counts and zeros": _counts,
    "exact sums": _sums,
    "missing cells": _gaps,
    "labelled group": _group(True),
    "unlabelled group": _group(False),
    "tail in one level": _timeouts,
    "30 columns": _wide,
}


def clean_table(kind, g, rows):
    return pd.DataFrame({f"c{at}": column for at, column in enumerate(KINDS[kind](g, rows))})
