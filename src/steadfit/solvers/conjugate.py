"""Newton steps from products with X alone, for sparse designs whose XᵀX is out of reach."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import TINY, Floats
from steadfit.data.rows import Design
from steadfit.linalg import damped_inverse_root
from steadfit.solvers.constraints import with_signs

# Up to this many columns XᵀX can still be factorised, when iterating turns out to be slow.
FACTORISABLE = 2500
MOST_PRODUCTS = 1000
# The share of a step's possible decrease that may be left to later steps.
SLACK = 0.02
LARGEST_SHARE = 0.05


class Unformed(ABC):
    """Xᵀ·diag(weights)·X + diag(ridge), never formed."""

    ridge: Floats
    squares: Floats

    @abstractmethod
    def times(self, vector: Floats) -> Floats: ...

    @abstractmethod
    def to_array(self) -> Floats: ...

    @property
    @abstractmethod
    def definite(self) -> bool:
        """Whether every direction is sure to have curvature."""

    def diagonal(self) -> Floats:
        return self.squares + self.ridge

    def scaling(self) -> Floats:
        diagonal = self.diagonal()
        return 1 / np.where(diagonal > TINY, diagonal, np.inf)


@dataclass
class Normal(Unformed):
    """By products with X."""

    design: Design
    weights: Floats
    ridge: Floats
    squares: Floats

    @classmethod
    def of(cls, design: Design, weights: Floats) -> "Normal":
        return cls(design, weights, np.zeros(design.shape[1]), design.squares(weights))

    def times(self, vector: Floats) -> Floats:
        return self.design.gram_times(self.weights, vector) + self.ridge * vector

    @property
    def definite(self) -> bool:
        return bool(self.weights.min() >= 0 < self.diagonal()[0] and self.ridge[1:].min() > 0)

    def to_array(self) -> Floats:
        return self.design.gram(self.weights) + np.diag(self.ridge)


def conjugate_gradients(
    times: Callable[[Floats], Floats], preconditioned: Callable[[Floats], Floats], score: Floats
) -> Iterator[tuple[Floats, float, float]]:
    """Ever closer solutions of A·step = score, from zero, until a direction has no curvature.

    Each comes with its gain in score·step, and the squared length of its preconditioned residual.
    """
    step, left, direction = np.zeros(len(score)), score.copy(), preconditioned(score)
    gain, squared_length = 0.0, float(left @ direction)
    while True:
        yield step, gain, squared_length
        image = times(direction)
        if not (bend := float(direction @ image)) > 0:
            return
        step += squared_length / bend * direction
        left -= squared_length / bend * image
        gain, previous, scaled = squared_length / bend * squared_length, squared_length, preconditioned(left)
        squared_length = float(left @ scaled)
        direction = scaled + squared_length / previous * direction


def conjugate_step(normal: Normal, score: Floats, size: float, tol: float) -> Floats:
    """Solves normal·step = score, as closely as an objective of this size and tolerance needs."""
    scaling, factorisable = normal.scaling(), len(score) <= FACTORISABLE
    most = 20 + len(score) // 10 if factorisable else MOST_PRODUCTS
    iterates = conjugate_gradients(normal.times, lambda left: scaling * left, score)
    step, gained, first_length = next(iterates)
    previous = first_length
    for count, (step, gain, squared_length) in enumerate(iterates, 1):
        gained += gain
        # Both the residual and the latest gains must say that little is left; either can mislead alone.
        share = max(
            squared_length / first_length, count * gain / gained * min(1.0, squared_length / previous)
        )
        if share <= _slack(gained, size, tol):
            return step
        if count + 1 == most:
            if not factorisable:
                return step
            root = damped_inverse_root(normal.to_array())
            return (root @ score) @ root
        previous = squared_length
    return step if gained else scaling * score


def _slack(gained: float, size: float, tol: float) -> float:
    """Near the minimum Newton's method gains more digits a step, but none beyond `tol` are needed."""
    gap = max(gained / max(size, TINY), TINY)
    return min(SLACK, max(gap**0.5, 0.1 * tol / gap))


def shrinking_target(
    normal: Unformed, gradient: Floats, bounds: Floats, start: Floats, signs: Floats | None
) -> Floats:
    """The minimiser under an L1 penalty and signs, by accelerated proximal steps in the diagonal's metric."""
    scaling, lipschitz = normal.scaling(), 1.0
    coef, slope, ahead, slope_ahead = start, gradient, start, gradient
    first_move, streak = None, 0
    for _ in range(MOST_PRODUCTS):
        aim, reach = ahead - slope_ahead * scaling / lipschitz, bounds * scaling / lipschitz
        trial = with_signs(np.where(scaling > 0, aim - aim.clip(-reach, reach), 0.0), signs)
        change = trial - ahead
        image, move = normal.times(change), lipschitz * float(normal.diagonal() @ change**2)
        if change @ image > move:
            lipschitz *= 2
            continue
        first_move = move if first_move is None else first_move
        if move <= 1e-6 * first_move:
            return trial
        streak = 0 if (normal.diagonal() * change) @ (trial - coef) < 0 else streak + 1
        momentum, trial_slope = streak / (streak + 3), slope_ahead + image
        ahead, slope_ahead = trial + momentum * (trial - coef), trial_slope + momentum * (trial_slope - slope)
        coef, slope = trial, trial_slope
    return coef


def without_dominance(sizes: Floats) -> Floats:
    """Columns' sizes, with the few that dwarf all the rest, such as a timestamp, cut to a small share."""
    share = max(LARGEST_SHARE, 2 / max(int(np.count_nonzero(sizes)), 1))
    while sizes.max(initial=0.0) > 1.5 * (cap := share * sizes.sum()):
        sizes = np.minimum(sizes, cap)
    return sizes
