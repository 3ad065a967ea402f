"""s(x) on residuals whose size is known."""

import numpy as np
import pytest

from steadfit.tuning.regions import SortedCells
from steadfit.tuning.scale import find_scale


def fitted_scale(sizes, fitted, columns, rng):
    residuals = sizes * rng.normal(size=len(fitted))
    scale = find_scale(residuals, np.ones(len(fitted)), fitted, SortedCells(columns, len(columns)))[0]
    return scale, np.log(scale.at(fitted, columns) / sizes)


@pytest.mark.parametrize(
    ("truth", "column"),
    [
        (lambda fitted, X: np.exp(2 * X[1]), 1),
        (lambda fitted, X: 1 + 8 * (X[0] - 0.5) ** 2, 0),
        (lambda fitted, X: 0.2 + fitted, None),
    ],
)
def test_the_size_is_found_along_the_right_variable(truth, column):
    rng = np.random.default_rng(0)
    fitted, columns = rng.uniform(size=2000), rng.uniform(size=(3, 2000))
    scale, errors = fitted_scale(truth(fitted, columns), fitted, columns, rng)
    assert [trend.column for trend in scale.trends] == [column]
    assert errors.std() < 0.1


def test_a_few_standards_show_noise_in_proportion_over_three_decades():
    fitted, rng = np.geomspace(1, 1000, 24), np.random.default_rng(0)
    assert fitted_scale(0.03 * fitted, fitted, fitted[None], rng)[1].std() < 0.4  # One size: 2.1.


def test_noise_of_one_size_seldom_gets_a_trend():
    rng = np.random.default_rng(0)
    scales = (fitted_scale(1.0, rng.normal(size=200), rng.normal(size=(5, 200)), rng)[0] for _ in range(100))
    assert sum(bool(scale.trends) for scale in scales) <= 8
