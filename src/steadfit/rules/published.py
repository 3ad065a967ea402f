"""The papers' closed rules and evidence criterion. `sigma` is always the noise's standard deviation."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.arrays import Floats, weighted_mean
from steadfit.losses import Loss, as_loss
from steadfit.losses.evidence import Evidence, best_evidence
from steadfit.rules.inputs import weighted_values
from steadfit.rules.noise import root_mean_square
from steadfit.settings import check_number

# Equation (30) of Wang et al. as printed: factors of Γ((r + 1)/2), Γ((r + 3)/2), and so on.
MOMENT_FACTORS = (7 / 16, 7 / 8, -3 / 4, 1 / 6)


def cherkassky_ma_epsilon(sigma: float, n: float, tau: float = 3) -> float:
    """ε = τσ·√(ln n / n), equation (17) of Cherkassky and Ma. It shrinks to nothing as n grows."""
    check_number("sigma", sigma, closed=True)
    check_number("n", n, 1.0, closed=True)
    check_number("tau", tau)
    return tau * sigma * math.sqrt(math.log(n) / n)


def cherkassky_ma_c(y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """C = |mean(y)| + 3·sd(y), equation (16) of Cherkassky and Ma. It changes when y is shifted."""
    values, weights = weighted_values("y", y, sample_weight)
    mean, count = weighted_mean(values, weights), float(weights.sum())
    # Weights that sum to less than two count no rows, so they get no correction for the mean.
    correction = math.sqrt(count / (count - 1)) if count >= 2 else 1.0
    return abs(mean) + 3 * correction * root_mean_square(values - mean, weights)


def smola_epsilon(sigma: float) -> float:
    """ε = 0.612σ, which gives the least asymptotic variance under Gaussian noise (Smola et al.)."""
    check_number("sigma", sigma, closed=True)
    return 0.612 * sigma


def kwok_tsang_epsilon(sigma: float) -> float:
    """ε = 1.0043σ, the constant of Kwok and Tsang as Wang et al. quote it."""
    check_number("sigma", sigma, closed=True)
    return 1.0043 * sigma


def wang_delta(sigma: float) -> float:
    """Huber's δ after Wang et al.: 0.8σ below σ = 0.5, else 1.7σ. It depends on the units of y."""
    check_number("sigma", sigma, closed=True)
    if sigma > 2:
        warnings.warn(
            f"The rule of Wang et al. covers sigma up to 2, not {sigma:.3g}; keeping delta = 1.7·sigma. "
            'delta="auto" does not depend on the units of y.',
            stacklevel=2,
        )
    return (0.8 if sigma < 0.5 else 1.7) * sigma


def wang_power(sigma: float) -> float:
    """The power in [1, 2] at which equation (32) of Wang et al. comes closest to holding.

    The equation has no root, so this is a reconstruction. It depends on the units of y.
    """
    check_number("sigma", sigma, closed=True)
    if not sigma:
        return 2.0
    low, high = 1.0, 2.0
    for _ in range(6):
        powers = np.linspace(low, high, 21)
        best = int(np.argmin([_log_imbalance(power, sigma) for power in powers]))
        low, high = powers[max(best - 1, 0)], powers[min(best + 1, 20)]
    return float(powers[best])


def _log_imbalance(power: float, sigma: float) -> float:
    """ln F, where F = E′ − (E/r)·ln(rE) and E = (√2σ)^r·moment(r). σ only multiplies F."""

    def moment(order: float) -> float:
        terms = (factor * math.gamma((order + 1) / 2 + k) for k, factor in enumerate(MOMENT_FACTORS))
        return sum(terms) / math.sqrt(math.pi)

    step = 1e-3
    here, slope = moment(power), (moment(power + step) - moment(power - step)) / (2 * step)
    return power * math.log(math.sqrt(2) * sigma) + math.log(slope - here / power * math.log(power * here))


