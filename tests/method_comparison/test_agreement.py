import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import stats

from steadfit import agreement
from steadfit.method_comparison.analysis import Pairs
from steadfit.method_comparison.passing_bablok import inversions, passing_bablok

MCR = json.loads(Path(__file__).with_name("mcr.json").read_text())


def measured(seed=0, count=80, slope=1.0, intercept=0.0, proportional=False):
    g = np.random.default_rng(seed)
    true = np.exp(g.uniform(3, 6, count))
    noise = g.normal(size=(2, count)) * (0.03 * true if proportional else 2)
    return true + noise[0], intercept + slope * true + noise[1]


@pytest.mark.parametrize("name", MCR)
def test_the_lines_and_their_intervals_are_those_of_mcr(name):
    case = MCR[name]
    table = agreement(case["x"], case["y"], case["level"], error_ratio=case["ratio"]).table
    for method in ("deming", "weighted_deming", "passing_bablok"):
        ours, theirs = table[table.method == method].iloc[:, 2:].to_numpy(), np.array(case[method])
        assert np.allclose(ours[:, 0], theirs[:, 0], rtol=1e-8, atol=1e-8)
        # With many pairs, our jackknife keeps the weights fixed.
        slack = 0.01 if (name, method) == ("many", "weighted_deming") else 1e-7
        assert np.allclose(np.diff(ours), np.diff(theirs), rtol=slack, atol=1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_passing_bablok_is_the_shifted_median_of_all_slopes(seed):
    g = np.random.default_rng(seed)
    x = g.integers(-10, 10, g.integers(8, 40))
    y = x * g.integers(1, 3) + g.integers(-5, 6, len(x))
    steps = [(c - a, d - b) for (a, b), (c, d) in combinations(zip(x, y, strict=True), 2)]
    slopes = np.sort([dy / dx if dx else np.inf for dx, dy in steps if dx != -dy])
    middle = np.array([len(slopes) - 1, len(slopes)]) // 2 + np.sum(slopes < -1)
    assert passing_bablok(x / 10, y / 10, 0.95)[1, 0] == pytest.approx(
        np.tan(np.arctan(slopes[middle]).mean())
    )


@pytest.mark.parametrize("count", [1, 2, 7, 64, 65, 100_000])
def test_inversions_agree_with_kendalls_tau(count):
    order = np.random.default_rng(count).permutation(count)
    tau = stats.kendalltau(np.arange(count), order).statistic if count > 1 else 0
    assert inversions(order) == round((1 - tau) * count * (count - 1) / 4)


def test_bland_and_altmans_bias_and_limits():
    x, y = measured()
    table = agreement(x, y, 0.9).table.set_index(["method", "term"]).loc["bland_altman"]
    assert np.allclose(table.loc["bias", ["low", "high"]], stats.ttest_rel(y, x).confidence_interval(0.9))
    for suffix, differences in (("", y - x), ("_percent", (y - x) / (x + y) * 200)):
        limits = stats.norm.interval(0.95, differences.mean(), differences.std(ddof=1))
        assert np.allclose(table.estimate[[f"lower_limit{suffix}", f"upper_limit{suffix}"]], limits)


@pytest.mark.parametrize(
    ("settings", "suited", "biases"),
    [
        ({}, "deming", [False, False]),
        ({"intercept": 5}, "deming", [True, False]),
        ({"slope": 1.1, "proportional": True}, "weighted_deming", [False, True]),
    ],
)
def test_the_noise_and_the_biases_are_told_apart(settings, suited, biases):
    runs = [Pairs.of(*measured(seed, **settings), ("a", "b"), 0.95, 1.0) for seed in range(10)]
    assert sum(run.suited == suited for run in runs) >= 9
    assert sum(list(run.biases.values()) == biases for run in runs) >= 8


def test_wrong_pairs_in_either_method_are_named_by_their_given_place():
    x, y = measured(proportional=True)
    x[0], x[5], y[9] = np.nan, 10 * x[5], y[9] / 10
    found = agreement(pd.Series(x, name="lab"), pd.Series(y, name="meter"))
    assert sorted(found.suspects) == [5, 9] and found.suited == "passing_bablok"
    for words in ("meter against lab", "Skipped 1 incomplete pair", "Without the suspects", "grows with"):
        assert words in found.summary()
    assert [ax.get_xlabel() for ax in found.plot(Figure().subplots(2))] == ["lab", "mean of the two"]


def test_a_bend_is_reported():
    x, y = measured()
    assert "not straight" not in agreement(x, y).summary()
    assert "not straight" in agreement(x, y - y**2 / 1500).summary()


def test_awkward_pairs():
    x = np.array([-2.0, 0, 1, 3, 4, 8, 9])
    same = agreement(pl.Series(x), pl.Series(x))
    assert isinstance(same.table, pl.DataFrame) and same.summary().count("no clear") == 2
    assert "needs positive values" in same.summary()
    assert agreement([1, 2, 3, 4], [1.1, 2.3, 2.9, 4.2]).table.high[5] == np.inf
    for y in (x[::-1], np.array([1, 1, 1, 1, 1, 1, 2]), x * 1e-9, x + 1e9):
        assert agreement(x + 3, y).summary() and agreement(y, x + 3).summary()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2, 3, 4], [1, 2, 3]), "must be pairs"),
        (([1, 2, 3, np.nan], [1, 2, 3, 4]), "4 complete pairs"),
        (([1, 2, 3, 4], [2, 2, 2, 2]), "one value only"),
        (([1, 2, 3, 4], list("abcd")), "must hold numbers"),
        (([1, 2, 3, 4], [1, 2, 3, 5], 95), "level"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        agreement(*arguments)


def test_a_small_bias_of_precise_methods_can_be_read():
    x = np.linspace(10, 200, 40)
    y = 1.0002 * x + 0.001 * np.random.default_rng(0).normal(size=40)
    said = agreement(x, y).summary().split("the slope is ")[1].split()[0]
    assert float(said) == pytest.approx(np.polyfit(x, y, 1)[0], abs=1e-6)
