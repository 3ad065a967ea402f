"""One column given the rest of its row: t(x) = f(row) + s(row)·e, for a power transform t.

f and ln s are additive ridge regressions. A row of the sample is always predicted without itself.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, Mask
from steadfit.checking import slips
from steadfit.checking.cells import Block
from steadfit.checking.margins import POWERS, Margin, Transform
from steadfit.checking.noise import Noise
from steadfit.checking.predictors import Feature, Inputs, Predictors, products
from steadfit.checking.ridge import Ridge, stacked

# The share of wrong cells that is allowed for while the noise's law is fitted.
ERROR_RATE = 0.005
# A residual beyond so many scales loses weight, as its inverse square.
CUT = 2.5
# The gain in log-likelihood at which one slip is taken to be common in the column, as when a batch is in
# other units.
HABIT = 8.0
# In standard deviations: the outer points of three-point Gauss-Hermite quadrature.
REACH = 3**0.5


@dataclass(frozen=True)
class LeftOut:
    """A regression whose predictions for the rows of the sample are those without the row itself."""

    features: list[Feature]
    ridge: Ridge
    weights: Floats
    shifts: Floats
    """By place in the sample. The last entry is 0, and serves rows from outside it."""

    @classmethod
    def fit(
        cls,
        features: list[Feature],
        blocks: list[Floats],
        y: Floats,
        weights: Floats,
        places: Indices,
        caution: float,
    ) -> tuple["LeftOut", Floats, Floats]:
        """With what `predict` gives for these rows."""
        ridge = Ridge.fit(blocks, y, weights, caution)
        fitted, leverage = ridge.predict([blocks[at] for at in ridge.blocks], len(y))
        own = (weights * leverage).clip(max=0.999)
        by_place = np.zeros((2, places[-1] + 2))
        by_place[:, places] = weights, (y - fitted) * own / (1 - own)
        found = cls([features[at] for at in ridge.blocks], ridge, *by_place)
        return found, fitted - found.shifts[places], leverage / (1 - own)

    def predict(self, Z: Floats, codes: Indices, places: Indices) -> tuple[Floats, Floats]:
        """Predictions, and their variances over that of the noise."""
        fitted, leverage = self.ridge.predict([make(Z, codes) for make in self.features], len(Z))
        places = places.clip(max=len(self.shifts) - 1)
        return fitted - self.shifts[places], leverage / (
            1 - (self.weights[places] * leverage).clip(max=0.999)
        )


class Conditional:
    """Fitted to a sample in which the cells that are in doubt are missing.

    `written` is the column with those cells, since the noise's tails must be judged on all of them.
    """

    transform: Transform
    mean: LeftOut
    products: list[Feature]
    """Those that the residuals have asked for so far."""

    def __init__(
        self,
        column: int,
        margin: Margin,
        predictors: Predictors,
        sample: Block,
        written: Floats,
        earlier: "Conditional | None",
    ) -> None:
        self.column, self.margin, self.predictors = column, margin, predictors
        rows = sample.take(np.flatnonzero(margin.modelled(written)))
        x, sound, inputs = (
            written[rows.places],
            np.isfinite(rows.numbers[:, column]),
            predictors.filled(rows.numbers),
        )
        self.standardised = margin.standardised(x)
        mean, leverage = self._fit_mean(x, sound, rows, inputs, earlier)
        residuals = self.transform(x) - mean
        scale = self._fit_scale(residuals, sound, rows, inputs, mean, leverage)
        # A wild input must not widen s without limit, or two wild cells would excuse each other.
        self.widest = 2 * max(self.transform(x[sound]).std(), np.quantile(scale, 0.95))
        scale = scale.clip(max=self.widest)
        self._fit_noise(x, mean, scale)
        self.weights: Floats = (np.median(scale) / scale).clip(max=2) ** 2 * _trust(residuals / scale)

    def predict(self, rows: Block) -> tuple[Floats, Floats]:
        """f and s, on the transformed scale."""
        inputs = self.predictors.filled(rows.numbers)
        mean, leverage = self.mean.predict(inputs.Z, rows.codes, rows.places)
        logs, _ = self.spread.predict(self._scale_inputs(inputs.Z, mean, leverage), rows.codes, rows.places)
        variances = self._noise_variance(logs, leverage) + self._other_variance(rows, inputs, mean)
        return mean, np.sqrt(variances).clip(max=self.widest)

    def density(self, x: Floats, mean: Floats, scale: Floats) -> Floats:
        """Of a sound cell."""
        t = self.transform(x)
        return self.noise.density((t - mean) / scale) * self.transform.slope(t) / scale

    def error_densities(self, x: Floats, mean: Floats, scale: Floats) -> Floats:
        """Of a wrong cell: a row for each way of going wrong, times its share."""
        return self.shares[:, None] * slips.densities(
            x, self.margin, partial(self.density, mean=mean, scale=scale)
        )

    def log_densities(self, x: Floats, mean: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """Of a wrong cell, and of a sound one."""
        wrong, sound = self.error_densities(x, mean, scale).sum(axis=0), self.density(x, mean, scale)
        return np.log(wrong + TINY), np.log(sound + TINY)

    def evidence_in_column(self, z: Floats) -> Floats:
        """The log-likelihood ratio that these standardised values are wrong, with no look at their rows."""
        column = Noise.fit(self.standardised, ERROR_RATE * slips.wild_density(self.standardised))
        return np.log(slips.wild_density(z)) - np.log(column.density(z))

    def _fit_mean(
        self, x: Floats, sound: Mask, rows: Block, inputs: Inputs, earlier: "Conditional | None"
    ) -> tuple[Floats, Floats]:
        """Reweighted least squares: two steps from the start, or one more after an earlier fit."""
        Z, features = inputs.Z, self.predictors.for_mean
        if earlier:
            weights, self.products = sound * earlier.weights, earlier.products
            guide = [make(Z, rows.codes) for make in earlier.mean.features]
        else:
            weights, self.products, guide = sound.astype(float), [], [Z]
            weights[inputs.gaps] *= 0.3
        self.transform = _best_transform(x, self.margin, stacked(guide, len(x)), weights)
        y, start, blocks = self.transform(x), weights, [make(Z, rows.codes) for make in features]
        least = 1e-7 * np.ptp(y[sound]) + 1e-13 * np.abs(y[sound]).max() + 1e-30
        for _ in range(1 if earlier else 2):
            more = [make(Z, rows.codes) for make in self.products]
            self.mean, mean, leverage = LeftOut.fit(
                features + self.products, blocks + more, y, weights, rows.places, 1.0
            )
            self.size = _spread((y - mean)[sound]) + least
            weights = start * _trust((y - mean) / self.size)
            self.products = self.products + products(Z, (y - mean) / self.size, weights)
        return mean, leverage

    def _fit_scale(
        self, residuals: Floats, sound: Mask, rows: Block, inputs: Inputs, mean: Floats, leverage: Floats
    ) -> Floats:
        self.quantiles, other = np.quantile(mean, [0.02, 0.5, 0.98]), self._other_variance(rows, inputs, mean)
        sizes = np.abs(residuals) / np.sqrt(self.size**2 * (1 + leverage) + other)
        # The offset and the limit keep residuals of zero, and gross ones, from ruling the logarithms.
        logs = np.log(sizes / (_spread(sizes) + 1e-9) + 0.17).clip(max=2)
        Z, features = self._scale_inputs(inputs.Z, mean, leverage), self.predictors.for_scale
        blocks = [make(Z, rows.codes) for make in features]
        self.spread, logs, _ = LeftOut.fit(
            features, blocks, logs, sound.astype(float), rows.places, caution=2.0
        )
        self.size *= (
            _spread((residuals / np.sqrt(self._noise_variance(logs, leverage) + other))[sound]) + 1e-3
        )
        return np.sqrt(self._noise_variance(logs, leverage) + other)

    def _fit_noise(self, x: Floats, mean: Floats, scale: Floats) -> None:
        self.noise, self.shares = Noise.prior(), slips.SHARES
        residuals = (self.transform(x) - mean) / scale
        far: Mask = np.abs(residuals) > 2
        ways = np.zeros((len(self.shares), len(x)))
        ways[:, far] = self.error_densities(x[far], mean[far], scale[far])
        ways *= ERROR_RATE * scale / self.transform.slope(self.transform(x))
        noise = Noise.fit(residuals, ways.sum(axis=0))
        # The far cells that each slip would explain, if one cell in twenty had it.
        explained = 0.05 / ERROR_RATE * ways > self.shares[:, None] * self.noise.density(residuals)
        counts = explained[: len(slips.SLIPS)] @ (1 * (np.abs(residuals) > 5))
        if counts[best := int(counts.argmax())] >= 3:
            boost = np.ones(len(ways))
            boost[best] += counts[best] / len(x) / ERROR_RATE / self.shares[best]
            other = Noise.fit(residuals, boost @ ways)
            if other.evidence - counts[best] > noise.evidence + HABIT:
                noise, self.shares = other, self.shares * boost
        self.noise = noise

    def _scale_inputs(self, Z: Floats, mean: Floats, leverage: Floats) -> Floats:
        """Leverage is among them, since a form that is not quite right fails first in unusual rows."""
        low, middle, high = self.quantiles
        unusual = np.log1p(leverage * self.mean.ridge.total / (len(self.mean.ridge.coef) + 1))
        return np.column_stack([Z, unusual, 4 * (mean.clip(low, high) - middle) / (high - low + TINY)])

    def _noise_variance(self, logs: Floats, leverage: Floats) -> Floats:
        # The offset inside the logarithms flattens their slope in ln s to about 0.8.
        return self.size**2 * (1 + leverage) * np.exp(2 * (logs - self.spread.ridge.intercept) / 0.8)

    def _other_variance(self, rows: Block, inputs: Inputs, mean: Floats) -> Floats:
        """The variance from the cell's rounding, and from imputed inputs: each is moved up and down by its
        uncertainty (sigma points)."""
        variances = (self.margin.step * self.transform.slope(mean)) ** 2 / 12
        if len(at := np.tile(inputs.gaps, 2)):
            moved = inputs.Z[at] + REACH * np.vstack([inputs.directions, -inputs.directions])
            changes = self.mean.predict(moved, rows.codes[at], rows.places[at])[0] - mean[at]
            variances += np.bincount(at, (changes / REACH) ** 2 / 2, len(mean))
        return variances


def _trust(residuals: Floats) -> Floats:
    return 1 / np.maximum(np.abs(residuals) / CUT, 1) ** 2


def _spread(residuals: Floats) -> float:
    """The standard deviation, if they are Gaussian."""
    at = int(0.7 * len(residuals))
    return float(np.partition(np.abs(residuals), at)[at] / 1.036)


def _best_transform(x: Floats, margin: Margin, X: Floats, weights: Floats) -> Transform:
    """By the Laplace likelihood of x, from the left-out residuals of least squares, with far ones cut."""
    transforms = [replace(margin.transform, power=power) for power in POWERS]
    T = np.column_stack([transform(x) for transform in transforms])
    X, Y = X - weights @ X / weights.sum(), T - weights @ T / weights.sum()
    gram = (X.T * weights) @ X
    solver = np.linalg.inv(gram + np.diag(1e-6 * gram.diagonal() + 1e-3)) @ X.T * weights
    sizes = np.abs(Y - X @ (solver @ Y)) / (1 - np.einsum("ij,ji->i", X, solver).clip(max=0.95))[:, None]
    scores = [
        np.log(each.slope(t)).mean() - np.log(size.clip(max=5 * _spread(size)).mean() + TINY)
        for each, t, size in zip(transforms, T[weights > 0].T, sizes[weights > 0].T, strict=True)
    ]
    return transforms[int(np.argmax(scores))]
