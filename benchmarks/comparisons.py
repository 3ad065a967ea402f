"""How often a factor without effect is called significant, and how often a total lies in its interval."""

import os
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import signal, stats

from benchmarks.timing import print_header, print_row
from steadfit import RobustRegressor

RUNS = int(os.environ.get("STEADFIT_RUNS", 1000))
# Each level's rows, and the size of its noise.
FACTORS = [
    ([10, 10, 10], [1, 1, 1]),
    ([4] * 6, [1] * 6),
    ([5, 20, 20], [3, 1, 1]),
    ([6, 30], [3, 1]),
    ([5, 5, 30, 30], [3, 3, 1, 1]),
    ([8] * 10, [3] + [1] * 9),
]


def false_alarms(sizes, deviations):
    rng, found = np.random.default_rng(0), []
    X = pd.DataFrame({"level": pd.Categorical(np.repeat(np.arange(len(sizes)), sizes))})
    for _ in range(RUNS):
        y = rng.normal(size=len(X)) * np.repeat(deviations, sizes)
        model, textbook = RobustRegressor().fit(X, y), stats.f_oneway(*np.split(y, np.cumsum(sizes)[:-1]))
        found.append(
            [model.term_table()["p_value"][0], model.compare("level")["p_value"].min(), textbook.pvalue]
        )
    return np.mean(np.array(found) < 0.05, axis=0)


def series(correlation):
    def draw(rng, x):
        noise = signal.lfilter([1], [1, -correlation], rng.normal(size=len(x) + 50))[50:]
        return 20 + 2 * x + noise

    return draw


TOTALS = [
    ("independent noise", series(0.0), {}, False),
    ("serial noise (0.6), `time` given", series(0.6), {}, True),
    ("serial noise (0.6), not told", series(0.6), {}, False),
    ("serial noise (0.9), `time` given", series(0.9), {}, True),
    ("Poisson counts", lambda rng, x: rng.poisson(np.exp(x / 2 - 1)), {"loss": "poisson"}, False),
    ("gamma amounts", lambda rng, x: rng.gamma(2, np.exp(x / 2)), {"link": "log"}, False),
]


def totals_held(draw, settings, timed):
    rng, held = np.random.default_rng(0), []
    for _ in range(RUNS // 4):
        y = draw(rng, x := rng.normal(size=365 + 180))
        model = RobustRegressor(**settings).fit(
            x[:365, None], y[:365], time=np.arange(365) if timed else None
        )
        with suppress(ValueError):  # Noise that looks like a random walk gets no interval.
            low, high = model.predict_interval(x[365:, None], 0.9, of="total")
            held.append(low < y[365:].sum() < high)
    return f"{np.mean(held):.0%}", RUNS // 4 - len(held)


def main():
    names = "rows of each level", "their noise", "`term_table`", "any pair of `compare`", "textbook F test"
    print_header(f"Runs of {RUNS:,} with p < 0.05, where the levels do not differ", *names)
    for sizes, deviations in FACTORS:
        shown = (", ".join(map(str, each)) for each in (sizes, deviations))
        print_row(*shown, *(f"{share:.1%}" for share in false_alarms(sizes, deviations)))
    print_header(
        f"365 rows fitted, and the total of the next 180; {RUNS // 4} runs",
        "y",
        "in the 90% interval",
        "refused",
    )
    for name, *design in TOTALS:
        print_row(name, *totals_held(*design))
