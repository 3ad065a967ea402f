"""`steadfit.agreement` beside R's mcr, its time on many pairs, and how often its verdicts are right."""

import time
import tracemalloc

import numpy as np

from benchmarks import r_peers
from benchmarks.noises import seeded
from benchmarks.timing import print_header, print_row
from steadfit import agreement
from steadfit.method_comparison.passing_bablok import passing_bablok

IN_MCR = {
    "deming": ("Deming", "jackknife"),
    "weighted_deming": ("WDeming", "jackknife"),
    "passing_bablok": ("PaBa", "analytical"),
}


def pairs(g, count, proportional=True):
    true = np.exp(g.uniform(3, 6, count))
    return true + g.normal(size=(2, count)) * (0.03 * true if proportional else 2)


def beside_mcr():
    print_header("Beside mcr", "pairs", "method", "largest difference, in interval widths", "mcr's seconds")
    for count in (50, 400, 2000):
        x, y = pairs(seeded(count), count)
        table = agreement(x, y).table.set_index("method")
        for method, (line, interval) in IN_MCR.items():
            fit = f'mcreg(x[, 2], y, method.reg = "{line}", method.ci = "{interval}", threshold = 1e-8)'
            call = f"{{capture.output(fit <- {fit}); list(coefficients = t(getCoefficients(fit)[, -2]))}}"
            seconds, theirs = r_peers.run("mcr", call, x, y)
            ours = table.loc[method, ["estimate", "low", "high"]].to_numpy()
            differences = np.abs(ours - theirs.reshape(2, 3)) / np.diff(ours[:, 1:])
            print_row(count, method, differences.max(), seconds)


def many_pairs():
    print_header("Time", "pairs", "Passing-Bablok, seconds", "its peak MB", "all of agreement, seconds")
    for count in (2000, 10_000, 100_000):
        x, y = pairs(seeded(count), count)
        tracemalloc.start()
        begun = time.process_time()
        passing_bablok(x, y, 0.95)
        between, peak = time.process_time(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        agreement(x, y)
        print_row(f"{count:,}", between - begun, peak / 1e6, time.process_time() - between)


def verdicts(runs=100, count=60):
    names = "noise", "wrong pairs", "suited line", "slope covered", "wrong pairs named", "a sound one named"
    print_header(f"Shares of {runs} studies of {count} pairs", *names)
    for noise, line in (("even", "deming"), ("proportional", "weighted_deming")):
        for wrong in (0, 2):
            results = []
            for run in range(runs):
                x, y = pairs(seeded(noise, wrong, run), count, noise == "proportional")
                x[: wrong // 2] *= 10
                y[wrong // 2 : wrong] /= 10
                found = agreement(x, y)
                slope = found.table.set_index(["method", "term"]).T[found.suited, "slope"]
                suited = found.suited == ("passing_bablok" if wrong else line)
                named = np.sum(found.suspects < wrong) / wrong if wrong else np.nan
                results.append([suited, slope.low <= 1 <= slope.high, named, (found.suspects >= wrong).any()])
            print_row(noise, wrong, *np.mean(results, axis=0))


def main():
    if r_peers.available("mcr"):
        beside_mcr()
    else:
        print("R with mcr was not found on PATH, so the comparison with it is left out.")
    many_pairs()
    verdicts()
