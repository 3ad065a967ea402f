"""Degrees of freedom for contrasts between levels whose noise may differ in size."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import TINY, Floats, row_hashes
from steadfit.contrasts.stated import StatedFit
from steadfit.inference.results import Uncertainty
from steadfit.inference.sandwich import FULL_LEVERAGE
from steadfit.linalg import damped_inverse_root

MOST_CELLS = 1_000_000
# Beyond so many degrees of freedom their exact number hardly matters.
FEW_DEGREES = 15


@dataclass(frozen=True)
class LevelNoise:
    """Welch's idea for HC2 errors: degrees of freedom when each level has its own noise variance.

    HC2 is Σ aᵢ·aᵢᵀ·eᵢ²/(1 − hᵢ), where aᵢ is the derivative of the contrasts by yᵢ. The degrees of freedom in
    the table of coefficients assume that all eᵢ have one variance.
    """

    moves: Floats
    """The derivatives of the design's coefficients by each row's noise. `sizes` holds that noise's SD, over
    the pooled one."""
    sizes: Floats
    doubt: Floats
    """1/(1 − h) times the row's frequency; 0 for a row that is fitted exactly."""
    copies: Floats
    selected: Floats
    """A factor on `doubt`, by which each outlier that was left out costs its level a degree of freedom: the
    remaining rows were selected for agreeing, so their variance is less sure."""

    @classmethod
    def of(cls, stated: StatedFit, columns: Collection[str]) -> "LevelNoise | None":
        """For the levels of these columns together. None unless the errors are HC2 and the rows few."""
        if not (stated.held and isinstance(stated.known, Uncertainty) and stated.known.errors == "HC2"):
            return None
        fit = stated.held.fit
        count, width = fit.problem.data.shape
        if count * width > MOST_CELLS:
            return None
        rows, grouping = fit.problem.data.sample(count).with_weight(), np.zeros(len(stated.coef), bool)
        for term in stated.layout.terms:
            grouping[stated.span(term)] = all(
                f.column in columns and (stated.column(f.column).dummies or _is_binary(stated, f.column))
                for f in term
            )
        design, (score, slope) = rows.design.to_array(), fit.scores.of(rows)
        each = fit.scores.observation_weights(rows) * np.ones(len(score))
        copies, white = rows.weights / each, design @ fit.hessian.root.T * (slope * each**0.5)[:, None]
        leverage = np.einsum("ij,ij->i", white, white)
        doubt = copies / np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.inf)
        # A link scales the rows, so the pattern of zeros tells the level.
        both = np.vstack([design, stated.held.suspects()[:, fit.kept]])
        keys = row_hashes([np.ones(len(both)), *(both[:, grouping[fit.kept]] != 0).T.astype(float)])
        level, of_suspects = np.split(np.unique(keys, return_inverse=True)[1], [len(design)])
        squares, seen = np.bincount(level, each * score**2 * doubt), np.bincount(level, copies * (doubt > 0))
        pooled = max(squares.sum() / max(seen.sum(), 1.0), TINY)
        sizes = np.where(seen > 0, squares / np.maximum(seen, TINY) / pooled, 1.0).clip(1e-8) ** 0.5
        moves = white @ fit.root
        spare, lost = np.maximum(seen - 1, 1.0)[level], np.bincount(of_suspects, minlength=len(seen))[level]
        return cls(moves, sizes[level], doubt, copies, spare / np.maximum(spare - lost, 1.0))

    def jointly(self, contrasts: Floats) -> tuple[float, float]:
        """The degrees of freedom η of the Wishart law with HC2's total variance (Tipton and Pustejovsky).

        Returns η under equal variances, and the lesser of that and η under each level's own variance.
        """
        moves, count, variances = self.moves @ contrasts.T, len(contrasts), []
        for sizes, doubt in ((1.0, self.doubt), (self.sizes[:, None], self.doubt * self.selected)):
            variances.append(max(float(doubt @ self._parts(moves * sizes) ** 2), TINY))
        return count * (count + 1) / 2 / variances[0], count * (count + 1) / 2 / max(variances)

    def _parts(self, moves: Floats) -> Floats:
        """Each row's part in the summed variance of the contrasts, once they are whitened."""
        white = moves @ damped_inverse_root((moves.T * self.copies) @ moves).T
        return np.einsum("ij,ij->i", white, white)

    def of_trace(self, contrasts: Floats) -> float:
        """Satterthwaite's, for the summed variance of the contrasts, once whitened as for even noise."""
        parts = self._parts(self.moves @ contrasts.T) * self.sizes**2
        return float(self.copies @ parts) ** 2 / max(float(self.doubt * self.selected @ parts**2), TINY)

    def singly(self, contrasts: Floats, usual: Floats) -> Floats:
        """The `usual` degrees of freedom of each contrast, unless uneven noise leaves clearly too few."""
        squares, found = (self.moves @ contrasts.T) ** 2, []
        for own, doubt in (
            (squares, self.doubt),
            (squares * self.sizes[:, None] ** 2, self.doubt * self.selected),
        ):
            own = own / np.maximum(self.copies @ own, TINY)
            found.append(np.maximum(doubt @ own**2, TINY))
        fewer = np.maximum(usual * found[0] / found[1], 1.0)
        return np.where(fewer < np.minimum(0.9 * usual, FEW_DEGREES), fewer, usual)


def _is_binary(stated: StatedFit, column: str) -> bool:
    return len(stated.averages.values.get(column, ())) == 2
