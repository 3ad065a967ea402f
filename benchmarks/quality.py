"""The stated RMSE and 90% bands beside ten-fold cross-validation of the whole fit, on the small tables."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import KFold

from benchmarks.open_tables import TABLES, load
from benchmarks.timing import print_header, print_row
from steadfit import RobustKernelRegressor, RobustRegressor


def compared(make, name):
    """Stated over cross-validated RMSE, the worst row's share of the error, and the bands' coverage."""
    warnings.simplefilter("ignore")
    X, y = load(name)
    model, left_out = make().fit(X, y), np.empty((len(y), 3))
    for train, test in KFold(10, shuffle=True, random_state=0).split(X):
        fold, new = make().fit(X.iloc[train], y[train]), X.iloc[test]
        left_out[test] = np.column_stack([fold.predict(new), fold.predict_interval(new, 0.9)])
    predicted, low, high = (left_out - y[:, None])[model.inlier_mask_].T
    squares, slack = predicted**2, 1e-9 * y.std()
    rmse, covered = np.sqrt(squares.mean()), np.mean((low <= slack) & (high >= -slack))
    return model.quality_.rmse / rmse, squares.max() / squares.sum(), rmse / y.std(), covered, len(y)


def main():
    names = [name for name, spec in TABLES.items() if not (spec["large"] or spec.get("later"))]
    print_header("Stated over cross-validated RMSE", "model", "tables", "within 15%", "lower", "median")
    for make in RobustRegressor, RobustKernelRegressor:
        found = Parallel(-1)(delayed(compared)(make, name) for name in names)
        table = pd.DataFrame(found, names, ["ratio", "largest", "error", "covered", "rows"])
        # Two cross-validations differ too where one row makes the error, or where the fit is all but exact.
        steady = table.query("largest < 0.3 and error > 0.02")
        for title, ratios in ("all", table["ratio"]), ("steady", steady["ratio"]):
            shares = ratios.between(0.85, 1.15).mean(), (ratios < 0.85).mean()
            print_row(make.__name__, f"{len(ratios)} {title}", *(f"{s:.0%}" for s in shares), ratios.median())
        covered = table.query("rows >= 200")["covered"]
        print(
            f"90% bands on {len(covered)} tables of 200 rows or more: median {covered.median():.1%};", end=" "
        )
        print("under 83%:", covered[covered < 0.83].round(2).to_dict())
