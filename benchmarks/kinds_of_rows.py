"""Generated tables whose real and wrong rows are known.

A kind takes (generator, rows) and returns X, the truth, y, and the rows that are wrong, if any.
"""

import numpy as np

from benchmarks.noises import chosen

MAIN, FURTHER = {}, {}


def kind(*sizes):
    return lambda draw: MAIN.setdefault(draw.__name__, (draw, sizes or (200, 1000, 2000, 2001, 12_000)))


def further(*sizes):
    return lambda draw: FURTHER.setdefault(draw.__name__, (draw, sizes or (100, 600, 5000)))


def between(g, low, high):
    return float(np.exp(g.uniform(np.log(low), np.log(high))))


@kind()
def group_with_its_own_column(g, n):
    x, member = g.normal(size=n), chosen(g, n, between(g, 0.025, 0.4))
    truth = 2 * x + between(g, 10, 1000) * member
    return {"x": x, "plan": np.where(member, "large", "small")}, truth, truth + g.normal(size=n)


@kind(1000, 12_000, 100_000)
def rare_event_with_its_own_column(g, n):
    x, event = g.normal(size=n), chosen(g, n, max(6 / n, 0.0005))
    truth = x + between(g, 30, 2000) * event
    return {"x": x, "event": event * 1.0}, truth, truth + g.normal(size=n)


@kind()
def levels_of_very_different_size(g, n):
    level, x = g.permutation(n) % 25, g.normal(size=n)
    truth = 100 * g.lognormal(0, 1.8, 25)[level] * (1 + 0.02 * x)
    return {"x": x, "shop": [f"shop {i}" for i in level]}, truth, truth * (1 + 0.05 * g.normal(size=n))


@kind()
def noisier_group(g, n):
    x, member = g.normal(size=n), chosen(g, n, 0.1)
    truth = x + 30 * member
    return (
        {"x": x, "member": member * 1.0},
        truth,
        truth + g.normal(size=n) * np.where(member, between(g, 5, 25), 1),
    )


@kind()
def yes_or_no_outcome(g, n):
    X = {f"x{j}": g.integers(2, size=n) * 1.0 for j in range(g.integers(2, 5))}
    truth = 0.2 + g.uniform(0.3, 0.6) * X["x0"]
    return X, truth, (g.uniform(size=n) < truth) * 1.0


@kind()
def rare_claims(g, n):
    x, rate = g.uniform(size=n), between(g, 12, 40) / n
    return {"x": x}, np.full(n, rate * np.exp(7.32)), chosen(g, n, rate) * g.lognormal(7, 0.8, n)


@kind(1000, 2001, 12_000)
def costs_with_a_long_tail(g, n):
    x, z, sd = g.uniform(size=n), g.normal(size=n), g.uniform(1.2, 1.8)
    truth = 80 * (1 + 2 * x)
    return {"x": x, "z": z}, truth, truth * chosen(g, n, 0.8) / 0.8 * g.lognormal(-(sd**2) / 2, sd, n)


@kind()
def skewed_noise_that_fans_out(g, n):
    x, z = g.uniform(size=n), g.normal(size=n)
    truth = 1 + 9 * x
    return {"x": x, "z": z}, truth, truth * g.gamma(1.5, 1 / 1.5, n)


