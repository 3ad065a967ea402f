"""Curves of a stated form, without starting values: formulas, plates, and a screen beside R's drc.

NIST's problems are fitted too if STEADFIT_NIST names a JSON file that holds, for each, its `curve`, `X`, `y`,
harder `start`, `certified` values, `std_error` and sum of `squares`.
"""

import json
import os
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit

from benchmarks import r_peers
from benchmarks.curve_formulas import FORMULAS
from benchmarks.noises import seeded
from benchmarks.timing import print_header, print_row
from steadfit import RobustCurveRegressor, fit_each

FUNCTIONS = {name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "pi")}
DRC = """{
  spent <- system.time(ec50s <- sapply(split(data.frame(dose = x[, 3], y), x[, 2]), function(own)
    tryCatch({fit <- drm(y ~ dose, data = own, fct = LL.4()); confint(fit); coef(fit)[4]},
             error = function(failure) NaN)))
  list(coefficients = c(spent[1] + spent[2], ec50s))
}"""


def timed(call, *given):
    began = time.process_time()
    return call(*given), time.process_time() - began


def digits(found, certified):
    return float(-np.log10(max(abs(found[name] / value - 1) for name, value in certified.items()) + 1e-16))


def nist(problems):
    rows = []
    for problem in problems.values():
        X, y = pd.DataFrame(problem["X"]), np.array(problem["y"])
        make = partial(RobustCurveRegressor, problem["curve"], "squared", cov_type="classical")
        model, seconds = timed(make().fit, X, y)
        solved = np.sum((model.predict(X) - y) ** 2) <= problem["squares"] * (1 + 1e-6) + 1e-20 * (y @ y)
        table = make(start=problem["start"]).fit(X, y).coef_table().set_index("term")
        known = (
            digits(table["estimate"], problem["certified"]),
            digits(table["std_error"], problem["std_error"]),
        )
        rows.append([solved, seconds, *known])
    solved, seconds, estimates, errors = np.transpose(rows)
    columns = "solved with no start", "slowest, s", "from the harder start: to 6 digits", "errors to 4"
    print_header(f"NIST's {len(rows)} problems", *columns)
    print_row(int(solved.sum()), seconds.max(), (estimates >= 6).sum(), (errors >= 4).sum())


def values(formula, names, columns, *parameters):
    known = FUNCTIONS | columns | dict(zip(names, parameters, strict=True))
    with np.errstate(all="ignore"):
        return eval(formula.replace("^", "**"), known)


def formula_runs(name, runs, seed):
    """For each run and loss: whether the fit is as near the truth as SciPy's from the truth; and its time.

    y is in random units. So is x, unless the formula's numbers tie it to its own.
    """
    formula, typical, *columns = FORMULAS[name]
    columns = dict(zip("xz", columns, strict=False))
    curve = partial(values, formula, typical)
    for run in range(runs):
        g = seeded(name, run, seed)
        parameters = np.array(list(typical.values())) * g.uniform(0.9, 1.1, len(typical))
        truth = curve(columns, *parameters)
        sd, across, up = np.ptp(truth) / 100, *10 ** g.uniform(-6, 6, 2)
        y, wrong = truth + sd * g.normal(size=len(truth)), g.permutation(len(truth)) < 2
        X = pd.DataFrame(columns) * (1.0 if name == "CES" else across)
        for loss, sound in (("squared", wrong | True), ("auto", ~wrong)):
            told = curve_fit(curve, columns, y, parameters, np.where(sound, 1, 1e9), maxfev=20_000)[0]
            given = np.where(sound, y, g.uniform(truth.min() - 30 * sd, truth.max() + 30 * sd, len(y)))
            model, seconds = timed(RobustCurveRegressor(formula, loss).fit, X, given * up)
            ours, best = ((each - y)[sound] for each in (model.predict(X) / up, curve(columns, *told)))
            yield loss, ours @ ours <= best @ best * (1.001 if loss == "squared" else 2), seconds


def formulas(runs=3, seed=0):
    found = [(name, *each) for name in FORMULAS for each in formula_runs(name, runs, seed)]
    title = f"{len(FORMULAS)} other formulas in random units, beside SciPy started at the truth"
    print_header(title, "fit", "as good", "median s", "slowest", "missed")
    for loss, own in pd.DataFrame(found, columns=["name", "loss", "good", "seconds"]).groupby("loss"):
        fit = "default, with two wrong rows" if loss == "auto" else "least squares"
        missed = ", ".join(own["name"][~own["good"]])
        print_row(fit, f"{own['good'].sum()} of {len(own)}", *own["seconds"].quantile([0.5, 1]), missed)


def logistic(dose, bottom, top, log_ec50, hill):
    with np.errstate(all="ignore"):
        return bottom + (top - bottom) / (1 + (np.exp(log_ec50) / dose) ** hill)


