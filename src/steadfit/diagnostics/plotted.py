"""The rows that are plotted: all of a small table, an even spread of a large one."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.rows import Rows, joined
from steadfit.fitting.training import Context, predicted
from steadfit.inference.results import Counts

# Of sound rows, as many as have so many cells, within these bounds.
MOST_CELLS, FEWEST_SOUND, MOST_SOUND = 2**20, 2_000, 50_000
MOST_SUSPECTS = 1_000


@dataclass(frozen=True)
class Plotted:
    """`rows` and `fitted` are measured from the model's origin."""

    positions: Floats
    rows: Rows
    fitted: Floats
    sound: Mask
    shift: float
    """As in `Estimate`."""


def plotted(context: Context, counts: Counts) -> Plotted:
    """One pass."""
    training, estimate = context.training, context.training.estimate
    most = min(max(MOST_CELLS // training.rows.shape[1], FEWEST_SOUND), MOST_SOUND)
    steps = counts.rows // most + 1, counts.suspects // MOST_SUSPECTS + 1
    expect = partial(predicted, context.expand, estimate.problem.link, estimate.coef)
    lengths, chosen, rows, fitted, sound = zip(*training.visit(partial(_thinned, expect, steps)), strict=True)
    positions = np.concatenate(list(map(np.add, chosen, np.cumsum([0.0, *lengths]))))
    return Plotted(positions, joined(rows), np.concatenate(fitted), np.concatenate(sound), estimate.shift)


def _thinned(expect: partial, steps: tuple[int, int], rows: Rows, sound: Mask) -> tuple[Any, ...]:
    used = rows.weights > 0
    chosen = np.union1d(np.flatnonzero(used & sound)[:: steps[0]], np.flatnonzero(used & ~sound)[:: steps[1]])
    rows = rows.take(chosen)
    return len(sound), chosen, rows, expect(rows) if len(chosen) else np.zeros(0), sound[chosen]
