"""The figures of Wang et al. (2004), and the experiments on sin(x)/x that the two papers left for later."""

import math
from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.random import Generator
from scipy import stats

import steadfit
from steadfit.arrays import Floats
from steadfit.experiments.drawing import (
    DEFAULT_COLOUR,
    DEFAULT_LABEL,
    RISK,
    bars,
    lines,
    panel_for_each,
    panels,
    with_legend,
)
from steadfit.experiments.fitting import NOISES, penalised_fit, unit_noise
from steadfit.experiments.simulation import DEFAULT, Records, Result, Simulation, column, where
from steadfit.kernels import Kernel
from steadfit.losses import Absolute, EpsilonInsensitive, Huber, Loss, Power, Squared
from steadfit.rules import by_rule, evidence, wang_delta, wang_power

X = np.linspace(-10, 10, 41)[:, None]
SINC = np.sinc(X[:, 0] / np.pi)
KERNEL = Kernel("rbf", gamma=1 / 8)  # A length scale of 2.
C = 100.0
FACTORS = (0.01, 0.05, 0.1)
"""The paper's k: its noise has sd kσ."""
DELTAS = np.geomspace(1e-4, 1, 33)
POWERS = (0.5, 1, 1.5, 2, 3, 4, 6, 10)


def losses(simulation: Simulation) -> Result:
    """Wang et al.: the ε-insensitive, Huber and norm-r losses."""
    families: dict[str, dict[str, Loss]] = {
        "ε-insensitive": {f"ε = {epsilon:g}": EpsilonInsensitive(epsilon) for epsilon in (0.5, 1)},
        "Huber": {f"μ = {delta:g}": Huber(delta) for delta in (0.8, 1.7)},
        "norm-r, |e|^r / r": {f"r = {power:g}": Power(power) for power in (0.5, 1, 2, 10)},
    }
    figure, row = panels("The three losses", families, "residual e", "loss")
    errors = np.linspace(-3, 3, 601)
    for axes, family in zip(row, families.values(), strict=True):
        for label, loss in family.items():
            axes.plot(errors, loss.value(errors), label=label)
        axes.set_ylim(-0.05, 4)
        axes.legend(frameon=False, loc="upper center", handlelength=1)
    members = {label: loss for family in families.values() for label, loss in family.items()}
    table = [
        {"residual": error} | {label: float(loss.value(error)) for label, loss in members.items()}
        for error in np.arange(0, 3.1, 0.25)
    ]
    return Result(table, figure)


def gamma(simulation: Simulation) -> Result:
    """Wang et al.: Γ(1/r), which the paper replaces by r."""
    table = [
        {
            "r": power,
            "published": power,
            "ours": math.gamma(1 / power),
            "ratio": math.gamma(1 / power) / power,
        }
        for power in np.r_[0.5:2:0.125, 2:10.1:0.5]
    ]
    figure, (left, right) = panels("Γ(1/r) ≈ r", ("values", "exact over approximate"), "r", sharey=False)
    powers = column(table, "r")
    left.plot(powers, column(table, "ours"), label="Γ(1/r)")
    left.plot(powers, powers, ":", color="black", label="the paper's approximation")
    right.plot(powers, column(table, "ratio"))
    right.axhline(1, linestyle=":", color="black")
    return with_legend(table, figure)


