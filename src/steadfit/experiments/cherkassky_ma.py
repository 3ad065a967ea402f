"""The table and figures of Cherkassky and Ma (2002), and three further tests of their rule."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from numpy.random import Generator
from scipy import stats

from steadfit.arrays import Floats, Indices
from steadfit.experiments.drawing import RISK, bars, curve, log_lines, panel_for_each, panels, with_legend
from steadfit.experiments.fitting import (
    BIMODAL_SD,
    LARGE_C,
    NOISES,
    TWENTY_SLOPES,
    TWO_SLOPES,
    Plane,
    penalised_fit,
)
from steadfit.experiments.simulation import DEFAULT, Records, Result, Simulation
from steadfit.losses import EpsilonInsensitive, Squared
from steadfit.rules import cherkassky_ma_c, cherkassky_ma_epsilon, cv_epsilon, evidence

# Least squares, least modulus and SVM, as printed.
TABLE_2 = {
    "Gaussian": (0.4210, 0.6560, 0.5981),
    "uniform": (0.4338, 1.1238, 0.4487),
    "Laplace": (0.4002, 0.3327, 0.6503),
    "bimodal": (0.4807, 2.0734, 0.1993),
}
VALUES_OF_C = (1, 3, 10, 40, 100, 1e4, 1e6)
WIDTHS = (0.5, 0.75, 1, 1.25, 1.5, 2)


def table2(simulation: Simulation) -> Result:
    """Cherkassky and Ma, Table 2: three losses under four noises."""

    def trial(rng: Generator, noise: str) -> dict[str, float]:
        noise_sd = BIMODAL_SD if noise == "bimodal" else None
        return Plane.draw(rng, TWO_SLOPES, noise, noise_sd=noise_sd).contest()

    table = simulation.repeat(trial, 400, noise=NOISES)
    for row, published in zip(table, np.ravel([TABLE_2[noise] for noise in NOISES]), strict=True):
        row["published"] = published
    return panel_for_each(table, "noise", bars, "Table 2: 30 rows, 2 columns, SNR 2", RISK)


def noises(simulation: Simulation) -> Result:
    """Cherkassky and Ma, Figure 1: the four noises and the losses that suit them."""
    distributions = (
        stats.norm(),
        stats.uniform(-math.sqrt(3), math.sqrt(12)),
        stats.laplace(scale=math.sqrt(0.5)),
        stats.rv_histogram(([1, 0, 1], np.array([-3, -1, 1, 3]) / BIMODAL_SD), density=True),
    )
    figure, row = panels("Figure 1: each noise with the loss of best evidence", NOISES, "residual / σ")
    errors, table = np.linspace(-3, 3, 601), Records()
    for axes, noise, distribution in zip(row, NOISES, distributions, strict=True):
        found = [evidence(name, distribution) for name in ("squared", "absolute", "epsilon_insensitive")]
        # Under Laplace noise the best tube has no width, and ties with least modulus.
        best = min(found, key=lambda each: round(each.criterion, 4))
        table += [
            {
                "noise": noise,
                "loss": each.loss.name,
                "epsilon": each.loss.get_params().get("epsilon"),
                "criterion": each.criterion,
                "best": each is best,
            }
            for each in found
        ]
        axes.fill_between(errors, distribution.pdf(errors), alpha=0.4, label="noise density")
        axes.plot(errors, best.loss.value(errors) / 4, color="black", label="loss / 4")
        axes.set_title(f"{noise}\n{best.loss.name.replace('_', '-')} loss", fontsize="medium")
        axes.set_ylim(0, 0.8)
    return with_legend(table, figure)


def choice_of_c(simulation: Simulation) -> Result:
    """Cherkassky and Ma, Figure 2: how much C and ε matter."""

    def trial(rng: Generator) -> dict[str, float]:
        plane = Plane.draw(rng, TWENTY_SLOPES)
        return {f"SVM, C = {c:g}": plane.svm_risk(c=c) for c in VALUES_OF_C} | _by_width(plane)

    table = simulation.repeat(trial, 150)
    title = "Figure 2: 30 rows, 20 columns, SNR 2, Gaussian noise"
    figure, (left, right) = panels(title, ("ε by the rule", "C = 10,000"), "ε / the rule's ε", RISK)
    curve(left, table[: len(VALUES_OF_C)], VALUES_OF_C, "SVM")
    left.set(xscale="log", xlabel="C")
    curve(right, table[len(VALUES_OF_C) :], WIDTHS, "SVM")
    return with_legend(table, figure)


def tube_width(simulation: Simulation) -> Result:
    """Cherkassky and Ma, Figure 3: the rule's ε against narrower and wider tubes."""
    table = simulation.repeat(
        lambda rng, noise: _by_width(Plane.draw(rng, TWO_SLOPES, noise)), 150, noise=NOISES[:3]
    )
    draw = partial(curve, places=WIDTHS, label="SVM")
    return panel_for_each(
        table, "noise", draw, "Figure 3: 30 rows, 2 columns, SNR 2", "ε / the rule's ε", RISK
    )


