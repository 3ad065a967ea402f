"""The noises and the penalised fit that both papers use."""

import math
import warnings

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.losses import Loss
from steadfit.solvers.problem import Problem
from steadfit.solvers.solve import solve

NOISES = ("Gaussian", "uniform", "Laplace", "bimodal")
BIMODAL_SD = math.sqrt(13 / 3)
"""Of noise that is uniform on (−3, −1) and (1, 3)."""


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
