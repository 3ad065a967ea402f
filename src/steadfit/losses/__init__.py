"""The losses. Each one's name is its class in snake case."""

from steadfit.losses.base import Loss
from steadfit.losses.censored import Censored
from steadfit.losses.families import Bernoulli, Gamma, Poisson, Tweedie
from steadfit.losses.piecewise import (
    Absolute,
    EpsilonInsensitive,
    Expectile,
    Huber,
    OneSidedHuber,
    Quantile,
    Squared,
    SquaredEpsilonInsensitive,
)
from steadfit.losses.power import Power
from steadfit.losses.redescending import Bisquare, StudentT
from steadfit.settings import resolve

__all__ = [
    "Absolute",
    "Bernoulli",
    "Bisquare",
    "Censored",
    "EpsilonInsensitive",
    "Expectile",
    "Gamma",
    "Huber",
    "Loss",
    "OneSidedHuber",
    "Poisson",
    "Power",
    "Quantile",
    "Squared",
    "SquaredEpsilonInsensitive",
    "StudentT",
    "Tweedie",
]

NAMED: tuple[type[Loss], ...] = tuple(globals()[name] for name in __all__ if name != "Loss")
LOSSES = tuple(kind for kind in NAMED if kind is not Censored)
"""Those that every model and storage takes."""


def as_loss(given: object) -> Loss:
    return resolve("loss", given, Loss, NAMED)
