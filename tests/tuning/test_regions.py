"""Regions of far rows that were planted, and none where far rows lie at random."""

import numpy as np
import pytest
from scipy import stats

from steadfit.tuning.regions import Condition, Region, SortedCells, _log_ratio, find_regions


def cells(seed, count=600):
    rng = np.random.default_rng(seed)
    return SortedCells(np.vstack([rng.uniform(size=(2, count)), rng.integers(60, size=count)]), 2), rng


def found(table, far, rng):
    return find_regions(table, rng.normal(size=len(far)) + 20 * far, far, np.ones(len(far)))


@pytest.mark.parametrize(
    "planted",
    [
        lambda x, z, level: x > 0.95,
        lambda x, z, level: (z > 0.4) & (z < 0.45),
        lambda x, z, level: level == 7,
        lambda x, z, level: (x > 0.7) & (z < 0.3),
    ],
)
def test_a_planted_region_is_found_whole(planted):
    table, rng = cells(0)
    far = planted(*table.values)
    inside = np.any([region.holds(table.values) for region in found(table, far, rng)], axis=0)
    assert np.array_equal(inside, far)


def test_far_rows_at_random_seldom_form_a_region():
    draws = map(cells, range(200))
    assert sum(bool(found(table, rng.random(600) < 0.04, rng)) for table, rng in draws) <= 6


def test_the_evidence_is_half_of_the_g_statistic():
    g = stats.chi2_contingency([[12, 28], [8, 552]], correction=False, lambda_=0).statistic
    assert _log_ratio(np.array([12.0]), np.array([40.0]), 20.0, 600.0) == pytest.approx(g / 2)


@pytest.mark.parametrize("count", [2, 5, 20])
def test_a_region_explains_its_rows_whether_or_not_the_fit_has_seen_them(count):
    left_out, table = np.full(count, -40.0), np.zeros((1, count))
    region = Region((Condition(0, 0, 0),), 50.0).centred_on(
        left_out, np.ones(count), noise_sd=0.1, sd_of_y=100.0
    )
    seen = left_out * (1 - 1 / count)
    assert region.explains(table, left_out).all() and region.explains(table, seen).all()
    assert not region.explains(table, 2 * left_out).any()


def test_a_minority_that_no_column_singles_out_keeps_its_own_width():
    region = Region((), 50.0).centred_on(np.full(9, 40.0), np.ones(9), noise_sd=0.1, sd_of_y=100.0)
    assert region.explains(np.zeros((1, 2)), np.array([40.0, 25.0])).tolist() == [True, False]
