"""What `everything` times besides plain fits: each analysis on its own kind of table, by both interfaces."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats
from statsmodels.stats.multicomp import pairwise_tukeyhsd

import steadfit
from benchmarks import agreement, censored, check, curves, each
from benchmarks.commands import APPLIED, command, process
from benchmarks.features import Feature, ones, uses
from benchmarks.noises import seeded
from benchmarks.shapes import as_frame
from steadfit import RobustCurveRegressor, RobustRegressor

AS_COMMANDS = "analysis-commands"


def with_treatment(table):
    codes = np.arange(len(table)) % 6
    return table.assign(treatment=[f"t{code}" for code in codes], y=table.y + codes / 4)


def groups(table):
    """As many groups as the table has rows."""
    return each.table(len(table))[0]


def plate(table):
    """One plate's wells, repeated with fresh noise until they are as many as the table's rows."""
    dose, _, sd, _, truth = curves.plate(g := seeded("everything"), False, 0)
    dose = np.resize(dose, len(table))
    return pd.DataFrame({"dose": dose, "y": curves.logistic(dose, *truth) + g.normal(0, sd[0], len(dose))})


def with_limit(table):
    y, sides = censored.censored(table.y.to_numpy(), 1)
    return table.assign(y=y, side=sides)


def pairs(table):
    return pd.DataFrame(dict(zip("xy", agreement.pairs(seeded(len(table)), len(table)), strict=True)))


def with_slips(table):
    return check.plant(seeded("everything"), table)[0]


def fitted(table, model=RobustRegressor, **arguments):
    return model().fit(table.drop(columns="y"), table.y, **arguments)


def anova(table):
    return sm.stats.anova_lm(smf.ols(f"y ~ {' + '.join(table.drop(columns='y'))}", table).fit(), typ=2)


def tukey(table):
    """Of what the other columns leave, since statsmodels has no adjusted means."""
    return pairwise_tukeyhsd(sm.OLS(table.y, ones(table.filter(regex="^x"))).fit().resid, table.treatment)


def four_parameters(table):
    start = table.y.min(), table.y.max(), np.log(table.dose.median()), 1.0
    return optimize.curve_fit(curves.logistic, table.dose.to_numpy(), table.y, start, maxfev=20_000)


def tobit(table):
    X, y, measured = ones(table.filter(regex="^x")), table.y.to_numpy(), table.side.to_numpy() == 0

    def cost(values):
        u = (y - X @ values[1:]) / np.exp(values[0])
        logs = np.where(measured, stats.norm.logpdf(u) - values[0], beyond := stats.norm.logsf(u))
        slopes = np.where(measured, u, np.exp(stats.norm.logpdf(u) - beyond))
        return -logs.mean(), np.append(measured.sum() - slopes @ u, -slopes @ X / np.exp(values[0])) / len(y)

    return optimize.minimize(cost, np.append(0, np.linalg.lstsq(X, y)[0]), jac=True)


def theil_sen(table):
    return stats.theilslopes(table.y, table.x)


def on(change, action):
    def prepare(shape, data, _):
        table = change(as_frame(shape, data.X).assign(y=data.y))
        return lambda: action(table) is None

    return prepare


def analysis(change, shapes, ours, peer_name, peer):
    return Feature(on(change, ours), shapes, peer_name, on(change, peer))


def as_command(line, change, shape, peer_name="", script=""):
    """The peer's script imports only what it needs itself."""
    read = "import pandas as pd\ntable = pd.read_csv('table.csv')\n"
    peer = process("-c", read + script, change=change) if script else None
    return Feature(process("-m", "steadfit", *line.split(), change=change), shape, peer_name, peer)


ANOVA = """
import statsmodels.api as sm, statsmodels.formula.api as smf
fit = smf.ols("y ~ " + " + ".join(table.drop(columns="y")), table).fit()
print(fit.summary(), sm.stats.anova_lm(fit, typ=2), fit.t_test_pairwise("treatment").result_frame)
"""
LOOP = """
import statsmodels.api as sm
for _, own in table.groupby("group"):
    fit = sm.RLM(own.y.to_numpy(), sm.add_constant(own.x.to_numpy())).fit()
    print(fit.params, fit.conf_int())
"""
CURVE = """
from scipy.optimize import curve_fit
start = table.y.min(), table.y.max(), table.dose.median(), 1.0
print(curve_fit(lambda x, a, b, c, d: a + (b - a) / (1 + (x / c) ** d), table.dose, table.y, start))
"""
PAIRS = "from scipy.stats import theilslopes; print(theilslopes(table.y, table.x))"
SECTIONS = {
    "analyses": {
        "term_table": analysis(
            with_treatment, "tiny tall", lambda table: fitted(table).term_table(), "anova_lm", anova
        ),
        "compare": analysis(
            with_treatment, "tiny tall", lambda table: fitted(table).compare("treatment"), "Tukey", tukey
        ),
        "fit_each": analysis(groups, "tiny", each.ours(1), "loop of RLM", each.by_rlm),
        "to_sql": Feature(
            uses(lambda model, *_: model.to_sql("data"), lambda data: RobustRegressor().fit(data.X, data.y)),
            "tiny broad",
        ),
        "stated curve": analysis(
            plate,
            "tiny tall",
            lambda table: fitted(table, partial(RobustCurveRegressor, "logistic4")).conf_int(),
            "curve_fit",
            four_parameters,
        ),
        "censored": analysis(
            with_limit,
            "tiny tall",
            lambda table: fitted(table.drop(columns="side"), censored=table.side).conf_int(),
            "Tobit by BFGS",
            tobit,
        ),
        # Theil and Sen's line holds every pair's slope in memory, so it cannot take many more.
        "agreement": analysis(
            pairs, "tiny", lambda table: steadfit.agreement(table.x, table.y), "theilslopes", theil_sen
        ),
        "agreement, many pairs": Feature(
            on(pairs, lambda table: steadfit.agreement(table.x, table.y)), "ill"
        ),
        "check": analysis(with_slips, "tiny tall", steadfit.check, "LightGBM", check.by_boosting),
    },
    AS_COMMANDS: {
        "fit --compare": as_command(
            "fit table.csv --target y --compare treatment", with_treatment, "tall", "statsmodels", ANOVA
        ),
        "fit --by": as_command("fit table.csv --target y --by group", groups, "tiny", "statsmodels", LOOP),
        "export": command("export model.json", APPLIED + "print(fit.params.to_dict())"),
        "fit --curve": as_command(
            "fit table.csv --target y --curve logistic4", plate, "tiny", "SciPy", CURVE
        ),
        "fit --censored": as_command("fit table.csv --target y --censored side", with_limit, "tall"),
        "agree": as_command("agree table.csv x y", pairs, "tiny", "SciPy", PAIRS),
        "check": as_command("check table.csv", with_slips, "tall"),
    },
}
