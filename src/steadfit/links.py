"""Links: the prediction is h(b + w·x), where h is the inverse link."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats
from steadfit.settings import Setting, resolve

__all__ = ["Custom", "Identity", "Link", "Log", "Logit"]


@dataclass
class Link(Setting):
    def terms(self, linear: Floats) -> tuple[Floats, Floats]:
        """h and its derivative."""
        raise NotImplementedError

    def check_target(self, y: Floats) -> None:
        """Raise if no prediction could come near these targets."""

    def predict(self, linear: Floats) -> Floats:
        return self.terms(linear)[0]

    def nearest_linear(self, prediction: float) -> float:
        """A value of b + w·x at which h is near the prediction but not yet flat: a place to start."""
        sizes = np.concatenate([np.linspace(0, 10, 101), np.geomspace(10, 1e12, 2000)])
        grid = np.concatenate([sizes, -sizes])
        with np.errstate(all="ignore"):
            values, slopes = self.terms(grid)
            misses = np.where(np.isfinite(values) & (np.abs(slopes) > 0), np.abs(values - prediction), np.inf)
        return float(grid[misses.argmin()])


@dataclass
class Identity(Link):
    def terms(self, linear: Floats) -> tuple[Floats, Floats]:
        return linear, np.ones_like(linear)

    def predict(self, linear: Floats) -> Floats:
        return linear


@dataclass
class Log(Link):
    """h = exp: positive predictions, with effects that multiply."""

    def terms(self, linear: Floats) -> tuple[Floats, Floats]:
        # Capped so that the square of a trial step's prediction stays finite.
        prediction = np.exp(np.minimum(linear, 300.0))
        return prediction, prediction

    def check_target(self, y: Floats) -> None:
        if y.max() <= 0:
            raise ValueError("link='log' predicts positive values, but no value of y is positive.")


@dataclass
class Logit(Link):
    """h = 1/(1 + exp(−·)): predictions between 0 and 1."""

    def terms(self, linear: Floats) -> tuple[Floats, Floats]:
        small = np.exp(-np.abs(linear))
        return np.where(linear > 0, 1.0, small) / (1 + small), small / (1 + small) ** 2

    def check_target(self, y: Floats) -> None:
        if not -0.5 < np.median(y) < 1.5:
            raise ValueError("link='logit' predicts values between 0 and 1, but most of y lies far outside.")


@dataclass
class Custom(Link):
    """Your own smooth `inverse` link h and, if you have it, its `derivative`. Both take and return arrays."""

    inverse: Callable[[Floats], Floats]
    derivative: Callable[[Floats], Floats] | None = None

    def check(self) -> None:
        if not callable(self.inverse) or not (self.derivative is None or callable(self.derivative)):
            raise ValueError("A custom link's inverse and derivative must be functions.")

    def terms(self, linear: Floats) -> tuple[Floats, Floats]:
        if self.derivative is not None:
            return self.inverse(linear), self.derivative(linear)
        nudge = 1e-6 * (1 + np.abs(linear))
        rise = self.inverse(linear + nudge) - self.inverse(linear - nudge)
        return self.inverse(linear), rise / (2 * nudge)


LINKS: tuple[type[Link], ...] = (Identity, Log, Logit)


def as_link(given: object) -> Link:
    return resolve("link", given, Link, LINKS)
