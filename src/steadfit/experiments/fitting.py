"""The noises and the penalised fit that both papers use, and the planes of Cherkassky and Ma."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

import steadfit
from steadfit.arrays import Floats
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.experiments.simulation import DEFAULT
from steadfit.losses import Absolute, EpsilonInsensitive, Loss, Squared
from steadfit.rules import cherkassky_ma_epsilon, residual_sigma
from steadfit.solvers.problem import Problem
from steadfit.solvers.solve import solve

NOISES = ("Gaussian", "uniform", "Laplace", "bimodal")
BIMODAL_SD = math.sqrt(13 / 3)
"""Of noise that is uniform on (−3, −1) and (1, 3)."""
TWO_SLOPES = np.array([12.0, 7.0])
TWENTY_SLOPES = np.array([4.0, 4, 3, 3, 2] + 15 * [1])
LARGE_C = 1e4


def unit_noise(rng: np.random.Generator, noise: str, count: int) -> Floats:
    """Draws with standard deviation 1."""
    return {
        "Gaussian": lambda: rng.standard_normal(count),
        "uniform": lambda: rng.uniform(-1, 1, count) * math.sqrt(3),
        "Laplace": lambda: rng.laplace(size=count) / math.sqrt(2),
        "bimodal": lambda: rng.uniform(1, 3, count) * rng.choice((-1, 1), count) / BIMODAL_SD,
    }[noise]()


def penalised_fit(
    X: Floats, y: Floats, loss: Loss, c: float = math.inf, start: Floats | None = None
) -> Floats:
    """The intercept, then the w that minimises ½‖w‖² + c·ΣL(e) on the columns as they are."""
    width = X.shape[1]
    rows = Rows(DenseDesign.of(X, np.zeros(width), intercept=True), y, np.ones(len(y)))
    solution = solve(Problem(rows, loss, 1 / c, np.append(0.0, np.ones(width))), start, tol=1e-6)
    if not solution.converged:
        warnings.warn(f"{loss!r}: {solution.complaint()}", stacklevel=2)
    return solution.coef


@dataclass(frozen=True)
class Plane:
    """A plane over the unit cube, plus noise."""

    X: Floats
    y: Floats
    slopes: Floats
    sigma: float

    @classmethod
    def draw(
        cls,
        rng: np.random.Generator,
        slopes: Floats,
        noise: str = "Gaussian",
        n: int = 30,
        snr: float = 2,
        noise_sd: float | None = None,
    ) -> "Plane":
        """`snr` is the plane's sd over σ. `noise_sd` lets the noise differ from the σ that rules get."""
        X, sigma = rng.random((n, len(slopes))), math.sqrt(slopes @ slopes / 12) / snr
        return cls(X, X @ slopes + (noise_sd or sigma) * unit_noise(rng, noise, n), slopes, sigma)

    @property
    def epsilon(self) -> float:
        return cherkassky_ma_epsilon(self.sigma, len(self.y))

    def estimated_sigma(self) -> float:
        coef = penalised_fit(self.X, self.y, Squared())
        return residual_sigma(self.y - coef[0] - self.X @ coef[1:], len(coef))

    def risk(self, coef: Floats) -> float:
        """The expected squared distance from the true plane at a new point: an infinite test set."""
        errors = coef[1:] - self.slopes
        return float((coef[0] + errors.sum() / 2) ** 2 + errors @ errors / 12)

    def risk_of(self, loss: Loss, c: float = math.inf) -> float:
        return self.risk(penalised_fit(self.X, self.y, loss, c))

    def svm_risk(self, epsilon: float | None = None, c: float = LARGE_C) -> float:
        return self.risk_of(EpsilonInsensitive(self.epsilon if epsilon is None else epsilon), c)

    def tuned_risk(self, loss: str = "auto") -> float:
        model = steadfit.RobustRegressor(loss=loss).fit(self.X, self.y)
        return self.risk(np.append(model.intercept_, model.coef_))

    def contest(self) -> dict[str, float]:
        """The paper's three methods and our default."""
        return {
            "least squares": self.risk_of(Squared()),
            "least modulus": self.risk_of(Absolute()),
            "SVM": self.svm_risk(),
            DEFAULT: self.tuned_risk(),
        }