def sample_size(simulation: Simulation) -> Result:
    """Cherkassky and Ma, Figure 4: error against the number of rows."""
    table = simulation.repeat(_twenty_columns, 80, noise=NOISES, n=(30, 40, 50))
    return panel_for_each(
        table, "noise", partial(log_lines, x="n"), "Figure 4: 20 columns, SNR 2", "rows", RISK
    )


def noise_level(simulation: Simulation) -> Result:
    """Cherkassky and Ma, Figure 5: error against the signal-to-noise ratio."""
    table = simulation.repeat(_twenty_columns, 80, noise=NOISES[:3], snr=(1, 3, 5, 7))
    draw = partial(log_lines, x="snr")
    return panel_for_each(table, "noise", draw, "Figure 5: 30 rows, 20 columns", "SNR", RISK)


def sparsity(simulation: Simulation) -> Result:
    """Cherkassky and Ma, Figure 6: error against the share of columns that matter."""
    table = simulation.repeat(_twenty_columns, 80, noise=NOISES[:3], percent=(10, 25, 50, 75))
    draw, title = partial(log_lines, x="percent"), "Figure 6: 30 rows, 20 columns, SNR 2"
    return panel_for_each(table, "noise", draw, title, "% of columns that matter", RISK)


def _twenty_columns(
    rng: Generator, noise: str, n: int = 30, snr: float = 2, percent: int = 100
) -> dict[str, float]:
    slopes = np.where(np.arange(20) < percent // 5, TWENTY_SLOPES, 0.01)
    return Plane.draw(rng, slopes, noise, n, snr).contest()


def _by_width(plane: Plane) -> dict[str, float]:
    risks = {f"SVM, ε × {width:g}": plane.svm_risk(width * plane.epsilon) for width in WIDTHS}
    return risks | {DEFAULT: plane.tuned_risk()}


def cross_validation(simulation: Simulation) -> Result:
    """Cherkassky and Ma: the rule's ε against a cross-validated one."""

    def trial(rng: Generator, noise: str) -> dict[str, float]:
        plane = Plane.draw(rng, TWENTY_SLOPES, noise)
        X, y, sigma = plane.X, plane.y, plane.estimated_sigma()

        def fit_predict(epsilon: float, train: Indices, test: Indices) -> Floats:
            coef = penalised_fit(X[train], y[train], EpsilonInsensitive(epsilon), LARGE_C)
            return coef[0] + X[test] @ coef[1:]

        return {
            "rule, σ known": plane.svm_risk(),
            "rule, σ estimated": plane.svm_risk(cherkassky_ma_epsilon(sigma, len(y))),
            "cross-validated": plane.svm_risk(cv_epsilon(fit_predict, y, None, sigma, X)),
            DEFAULT: plane.tuned_risk(),
        }

    table = simulation.repeat(trial, 40, noise=NOISES)
    return panel_for_each(table, "noise", bars, "Choosing ε: 30 rows, 20 columns, SNR 2", RISK)


def shrinkage(simulation: Simulation) -> Result:
    """Why SVM beats least squares on few rows: the penalty, not the loss."""

    def trial(rng: Generator, SNR: float) -> dict[str, float]:
        plane = Plane.draw(rng, TWENTY_SLOPES, snr=SNR)
        return {
            "least squares": plane.risk_of(Squared()),
            "SVM, no penalty": plane.svm_risk(c=math.inf),
            "SVM, C = 10,000": plane.svm_risk(),
            "SVM, C by the rule": plane.svm_risk(c=cherkassky_ma_c(plane.y)),
            "tuned ridge": plane.tuned_risk("squared"),
            DEFAULT: plane.tuned_risk(),
        }

    table = simulation.repeat(trial, 100, SNR=(1, 2, 7))
    return panel_for_each(table, "SNR", bars, "Loss or penalty? 30 rows, 20 columns, Gaussian noise", RISK)


def large_n(simulation: Simulation) -> Result:
    """The rule's ε shrinks to nothing as rows are added."""

    def trial(rng: Generator, noise: str, n: int) -> dict[str, float]:
        plane = Plane.draw(rng, TWO_SLOPES, noise, n)
        return plane.contest() | {"SVM, ε = σ": plane.svm_risk(plane.sigma)}

    def draw(axes: Axes, rows: Records) -> None:
        axes.set_xscale("log")
        log_lines(axes, rows, "n")
        axes.xaxis.set_major_formatter("{x:g}")

    table = simulation.repeat(trial, 30, noise=NOISES, n=(30, 100, 300, 3000))
    return panel_for_each(table, "noise", draw, "The rule on more rows: 2 columns, SNR 2", "rows", RISK)
