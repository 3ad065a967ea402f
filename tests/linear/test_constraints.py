"""Signs and inequalities on the coefficients, against a convex solver."""

import numpy as np
import pytest
from convex import excess
from scipy.optimize import minimize
from sources import posed, stored

from steadfit.links import Log
from steadfit.losses import (
    Absolute,
    EpsilonInsensitive,
    Huber,
    Power,
    Quantile,
    Squared,
    SquaredEpsilonInsensitive,
    StudentT,
)
from steadfit.losses.families import Poisson
from steadfit.penalties import L1, L2, Lq
from steadfit.solvers.solve import solve

LOSSES = [
    Squared(),
    Huber(0.5),
    Quantile(0.8),
    EpsilonInsensitive(0.3),
    SquaredEpsilonInsensitive(0.3),
    Power(1.5),
    Poisson(),
]


def table(count, width, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(count, width)) + rng.normal(size=(count, 1))) * (
        rng.random((count, width)) < density
    )
    y = np.exp(1 + X[:, :4] @ [0.4, -0.3, 0.2, -0.2]) * rng.gamma(6, 1 / 6, count)
    return X, y, rng.uniform(0.5, 2, count)


def check(X, y, weights, loss, penalty, alpha, general, storage="dense", within=1e-7):
    width = X.shape[1]
    signs = np.pad([0.0, 0, 0, -1, 0] if general else [0.0, 1, 1, -1, -1], (0, width - 4))
    rising = np.diff(np.eye(width + 1)[1:7], axis=0) if general else None
    problem = posed(
        stored(X, y, weights, storage), loss, alpha, penalty=penalty, signs=signs, inequalities=rising
    )
    solution, cone = solve(problem), problem.constraint_rows()
    coef = solution.coef
    assert solution.converged and (coef * problem.signs >= 0).all() and (cone @ coef > -1e-8).all()
    assert excess(X, y, weights, loss, penalty, alpha, coef[1:], coef[0], cone=cone[:, 1:]) < within
    return coef


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize(("penalty", "alpha"), [(L2(), 0.0), (L1(), 0.02), (Lq(1.5), 0.05)], ids=repr)
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_every_loss_and_penalty(loss, penalty, alpha, general):
    coef = check(*table(90, 7), loss, penalty, alpha, general)
    assert general or coef[2] == 0


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize("penalty", [L2(), L1()], ids=repr)
@pytest.mark.parametrize("loss", [Huber(0.5), Absolute()], ids=repr)
@pytest.mark.parametrize(
    ("count", "width", "density", "storage", "alpha"),
    [(2000, 6, 1.0, "partitioned", 0.01), (25, 210, 1.0, "dense", 0.1), (400, 320, 0.03, "sparse", 0.003)],
)
def test_every_storage(count, width, density, storage, alpha, loss, penalty, general):
    check(*table(count, width, density), loss, penalty, alpha, general, storage)


@pytest.mark.parametrize("loss", [Squared(), Absolute()], ids=repr)
def test_dependent_columns_without_a_penalty(loss):
    X, y, weights = table(90, 7)
    X[:, 4], X[:, 5], X[:, 6] = X[:, 1], 0.0, -X[:, 0]
    assert np.abs(check(X, y, weights, loss, L2(), 0.0, False)).max() < 1e3


@pytest.mark.parametrize("loss", [Squared(), Absolute(), Poisson()], ids=repr)
def test_a_kernel_curve_rises_along_a_fine_grid(loss):
    rng = np.random.default_rng(0)
    x, grid = rng.random(150), np.linspace(0, 1, 200)
    y = 2 + 2 * x + np.sin(9 * x) + 0.2 * rng.normal(size=150)
    X, on_grid = (np.exp(-30 * (at[:, None] - np.linspace(0, 1, 25)) ** 2) for at in (x, grid))
    cone = np.diff(on_grid, axis=0)
    solution = solve(posed(stored(X, y), loss, 1e-5, inequalities=np.pad(cone, ((0, 0), (1, 0)))))
    coef = solution.coef
    assert solution.converged and (cone @ coef[1:]).min() > -1e-9
    assert excess(X, y, np.ones(150), loss, L2(), 1e-5, coef[1:], coef[0], cone=cone) < 1e-6


@pytest.mark.parametrize("loss", [StudentT(4, 1.0), Absolute(), Power(0.8)], ids=repr)
def test_no_feasible_point_nearby_is_better_where_the_problem_is_not_convex(loss):
    problem = posed(stored(*table(90, 4)), loss, link=Log(), signs=np.array([0.0, 1, 1, 0, 0]))
    coef = solve(problem).coef
    bounds = [
        (max(at - 1e-4, 0) if sign else at - 1e-4, at + 1e-4)
        for at, sign in zip(coef, problem.signs, strict=True)
    ]
    assert coef[1] > 0 and coef[2] == 0
    assert (
        minimize(problem.objective, coef, method="Powell", bounds=bounds).fun > problem.objective(coef) - 1e-6
    )
