"""The independent answer: the same problems written for CVXPY and solved by Clarabel."""

import warnings

import cvxpy as cp
import numpy as np

from steadfit import losses, penalties
from steadfit.losses import families


def loss_expression(loss, e):
    match loss:
        case losses.Squared():
            return cp.square(e) / 2
        case losses.Absolute():
            return cp.abs(e)
        case losses.EpsilonInsensitive(epsilon):
            return cp.pos(cp.abs(e) - epsilon)
        case losses.SquaredEpsilonInsensitive(epsilon):
            return cp.square(cp.pos(cp.abs(e) - epsilon)) / 2
        case losses.OneSidedHuber(delta, tail):
            e = e if tail == "upper" else -e
            return (cp.huber(cp.pos(e), delta) + cp.square(cp.neg(e))) / 2
        case losses.Huber(delta):
            return cp.huber(e, delta) / 2
        case losses.Quantile(level):
            return level * cp.pos(e) + (1 - level) * cp.neg(e)
        case losses.Expectile(level):
            return (level * cp.square(cp.pos(e)) + (1 - level) * cp.square(cp.neg(e))) / 2
        case losses.Power(power, scale):
            return scale**2 * cp.power(cp.abs(e / scale), power) / power
    raise AssertionError(loss)


def deviance_expression(loss, y, linear):
    """Half the deviance, up to a constant."""
    match loss:
        case families.Poisson():
            return cp.exp(linear) - cp.multiply(y, linear) + y * np.log(y + 1)
        case families.Gamma():
            return cp.multiply(y, cp.exp(-linear)) + linear - np.log(y)
        case families.Tweedie(p):
            return cp.multiply(y, cp.exp((1 - p) * linear)) / (p - 1) + cp.exp((2 - p) * linear) / (2 - p)
        case families.Bernoulli():
            return cp.logistic(linear) - cp.multiply(y, linear)
    raise AssertionError(loss)


def penalty_expression(penalty, w):
    match penalty:
        case penalties.L2():
            return cp.sum_squares(w) / 2
        case penalties.L1():
            return cp.norm1(w)
        case penalties.ElasticNet(ratio):
            return ratio * cp.norm1(w) + (1 - ratio) * cp.sum_squares(w) / 2
        case penalties.Lq(q):
            return cp.sum(cp.power(cp.abs(w), q)) / q
        case penalties.Entropy(prior):
            return cp.sum(cp.kl_div(w, np.broadcast_to(prior, w.shape)))
    raise AssertionError(penalty)


def excess(
    X, y, weights, loss, penalty, alpha, coef, intercept, units=1.0, fit_intercept=True, offset=0.0, cone=None
):
    """How far our objective lies above Clarabel's, relative to it. Both are evaluated by CVXPY.

    The slopes w are kept to cone·w ≥ 0.
    """
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    linear, family = X @ w + b + offset, isinstance(loss, families.Family)
    values = deviance_expression(loss, y, linear) if family else loss_expression(loss, y - linear)
    objective = weights @ values / weights.sum()
    constraints = ([] if fit_intercept else [b == 0]) + ([] if cone is None else [cone @ w >= 0])
    if alpha:
        objective += alpha * penalty_expression(penalty, cp.multiply(units, w))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        problem = cp.Problem(cp.Minimize(objective), constraints)
        try:
            problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-11, tol_feas=1e-11)
        except cp.SolverError:
            problem.solve(cp.CLARABEL, max_step_fraction=0.8)
    if alpha and isinstance(penalty, penalties.Entropy):
        w.value = np.maximum(w.value, 1e-300)
    if not fit_intercept:
        b.value = 0.0  # Clarabel meets the constraint only roughly, which a high power rewards.
    best = objective.value
    w.value, b.value = coef, intercept
    return (objective.value - best) / (best + 1e-7 * np.mean(np.abs(y - np.median(y))) + 1e-20)