@kind(16, 24, 60)
def standards_with_proportional_noise(g, n):
    amount = np.repeat(np.geomspace(1, 1000, n // 2), 2)
    return {"amount": amount}, 7 * amount, 7 * amount * (1 + 0.03 * g.normal(size=n))


@kind(48, 160, 2400)
def curve_that_levels_off(g, n):
    dose = np.repeat(2.0 ** np.arange(-4, 4), n // 8)
    truth = 2 * dose / (dose + g.uniform(2, 5))
    return {"dose": dose}, truth, truth + 0.02 * g.normal(size=n)


@kind()
def interaction_left_out(g, n):
    a, b, x = chosen(g, n, 0.3), chosen(g, n, 0.35), g.normal(size=n)
    truth = x + between(g, 10, 100) * (a & b)
    return {"x": x, "a": a * 1.0, "b": b * 1.0}, truth, truth + g.normal(size=n)


@kind()
def price_list_without_noise(g, n):
    item, size = g.integers(12, size=n), g.choice(3, n, p=[0.5, 0.4, 0.1])
    truth = (10 + g.integers(4, size=12)[item]) * np.array([1, 1.3, 1.7])[size]
    return {"item": [f"item {i}" for i in item], "size": np.array(["S", "M", "L"])[size]}, truth, truth.copy()


@kind(200, 1000, 12_000)
def group_of_errors_far_out(g, n):
    x, wrong = g.normal(size=n), chosen(g, n, g.uniform(0.1, 0.25))
    y = np.where(wrong, -5, 2 * x) + g.normal(size=n) * np.where(wrong, 0.5, 1)
    return {"x": np.where(wrong, 6 + 0.3 * x, x)}, 2 * x, y, wrong


@kind(200, 1000, 12_000)
def errors_inside_a_small_group(g, n):
    x, member = g.normal(size=n), chosen(g, n, 0.1)
    truth, wrong = x + 50 * member, member & (member.cumsum() % 10 == 0)
    return {"x": x, "member": member * 1.0}, truth, (truth + g.normal(size=n)) * np.where(wrong, 10, 1), wrong


@kind(7, 10)
def one_stray_among_a_few(g, n):
    x, wrong = np.arange(n) * 1.0, np.arange(n) == g.choice([0, n // 2, n - 1])
    return {"x": x}, 10 * x - 30, 10 * x - 30 + g.normal(size=n) + 60 * wrong, wrong


@further()
def heavy_symmetric(g, n):
    x = g.normal(size=n)
    return {"x": x}, 2 * x, 2 * x + g.standard_t(3, n)


@further()
def signed_long_tail(g, n):
    x = g.normal(size=n)
    s = g.uniform(0.8, 1.4)
    return {"x": x}, 20 + 3 * x + np.exp(s * s / 2), 20 + 3 * x + g.lognormal(0, s, n)


@further()
def counts(g, n):
    x = g.normal(size=n)
    t = np.exp(g.uniform(-2, 1) + 0.8 * x)
    return {"x": x}, t, g.poisson(t * g.gamma(1, 1, n)) * 1.0


@further()
def exponential_growth(g, n):
    x = g.uniform(size=n)
    t = np.exp(between(g, 4, 9) * x)
    return {"x": x}, t, t * (1 + 0.05 * g.normal(size=n))


@further()
def hockey_stick(g, n):
    x = g.normal(size=n)
    t = x + between(g, 10, 60) * np.maximum(x - 1, 0)
    return {"x": x, "z": g.normal(size=n)}, t, t + g.normal(size=n)


@further()
def parabola(g, n):
    x = g.normal(size=n)
    t = 10 * x * x
    return {"x": x}, t, t + g.normal(size=n)


@further()
def product(g, n):
    x, z = g.normal(size=(2, n))
    t = x + 10 * x * z
    return {"x": x, "z": z}, t, t + g.normal(size=n)


@further()
def threshold(g, n):
    x = g.uniform(size=n)
    t = x + between(g, 10, 100) * (x > 0.85)
    return {"x": x, "z": g.normal(size=n)}, t, t + g.normal(size=n)


@further()
def giant_cities(g, n):
    x = g.lognormal(0, g.uniform(1.5, 2.5), n)
    return {"x": x}, 3 * x, 3 * x * g.lognormal(-0.02, 0.2, n)


@further()
def saturating_skewed_x(g, n):
    x = g.lognormal(0, 1.5, n)
    t = 10 + 3 * np.log(x)
    return {"x": x}, t, t + g.normal(size=n)


@further(200, 1000)
def small_levels(g, n):
    level = np.arange(n) // 5
    t = g.lognormal(3, 2, n // 5)[level]
    return {"level": [f"c{i}" for i in level], "x": g.normal(size=n)}, t, t * (1 + 0.03 * g.normal(size=n))


@further()
def slope_by_group(g, n):
    x, m = g.normal(size=n), chosen(g, n, 0.1)
    t = x + m * between(g, 10, 50) * x
    return {"x": x, "m": np.where(m, "a", "b")}, t, t + g.normal(size=n)


@further()
def integer_coded_shop(g, n):
    level = g.integers(15, size=n)
    t = (between(g, 20, 200) * (np.arange(15) == g.integers(15)))[level] + 5
    return {"shop": level * 1.0, "x": g.normal(size=n)}, t, t + g.normal(size=n)


@further(600, 5000)
def three_way(g, n):
    a, b, c = (chosen(g, n, 0.35) for _ in range(3))
    t = between(g, 15, 100) * (a & b & c) * 1.0
    return {"a": a * 1.0, "b": b * 1.0, "c": c * 1.0, "x": g.normal(size=n)}, t, t + g.normal(size=n)


@further()
def rating(g, n):
    x = g.normal(size=n)
    y = np.clip(np.round(4.5 + 0.5 * x + g.normal(size=n)), 1, 5)
    return {"x": x}, y.mean() + 0.33 * x, y


@further()
def rain(g, n):
    x = g.uniform(size=n)
    p = 0.1 + 0.5 * x
    return {"x": x}, p * 5, (g.uniform(size=n) < p) * g.gamma(0.6, 5 / 0.6, n)


@further()
def decimal_slips(g, n):
    x = g.uniform(size=n)
    t = 50 + 30 * x
    w = chosen(g, n, 0.06)
    return {"x": x}, t, (t + 3 * g.normal(size=n)) * np.where(w, g.choice([0.1, 10], n), 1), w


@further()
def slips_on_multiplicative(g, n):
    x = g.uniform(size=n)
    t = 10 + 90 * x
    w = chosen(g, n, 0.05)
    return {"x": x}, t, t * g.lognormal(-0.02, 0.2, n) * np.where(w, g.choice([10, 100], n), 1), w


@further()
def code_in_y(g, n):
    x = g.normal(size=n)
    t = 12 + 2 * x
    w = chosen(g, n, g.uniform(0.03, 0.3))
    return {"x": x}, t, np.where(w, g.choice([-99, 99, 0, -9]), t + g.normal(size=n)), w


@further()
def cell_slips(g, n):
    x = g.uniform(5, 15, n)
    w = chosen(g, n, 0.04)
    return (
        {"x": np.where(w, x * g.choice([10, 100], n), x), "z": g.normal(size=n)},
        2 * x,
        2 * x + g.normal(size=n),
        w,
    )


@further()
def sensor_burst(g, n):
    x = np.arange(n) * 1.0
    w = (x >= 0.4 * n) & (x < 0.47 * n)
    t = x / n * 5
    return {"x": x}, t, t + g.normal(size=n) + between(g, 15, 100) * w, w


@further()
def sign_flips(g, n):
    x = g.normal(size=n)
    t = 20 + 2 * x
    w = chosen(g, n, 0.05)
    return {"x": x}, t, (t + g.normal(size=n)) * np.where(w, -1, 1), w


@further()
def errors_in_quiet_group(g, n):
    x, m = g.normal(size=n), chosen(g, n, 0.15)
    w = chosen(g, n, 0.05) & ~m
    return {"x": x, "m": m * 1.0}, x + 9 * m, x + 9 * m + g.normal(size=n) * np.where(m, 10, 1) + 15 * w, w


@further()
def cluster_near(g, n):
    x, w = g.normal(size=n), chosen(g, n, g.uniform(0.2, 0.3))
    return (
        {"x": np.where(w, 5 + 0.5 * x, x)},
        2 * x,
        np.where(w, -5, 2 * x) + g.normal(size=n) * np.where(w, 0.5, 1),
        w,
    )
