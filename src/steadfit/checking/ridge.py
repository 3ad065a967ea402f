"""Ridge regression with a strength for each block of columns, chosen by marginal likelihood."""

from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats, Indices

ROUNDS = 5
# A block is dropped if it uses fewer degrees of freedom, or varies by less than this share of σ².
LEAST_DF, LEAST_SHARE = 0.05, 0.002


@dataclass(frozen=True)
class Ridge:
    blocks: Indices
    """Those that were kept. The other fields are for their columns only."""
    means: Floats
    intercept: float
    coef: Floats
    inverse: Floats
    """(XᵀWX + penalty)⁻¹."""
    total: float
    """Of the weights."""

    @classmethod
    def fit(cls, blocks: list[Floats], y: Floats, weights: Floats, caution: float = 1.0) -> "Ridge":
        """By MacKay's updates: a block's strength is caution·σ²·(its degrees of freedom)/|its coef|²."""
        X, total, roots = stacked(blocks, len(y)), weights.sum(), np.sqrt(weights)
        means, intercept = weights @ X / total, weights @ y / total
        X, y = (X - means) * roots[:, None], (y - intercept) * roots
        gram, right, squares, count = X.T @ X, X.T @ y, y @ y + 1e-200, np.count_nonzero(weights)
        sizes = np.array([block.shape[1] for block in blocks], np.intp)
        owners = np.repeat(np.arange(len(blocks)), sizes)
        sums = np.bincount(owners, gram.diagonal()) + 1e-9
        strengths, used = sums / count * len(blocks) / 20, np.arange(len(owners))
        for left in range(ROUNDS, -1, -1):
            own, system = owners[used], gram[used[:, None], used]
            system.flat[:: len(used) + 1] += strengths[own]
            inverse = np.linalg.inv(system)
            coef = inverse @ right[used]
            if not left:
                break
            df = np.bincount(own, 1 - strengths[own] * inverse.diagonal(), len(blocks))
            lengths = np.bincount(own, coef**2, len(blocks))
            residual = max(squares - coef @ right[used] - strengths @ lengths, 1e-14 * squares)
            variance = residual / max(count - 1 - df.sum(), 1)
            strengths = np.maximum(caution * variance * df / (lengths + 1e-100), 1e-10 * sums)
            explained = np.bincount(own, coef * ((system * (own[:, None] == own)) @ coef), len(blocks))
            kept = (df * sums / (sums + sizes * strengths) > LEAST_DF) & (
                explained > LEAST_SHARE * count * variance
            )
            used = used[kept[own]]
        return cls(np.unique(owners[used]), means[used], float(intercept), coef, inverse, float(total))

    def predict(self, kept: list[Floats], count: int) -> tuple[Floats, Floats]:
        """Predictions and xᵀ(XᵀWX + penalty)⁻¹x, from the blocks that were kept."""
        X = stacked(kept, count)
        X -= self.means
        return X @ self.coef + self.intercept, np.einsum("ij,ij->j", self.inverse @ X.T, X.T) + 1 / self.total


def stacked(blocks: list[Floats], count: int) -> Floats:
    return np.concatenate([np.zeros((0, count)), *(block.T for block in blocks)]).T
