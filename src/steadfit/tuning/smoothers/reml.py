"""Ridge regression with its strengths from the restricted likelihood (REML)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, Mask
from steadfit.data.rows import Rows
from steadfit.linalg import damped_inverse_root

# Candidate strengths, relative to the summed variance of the columns.
STRENGTHS = np.geomspace(1e-14, 1e3, 100)
MOST_STEPS = 12


@dataclass(frozen=True)
class Sums:
    """XᵀWX, XᵀWy, yᵀWy and ΣW."""

    gram: Floats
    score: Floats
    sum_of_squares: float
    count: float

    @classmethod
    def of(cls, rows: Rows) -> "Sums":
        weighted = rows.weights * rows.y
        return cls(
            rows.design.gram(rows.weights),
            rows.design.rmatvec(weighted),
            float(weighted @ rows.y),
            rows.weight,
        )

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.gram + other.gram,
            self.score + other.score,
            self.sum_of_squares + other.sum_of_squares,
            self.count + other.count,
        )

    def scaled(self, factor: float) -> "Sums":
        return Sums(
            self.gram * factor, self.score * factor, self.sum_of_squares * factor, self.count * factor
        )

    def in_units(self, units: Floats) -> "Sums":
        """Of the columns divided by their units."""
        return Sums(self.gram / units / units[:, None], self.score / units, self.sum_of_squares, self.count)


@dataclass(frozen=True)
class Ridge:
    """The minimiser of the squared residuals plus Σ strength·coef²."""

    coef: Floats
    root: Floats
    """R with RᵀR the inverse of the penalised normal matrix."""
    strengths: Floats
    """For each column; zero for the intercept."""
    variance: float
    """Of the noise."""
    freedom: float
    """The effective number of coefficients."""


def ridge(sums: Sums, intercepts: int, dispersion: float | None = None) -> Ridge:
    """One strength for all columns but the first `intercepts` (0 or 1), from one eigendecomposition.

    It is a posterior mean, under a prior that is uniform in the noise's share of the spread of y.
    `dispersion` is the noise's variance, if that is known.
    """
    gram, score, count = sums.gram, sums.score, sums.count
    first = max(gram[0, 0], TINY)
    means = gram[0, 1:] / first if intercepts else np.zeros(len(gram))
    level = score[0] / first if intercepts else 0.0
    sizes, axes = np.linalg.eigh(gram[intercepts:, intercepts:] - intercepts * first * means * means[:, None])
    present = sizes > 1e-13 * gram.diagonal().max()
    sizes = sizes * present
    along = (score[intercepts:] - score[0] * intercepts * means) @ axes * present
    total = float(sizes.sum()) or 1.0
    strengths = STRENGTHS * total
    shrunk = sizes + strengths[:, None]
    unexplained = np.maximum(
        sums.sum_of_squares - level * score[0] - (1 / shrunk) @ along**2, 1e-15 * sums.sum_of_squares + TINY
    )
    odds = STRENGTHS * count
    misfit = unexplained / dispersion if dispersion else (count - intercepts) * np.log(unexplained)
    cost = misfit + np.log(shrunk).sum(axis=1) - len(sizes) * np.log(strengths)
    cost = cost / 2 - np.log(odds**0.5 / (1 + odds) ** 1.5)
    belief = np.exp(cost.min() - cost)
    belief /= belief.sum()
    strength = float(np.exp(belief @ np.log(strengths)))
    shrunk = sizes + strength

    root = np.zeros_like(gram)
    root[intercepts:, intercepts:] = (axes / np.sqrt(shrunk)).T
    coef = np.empty(len(gram))
    coef[intercepts:] = axes @ (along / shrunk)
    if intercepts:
        root[0, 0], root[1:, 0] = first**-0.5, -root[1:, 1:] @ means
        coef[0] = level - means @ coef[1:]
    variance = dispersion or float(np.exp(belief @ np.log(unexplained))) / max(count - intercepts, 1.0)
    held = np.arange(len(gram)) >= intercepts
    return Ridge(
        coef, root, np.where(held, strength, 0.0), variance, intercepts + float((sizes / shrunk).sum())
    )


def grouped_ridge(
    sums: Sums,
    intercepts: int,
    groups: Indices,
    start: Floats | None,
    curves: Sequence[int] = (),
    informative: Mask | bool = True,
    dispersion: float | None = None,
    least: float = 0.0,
) -> Ridge:
    """A strength for each group of columns, by the fixed point of Fellner and Schall.

    strength = σ²·(edf + ½)/(‖coef‖² + ½·σ²/(group's size)). The halves are a weak prior that the group
    explains as much as the noise, which keeps a small group from vanishing by chance. Only the
    `informative` columns count in it. The groups that are `curves` may well be straight, so theirs is
    only that they explain a few times what chance would.
    """
    groups, count = groups[intercepts:], sums.count
    # Under a link, the columns have been multiplied by its slope.
    sizes = np.maximum(np.bincount(groups), 1) * (float(np.mean(sums.gram.diagonal())) / count or 1.0)
    strengths = np.append(np.zeros(intercepts), sizes[groups] / 2) if start is None else start
    doubt = np.where(np.isin(np.arange(len(sizes)), curves), 1.5 / count, 0.5)
    for step in range(MOST_STEPS):
        root = damped_inverse_root(sums.gram + np.diag(strengths))
        coef = (root @ sums.score) @ root
        freedom = np.maximum(1 - strengths * np.einsum("ij,ij->j", root, root), 0.0)[intercepts:]
        unexplained = max(
            sums.sum_of_squares - float(coef @ sums.score + strengths @ coef**2),
            1e-15 * sums.sum_of_squares + TINY,
        )
        variance = dispersion or unexplained / max(count - intercepts - freedom.sum(), 1.0)
        own, squares = (np.bincount(groups, each * informative) for each in (freedom, coef[intercepts:] ** 2))
        found = (own + 0.5) / (squares / variance + doubt / sizes)
        found = np.maximum(found, np.maximum(1e-13 * count * sizes, least))[groups]
        if step == MOST_STEPS - 1 or np.abs(np.log(found / strengths[intercepts:])).max() < 0.15:
            break
        strengths = np.append(np.zeros(intercepts), found)
    return Ridge(coef, root, strengths, variance, intercepts + float(freedom.sum()))
