"""`fit_each` on 10,000 groups of 24 rows, beside a loop of statsmodels' RLM that makes the same table."""

import os
import time

import numpy as np
import pandas as pd
import statsmodels.api as sm

from benchmarks.timing import print_header, print_row
from steadfit import RobustRegressor, fit_each

WHOLE, ROWS = 10_000, 24
# So many groups are fitted, and their time is scaled up.
GROUPS = int(os.environ.get("STEADFIT_GROUPS", 1_000))


def table(groups=GROUPS):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"group": np.arange(groups).repeat(ROWS), "x": np.tile(np.arange(ROWS), groups)})
    slopes = rng.normal(size=groups)
    noise = rng.normal(size=len(frame)) + 30 * (rng.random(len(frame)) < 0.02)
    return frame.assign(y=slopes.repeat(ROWS) * frame["x"] + noise), slopes


def by_rlm(frame):
    rows = []
    for group, own in frame.groupby("group"):
        fit = sm.RLM(own["y"].to_numpy(), sm.add_constant(own["x"].to_numpy())).fit()
        figures = zip(("intercept", "x"), fit.params, fit.bse, *fit.conf_int().T, fit.pvalues, strict=True)
        rows += [(group, *each) for each in figures]
    return pd.DataFrame(rows, columns=["group", "term", "estimate", "std_error", "low", "high", "p_value"])


def ours(jobs):
    return lambda frame: fit_each(RobustRegressor(), frame[["group", "x"]], frame["y"], "group", n_jobs=jobs)


def main():
    frame, slopes = table()
    title = f"Groups of {ROWS} rows with 2% of y wrong; {GROUPS:,} of them were fitted"
    names = f"seconds for {WHOLE:,}", "CPU ms a group", "RMSE of slopes", "95% intervals that hold"
    print_header(title, "method", *names)
    shared = f"`fit_each`, {os.cpu_count()} cores"
    for name, run in (("loop of RLM", by_rlm), ("`fit_each`, one core", ours(1)), (shared, ours(-1))):
        run(frame[: 3 * ROWS])
        wall, cpu = time.perf_counter(), time.process_time()
        found = run(frame).query("term == 'x'")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        error = np.mean((found["estimate"] - slopes) ** 2) ** 0.5
        held = np.mean((found["low"] < slopes) & (slopes < found["high"]))
        print_row(
            name, wall * WHOLE / GROUPS, "" if name == shared else 1e3 * cpu / GROUPS, error, f"{held:.1%}"
        )