def power_rule(simulation: Simulation) -> Result:
    """Wang et al.: the power r against σ, by their rule and by the exact criterion."""
    sigmas = (0.1, 0.3, 0.5, 0.65, 0.8, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0)
    nodes = np.linspace(-9, 9, 180)

    def exact(noise: Any, weights: Floats | None = None) -> float:
        return evidence("power", noise, weights).loss.get_params()["power"]

    def exact_mixed(sigma: float) -> float:
        """For unit Gaussian noise plus Laplace noise of sd σ, by quadrature over both."""
        errors = np.add.outer(nodes * 2 / 3, sigma * nodes)
        weights = np.outer(stats.norm.pdf(nodes * 2 / 3), stats.laplace.pdf(nodes * math.sqrt(2)))
        return exact(errors.ravel(), weights.ravel())

    table = [
        {
            "sigma": sigma,
            "rule": wang_power(sigma),
            "exact_gaussian": exact(stats.norm(0, sigma)),
            "exact_mixed": exact_mixed(sigma),
        }
        for sigma in sigmas
    ]
    figure, (axes,) = panels("The power against the noise level", [""], "σ", "r")
    axes.plot(sigmas, column(table, "rule"), label="the paper's rule")
    axes.plot(sigmas, column(table, "exact_gaussian"), "--", color=DEFAULT_COLOUR, label="exact: N(0, σ²)")
    axes.plot(sigmas, column(table, "exact_mixed"), ":", label="exact: N(0, 1) + Laplace of sd σ")
    return with_legend(table, figure)


def sinc_fits(simulation: Simulation) -> Result:
    """Wang et al.: fits of sinc at three noise levels."""

    def fits(y: Floats, k: float) -> dict[str, Floats]:
        return {"squared": _fitted(y, Squared()), "Huber, μ by the rule": _fitted(y, Huber(wang_delta(k)))}

    def trial(rng: Generator, k: float) -> dict[str, float]:
        y = SINC + k * rng.standard_normal(len(X))
        return {method: _risk(fit) for method, fit in (fits(y, k) | {DEFAULT: _default_fit(y)}).items()}

    table = simulation.repeat(trial, 20, k=FACTORS)
    figure, row = panels("Fits of one data set each, σ = 1", (f"k = {k}" for k in FACTORS), "x", "y")
    for axes, k in zip(row, FACTORS, strict=True):
        y = SINC + k * simulation.generator({"k": k}).standard_normal(len(X))
        axes.plot(X, SINC, color="0.8", linewidth=4, label="sin(x)/x")
        axes.plot(X, y, ".", color="black", markersize=4, label="data")
        for method, fit in fits(y, k).items():
            axes.plot(X, fit, linewidth=1, label=method)
        axes.plot(X, _default_fit(y), "--", linewidth=1, color=DEFAULT_COLOUR, label=DEFAULT_LABEL)
    return with_legend(table, figure)


def sinc_delta(simulation: Simulation) -> Result:
    """Wang et al.: the best Huber threshold μ against σ, for three k."""

    def trial(rng: Generator, k: float, sigma: float) -> dict[str, float]:
        y = SINC + k * sigma * rng.standard_normal(len(X))
        # Any threshold above the largest residual gives the least squares fit.
        largest = np.abs(y - _fitted(y, Squared())).max()
        deltas = [largest, *(delta for delta in DELTAS[::-1] if 0.02 * k * sigma <= delta < largest)]
        best = deltas[_nearest_clean_fit(y, [Huber(delta) for delta in deltas])]
        return {"best μ": best, DEFAULT: min(_tuned(y, "huber").delta, largest)}

    def draw(axes: Axes, rows: Records) -> None:
        lines(axes, rows, "sigma", 'delta="auto"')
        k, sigmas = rows[0]["k"], np.array(column(rows, "sigma"))
        slope = sigmas @ column(rows, "ours") / (sigmas @ sigmas)
        axes.plot(sigmas, slope * sigmas, linewidth=1, label="line through the origin")
        axes.plot(sigmas, column(rows, "published"), ":", color="black", label="the paper's rule, 0.8kσ")
        axes.set_title(f"k = {k}: best μ ≈ {slope / k:.2f} kσ", fontsize="medium")

    table = simulation.repeat(trial, 20, k=FACTORS, sigma=[tenths / 10 for tenths in range(1, 21)])
    for row in table:
        row["published"] = wang_delta(row["k"] * row["sigma"])
    return panel_for_each(table, "k", draw, "The best Huber threshold on sinc", "σ", "μ", sharey=False)


