"""`monotonic_cst`, through the estimator."""

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest

import steadfit
from steadfit import RobustRegressor
from steadfit.losses import Huber

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.uniform(1, 5, size=(300, 3)), columns=["a", "b", "c"])
TABLE["kind"] = RNG.choice(["p", "q"], 300)
Y = TABLE.a + np.sin(3 * TABLE.a) - 0.5 * TABLE.b + (TABLE.kind == "p") * TABLE.b + RNG.normal(0, 0.3, 300)


@pytest.mark.parametrize("store", [np.asarray, lambda X: da.from_array(X, 100)])
@pytest.mark.parametrize("signs", [[-1, 0, 1], {0: -1, "x3": 1}])
def test_slopes_agree_with_a_convex_solver(signs, store):
    X, w, b = TABLE.iloc[:, :3].to_numpy(), cp.Variable(3), cp.Variable()
    cost = cp.sum(cp.huber(Y.to_numpy() - X @ w - b, 1.0))
    cp.Problem(cp.Minimize(cost), [w[0] <= 0, w[2] >= 0]).solve(cp.CLARABEL)
    model = RobustRegressor(Huber(1.0), alpha=0, monotonic_cst=signs).fit(store(X), Y.to_numpy())
    np.testing.assert_allclose(model.coef_, w.value, atol=1e-5)
    assert model.coef_[0] == 0


@pytest.mark.parametrize("loss", ["auto", "absolute", "poisson"])
@pytest.mark.parametrize(
    ("terms", "column", "sign"),
    [("curve(a) + b*kind", "a", 1), ("a + b*kind", "b", -1), ("a^-1 + b", "a", -1)],
)
def test_curves_and_products_never_turn_back(loss, terms, column, sign, tmp_path):
    grids = [TABLE.iloc[[0] * 400].assign(kind=kind, **{column: np.linspace(0.5, 6, 400)}) for kind in "pq"]
    free = RobustRegressor(loss, terms=terms).fit(TABLE, Y + 5)
    RobustRegressor(loss, terms=terms, monotonic_cst={column: sign}).fit(TABLE, Y + 5).save(tmp_path / "m")
    held = steadfit.load(tmp_path / "m")
    assert min((sign * np.diff(free.predict(grid))).min() for grid in grids) < -1e-3
    assert min((sign * np.diff(held.predict(grid))).min() for grid in grids) > -1e-4
    assert column != "a" or sign < 0 or held.score(TABLE, Y + 5) > 0.8


@pytest.mark.parametrize(
    ("signs", "message"),
    [
        ({"aa": 1}, "Did you mean 'a'"),
        ({"kind": 1}, "is a category"),
        ({"a": 2}, "got 2"),
        ({9: 1}, "no column 9"),
    ],
)
def test_mistakes_are_named(signs, message):
    with pytest.raises(ValueError, match=message):
        RobustRegressor(monotonic_cst=signs).fit(TABLE, Y)
