"""Ridge regression with its strength from the marginal likelihood, all from one eigendecomposition."""

from dataclasses import dataclass

import numpy as np

from steadfit.arrays import TINY, Floats
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows

# Candidate strengths, relative to the summed variance of the columns.
STRENGTHS = np.geomspace(1e-14, 1e3, 100)


@dataclass(frozen=True)
class Ridge:
    coef: Floats
    root: Floats
    """R with RᵀR the inverse of the penalised normal matrix."""
    strength: float
    variance: float
    """The noise variance."""
    freedom: float
    """The effective number of coefficients."""

    def spreads(self, columns: Floats) -> Floats:
        """xᵀH⁻¹x for each row: a prediction's variance over the noise's."""
        return DenseDesign(columns).spreads(self.root)


def normal_sums(rows: Rows) -> tuple[Floats, Floats, float]:
    weighted = rows.weights * rows.y
    return rows.design.gram(rows.weights), rows.design.rmatvec(weighted), float(weighted @ rows.y)


def ridge(gram: Floats, pull: Floats, energy: float, count: float, free: int) -> Ridge:
    """From XᵀWX, XᵀWy and yᵀWy on standardised columns, of which the first `free` (0 or 1) is unpenalised.

    The strength is a posterior mean, under a prior that is uniform in the noise's share of the spread of y.
    """
    means = gram[0, 1:] / gram[0, 0] if free else np.zeros(len(gram))
    level = pull[0] / gram[0, 0] if free else 0.0
    sizes, axes = np.linalg.eigh(gram[free:, free:] - free * gram[0, 0] * means * means[:, None])
    present = sizes > 1e-13 * gram.diagonal().max()
    sizes = sizes * present
    along = (pull[free:] - pull[0] * free * means) @ axes * present
    total = float(sizes.sum()) or 1.0
    strengths = STRENGTHS * total
    shrunk = sizes + strengths[:, None]
    unexplained = np.maximum(energy - level * pull[0] - (1 / shrunk) @ along**2, 1e-15 * energy + TINY)
    odds = STRENGTHS * count
    cost = (count - free) * np.log(unexplained) + np.log(shrunk).sum(axis=1) - len(sizes) * np.log(strengths)
    cost = cost / 2 - np.log(odds**0.5 / (1 + odds) ** 1.5)
    belief = np.exp(cost.min() - cost)
    belief /= belief.sum()
    strength = float(np.exp(belief @ np.log(strengths)))
    shrunk = sizes + strength

    root = np.zeros_like(gram)
    root[free:, free:] = (axes / np.sqrt(shrunk)).T
    coef = np.empty(len(gram))
    coef[free:] = axes @ (along / shrunk)
    if free:
        root[0, 0], root[1:, 0] = gram[0, 0] ** -0.5, -root[1:, 1:] @ means
        coef[0] = level - means @ coef[1:]
    variance = float(np.exp(belief @ np.log(unexplained))) / max(count - free, 1.0)
    return Ridge(coef, root, strength, variance, free + float((sizes / shrunk).sum()))
