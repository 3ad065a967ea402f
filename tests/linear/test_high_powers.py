"""Powers of x whose normal equations are singular to rounding, although no pivot shows it."""

import numpy as np
import pytest

from steadfit import RobustRegressor


@pytest.mark.parametrize("seed", [2, 4, 5, 8])
def test_rounding_neither_bends_the_fit_nor_makes_a_power_significant(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((3000, 1)) ** np.arange(1, 13)
    truth = X[:, :3] @ [20, -60, 45]
    treated = np.arange(3000) % 2
    X, y = np.column_stack([X, treated]), truth + treated + rng.standard_t(4, 3000)
    model = RobustRegressor().fit(X[:2000], y[:2000])
    assert np.std(model.predict(X[2000:]) - (truth + treated)[2000:]) < 0.15
    table = model.coef_table()
    assert not (table["p_value"][4:13] < 0.001).any()
    used = np.flatnonzero(model.inlier_mask_)
    by_svd = np.linalg.lstsq(np.column_stack([np.ones(len(used)), X[used]]), y[used])[0]
    assert table["estimate"].iloc[-1] == pytest.approx(by_svd[-1], abs=0.01)
