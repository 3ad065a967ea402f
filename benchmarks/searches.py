"""Which scorer lets a grid search find the penalty when 2% of the targets are 9999."""

import numpy as np
from sklearn.model_selection import GridSearchCV

from benchmarks.timing import print_header, print_row
from steadfit import RobustRegressor

SCORERS = "r2", "neg_mean_squared_error", "neg_mean_absolute_error", "neg_median_absolute_error"
ALPHAS, SLOPES, ROWS, RUNS = (1e-3, 0.1, 10, 1000), np.array([3, -2, 1, 0.5, 0]), 300, 20


def chosen(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, len(SLOPES)))
    y = np.where(np.arange(ROWS) % 50, X @ SLOPES + rng.normal(size=ROWS), 9999)
    search = GridSearchCV(RobustRegressor(), {"alpha": ALPHAS}, scoring=SCORERS, refit=False).fit(X, y)
    return [ALPHAS[search.cv_results_[f"rank_test_{name}"].argmin()] for name in SCORERS]


def main():
    print_header(f"Searches that pick a flat model (alpha of 10 or more), of {RUNS}", *SCORERS)
    print_row(*(np.array([chosen(seed) for seed in range(RUNS)]) >= 10).sum(axis=0))
