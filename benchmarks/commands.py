"""What `everything` times as whole processes: each command, beside a script with pandas and statsmodels."""

import subprocess
import sys
from functools import partial

import numpy as np

from benchmarks.features import Feature
from benchmarks.shapes import as_frame, factors, redrawn, with_levels, without_cells
from steadfit import RobustRegressor

SCRIPT = """
import pandas as pd, statsmodels.api as sm, statsmodels.formula.api as smf
table = pd.read_csv("table.csv")
X, y = sm.add_constant(table.filter(regex="^x")), table.y
"""
ABSORBING = """
means = table.groupby("shop").transform("mean")
print(sm.OLS(y - means.y, X.drop(columns="const") - means.drop(columns="y")).fit().summary())
"""
BOUNDED = """
from scipy.optimize import lsq_linear
print(lsq_linear(X, y, (-1e9, [0 if name == "x9" else 1e9 for name in X])).x)
"""
PLOTTING = """
from matplotlib.figure import Figure
fit, figure = sm.RLM(y, X).fit(), Figure()
left, right = figure.subplots(1, 2)
left.plot(fit.fittedvalues, fit.resid, ".", rasterized=True), right.hist(fit.resid, 50)
figure.savefig("out.svg")
print(fit.summary().as_html())
"""


def run(words, folder):
    done = subprocess.run([sys.executable, *words], capture_output=True, cwd=folder)
    if done.returncode != 3:  # By which `steadfit check` says that it found wrong cells.
        done.check_returncode()


def process(*words, change=lambda table: table):
    """In a folder that holds table.csv and, if the words name it, model.json."""

    def prepare(shape, data, folder):
        if not (folder / "table.csv").exists():
            X = as_frame(shape, data.X)
            change(X.assign(y=data.y)).round(7).to_csv(folder / "table.csv", index=False)
            if "model.json" in words:
                RobustRegressor().fit(X, X.assign(y=data.y).y).save(folder / "model.json")
        return partial(run, words, folder)

    return prepare


def command(line, script, shape="tall", link="identity", **table):
    ours, peer = process("-m", "steadfit", *line.split(), **table), process("-c", SCRIPT + script, **table)
    return Feature(ours, shape, "statsmodels", peer, link)


def fit(options, model, **settings):
    return command(f"fit table.csv --target y {options}", f"print({model}.summary())", **settings)


def family(name, peer, link):
    def change(table):
        return table.assign(y=redrawn(name, table.y))

    return fit(f"--loss {name}", f"sm.GLM(y, X, sm.families.{peer}).fit()", link=link, change=change)


def with_gaps(table):
    return table.mask(np.isnan(without_cells(table)) & (table.columns != "y"))


def with_years(table):
    years = factors(len(table))
    return table.assign(years=years, y=redrawn("poisson", table.y * years))


def imported(module, name):
    read = "import numpy; A = numpy.loadtxt('table.csv', delimiter=',', skiprows=1)"
    return process("-c", f"{read}; from {module} import {name}; {name}().fit(A[:, :-1], A[:, -1])")


# The scripts that apply a model have no file to read it from, so they fit it again.
APPLIED = "fit = sm.OLS(y, X).fit()\n"
BAND = APPLIED + "band = fit.get_prediction(X).summary_frame(0.1)\n"
SECTIONS = {
    "commands": {
        "fit": fit("", "sm.RLM(y, X).fit()"),
        "fit --save": command("fit table.csv --save out.json", APPLIED + "fit.save('out.pickle')", "wide"),
        "fit --report": command("fit table.csv --report out.html", PLOTTING, "tied"),
        "fit --rows": command("fit table.csv --rows out.csv", BAND + "table.join(band).to_csv('out.csv')"),
        "predict": command("predict model.json table.csv --interval 0.9", BAND + "print(band.to_csv())"),
        "predict --solve-for": command(
            "predict model.json table.csv --solve-for x0",
            APPLIED + "print((X.x0 + fit.resid / fit.params.x0).to_csv())",
        ),
        "score": command(
            "score model.json table.csv",
            BAND + "print(fit.rsquared, y.between(band.obs_ci_lower, band.obs_ci_upper).mean())",
        ),
    },
    "options": {
        "fit, missing cells": fit("", "sm.RLM(y, X.fillna(X.mean())).fit()", change=with_gaps),
        "fit, many levels": command("fit table.csv --target y", ABSORBING, change=with_levels),
        "fit --terms": fit(
            "--terms .+x0:x1+curve(x2)",
            "smf.rlm('y ~ x0:x1 + cr(x2, df=6) + ' + '+'.join(X.columns[1:]), table).fit()",
        ),
        "fit --loss gamma": family("gamma", "Gamma(sm.families.links.Log())", "log"),
        "fit --loss bernoulli": family("bernoulli", "Binomial()", "logit"),
        "fit --exposure": fit(
            "--exposure years",
            "sm.GLM(y, X, sm.families.Poisson(), exposure=table.years).fit()",
            link="log",
            change=with_years,
        ),
        "fit --weights": fit(
            "--weights w",
            "sm.WLS(y, X, table.w).fit()",
            change=lambda table: table.assign(w=factors(len(table))),
        ),
        "fit --group": fit(
            "--group g",
            "sm.OLS(y, X).fit('pinv', 'cluster', {'groups': table.g})",
            change=lambda table: table.assign(g=table.index // 10),
        ),
        "fit --time": fit(
            "--time t",
            "sm.OLS(y, X).fit('pinv', 'HAC', {'maxlags': int(len(y) ** (1 / 3))})",
            change=lambda table: table.assign(t=table.index),
        ),
        "fit --decreasing": command("fit table.csv --decreasing x9", BOUNDED),
    },
    "cold": {
        f"import and fit {ours}": Feature(
            imported("steadfit", ours), "tiny", theirs, imported(module, theirs)
        )
        for ours, module, theirs in (
            ("RobustRegressor", "sklearn.linear_model", "HuberRegressor"),
            ("SVR", "sklearn.svm", "SVR"),
        )
    },
}
