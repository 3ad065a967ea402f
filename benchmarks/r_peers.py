"""Peers in R, timed inside R so that neither its start nor the transfer counts."""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

SCRIPT = """
given <- commandArgs(TRUE); rows <- as.integer(given[2]); width <- as.integer(given[3])
data <- matrix(readBin(given[1], "double", rows * width), rows, width)
x <- data[, -width]; y <- data[, width]; call <- str2lang(given[4])
suppressMessages(library(given[5], character.only = TRUE)); set.seed(1); times <- c()
while (length(times) < 15 && sum(times) < 1) {
  began <- Sys.time(); fit <- suppressWarnings(eval(call))
  times <- c(times, as.numeric(Sys.time() - began, units = "secs"))
}
cat(format(c(min(times), fit$coefficients), digits = 17))
"""
ABSENT = "R with quantreg and robustbase was not found on PATH, so the comparisons with R are left out."


@cache
def available(*packages):
    probe = [
        "Rscript",
        "-e",
        "; ".join(f"library({name})" for name in packages or ("quantreg", "robustbase")),
    ]
    return bool(shutil.which("Rscript")) and not subprocess.run(probe, capture_output=True).returncode


def run(package, call, X, y):
    """Least time and coefficients (intercept first) of an R call on `x` (with ones) and `y`."""
    table = np.column_stack([np.ones(len(y)), X, y])
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "peer.R"), Path(folder, "data")
        script.write_text(SCRIPT, "utf-8")
        table.T.tofile(data)
        command = ["Rscript", script, data, *map(str, table.shape), call, package]
        seconds, *coef = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    return seconds, np.array(coef)


def quantile(X, y, level):
    return run("quantreg", f'rq.fit(x, y, tau = {level}, method = "pfn")', X, y)


def lmrob(X, y):
    return run("robustbase", "lmrob.fit(x, y, control = robustbase::lmrob.control())", X, y)


def gam(x, targets):
    """The time of one fit by REML with 20 knots, and the fitted values for each column of `targets`."""
    fit = 'gam(y ~ s(a, bs = "cr", k = 20), data = list(a = x[, 2], y = y), method = "REML")'
    call = f"list(coefficients = apply(data[, -(1:2)], 2, function(y) fitted({fit})))"
    seconds, fitted = run("mgcv", call, np.column_stack([x, targets[:, :-1]]), targets[:, -1])
    return seconds / targets.shape[1], fitted.reshape(targets.shape[::-1]).T
