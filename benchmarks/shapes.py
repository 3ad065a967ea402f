"""Inputs of awkward shapes with a known truth. Each takes a factor, 1 or 10, for its size."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

HELD_OUT = 500


def tiny(rng, factor):
    return rng.normal(size=(30 * factor + HELD_OUT, 3)), np.array([2, -1, 0.5])


def tall(rng, factor):
    count = 10_000 * factor + HELD_OUT
    return rng.normal(size=(count, 10)) + rng.normal(size=(count, 1)), np.linspace(-1, 1.2, 10)


def wide(rng, factor):
    """Five hidden factors behind more columns than rows."""
    width = 200 * factor
    X = rng.normal(size=(100 + HELD_OUT, 5)) @ rng.normal(size=(5, width))
    return X + 0.3 * rng.normal(size=X.shape), np.r_[1, -1, 0.5, np.zeros(width - 3)]


def broad(rng, factor):
    """Hundreds of columns, and enough rows for them."""
    count = 1200 * factor + HELD_OUT
    return rng.normal(size=(count, 300)) + 0.5 * rng.normal(size=(count, 1)), 2 * (-0.9) ** np.arange(300)


def ill(rng, factor):
    """Twelve powers of one column, with a condition number near 1e9."""
    x = rng.random((2000 * factor + HELD_OUT, 1))
    return x ** np.arange(1, 13), np.r_[20, -60, 45, np.zeros(9)]


def tied(rng, factor):
    """Few distinct rows, and y in whole numbers."""
    return rng.integers(0, 3, size=(10_000 * factor + HELD_OUT, 4)).astype(float), np.array([2, -1, 1, 0])


def categories(rng, factor):
    """Two numbers and a category whose levels, some of them rare, grow in number with the rows."""
    count, levels = 1500 * factor + HELD_OUT, 50 * factor
    codes = (levels * rng.random(count) ** 1.5).astype(int)
    X = np.column_stack([rng.normal(size=(count, 2)), codes[:, None] == np.arange(levels)])
    return X, np.r_[2, -1, 2 * rng.normal(size=levels)]


SHAPES = {shape.__name__: shape for shape in (tiny, tall, wide, broad, ill, tied, categories)}


class Data(NamedTuple):
    X: Any
    y: Any
    new: Any
    truth: Any
    """The mean of y at the new rows."""
    noise: float


@lru_cache(maxsize=2)
def drawn(shape, factor, link="identity"):
    """The noise is Student's t on four degrees of freedom."""
    rng = np.random.default_rng(0)
    X, coef = SHAPES[shape](rng, factor)
    mean, noise = X @ coef, 1.0
    if link != "identity":
        linear = (mean - mean.mean()) / mean.std()
        mean, noise = (np.exp(2 + linear / 2), 1.0) if link == "log" else (1 / (1 + np.exp(-linear)), 0.05)
    y = mean + noise * rng.standard_t(4, len(mean))
    if shape == "tied":
        y = noise * np.round(y / noise)
    return Data(X[HELD_OUT:], y[HELD_OUT:], X[:HELD_OUT], mean[:HELD_OUT], noise)


def as_frame(shape, X):
    """With the category as one column of text."""
    if shape != "categories":
        return pd.DataFrame(X).add_prefix("x")
    return pd.DataFrame(X[:, :2]).add_prefix("x").assign(kind=[f"k{at}" for at in X[:, 2:].argmax(axis=1)])


def redrawn(family, mean):
    """Counts, amounts or outcomes with about this mean."""
    rng, mean = np.random.default_rng(0), np.clip(mean, 1e-3, None)
    return {
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(20, mean / 20),
        "tweedie": lambda: rng.gamma(4 * rng.poisson(mean / 2), 0.5),
        "bernoulli": lambda: (rng.random(len(mean)) < mean).astype(int),
    }[family]()


def factors(count):
    """Weights or exposures."""
    return np.random.default_rng(1).uniform(0.5, 2, count)


def without_cells(X):
    return np.where(np.random.default_rng(0).random(X.shape) < 0.03, np.nan, X)


def with_levels(table):
    """A further category, with a level for every twenty rows and an effect on y."""
    rng = np.random.default_rng(1)
    codes = rng.integers(len(table) // 20, size=len(table))
    return table.assign(shop=[f"s{code}" for code in codes], y=table.y + rng.normal(size=len(table))[codes])
