"""The stated left-out RMSE beside ten-fold cross-validation of the whole fit, on the small open tables."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.open_tables import TABLES, load
from benchmarks.timing import print_header, print_row
from steadfit import RobustKernelRegressor, RobustRegressor


def compared(make, name):
    """The stated RMSE over the cross-validated one, and the largest row's share of the squared error."""
    warnings.simplefilter("ignore")
    X, y = load(name)
    model = make().fit(X, y)
    folds = KFold(10, shuffle=True, random_state=0)
    squares = (y - cross_val_predict(make(), X, y, cv=folds))[model.inlier_mask_] ** 2
    rmse = np.sqrt(squares.mean())
    return model.quality_.rmse / rmse, squares.max() / squares.sum(), rmse / y.std()


def main():
    names = [name for name, spec in TABLES.items() if not (spec["large"] or spec.get("later"))]
    print_header("Stated over cross-validated RMSE", "model", "tables", "within 15%", "lower", "median")
    for make in RobustRegressor, RobustKernelRegressor:
        found = Parallel(-1)(delayed(compared)(make, name) for name in names)
        table = pd.DataFrame(found, names, ["ratio", "largest", "error"])
        # Two cross-validations differ too where one row makes the error, or where the fit is all but exact.
        steady = table.query("largest < 0.3 and error > 0.02")
        for title, ratios in ("all", table["ratio"]), ("steady", steady["ratio"]):
            shares = ratios.between(0.85, 1.15).mean(), (ratios < 0.85).mean()
            print_row(make.__name__, f"{len(ratios)} {title}", *(f"{s:.0%}" for s in shares), ratios.median())
