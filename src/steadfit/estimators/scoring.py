"""R² that also works on partitions."""

from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from steadfit.arrays import weighted_mean
from steadfit.data.checks import is_dask
from steadfit.data.cluster import Runner
from steadfit.data.lazy import Part, parts_of


def r_squared(predictions: Any, y: Any, sample_weight: Any) -> float:
    if not is_dask(predictions):
        return float(r2_score(y, predictions, sample_weight=sample_weight))
    runner = Runner()
    parts = parts_of(predictions[:, None], y, sample_weight, runner)
    weights, means, spreads, errors = np.transpose(runner.run([_sums] * len(parts), parts))
    spread = spreads.sum() + weights @ (means - weighted_mean(means, weights)) ** 2
    return float(1 - errors.sum() / spread) if spread else float(not errors.any())


def _sums(part: Part) -> tuple[Any, ...]:
    y, weights = part.y, part.weights
    mean = weighted_mean(y, weights) if weights.any() else 0.0
    return weights.sum(), mean, weights @ (y - mean) ** 2, weights @ (y - part.X[:, 0]) ** 2
