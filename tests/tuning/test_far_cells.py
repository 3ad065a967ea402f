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


@pytest.mark.parametrize(("count", "wrong"), [(10, 2), (20, 3), (40, 4), (40, 7), (200, 30)])
def test_a_tenth_or_a_fifth_of_x_in_another_unit_does_not_flatten_the_slope(count, wrong):
    slopes = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        height = rng.normal(1.7, 0.1, count)
        weight = 90 * height - 83 + rng.normal(0, 2.5, count)
        height[:wrong] *= 100
        slopes.append(RobustRegressor().fit(height[:, None], weight).coef_[0])
    assert np.count_nonzero(np.abs(np.subtract(slopes, 90)) < 30) >= 9


@pytest.mark.parametrize(
    "curve", [lambda x: x / 3, lambda x: 6 * x / (3 + x), lambda x: 0 * x], ids=["line", "plateau", "none"]
)
def test_two_high_doses_that_y_does_not_contradict_are_real(curve):
    kept = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        dose = np.append(rng.uniform(50, 500, 2), rng.uniform(1, 10, 10))
        model = RobustRegressor().fit(dose[:, None], curve(dose) + rng.normal(0, 0.3, 12))
        kept.append(model.inlier_mask_[:2].all())
    assert sum(kept) >= 8


@pytest.mark.parametrize("wrong", [True, False])
def test_a_cell_that_is_far_only_from_the_rest_of_its_row_goes_if_y_contradicts_it(wrong):
    dropped = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(50, 10, (30, 1)) + rng.normal(0, 3, (30, 2))
        recorded = np.where(np.arange(60).reshape(30, 2) == 0, 0.0, X)
        y = (X if wrong else recorded) @ [0.3, 0.15] + rng.normal(size=30)
        dropped.append(not RobustRegressor().fit(recorded, y).inlier_mask_[0])
    assert sum(dropped) >= 7 if wrong else not any(dropped)
