"""What each rule of the default earns: the measures again, with that rule taken out."""

import warnings
from unittest.mock import patch

import numpy as np

from benchmarks import open_tables
from benchmarks.kinds_of_rows import FURTHER, MAIN
from benchmarks.real_or_wrong import passed
from benchmarks.tables import DAMAGE
from benchmarks.timing import print_header, print_row

# Every fourth of the small tables that were not set aside.
NAMES = [name for name, spec in open_tables.TABLES.items() if not (spec["aside"] or spec["large"])][::4]


def first(value, *_):
    return value


# For each rule, a name in steadfit.tuning and what replaces it.
RULES = {
    "resistant start": ("smoothers.ridge.RidgeSmoother.start", lambda self, usual, margins: usual),
    "groups apart": ("outliers.with_groups_apart", lambda smoother, margins, keep: margins),
    "a group within the settled noise": ("outliers.accounts_for", lambda *_: False),
    "a group that growth leads to": ("outliers.grows_into", lambda *_: False),
    "log scale": ("outliers.on_best_scale", first),
    "scale model": ("noise_fit.with_scale", first),
    "long tails": ("tails.Tails.cutoffs", lambda self: (-4 * self.sd, 4 * self.sd)),
    "crowded regions": ("regions.crowded_region", lambda *_: None),
    "agreeing levels": ("regions.agreeing_levels", lambda *_: []),
    "where errors are common": ("noise_fit.with_error_density", first),
    "point masses": ("tails.TIED_SHARE", 2.0),
    "fill values": ("tails.FILL_GAP", np.inf),
    "a point mass far off": ("margins.is_remote", lambda *_: False),
    "rounded y": ("margins.Margins.step", 0.0),
    "far cells": ("cells.Cells.far", lambda self, design: np.zeros(design.shape[0], dtype=bool)),
    "far cells that their row predicts": ("cells.unpredictable", lambda deviations, far, copies: far),
    "far cells beside an ordinary y": ("cells.at_random", lambda deviations, far, y: far & False),
    "second look at all rows": ("all_rows.reconsidered", lambda *_: None),
    "weighting by the scale": ("tune.by_scale", lambda *_: None),
}


def measure(title):
    shares = passed(MAIN | FURTHER, runs=2)
    means = (open_tables.mean([open_tables.ratio(name, damage) for name in NAMES]) for damage in DAMAGE)
    print_row(
        title,
        f"{shares.mean():.1%}",
        ", ".join(shares[shares < 0.7].index),
        *(f"{mean:.3f}" for mean in means),
    )


def main():
    warnings.simplefilter("ignore")
    print_header("Without each rule", "rule", "runs that pass", "kinds under 70%", *DAMAGE)
    measure("(with all)")
    for title, (name, replacement) in RULES.items():
        with patch(f"steadfit.tuning.{name}", replacement):
            measure(title)
