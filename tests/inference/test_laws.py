"""The likelihoods that compare losses on one y, and the limits that they give."""

import numpy as np
import pytest
from scipy import stats

from steadfit.losses import Squared
from steadfit.losses.families import Bernoulli, Gamma, Poisson, Tweedie
from steadfit.losses.laws import best_law

COUNT = 3000
ONES = np.ones(COUNT)


def compound(rng, mean, power, dispersion):
    claims = rng.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    return rng.gamma(claims * (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1))


# How y is drawn about its mean, and the power of the mean that its variance follows.
NOISES = {
    "constant": (lambda rng, mean: mean + 0.05 * rng.normal(size=COUNT), 0),
    "counts": (lambda rng, mean: rng.poisson(mean), 1),
    "overdispersed": (lambda rng, mean: rng.negative_binomial(mean / 3, 0.25), 1),
    "gamma": (lambda rng, mean: rng.gamma(3, mean / 3), 2),
    "claims": (lambda rng, mean: compound(rng, mean, 1.35, 2.0), 1.35),
    "large claims": (lambda rng, mean: compound(rng, mean, 1.65, 2.0), 1.65),
}


@pytest.mark.parametrize("noise", NOISES)
def test_the_likeliest_loss_has_the_right_variance_and_its_limits_cover(noise, rng):
    (draw, power), mean = NOISES[noise], np.exp(rng.uniform(-1, 3, COUNT))
    y = draw(rng, mean).astype(float)
    laws = [best_law(loss, y, mean, ONES) for loss in (Squared(), Poisson(), Gamma(), Tweedie())]
    best = max(laws, key=lambda law: law.log_likelihood)
    assert getattr(best.loss, "exponent", 0) == pytest.approx(power, abs=0.16)
    low, high = best.limits(mean, 0.9).T
    assert np.mean((low <= y) & (y <= high)) > 0.88 and np.mean((low < y) & (y < high)) < 0.92
    assert low.min() >= 0 and (not best.whole or (high == high.round()).all())
    assert (best.limits(mean, 0.9, mean**2)[:, 1] >= high).mean() > 0.99


def test_likelihoods_are_the_textbook_ones(rng):
    mean = np.exp(rng.uniform(-1, 3, COUNT))
    y = rng.gamma(3, mean / 3)
    law = best_law(Gamma(), y, mean, ONES)
    expected = stats.gamma.logpdf(y, 1 / law.dispersion, scale=mean * law.dispersion).mean()
    assert law.log_likelihood == pytest.approx(expected) and law.dispersion == pytest.approx(1 / 3, rel=0.1)
    expected = stats.norm.logpdf(y, mean, np.sqrt(np.mean((y - mean) ** 2))).mean()
    assert best_law(Squared(), y, mean, ONES).log_likelihood == pytest.approx(expected)
    y = rng.negative_binomial(mean / 3, 0.25).astype(float)
    law = best_law(Poisson(), y, mean, ONES)
    expected = stats.nbinom.logpmf(y, mean / (law.dispersion - 1), 1 / law.dispersion).mean()
    assert law.log_likelihood == pytest.approx(expected)
    assert best_law(Gamma(), y, mean, ONES).log_likelihood == -np.inf


@pytest.mark.parametrize("loss", [Squared(), Poisson(), Tweedie(1.5)], ids=repr)
def test_units_move_every_likelihood_alike(loss, rng):
    mean = np.exp(rng.uniform(-1, 3, COUNT))
    y = compound(rng, mean, 1.5, 2.0)
    small, large = (best_law(loss, y * unit, mean * unit, ONES).log_likelihood for unit in (1e-6, 1e3))
    assert small - large == pytest.approx(np.log(1e9))


@pytest.mark.parametrize("trials", [1, 8, 500])
def test_outcomes_and_shares(trials, rng):
    mean = 1 / (1 + np.exp(rng.uniform(-3, 3, COUNT)))
    y = rng.binomial(trials, mean) / trials
    law = best_law(Bernoulli(), y, mean, ONES)
    assert law.log_likelihood > best_law(Squared(), y, mean, ONES).log_likelihood
    low, high = law.limits(mean, 0.9).T
    assert low.min() >= 0 and high.max() <= 1 and np.mean((low <= y) & (y <= high)) > 0.87
