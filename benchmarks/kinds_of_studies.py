"""Generated studies in which the effect of a column `t` is known.

A kind takes a generator and returns a `Study`. If `t` is a category, the effect is that of "c" against "a".
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.noises import chosen, signs

MAIN, FURTHER = {}, {}


class Study(NamedTuple):
    X: dict
    y: np.ndarray
    truth: float
    wrong: np.ndarray | None = None
    fit: dict | None = None
    settings: dict | None = None


def kind(draw):
    return MAIN.setdefault(draw.__name__, draw)


def further(draw):
    return FURTHER.setdefault(draw.__name__, draw)


def arms(g, n):
    return g.permutation(n) % 2 * 1.0


def projected(X, mean, y, wrong=None):
    """A study whose truth is the least-squares slope of the true mean, where that mean is not linear."""
    design = np.column_stack([X["t"], *(X[name] for name in X if name != "t"), np.ones(len(y))])
    return Study(X, y, np.linalg.lstsq(design, mean)[0][0], wrong)


# ---- Effects that differ between rows, or lie in the tail. No row is wrong.


@kind
def lift_in_proportion(g, n=1000):
    t, before = arms(g, n), g.lognormal(4, 0.6, n)
    return Study(
        {"t": t, "before": before}, before * (1 + 0.05 * t) * g.normal(1, 0.25, n), 0.05 * before.mean()
    )


@kind
def helps_the_small_and_costs_the_large(g, n=3000):
    t, large = arms(g, n), chosen(g, n, 0.3)
    effect = np.where(large, -10, 1)
    y = 20 + 80 * large + t * effect + np.where(large, 40, 4) * g.normal(size=n)
    return Study({"t": t, "large": large * 1.0}, y, effect.mean())


@kind
def harms_a_few(g, n=2500):
    t = arms(g, n)
    return Study(
        {"t": t, "x": g.normal(size=n)}, g.normal(size=n) + t * (0.2 - 20 * (g.random(n) < 0.02)), -0.2
    )


@kind
def more_zeros_in_an_exam(g, n=1200):
    t = arms(g, n)
    return Study({"t": t}, np.where(g.random(n) < 0.02 + 0.06 * t, 0, 100 * g.beta(16, 4, n)), -4.8)


@kind
def more_timeouts(g, n=3000):
    t = arms(g, n)
    return Study({"t": t}, np.where(g.random(n) < 0.01 + 0.03 * t, 3000, g.gamma(9, 20, n)), 84.6)


@kind
def earnings_with_zeros(g, n=450):
    t = arms(g, n)
    sigma = 0.7 + 0.2 * t
    y = (g.random(n) < 0.7) * 6000 * g.lognormal(0, sigma)
    return Study({"t": t, "age": g.uniform(18, 50, n)}, y, 4200 * (np.exp(0.405) - np.exp(0.245)))


@kind
def equal_means_unequal_tails(g, n=1000):
    t = arms(g, n)
    sigma = 0.4 + 0.2 * t
    return Study({"t": t}, g.lognormal(-(sigma**2) / 2, sigma), 0)


@kind
def equal_means_opposite_skews(g, n=400):
    t = arms(g, n)
    return Study({"t": t}, (2 * t - 1) * (g.exponential(1, n) - 1), 0)


# ---- Confounders


@kind
def panel_whose_units_go_with_t(g, units=100):
    unit, level = np.arange(4 * units) // 4, g.normal(size=units)
    t = level[unit] + 0.5 * g.normal(size=4 * units)
    return Study(
        {"t": t, "unit": pd.Categorical(unit)}, 2 * level[unit] - 0.5 * t + g.normal(size=4 * units), -0.5
    )


@kind
def ten_confounders(g, n=120):
    Z = g.normal(size=(n, 10))
    t = Z.sum(axis=1) / 3 + 0.4 * g.normal(size=n)
    return Study(
        {"t": t, **{f"z{i}": z for i, z in enumerate(Z.T)}}, 0.4 * Z.sum(axis=1) + g.normal(size=n), 0
    )


@kind
def category_with_gaps(g, n=1000):
    z = g.integers(0, 3, n)
    t, seen = (g.random(n) < 0.2 + 0.3 * z) * 1.0, pd.Series(np.array(list("abc"))[z]).mask(chosen(g, n, 0.2))
    return Study({"t": t, "z": seen}, 2 * z + g.normal(size=n), 0)


@kind
def high_values_go_missing(g, n=1000):
    z = g.normal(size=n)
    seen = np.where((z > 0.5) & (g.random(n) < 0.6), np.nan, z)
    return Study({"t": z + g.normal(size=n), "z": seen}, 2 * z + g.normal(size=n), 0)


@kind
def price_of_99(g, n=200):
    t = g.choice([9.0, 19, 29, 99], n)
    return Study({"t": t}, 100 - 0.4 * t + 10 * g.normal(size=n), -0.4)


# ---- Weights, groups and unequal noise


@kind
def whole_survey_weights(g, n=600):
    weights = np.round(g.uniform(80, 120, n) * g.choice([1, 10], n))
    return Study({"t": arms(g, n)}, g.normal(size=n), 0, fit={"sample_weight": weights})


@kind
def means_weighted_by_their_counts(g, n=30):
    counts = g.integers(20, 60, n)
    return Study(
        {"t": g.normal(size=n)}, g.normal(size=n) / np.sqrt(counts), 0, fit={"sample_weight": counts}
    )


@kind
def twelve_clusters(g, n=480):
    cluster = np.arange(n) // 40
    return Study(
        {"t": cluster % 2 * 1.0},
        3 * g.normal(size=12)[cluster] + g.normal(size=n),
        0,
        fit={"groups": cluster},
    )


@kind
def small_noisy_arm_by_least_squares(g, n=300):
    t = chosen(g, n, 0.15) * 1.0
    return Study({"t": t}, (1 + 3 * t) * g.normal(size=n), 0, settings={"loss": "squared", "alpha": 0})


@kind
def ten_standards(g, n=10):
    t = np.arange(1.0, n + 1)
    return Study({"t": t}, 3 + 2 * t + g.normal(size=n), 2)


# ---- Rows that really are wrong, at random


@kind
def slipped_decimal_points(g, n=400):
    t, x, wrong = arms(g, n), g.normal(size=n), chosen(g, n, 0.03)
    return Study({"t": t, "x": x}, (50 + t + 3 * x + 2 * g.normal(size=n)) * np.where(wrong, 10, 1), 1, wrong)


@kind
def fill_values_among_costs(g, n=1000):
    t, wrong = arms(g, n), chosen(g, n, 0.02)
    return Study({"t": t}, np.where(wrong, 99_999, (100 + 20 * t) * g.gamma(2, 0.5, n)), 20, wrong)


@kind
def a_tenth_shifted(g, n=300):
    t, wrong = g.normal(size=n), chosen(g, n, 0.1)
    return Study({"t": t, "x": g.normal(size=n)}, t + g.normal(size=n) + 15 * wrong, 1, wrong)


@kind
def mistyped_doses(g, n=200):
    t, wrong = g.uniform(1, 10, n), chosen(g, n, 0.03)
    return Study({"t": np.where(wrong, 100 * t, t)}, 2 * t + g.normal(size=n), 2, wrong)


# ---- Further kinds: rare events that the treatment causes


@further
def harms_a_tenth_of_a_small_trial(g, n=60):
    t = arms(g, n)
    return Study({"t": t}, g.normal(size=n) + t * (1 - 10 * (g.random(n) < 0.1)), 0)


@further
def harms_a_twentieth(g, n=300):
    t, age, sex = arms(g, n), g.uniform(20, 80, n), g.choice(["f", "m"], n)
    harm = (g.random(n) < 0.05) * g.normal(12, 3, n)
    return Study({"t": t, "age": age, "sex": sex}, 0.05 * age + g.normal(size=n) + t * (0.5 - harm), -0.1)


@further
def whales_in_a_large_test(g, n=20_000):
    t, X = arms(g, n), {f"x{j}": g.normal(size=n) for j in range(4)}
    whales = (g.random(n) < 0.003 * t) * g.gamma(4, 250, n)
    return Study({"t": t, **X}, g.gamma(4, 5, n) * np.exp(0.1 * X["x0"]) + whales, 3)


@further
def more_whales_in_one_arm(g, n=4000):
    t = arms(g, n)
    whales = (g.random(n) < 0.005 + 0.005 * t) * g.gamma(4, 200, n)
    return Study({"t": t, "tenure": g.exponential(2, n)}, g.gamma(3, 10, n) + whales, 4)


@further
def harms_a_few_in_a_small_arm(g, n=1500):
    t, X = chosen(g, n, 0.1) * 1.0, {f"x{j}": g.normal(size=n) for j in range(8)}
    return Study({"t": t, **X}, X["x0"] + g.normal(size=n) - 15 * t * (g.random(n) < 0.04), -0.6)


@further
def toxicity_grows_with_dose(g, n=800):
    t = g.uniform(0, 10, n)
    toxic = (g.random(n) < 0.006 * t) * g.normal(20, 3, n)
    return Study({"t": t, "weight": g.normal(75, 12, n)}, 0.1 * t + g.normal(size=n) - toxic, -0.02)


@further
def responders_at_five_doses(g, n=250):
    t = g.permutation(n) % 5 * 1.0
    return Study({"t": t}, g.normal(size=n) + 10 * (g.random(n) < 0.04 * t), 0.4)


@further
def one_of_four_arms_crashes(g, n=2000):
    t = g.choice(list("abcd"), n)
    crashes = (g.random(n) < np.where(t == "c", 0.04, 0.005)) * g.normal(40, 5, n)
    return Study({"t": t, "x": g.normal(size=n)}, 100 + 2 * g.normal(size=n) - crashes, -1.4)


@further
def six_small_arms(g, n=72):
    arm = g.permutation(n) % 6
    return Study({"t": np.array(list("abcdef"))[arm]}, (arm == 2) + g.normal(size=n) * (1 + arm / 4), 1)


@further
def jittered_timeouts(g, n=5000):
    t, size = arms(g, n), g.lognormal(0, 0.5, n)
    late = g.random(n) < 0.01 + 0.01 * t
    y = np.where(late, 5000 + g.exponential(30, n), 40 * size + g.gamma(6, 20, n))
    return Study({"t": t, "size": size}, y, 0.01 * (5030 - 120 - 40 * size.mean()))


# ---- Ceilings, floors, counts and shares


@further
def scores_at_a_ceiling(g, n=300):
    t, before = arms(g, n), g.normal(size=n)
    latent, noise = 92 + 4 * t + 6 * before, 8 * g.normal(size=(1000, n))
    scores = np.minimum(latent + noise, 100).round()
    return projected({"t": t, "before": before}, scores[1:].mean(axis=0), scores[0])


@further
def spending_that_is_mostly_zero(g, n=5000):
    t = arms(g, n)
    y = (g.random(n) < 0.03 + 0.01 * t) * g.lognormal(4, 1, n)
    return Study({"t": t, "visits": g.poisson(3, n) * 1.0}, y, 0.01 * np.exp(4.5))


@further
def overdispersed_counts(g, n=400):
    t, x = arms(g, n), g.normal(size=n)
    y = g.poisson(np.exp(1 + 0.3 * t + 0.5 * x) * g.gamma(0.5, 2, n))
    return Study({"t": t, "x": x}, y, 0.3, settings={"link": "log"})


@further
def claims_with_exposure(g, n=3000):
    t, age, years = arms(g, n), g.normal(size=n), g.uniform(0.02, 1, n)
    y = g.poisson(years * np.exp(-1.5 + 0.25 * t - 0.3 * age) * g.gamma(1, 1, n))
    return Study({"t": t, "age": age}, y, 0.25, fit={"exposure": years})


@further
def long_tailed_costs_under_a_log_link(g, n=1000):
    t, x = arms(g, n), g.normal(size=n)
    y = np.exp(7 + 0.2 * t + 0.4 * x + 1.3 * g.normal(size=n))
    return Study({"t": t, "x": x}, y, 0.2, settings={"link": "log"})


@further
def rare_outcome_under_a_logit_link(g, n=1500):
    x = g.lognormal(0, 0.7, n)
    t = (g.random(n) < expit(x - 1.5)) * 1.0
    y = g.random(n) < expit(-4 + 0.7 * t + 0.5 * x)
    return Study({"t": t, "x": x}, y, 0.7, settings={"link": "logit"})


@further
def rare_conversions_without_a_link(g, n=4000):
    t = arms(g, n)
    return Study({"t": t, "x": g.normal(size=n)}, g.random(n) < 0.01 + 0.01 * t, 0.01)


# ---- Panels and clusters


@further
def difference_in_differences(g, states=30, years=8):
    state, year = np.divmod(np.arange(states * years), years)
    t, level = ((state < 10) & (year >= 4)) * 1.0, 3 * g.normal(size=states) + 2 * (np.arange(states) < 10)
    drift = 0.5 * g.normal(size=(states, years)).cumsum(axis=1).ravel()
    X = {"t": t, "state": pd.Categorical(state), "year": pd.Categorical(year)}
    return Study(
        X, level[state] + 0.3 * year + t + drift + 0.5 * g.normal(size=len(t)), 1, fit={"groups": state}
    )


@further
def unbalanced_panel(g, firms=60):
    firm, level = np.repeat(np.arange(firms), 1 + g.geometric(0.15, firms)), g.normal(size=firms)
    t = level[firm] + g.normal(size=len(firm))
    y = 3 * level[firm] + 0.4 * t + g.lognormal(0, 0.6, firms)[firm] * g.normal(size=len(firm))
    return Study({"t": t, "firm": pd.Categorical(firm)}, y, 0.4, fit={"groups": firm})


@further
def eight_unequal_clinics(g):
    clinic = np.repeat(np.arange(8), g.integers(10, 120, 8))
    x = g.normal(size=len(clinic))
    y = 2 * g.normal(size=8)[clinic] + x + g.gamma(2, 1, len(clinic))
    return Study({"t": clinic % 2 * 1.0, "x": x}, y, 0, fit={"groups": clinic})


@further
def heavy_users_among_many(g, users=300):
    user = np.repeat(np.arange(users), g.geometric(0.2, users))
    y = g.lognormal(0, 1, users)[user] * g.gamma(8, 1 / 8, len(user))
    return Study({"t": user % 2 * 1.0}, y, 0, fit={"groups": user})


# ---- Skewed columns, gaps and bends


@further
def firm_sizes_with_real_giants(g, n=200):
    t = g.lognormal(0, 1.5, n)
    return Study({"t": t, "x": g.normal(size=n)}, 5 + 2 * t + np.sqrt(t) * g.normal(size=n), 2)


@further
def skewed_confounder(g, n=500):
    income = g.lognormal(0, 1.2, n)
    t = (g.random(n) < expit(np.log(income))) * 1.0
    return Study({"t": t, "income": income}, t + 3 * income * g.gamma(10, 0.1, n) + g.normal(size=n), 1)


@further
def gaps_in_three_confounders(g, n=500):
    Z = g.normal(size=(3, n))
    t = (g.random(n) < expit(Z.sum(axis=0))) * 1.0
    X = {f"z{j}": np.where(g.random(n) < 0.05 + 0.15 * t, np.nan, z) for j, z in enumerate(Z)}
    return Study({"t": t, **X}, 0.5 * t + Z.sum(axis=0) + g.normal(size=n), 0.5)


@further
def growth_fitted_by_a_line(g, n=150):
    t = g.exponential(1, n)
    return projected({"t": t}, t**2, t**2 + 0.5 * g.normal(size=n))


@further
def saturation_fitted_by_a_line(g, n=80):
    t = g.lognormal(0, 1, n)
    return projected({"t": t}, 10 * t / (1 + t), 10 * t / (1 + t) + 0.3 * g.normal(size=n))


@further
def works_only_in_a_small_subgroup(g, n=600):
    t, marker = arms(g, n), g.normal(size=n)
    mean = marker + 10 * t * (marker > 1.5)
    return projected({"t": t, "marker": marker}, mean, mean + g.normal(size=n))


# ---- Wrong rows amid skewed or uneven noise


@further
def cents_among_skewed_prices(g, n=800):
    t, wrong = arms(g, n), chosen(g, n, 0.02)
    y = (50 + 5 * t) * g.lognormal(-0.125, 0.5, n)
    return Study({"t": t, "x": g.normal(size=n)}, y * np.where(wrong, 100, 1), 5, wrong)


@further
def spikes_in_a_funnel(g, n=400):
    t, wrong = g.uniform(1, 10, n), chosen(g, n, 0.04)
    spikes = wrong * signs(g, n) * g.uniform(40, 200, n)
    return Study({"t": t}, 3 * t + 0.5 * t * g.normal(size=n) + spikes, 3, wrong)


@further
def three_kinds_of_error(g, n=1000):
    t, height, error = arms(g, n), g.normal(170, 9, n), g.permutation(n) // 10
    y = 0.8 * height - 75 - 2 * t + g.gamma(4, 4, n)
    y = np.select([error == 0, error == 1], [-999, 1000 * y], y)
    return Study({"t": t, "height": np.where(error == 2, height / 100, height)}, y, -2, error < 3)


@further
def two_slips_in_a_small_trial(g, n=60):
    t, wrong = arms(g, n), chosen(g, n, 2 / n)
    return Study({"t": t}, (20 + 3 * t + (1 + t) * g.gamma(4, 1, n)) * np.where(wrong, 10, 1), 7, wrong)


@further
def fill_values_among_counts(g, n=600):
    t, x, wrong = arms(g, n), g.normal(size=n), chosen(g, n, 0.02)
    y = np.where(wrong, 999, g.poisson(np.exp(1 + 0.2 * t + 0.4 * x) * g.gamma(3, 1 / 3, n)))
    return Study({"t": t, "x": x}, y, 0.2, wrong, settings={"link": "log"})


@further
def harms_and_slips_together(g, n=2000):
    t, wrong = arms(g, n), chosen(g, n, 0.01)
    y = 50 + g.normal(size=n) + t * (0.3 - 15 * (g.random(n) < 0.03))
    return Study({"t": t, "x": g.normal(size=n)}, y * np.where(wrong, 10, 1), -0.15, wrong)
