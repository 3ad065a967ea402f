"""`fit_each` on 10,000 groups of 24 rows, beside a loop of statsmodels' RLM that makes the same table."""

import os
import time

import numpy as np
import pandas as pd
import statsmodels.api as sm

from benchmarks.timing import print_header, print_row
from steadfit import RobustRegressor, fit_each

GROUPS, ROWS = int(os.environ.get("STEADFIT_GROUPS", 10_000)), 24
# Runs on one core are timed on so many groups, and scaled up.
SOME = 1_000


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"group": np.arange(GROUPS).repeat(ROWS), "x": np.tile(np.arange(ROWS), GROUPS)})
    slopes = rng.normal(size=GROUPS)
    noise = rng.normal(size=len(frame)) + 30 * (rng.random(len(frame)) < 0.02)
    return frame.assign(y=slopes.repeat(ROWS) * frame["x"] + noise), slopes


def by_rlm(frame):
    rows = []
    for group, own in frame.groupby("group"):
        fit = sm.RLM(own["y"].to_numpy(), sm.add_constant(own["x"].to_numpy())).fit()
        figures = zip(("intercept", "x"), fit.params, fit.bse, *fit.conf_int().T, fit.pvalues, strict=True)
        rows += [(group, *each) for each in figures]
    return pd.DataFrame(rows, columns=["group", "term", "estimate", "std_error", "low", "high", "p_value"])


def ours(jobs, loss="auto", **settings):
    model = RobustRegressor(loss, **settings)
    return lambda frame: fit_each(model, frame[["group", "x"]], frame["y"], "group", n_jobs=jobs)


def main():
    frame, slopes = table()
    title = f"{GROUPS:,} groups of {ROWS} rows, 2% of y wrong"
    print_header(title, "method", "seconds", "CPU ms a group", "RMSE of slopes", "95% intervals that hold")
    for name, run, count in (
        ("loop of RLM", by_rlm, SOME),
        ("fit_each, one core", ours(1), SOME),
        ("fit_each, Huber without penalty, one core", ours(1, "huber", alpha=0), SOME),
        (f"fit_each, {os.cpu_count()} cores", ours(-1), GROUPS),
    ):
        run(frame[: 3 * ROWS])
        count, wall, cpu = min(count, GROUPS), time.perf_counter(), time.process_time()
        found = run(frame[: count * ROWS]).query("term == 'x'")
        wall, cpu, truth = time.perf_counter() - wall, time.process_time() - cpu, slopes[:count]
        error = np.mean((found["estimate"] - truth) ** 2) ** 0.5
        held = np.mean((found["low"] < truth) & (truth < found["high"]))
        print_row(
            name, wall * GROUPS / count, "" if "cores" in name else 1e3 * cpu / count, error, f"{held:.1%}"
        )
