"""A fifth of the cells missing at random in correlated columns, beside IterativeImputer with RidgeCV."""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline

from steadfit import RobustRegressor

# Rows, columns, their correlation, the noise's standard deviation, and repeats.
CASES = [
    (200, 3, 0.9, 0.5, 300),
    (500, 5, 0.7, 1.0, 300),
    (500, 5, 0.7, 0.2, 300),
    (2_000, 10, 0.6, 1.0, 200),
    (5_000, 20, 0.6, 1.0, 60),
    (50_000, 10, 0.6, 0.5, 30),
]
PEER_REPEATS = 3


def table(rng, rows, slopes, correlation, noise):
    own = rng.normal(size=(rows, len(slopes)))
    X = correlation**0.5 * rng.normal(size=(rows, 1)) + (1 - correlation) ** 0.5 * own
    return np.where(rng.random(X.shape) < 0.2, np.nan, X), X @ slopes + noise * rng.normal(size=rows)


def timed(model, X, y):
    start = time.process_time()
    return model.fit(X, y), time.process_time() - start


def measure(rows, columns, correlation, noise, repeats):
    slopes, errors, runs = np.resize([2, -1, 0.5, 0, 1], columns), [], []
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        (X, y), (new, truth) = (table(rng, count, slopes, correlation, noise) for count in (rows, 2_000))
        model, seconds = timed(RobustRegressor(), X, y)
        (low, high), (floor, ceiling) = model.conf_int()[1:].T, model.predict_interval(new, 0.9).T
        errors.append(model.coef_ - slopes)
        run = {"95% intervals cover": np.mean((low < slopes) & (slopes < high))}
        run["90% bands cover"] = np.mean((floor < truth) & (truth < ceiling))
        if seed < PEER_REPEATS:
            peer, peer_seconds = timed(make_pipeline(IterativeImputer(), RidgeCV()), X, y)
            run["error ratio"] = (1 - model.score(new, truth)) / (1 - peer.score(new, truth))
            run["time ratio"] = seconds / peer_seconds
        runs.append(run)
    return {"largest bias": np.abs(np.mean(errors, axis=0)).max(), **pd.DataFrame(runs).mean()}


def main():
    warnings.simplefilter("ignore")
    RobustRegressor().fit(*table(np.random.default_rng(0), 200, np.ones(3), 0.5, 1.0))  # Loads the modules.
    print(pd.DataFrame({case[:4]: measure(*case) for case in CASES}).T.round(3).to_string())