def plate(g, proportional, wrong_wells):
    """Eight doses and a blank in triplicate, in random units, on a logistic that rises or falls."""
    unit, size = 10 ** g.uniform(-9, 3), 10 ** g.uniform(-1, 5)
    dose = np.repeat([0, *unit * 3.0 ** np.arange(8)], 3)
    truth = (0.05 * size, size, np.log(unit) + g.uniform(2.5, 5.2), g.choice([-1, 1]) * g.uniform(0.8, 2))
    mean = logistic(dose, *truth)
    sd = 0.07 * mean if proportional else np.full(len(dose), 0.03 * size)
    y, wrong = mean + sd * g.normal(size=len(dose)), g.permutation(len(dose)) < wrong_wells
    return dose, np.where(wrong, size * g.uniform(0, 1.5, len(dose)), y), sd, ~wrong, truth


def plates(runs=1000, seed=0):
    """The told fit knows the start, the weights and which wells are wrong."""
    columns = "noise", "wrong wells", "RMSE of ln EC50 over the told fit's", "least squares", "% covered"
    print_header(f"{runs} plates of each kind", *columns, "% with a sound well accused")
    for noise in ("even", "proportional"):
        for wrong_wells in (0, 2):
            rows = []
            for run in range(runs):
                g = seeded("plate", noise, wrong_wells, run, seed)
                dose, y, sd, sound, truth = plate(g, noise == "proportional", wrong_wells)
                told = curve_fit(logistic, dose[sound], y[sound], truth, sd[sound])[0][2]
                plain = curve_fit(logistic, dose, y, truth, maxfev=20_000)[0][2]
                model = RobustCurveRegressor("logistic4").fit(dose[:, None], y)
                low, high = np.log(model.conf_int()[2])
                misses = np.array([np.log(model.params_["ec50"]), plain, told]) - truth[2]
                rows.append([*misses**2, low <= truth[2] <= high, (sound & ~model.inlier_mask_).any()])
            *squares, told, covered, accused = np.mean(rows, axis=0)
            ratios = (f"{(each / told) ** 0.5:.2f}" for each in squares)
            print_row(noise, wrong_wells, *ratios, 100 * covered, 100 * accused)


def censored(runs=200):
    """An exponential decay at 40 times, with the lowest 40% under a detection limit and one wrong row."""
    print_header(
        f"{runs} censored decays", "noise", "% covered", "% with a sound row accused", "bias of the rate, %"
    )
    times = np.linspace(0, 10, 40)
    mean = 100 * np.exp(-0.3 * times)
    for noise, sd in (("even", 3.0), ("proportional", mean / 10)):
        rows = []
        for run in range(runs):
            g = seeded("censored", noise, run)
            y, wrong = mean + sd * g.normal(size=40), g.permutation(40) < 1
            y = np.where(wrong, g.uniform(0, 150), y)
            model = RobustCurveRegressor("a*exp(-k*x)").fit(
                times[:, None], y.clip(16), censored=-1 * (y < 16)
            )
            low, high = model.conf_int()[1]
            rows.append([low <= 0.3 <= high, (~wrong & ~model.inlier_mask_).any(), model.coef_[1] / 0.3 - 1])
        print_row(noise, *100 * np.mean(rows, axis=0))


def screen(count=1000):
    """CPU time for each plate's parameters and intervals, in one process. drc follows the wrong wells."""
    drawn = [plate(seeded("screen", at), at % 2, at % 3 == 0) for at in range(count)]
    dose, y = (np.concatenate([each[at] for each in drawn]) for at in (0, 1))
    X = pd.DataFrame({"plate": np.arange(count).repeat(27), "dose": dose})
    table, seconds = timed(partial(fit_each, RobustCurveRegressor("logistic4"), X, y, "plate", n_jobs=1))
    found = {"steadfit": (seconds, np.log(table["estimate"][table["term"] == "ec50"].to_numpy()))}
    if r_peers.available("drc"):
        seconds, *ec50s = r_peers.run("drc", DRC, X.to_numpy(), y)[1]
        found["drc"] = seconds, np.log(ec50s)
    print_header(f"A screen of {count:,} plates", "tool", "CPU seconds", "EC50s within a factor of 2")
    for tool, (seconds, logs) in found.items():
        print_row(tool, seconds, np.sum(np.abs(logs - [each[-1][2] for each in drawn]) < np.log(2)))


def main():
    warnings.simplefilter("ignore")
    RobustCurveRegressor("a*x^b").fit(np.arange(1.0, 9)[:, None], np.arange(8)).conf_int()  # Compiles.
    if path := os.environ.get("STEADFIT_NIST"):
        nist(json.loads(Path(path).read_text("utf-8")))
    formulas()
    plates()
    censored()
    screen()
