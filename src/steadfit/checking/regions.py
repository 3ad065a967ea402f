"""Far cells that crowd into a level or interval of another column. Slips strike at random: these are real."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.terms.codes import FEWEST_ROWS
from steadfit.terms.columns import Column
from steadfit.terms.resistant import sound_range

# Errors are commoner, or easier to see, in some rows than in others. So the far cells must be this much
# denser in a region than elsewhere, and be this share of its rows.
RATIO, LEAST_SHARE = 8.0, 0.03
# Cells that a slipped decimal point would mend need this share, since that is seldom a coincidence.
SHIFTED_SHARE = 0.2
# The log-likelihood ratio that a region needs, beyond the logarithm of the number of regions tried.
HURDLE = 4.0
_STARTS, _ENDS = np.triu_indices(16)

Beside = Mapping[Column, np.ndarray]


class Region(NamedTuple):
    column: Column
    low: float
    high: float
    inside: Mask
    share: float
    """Of the region's rows that are far."""


def real_rows(
    values: Floats, shifted: Mask, others: Beside, ordered: Beside, rows: int
) -> tuple[Mask, list[Region]]:
    """Marks the outliers that lie in such a region and resemble its other outliers. Also gives the
    regions."""
    real, left, regions = np.zeros(len(values), bool), np.arange(len(values)), []
    while len(left) >= FEWEST_ROWS and (
        region := _densest({c: cells[left] for c, cells in others.items()}, ordered, rows)
    ):
        inside, left = left[region.inside], left[~region.inside]
        judges = inside if region.share >= SHIFTED_SHARE else inside[~shifted[inside]]
        if 2 * len(judges) < len(inside):
            continue
        low, high = sound_range(np.sort(values[judges])[:, None])
        real[inside] = (values[inside] >= low) & (values[inside] <= high)
        regions.append(region)
    return real, regions


def _densest(far: Beside, ordered: Beside, rows: int) -> Region | None:
    """Kulldorff's scan of the far rows' cells, against the sorted cells of a sample of all rows."""
    best, most = None, HURDLE + np.log(len(far) + 1)
    for column, cells in far.items():
        values, usual = np.sort(cells[cells == cells]), ordered[column]
        if len(values) < FEWEST_ROWS or not len(usual):
            continue
        if column.levels:
            low = high = np.unique(values)
        else:
            ends = values[np.arange(16) * (len(values) - 1) // 15]
            low, high = ends[_STARTS], ends[_ENDS]
        # One row is spent on placing the region.
        inside, count = values.searchsorted(high, "right") - values.searchsorted(low) - 1, len(values) - 1
        share = (usual.searchsorted(high, "right") - usual.searchsorted(low) + 1) / (len(usual) + 2)
        outside = count - inside
        gains = inside * np.log(inside.clip(min=1) / (count * share))
        gains += outside * np.log(outside.clip(min=1) / (count * (1 - share)))
        gains -= np.log(count if column.levels else min(count * (count + 1) / 2, len(_STARTS)))
        gains *= (inside + 1 >= np.maximum(FEWEST_ROWS, LEAST_SHARE * share * rows)) & (
            inside * (1 - share) >= RATIO * outside * share
        )
        if gains[at := int(gains.argmax())] > most:
            members = (cells >= low[at]) & (cells <= high[at])
            most, best = (
                gains[at],
                Region(column, low[at], high[at], members, members.sum() / share[at] / rows),
            )
    return best