def sinc_power(simulation: Simulation) -> Result:
    """Left open by Wang et al.: the best power r against σ, for three k."""

    def trial(rng: Generator, k: float, sigma: float) -> dict[str, float]:
        y = SINC + k * sigma * rng.standard_normal(len(X))
        # On residuals far below 1 a bare power also changes the balance between loss and penalty.
        return {
            method: POWERS[_nearest_clean_fit(y, [Power(power, scale) for power in POWERS])]
            for method, scale in (("best r for |e|", 1.0), ("best r for |e/kσ|", k * sigma))
        } | {DEFAULT: _tuned(y, "power").power}

    def draw(axes: Axes, rows: Records) -> None:
        lines(axes, rows, "sigma", 'power="auto"')
        once = where(rows, method=rows[0]["method"])
        axes.plot(
            column(once, "sigma"), column(once, "published"), ":", color="black", label="the paper's rule"
        )

    table = simulation.repeat(trial, 20, k=FACTORS, sigma=(0.1, 0.5, 1.0, 1.5, 2.0))
    for row in table:
        row["published"] = wang_power(row["k"] * row["sigma"])
    return panel_for_each(table, "k", draw, "The best power on sinc", "σ", "r")


def kernel_losses(simulation: Simulation) -> Result:
    """Left open by Cherkassky and Ma: the losses compared under a kernel."""
    sigma, prior_variance = 0.1, 0.1
    named = {
        "squared": Squared(),
        "absolute": Absolute(),
        "ε, Cherkassky and Ma": EpsilonInsensitive("cherkassky_ma"),
        "ε, Smola et al.": EpsilonInsensitive("smola"),
        "Huber, Wang et al.": Huber("wang"),
        "power 4": Power(4, sigma),
    }
    losses = {method: by_rule(loss, sigma, len(X)) for method, loss in named.items()}
    # One c would penalise the losses unequally; c = β × prior variance gives them all the same prior.
    c = {
        method: prior_variance * evidence(loss, stats.norm(0, sigma)).beta for method, loss in losses.items()
    }

    def trial(rng: Generator, noise: str) -> dict[str, float]:
        y = SINC + sigma * unit_noise(rng, noise if noise in NOISES else "Gaussian", len(X))
        if noise not in NOISES:
            y[rng.choice(len(y), 3, replace=False)] += 10 * sigma * rng.choice((-1, 1), 3)
        risks = {method: _risk(_fitted(y, loss, c[method])) for method, loss in losses.items()}
        return risks | {DEFAULT: _risk(_default_fit(y))}

    table = simulation.repeat(trial, 40, noise=(*NOISES, "3 gross errors"))
    return panel_for_each(table, "noise", bars, "Losses under a kernel: sinc with noise of sd 0.1", RISK)


@cache
def _features() -> Floats:
    """Columns whose inner products are the kernel's, which makes the kernel fit a linear one."""
    values, vectors = np.linalg.eigh(KERNEL.block(X, X))
    kept = values > 1e-12
    return vectors[:, kept] * np.sqrt(values[kept])


@cache
def _clean_fit() -> Floats:
    return _fitted(SINC, Squared())


def _fitted(y: Floats, loss: Loss, c: float = C) -> Floats:
    return _curve(penalised_fit(_features(), y, loss, c))


def _curve(coef: Floats) -> Floats:
    return coef[0] + _features() @ coef[1:]


def _nearest_clean_fit(y: Floats, losses: list[Loss]) -> int:
    """The paper's test of a parameter: the summed distance from the fit to data without noise."""
    coef, distances = penalised_fit(_features(), y, Squared(), C), []
    for loss in losses:
        coef = penalised_fit(_features(), y, loss, C, start=coef)
        distances.append(np.abs(_curve(coef) - _clean_fit()).sum())
    return int(np.argmin(distances))


def _tuned(y: Floats, family: str) -> Any:
    """The loss that steadfit picks within a family, under the same kernel and penalty."""
    model = steadfit.RobustRegressor(loss=family, alpha=1 / (C * len(y)), standardize=False)
    return model.fit(_features(), y).loss_


def _default_fit(y: Floats) -> Floats:
    return steadfit.RobustKernelRegressor().fit(X, y).predict(X)


def _risk(fitted: Floats) -> float:
    return float(np.mean((fitted - SINC) ** 2))
