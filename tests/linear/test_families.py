"""Deviances and offsets, against statsmodels and a convex solver."""

import numpy as np
import pytest
import statsmodels.api as sm
from convex import excess
from sources import STORAGES, posed, stored

from steadfit.data.rows import joined
from steadfit.links import Log, Logit
from steadfit.losses import Huber, Quantile, Squared
from steadfit.losses.families import Bernoulli, Gamma, Poisson, Tweedie
from steadfit.penalties import L1, L2, ElasticNet, Entropy, Lq
from steadfit.solvers.problem import linearised
from steadfit.solvers.solve import solve

FAMILIES = [Poisson(), Gamma(), Tweedie(1.4), Bernoulli()]
PEERS = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.4),
    "bernoulli": sm.families.Binomial(),
}


def table(family, count, width, density=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, width)) * (rng.random((count, width)) < density)
    offset, weights = 0.5 * rng.normal(size=count), rng.integers(1, 4, count).astype(float)
    mean = family.link.predict(0.5 + X[:, :3] @ [0.6, -0.4, 0.2] + offset)
    draw = {
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(2, mean / 2),
        "tweedie": lambda: rng.gamma(1.5 * rng.poisson(mean**0.6), mean**0.4 / 1.5),
        "bernoulli": lambda: rng.random(count) < mean,
    }
    return X, draw[family.name]().astype(float), weights, offset


def peer(family, X, y, weights=None, offset=None):
    model = sm.GLM(y, sm.add_constant(X), PEERS[family.name], offset=offset, var_weights=weights)
    return model.fit(tol=1e-13, tol_criterion="params")


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_agrees_with_statsmodels(family, storage):
    X, y, weights, offset = table(family, 9000, 17)
    problem = posed(stored(X, y, weights, storage, offset=offset), family)
    solution, expected = solve(problem), peer(family, X, y, weights, offset)
    assert solution.converged
    np.testing.assert_allclose(solution.coef, expected.params, rtol=0, atol=1e-8)
    assert 2 * problem.objective(solution.coef) == pytest.approx(expected.deviance)


@pytest.mark.parametrize("penalty", [L2(), L1(), ElasticNet(), Lq(1.5), Entropy(0.3)], ids=repr)
@pytest.mark.parametrize(
    ("family", "count", "width", "density", "storage"),
    [(family, 80, 6, 1.0, "dense") for family in FAMILIES]
    + [(Poisson(), 30, 120, 1.0, "dense"), (Bernoulli(), 200, 320, 0.02, "sparse")],
    ids=repr,
)
def test_every_penalty_reaches_the_optimum(family, count, width, density, storage, penalty):
    X, y, weights, offset = table(family, count, width, density)
    alpha = 0.05 * density**0.7
    solution = solve(posed(stored(X, y, weights, storage, offset=offset), family, alpha, penalty=penalty))
    assert solution.converged
    assert (
        excess(X, y, weights, family, penalty, alpha, solution.coef[1:], solution.coef[0], offset=offset)
        < 1e-7
    )


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_least_squares_on_pearson_rows_is_a_step_of_irls(family):
    X, y, weights, offset = table(family, 200, 3)
    start = np.array([0.2, 0.3, 0.0, 0.1])
    rows = linearised(stored(X, y, weights, offset=offset), family.link, start, family)
    model = sm.GLM(y, sm.add_constant(X), PEERS[family.name], offset=offset, var_weights=weights)
    np.testing.assert_allclose(solve(posed(rows, Squared())).coef, model.fit(start, maxiter=1).params)


@pytest.mark.parametrize("unit", [1e-30, 1e12])
@pytest.mark.parametrize("family", FAMILIES[:3], ids=repr)
def test_units_of_y_bad_starts_and_rows_without_weight_change_nothing(family, unit):
    X, y, weights, _ = table(family, 300, 3)
    expected = peer(family, X[2:], y[2:], weights[2:]).params + np.log(unit) * np.eye(4)[0]
    y, weights[:2], X[1] = y * unit, 0.0, 1e9
    y[0] = -999.0
    for start in (None, np.zeros(4), np.array([0.0, 90.0, -90.0, 0.0])):
        solution = solve(posed(stored(X, y, weights), family), start)
        assert solution.converged
        np.testing.assert_allclose(solution.coef, expected, atol=1e-7)


@pytest.mark.parametrize("family", [Poisson(), Bernoulli()], ids=repr)
def test_rare_events_in_repeated_rows_give_each_levels_rate(family):
    level, y = np.arange(30_000) % 2, np.zeros(30_000)
    y[[10, 500, 501, 7000]] = 1.0
    coef = solve(posed(stored(level[:, None] * 1.0, y), family)).coef
    np.testing.assert_allclose(family.link.predict(coef.cumsum()), [3 / 15_000, 1 / 15_000])


def test_repeats_with_other_offsets_stay_apart():
    rng = np.random.default_rng(0)
    level, exposure = rng.integers(2, size=8000), rng.choice([0.5, 2.0], 8000)
    y = rng.poisson(exposure * (1 + level)).astype(float)
    coef = solve(posed(stored(level[:, None] * 1.0, y, offset=np.log(exposure)), Poisson())).coef
    np.testing.assert_allclose(np.exp(coef.cumsum()), np.bincount(level, y) / np.bincount(level, exposure))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("loss", [Squared(), Huber(0.5), Quantile(0.3)], ids=repr)
def test_offsets_serve_every_loss(loss, storage):
    X, y, weights, offset = table(Gamma(), 2500, 3)
    rows = stored(X, y, weights, storage, offset=offset)
    np.testing.assert_allclose(
        solve(posed(rows, loss)).coef, solve(posed(stored(X, y - offset, weights), loss)).coef, atol=1e-5
    )
    # An offset along a column only moves that column's coefficient.
    moved = solve(posed(stored(X, y, weights, storage, offset=0.3 * X[:, 0]), loss, link=Log())).coef
    plain = solve(posed(stored(X, y, weights), loss, link=Log())).coef
    np.testing.assert_allclose(moved + 0.3 * np.eye(4)[1], plain, atol=1e-4)


def test_fields_follow_their_rows():
    y = np.arange(50.0)
    rows = stored(y[:, None], y, offset=y + 1, group=np.arange(50), time=-y)
    some = joined([rows.sample(10), rows.take(slice(3))]).reweighted(np.ones(13)).take_columns(np.array([1]))
    np.testing.assert_array_equal(
        [some.linear(np.ones(1)), some.group, some.time], [2 * some.y + 1, some.y, -some.y]
    )


def test_errors_name_their_cause():
    for family, wrong in [(Poisson(), -1), (Gamma(), 0), (Tweedie(), -2), (Bernoulli(), 2)]:
        y = np.array([1.0, 0.5, wrong])
        family.check_target(y, np.array([1.0, 1.0, 0.0]))
        with pytest.raises(ValueError, match=f"'{family.name}' needs claims .* {wrong} in row 12"):
            family.check_target(y, name="claims", first=10)
    with pytest.raises(ValueError, match="has the log link"):
        posed(stored(y[:, None], y), Poisson(), link=Logit())
    with pytest.raises(ValueError, match="strictly between 1 and 2"):
        Tweedie(2.5).check()
