import numpy as np
import pytest

from steadfit import RobustRegressor


@pytest.mark.parametrize("count", [10, 20])
def test_a_slipped_decimal_point_in_x_is_caught_in_a_short_table(count):
    caught, slopes = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.uniform(1, 3, count)
        y = 2 * x + rng.normal(0, 0.2, count)
        x[0] *= 10
        model = RobustRegressor().fit(x[:, None], y)
        caught.append(not model.inlier_mask_[0])
        slopes.append(model.coef_[0])
    assert sum(caught) >= 19
    assert np.median(slopes) == pytest.approx(2, abs=0.1)
