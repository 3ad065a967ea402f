"""What each rule of the default earns: the measures again, with that rule taken out."""

import warnings
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
from joblib import Parallel, delayed

from benchmarks import known_effects, open_tables
from benchmarks.kinds_of_rows import FURTHER, MAIN
from benchmarks.real_or_wrong import passed
from benchmarks.tables import DAMAGE
from benchmarks.timing import print_header, print_row
from steadfit import RobustKernelRegressor
from steadfit.tuning.scale import Scale

SMALL = [name for name, spec in open_tables.TABLES.items() if not (spec["large"] or spec.get("later"))]


def first(value, *_):
    return value


def nothing(*_):
    return None


def no_cells(deviations, far, y):
    return far & False, far & False


# For each rule, a name in steadfit and what replaces it.
RULES = {
    "point masses": ("tuning.extremes.TIED_SHARE", 2.0),
    "fill values": ("tuning.extremes.FILL_GAP", np.inf),
    "a point mass far off is a fill value": ("tuning.marginals.is_remote", nothing),
    "rounded y": ("tuning.marginals.Marginals.step", 0.0),
    "far cells": ("tuning.cells.Cells.far", lambda self, design: np.zeros(design.shape[0], dtype=bool)),
    "far cells that their row predicts": (
        "tuning.far_cells.unpredictable",
        lambda deviations, far, copies: far,
    ),
    "far cells beside ordinary or extreme y": ("tuning.far_cells.beside_y", no_cells),
    "far cells that repeat": ("tuning.far_cells.repeated", lambda deviations, far: far & False),
    "far cells against the trend": (
        "tuning.far_cells.against_the_trend",
        lambda deviations, far, y: far & False,
    ),
    "cells that are odd for their row": ("tuning.odd_cells.CELL_REACH", np.inf),
    "limits for new cells": ("tuning.cells.FEWEST_WRONG_CELLS", np.inf),
    "resistant start": ("tuning.smoothers.ridge.RidgeSmoother.start", lambda self, found: found.usual),
    "groups apart": ("tuning.outliers.find_groups_apart", nothing),
    "a step is no group apart": ("tuning.groups_apart._is_step", nothing),
    "s(x) in the cutoff": ("tuning.noise.find_scale", lambda *_: (Scale(), None)),
    "proportional s(x) on few rows": ("tuning.noise.proportional", nothing),
    "s(x) from the bulk among many errors": ("tuning.noise.COMMON_ERRORS", 1.0),
    "long tails": ("tuning.noise.cutoffs", lambda *_: (0.0, 0.0)),
    "errors on one side count on the other": ("tuning.tails.ERROR_EVIDENCE", 0.0),
    "a valley ends the tail": ("tuning.tails._valley", lambda *_: np.inf),
    "crowded regions": ("tuning.regions.crowded_region", nothing),
    "agreeing levels": ("tuning.regions.agreeing_levels", lambda *_: []),
    "tenfold slips": ("tuning.outliers.with_slips", first),
    "lone rows": ("tuning.verdict.LONE_REACH", 0.0),
    "real minorities": ("tuning.minorities.FEWEST_OF_A_KIND", np.inf),
    "rows that a bend leads to": ("tuning.bends.BEND_REACH", 1.0),
    "at most 40% set aside": ("tuning.outliers.MOST_SET_ASIDE", 1.0),
    "second look at all rows": ("tuning.all_rows.reconsidered", nothing),
    "weighting by s(x)": ("tuning.choice.by_scale", nothing),
    "other losses than squared": ("tuning.selection._while_better", lambda *_: []),
    "Hausman's check": ("fitting.estimate._reconciled", first),
}
KERNEL_RULES = {
    "a line goes first": (
        "kernel_model.search.KernelSearch._after_line",
        lambda self, found: (found, found.usual),
    ),
    "far cells that predict each other": ("tuning.outliers.FEWEST_WRONG_CELLS", np.inf),
    "far cells that crowd into levels": ("tuning.cells.Cells.without_level_ranges", first),
}


def linear():
    shares = passed(MAIN | FURTHER, runs=2)
    means = (open_tables.mean([open_tables.ratio(name, damage) for name in SMALL[::3]]) for damage in DAMAGE)
    studies = known_effects.MAIN | known_effects.FURTHER
    covers, _, _, agrees = np.mean([known_effects.scores(draw, 6)[:4] for draw in studies.values()], axis=0)
    return f"{shares.mean():.1%}", f"{covers:.1%}", f"{agrees:.1%}", *(f"{mean:.3f}" for mean in means)


def kernel():
    ratios = (
        [open_tables.ratio(name, damage, RobustKernelRegressor, "CatBoost") for name in SMALL[::3]]
        for damage in ("clean", "bad labels")
    )
    return (f"{open_tables.mean(each):.3f}" for each in ratios)


def without(measure, name=None, replacement=None):
    warnings.simplefilter("ignore")
    with patch(f"steadfit.{name}", replacement) if name else nullcontext():
        return tuple(measure())


def report(measure, rules):
    rules = {"(with all)": (), **rules}
    found = Parallel(-1, return_as="generator")(delayed(without)(measure, *rule) for rule in rules.values())
    for title, figures in zip(rules, found, strict=True):
        print_row(title, *figures)


def main():
    print_header("Without each rule", "rule", "real or wrong", "effects covered", "coef_ agrees", *DAMAGE)
    report(linear, RULES)
    print_header("The kernel without each rule", "rule", "clean", "bad labels")
    report(kernel, KERNEL_RULES)
