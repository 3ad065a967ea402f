"""The time of a kernel fit over that of CatBoost, on one fold of each open table and one thread."""

import time
import warnings

import pandas as pd
from catboost import CatBoostRegressor
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from benchmarks.open_tables import TABLES, load
from benchmarks.timing import print_header, print_row
from steadfit import RobustKernelRegressor


def seconds(model, X, y):
    began = time.process_time()
    model.fit(X, y)
    return time.process_time() - began


def ratio(name):
    warnings.simplefilter("ignore")
    X, y = load(name)
    X, y = X[len(y) // 5 :], y[len(y) // 5 :]
    peer = CatBoostRegressor(verbose=0, thread_count=1, allow_writing_files=False)
    with threadpool_limits(1):
        return seconds(RobustKernelRegressor(), X, y) / seconds(peer, pd.get_dummies(X).to_numpy(float), y)


def main():
    print_header("Processor time of a kernel fit, over CatBoost's", "tables", "median", "most")
    for large in (False, True):
        names = [name for name, spec in TABLES.items() if spec["large"] == large]
        ratios = pd.Series(Parallel(-1)(delayed(ratio)(name) for name in names))
        print_row(f"{len(names)} {'large' if large else 'small'}", ratios.median(), ratios.max())
