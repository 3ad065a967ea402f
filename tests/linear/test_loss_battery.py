"""One battery for every loss. A new loss needs only its entry in `BY_HAND`."""

import pickle

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from sklearn.base import clone

from steadfit import RobustRegressor, losses, penalties
from steadfit.losses import LOSSES, as_loss
from steadfit.losses.families import Family

# Values at the residuals −3 and 0.5.
BY_HAND = [
    (losses.Squared(), 4.5, 0.125),
    (losses.Absolute(), 3, 0.5),
    (losses.EpsilonInsensitive(1.0), 2, 0),
    (losses.SquaredEpsilonInsensitive(1.0), 2, 0),
    (losses.Huber(2.0), 4, 0.125),
    (losses.OneSidedHuber(0.2), 4.5, 0.08),
    (losses.OneSidedHuber(1.0, "lower"), 2.5, 0.125),
    (losses.Quantile(0.9), 0.3, 0.45),
    (losses.Expectile(0.8), 0.9, 0.1),
    (losses.Power(3.0), 9, 0.125 / 3),
    (losses.Power(0.5), 2 * 3**0.5, 2 * 0.5**0.5),
    (losses.Power(4.0, scale=2.0), 1.5**4, 0.25**4),
    (losses.StudentT(4.0, 0.5), np.log(10) / 2, np.log(1.25) / 2),
    (losses.Bisquare(1.0), 1 / 6, (1 - 0.75**3) / 6),
]
each_loss = pytest.mark.parametrize("loss", [entry[0] for entry in BY_HAND], ids=repr)


def test_every_loss_is_in_the_battery():
    assert {type(entry[0]) for entry in BY_HAND} == {kind for kind in LOSSES if not issubclass(kind, Family)}


@pytest.mark.parametrize(("loss", "far", "near"), BY_HAND, ids=repr)
def test_values(loss, far, near):
    assert loss.value([-3, 0.5, 0]) == pytest.approx([far, near, 0])


@each_loss
@pytest.mark.parametrize("width", [0, 0.3])
def test_derivatives(loss, width):
    loss = loss.smoothed(width) if width else loss
    errors, nudge = np.random.default_rng(0).normal(size=50) * 2, 1e-6
    for term, derivative in ((loss.value, loss.slope), (loss.slope, loss.curvature)):
        numerical = (term(errors + nudge) - term(errors - nudge)) / (2 * nudge)
        assert derivative(errors) == pytest.approx(numerical, rel=1e-5, abs=1e-6)


@each_loss
def test_normaliser_and_best_beta(loss):
    if loss.bounded:
        assert loss.log_normaliser(3.0) == np.inf
        return

    def integral(moment):
        def integrand(error):
            return loss.value(error) ** moment * np.exp(-6 * loss.value(error))

        return sum(quad(integrand, *ends)[0] for ends in ((-np.inf, -1), (-1, 0), (0, 1), (1, np.inf)))

    assert loss.log_normaliser(6.0) == pytest.approx(np.log(integral(0)), abs=1e-6)
    assert loss.best_beta(integral(1) / integral(0), 1.0) == pytest.approx(6, rel=1e-4)


@each_loss
def test_intercept_alone_is_a_minimum(loss):
    rng = np.random.default_rng(1)
    y, weights = rng.normal(size=41), rng.integers(1, 4, 41)
    found = RobustRegressor(loss, alpha=0).fit(np.ones((41, 1)), y, weights).intercept_
    reach = 3 if loss.convex else 1e-3

    def objective(centre):
        return loss.value(y - centre) @ weights

    best = minimize_scalar(objective, bounds=(found - reach, found + reach), options={"xatol": 1e-12})
    assert objective(found) <= best.fun * (1 + 1e-5 * (not loss.convex) + 1e-9)


@each_loss
def test_copies_and_prints(loss):
    assert pickle.loads(pickle.dumps(loss)) == clone(loss) == eval(repr(loss), vars(losses)) == loss
    assert type(as_loss(loss.name)) is type(loss)


@pytest.mark.parametrize(
    ("argument", "settings"),
    [
        ("loss", {"loss": "hubert"}),
        ("delta", {"loss": losses.Huber(0)}),
        ("delta", {"loss": losses.Huber("smola")}),
        ("epsilon", {"loss": losses.EpsilonInsensitive(np.nan)}),
        ("level", {"loss": losses.Quantile(1)}),
        ("level", {"loss": losses.Quantile([0.5, 0])}),
        ("power", {"loss": losses.Power(0.4)}),
        ("df", {"loss": losses.StudentT(-1)}),
        ("penalty", {"penalty": "l0"}),
        ("q", {"penalty": penalties.Lq(0.5)}),
        ("l1_ratio", {"penalty": penalties.ElasticNet(2)}),
        ("prior", {"penalty": penalties.Entropy([1, 1, 1])}),
        ("alpha", {"alpha": -1}),
        ("link", {"link": "probit"}),
        ("reject", {"reject": "yes"}),
        ("sigma", {"sigma": 0}),
        ("tol", {"tol": 0}),
        ("max_iter", {"max_iter": 0}),
    ],
)
def test_invalid_parameters_are_named(argument, settings):
    with pytest.raises(ValueError, match=argument):
        RobustRegressor(**settings).fit(np.eye(5, 2), np.arange(5.0))
