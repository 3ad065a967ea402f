"""Newton steps from products with X alone, for sparse designs whose XᵀX is out of reach."""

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


@dataclass
class Normal:
    """Xᵀ·diag(weights)·X + diag(ridge), never formed."""

    design: Design
    weights: Floats
    ridge: Floats
    squares: Floats

    @classmethod
    def of(cls, design: Design, weights: Floats) -> "Normal":
        return cls(design, weights, np.zeros(design.shape[1]), design.squares(weights))

    def times(self, vector: Floats) -> Floats:
        return self.design.gram_times(self.weights, vector) + self.ridge * vector

    def diagonal(self) -> Floats:
        return self.squares + self.ridge

    @property
    def definite(self) -> bool:
        """Whether every direction is sure to have curvature."""
        return bool(self.weights.min() >= 0 < self.diagonal()[0] and self.ridge[1:].min() > 0)

    def to_array(self) -> Floats:
        return self.design.gram(self.weights) + np.diag(self.ridge)

    def scaling(self) -> Floats:
        diagonal = self.diagonal()
        return 1 / np.where(diagonal > TINY, diagonal, np.inf)


def conjugate_gradients(
    times: Callable[[Floats], Floats], preconditioned: Callable[[Floats], Floats], pull: Floats
) -> Iterator[tuple[Floats, float, float]]:
    """Ever closer solutions of A·step = pull, from zero, until a direction has no curvature.

    Each comes with its gain in pull·step, and the squared length of its preconditioned residual.
    """
    step, left, direction = np.zeros(len(pull)), pull.copy(), preconditioned(pull)
    gain, energy = 0.0, float(left @ direction)
    while True:
        yield step, gain, energy
        image = times(direction)
        if not (bend := float(direction @ image)) > 0:
            return
        step += energy / bend * direction
        left -= energy / bend * image
        gain, previous, scaled = energy / bend * energy, energy, preconditioned(left)
        energy = float(left @ scaled)
        direction = scaled + energy / previous * direction


def conjugate_step(normal: Normal, pull: Floats, size: float, tol: float) -> Floats:
    """Solves normal·step = pull, as closely as an objective of this size and tolerance needs."""
    scaling, factorisable = normal.scaling(), len(pull) <= FACTORISABLE
    most = 20 + len(pull) // 10 if factorisable else MOST_PRODUCTS
    iterates = conjugate_gradients(normal.times, lambda left: scaling * left, pull)
    step, gained, first_energy = next(iterates)
    previous = first_energy
    for count, (step, gain, energy) in enumerate(iterates, 1):
        gained += gain
        # Both the residual and the latest gains must say that little is left; either can mislead alone.
        share = max(energy / first_energy, count * gain / gained * min(1.0, energy / previous))
        if share <= _slack(gained, size, tol):
            return step
        if count + 1 == most:
            if not factorisable:
                return step
            root = damped_inverse_root(normal.to_array())
            return (root @ pull) @ root
        previous = energy
    return step if gained else scaling * pull


def _slack(gained: float, size: float, tol: float) -> float:
    """Near the minimum Newton's method gains more digits a step, but none beyond `tol` are needed."""
    gap = max(gained / max(size, TINY), TINY)
    return min(SLACK, max(gap**0.5, 0.1 * tol / gap))


def shrinking_target(
    normal: Normal, gradient: Floats, bounds: Floats, start: Floats, signs: Floats | None
) -> Floats:
    """The minimiser under an L1 penalty and signs, by accelerated proximal steps in the diagonal's metric."""
    scaling, stiffness = normal.scaling(), 1.0
    coef, slope, ahead, slope_ahead = start, gradient, start, gradient
    first_move, streak = None, 0
    for _ in range(MOST_PRODUCTS):
        aim, reach = ahead - slope_ahead * scaling / stiffness, bounds * scaling / stiffness
        trial = with_signs(np.where(scaling > 0, aim - aim.clip(-reach, reach), 0.0), signs)
        change = trial - ahead
        image, move = normal.times(change), stiffness * float(normal.diagonal() @ change**2)
        if change @ image > move:
            stiffness *= 2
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
