"""Ridge strengths against the closed form of a balanced one-way layout, and a known prior."""

import numpy as np
import pytest

from steadfit.tuning.smoothers.reml import Sums, grouped_ridge, ridge


def sums_of(X, y):
    X = np.column_stack([np.ones(len(y)), X])
    return Sums(X.T @ X, X.T @ y, float(y @ y), float(len(y)))


def test_levels_get_the_variance_ratio_of_the_analysis_of_variance():
    """With balanced levels, REML's variance components are those from the mean squares."""
    rng = np.random.default_rng(0)
    y = 0.7 * rng.normal(size=(150, 1)) + rng.normal(size=(150, 6))
    within = y.var(axis=1, ddof=1).mean()
    between = y.mean(axis=1).var(ddof=1) - within / 6
    sums = sums_of(np.repeat(np.eye(150), 6, axis=0), y.ravel())
    for found in ridge(sums, 1), grouped_ridge(sums, 1, np.ones(151, np.intp), None):
        assert found.variance == pytest.approx(within, rel=0.02)
        assert found.strengths[1] == pytest.approx(within / between, rel=0.15)


def test_each_group_gets_the_strength_of_its_prior():
    rng = np.random.default_rng(1)
    groups, X = np.repeat([0, 1], 80), rng.normal(size=(2000, 160))
    coef = rng.normal(size=160) * np.array([1.0, 0.1])[groups]
    sums = sums_of(X, X @ coef + rng.normal(size=2000))
    found = grouped_ridge(sums, 1, np.append(0, groups), None)
    expected = 1 / np.array([np.mean(coef[groups == group] ** 2) for group in (0, 1)])
    assert found.strengths[[1, -1]] == pytest.approx(expected, rel=0.4)


def test_the_coefficients_solve_the_penalised_normal_equations():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(30, 10))
    found = ridge(sums := sums_of(X, 3 + X[:, 0] + rng.normal(size=30)), 1)
    inverse = np.linalg.inv(sums.gram + np.diag(found.strengths))
    assert found.coef == pytest.approx(inverse @ sums.score)
    assert found.root.T @ found.root == pytest.approx(inverse)
