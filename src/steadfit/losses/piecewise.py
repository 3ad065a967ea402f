"""The piecewise linear-quadratic losses: one function, set by a few numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from steadfit.arrays import Floats
from steadfit.losses.base import Loss, Terms
from steadfit.settings import check_number


@dataclass
class Piecewise(Loss):
    """A piecewise linear-quadratic loss. Its `shape` gives the numbers from which everything follows."""

    @property
    def shape(self) -> "LossShape":
        raise NotImplementedError

    @property
    def rough(self) -> bool:
        return self.shape.soft_above == 0

    def terms(self, residuals: Floats) -> Terms:
        shape = self.shape
        beyond = residuals - shape.shift if shape.shift else residuals
        if shape.tube:
            beyond = beyond - beyond.clip(-shape.tube, shape.tube)
        if shape.soft_above == 0:
            slope = (beyond > 0) * shape.rise - (beyond < 0) * shape.fall
            return slope * beyond, slope, np.zeros_like(beyond)
        soft: float | Floats = shape.soft_above
        if shape.soft_below != shape.soft_above:
            soft = np.where(beyond > 0, shape.soft_above, shape.soft_below)
        unbounded = beyond if shape.soft_above == shape.soft_below == 1 else beyond / soft
        slope = unbounded.clip(-shape.fall, shape.rise)
        bending = slope == unbounded
        if shape.tube:
            bending &= beyond != 0
        return slope * (beyond - slope * (soft / 2)), slope, bending * (1 / soft)

    def log_normaliser(self, beta: float) -> float:
        shape = self.shape
        total = 2 * shape.tube
        for slope, soft in ((shape.rise, shape.soft_above), (shape.fall, shape.soft_below)):
            knee = slope * math.sqrt(beta * soft / 2)
            total += math.sqrt(math.pi * soft / (2 * beta)) * math.erf(knee)
            total += math.exp(-knee * knee) / (beta * slope)
        return math.log(total)

    def smoothed(self, width: float) -> Loss:
        # Each bend is centred on the corner it replaces, which keeps the bias of second order.
        shape = self.shape
        if shape.soft_above * (shape.rise + shape.fall) >= width:
            return self
        tube = max(shape.tube - width, 0.0)
        soft = 2 * (shape.tube + width - tube) / (shape.rise + shape.fall)
        shift = (shape.fall - shape.rise) / 2 * soft
        return replace(shape, tube=tube, soft_above=soft, soft_below=soft, shift=shift)


@dataclass
class LossShape(Piecewise):
    """Zero within `tube` of `shift`; outside, the slope grows by 1/soft until it reaches `rise` or `−fall`.

    A softness of zero makes a corner. Solvers read these numbers and know no loss by name.
    """

    tube: float = 0.0
    rise: float = math.inf
    fall: float = math.inf
    soft_above: float = 1.0
    soft_below: float = 1.0
    shift: float = 0.0

    @property
    def shape(self) -> "LossShape":
        return self


@dataclass
class Squared(Piecewise):
    """e²/2: least squares."""

    is_plain = True

    @property
    def shape(self) -> LossShape:
        return LossShape()

    def terms(self, residuals: Floats) -> Terms:
        """A short cut for the commonest loss."""
        return residuals * (residuals / 2), residuals.copy(), np.ones_like(residuals)

    def best_beta(self, mean_loss: float, guess: float) -> float:
        return 1 / (2 * mean_loss)


@dataclass
class Absolute(Piecewise):
    """|e|: least modulus."""

    @property
    def shape(self) -> LossShape:
        return LossShape(0.0, 1.0, 1.0, 0.0, 0.0)


@dataclass
class _Tube(Piecewise):
    epsilon: float | str = "auto"
    tunable: ClassVar[str] = "epsilon"

    def check(self) -> None:
        rules = ("auto", "cherkassky_ma", "smola", "kwok_tsang", "cv")
        check_number("epsilon", self.epsilon, closed=True, words=rules)

    def span(self, scale: float) -> tuple[float, float]:
        return 0.0, 2.5 * scale


@dataclass
class EpsilonInsensitive(_Tube):
    """max(|e| − ε, 0): the loss of support vector regression."""

    @property
    def shape(self) -> LossShape:
        return LossShape(float(self.epsilon), 1.0, 1.0, 0.0, 0.0)


@dataclass
class SquaredEpsilonInsensitive(_Tube):
    """max(|e| − ε, 0)²/2."""

    @property
    def shape(self) -> LossShape:
        return LossShape(float(self.epsilon))


@dataclass
class Huber(Piecewise):
    """e²/2 for |e| < δ, then δ|e| − δ²/2."""

    delta: float | str = "auto"
    tunable: ClassVar[str] = "delta"

    def check(self) -> None:
        check_number("delta", self.delta, words=("auto", "wang", "classical"))

    @property
    def shape(self) -> LossShape:
        return LossShape(0.0, float(self.delta), float(self.delta))

    def span(self, scale: float) -> tuple[float, float]:
        return 6 * scale, 0.002 * scale


@dataclass
class OneSidedHuber(Huber):
    """Huber's loss on the side of the long `tail` ("upper" or "lower") and squared loss on the other."""

    tail: str = "upper"

    def check(self) -> None:
        check_number("delta", self.delta, words=("auto",))
        if self.tail not in ("upper", "lower"):
            raise ValueError(f"tail must be 'upper' or 'lower'; got {self.tail!r}.")

    @property
    def shape(self) -> LossShape:
        delta = float(self.delta)
        return LossShape(rise=delta) if self.tail == "upper" else LossShape(fall=delta)


@dataclass
class Levelled(Piecewise):
    """A loss that aims at a level of y. A sequence of levels fits each of them."""

    level: float | Sequence[float] = 0.5

    def check(self) -> None:
        for level in self.levels or (self.level,):
            check_number("level", level, 0.0, 1.0)

    @property
    def levels(self) -> list[float]:
        return np.atleast_1d(np.asarray(self.level, dtype=object)).tolist()

    @property
    def several_levels(self) -> list[float]:
        return self.levels if np.ndim(self.level) else []

    @property
    def level_of_y(self) -> float:
        (level,) = self.levels
        return float(level)


@dataclass
class Quantile(Levelled):
    """level·e above zero and (level − 1)·e below: the pinball loss."""

    @property
    def shape(self) -> LossShape:
        level = self.level_of_y
        return LossShape(0.0, level, 1 - level, 0.0, 0.0)


@dataclass
class Expectile(Levelled):
    """level·e²/2 above zero and (1 − level)·e²/2 below."""

    @property
    def shape(self) -> LossShape:
        level = self.level_of_y
        return LossShape(soft_above=1 / level, soft_below=1 / (1 - level))