_RULES: dict[tuple[str | None, str | None], Callable[[float, float], float]] = {
    ("epsilon", "cherkassky_ma"): lambda sigma, n: cherkassky_ma_epsilon(sigma, max(n, 1.0)),
    ("epsilon", "smola"): lambda sigma, n: smola_epsilon(sigma),
    ("epsilon", "kwok_tsang"): lambda sigma, n: kwok_tsang_epsilon(sigma),
    ("delta", "wang"): lambda sigma, n: wang_delta(sigma),
    ("power", "wang"): lambda sigma, n: wang_power(sigma),
    ("delta", "classical"): lambda sigma, n: 1.345 * sigma,
    ("cutoff", "classical"): lambda sigma, n: 4.685 * sigma,
}


def by_rule(loss: Loss, sigma: float, n: float) -> Loss:
    """The same loss with a number in place of its rule, for n rows with noise of sd `sigma`."""
    if not loss.rule:
        return loss
    rule = _RULES.get((loss.tunable, loss.rule))
    if rule is None:
        raise ValueError(f"{loss!r} names no closed rule: {loss.rule!r} needs the data, so fit a model.")
    # A tube may have no width, but a threshold of zero would make the whole loss zero.
    check_number("sigma", sigma, closed=loss.tunable in ("epsilon", "power"))
    return replace(loss, **{str(loss.tunable): float(rule(sigma, n))})


def evidence(
    loss: Loss | str, noise: Any, sample_weight: ArrayLike | None = None, *, model_error: bool = False
) -> Evidence:
    """Minimise J = β·E[L] + ln Z, equation (15) of Wang et al., over β and the loss's open parameter.

    `noise` is an array of residuals or a scipy.stats distribution, taken as it is, without centring.
    `model_error` adds independent Gaussian error of the same variance, as the paper does.
    The result has the `loss` with its parameter set, `beta`, and J as `criterion`; lower is better.
    An optimum at zero or infinity is reported as the nearest bound of `Loss.span`.
    """
    loss = as_loss(loss)
    if loss.bounded:
        raise ValueError(f"The {loss.name} loss is bounded, so no noise density belongs to it.")
    if loss.rule not in (None, "auto"):
        raise ValueError(f"loss must have a number or 'auto' as its parameter; got {loss!r}.")
    if hasattr(noise, "ppf") or hasattr(noise, "icdf"):
        if sample_weight is not None:
            raise ValueError("sample_weight goes with residuals, not with a distribution.")
        residuals, weights = _quadrature(noise, model_error)
    else:
        residuals, weights = weighted_values("noise", noise, sample_weight)
    if not residuals.any():
        raise ValueError("noise is zero everywhere, so it has no density.")
    if model_error:
        sd = root_mean_square(residuals - weighted_mean(residuals, weights), weights)
        nodes = np.linspace(-7, 7, 57)
        residuals = np.add.outer(residuals, sd * nodes).ravel()
        weights = np.outer(weights, np.exp(-(nodes**2) / 2)).ravel()
    return best_evidence(loss, residuals, weights)


def _quadrature(noise: Any, model_error: bool) -> tuple[Floats, Floats]:
    """Quantiles at evenly spaced log-odds, which reach far into long tails, and their probabilities."""
    quantile, variance = (noise.ppf, noise.var) if hasattr(noise, "ppf") else (noise.icdf, noise.variance)
    if model_error and not np.isfinite(variance()):
        raise ValueError("model_error needs noise with a finite variance.")
    log_odds = np.sinh(np.linspace(-4, 4, 3000 if model_error else 30_000))
    levels = 1 / (1 + np.exp(-log_odds))
    residuals = np.asarray(quantile(levels), dtype=float)
    if not np.isfinite(residuals).all():
        raise ValueError("noise has quantiles that are not finite; check its parameters.")
    return residuals, levels * (1 - levels) * np.hypot(1, log_odds)
