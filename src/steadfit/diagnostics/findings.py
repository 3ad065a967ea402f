"""What a model keeps of its diagnostics once the training rows are gone."""

from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from steadfit.arrays import Floats
from steadfit.diagnostics.effects import Effects
from steadfit.diagnostics.per_row import RowResults
from steadfit.diagnostics.plotted import Plotted
from steadfit.inference.band import Band
from steadfit.inference.lacks import Lacks
from steadfit.inference.quality import Quality
from steadfit.inference.results import (
    Averages,
    Censoring,
    Counts,
    Noise,
    Ranges,
    Structure,
    TermTest,
    TotalNoise,
    Unavailable,
    Uncertainty,
)
from steadfit.inference.suspects import Suspects
from steadfit.inference.worst_groups import WorstGroups

Found = TypeVar("Found")
NOT_SAVED = Unavailable("A model file from release 0.1 does not hold this; fit the model again.")
NOT_SAVED_YET = Unavailable("A model file from before release 0.3 does not hold this; fit the model again.")
NOT_PICKLED = Unavailable("A pickle holds no training rows, nor their residuals; read them before pickling.")
UNBOUNDED = np.array([-np.inf, np.inf])


@dataclass(frozen=True)
class Findings:
    """The diagnostics that are saved with a model."""

    scale: float
    counts: Counts
    noise: Noise
    ranges: Ranges
    band: Band | Unavailable
    narrower: float = 1.0
    """The width of intervals under the tuned loss, over that of the table's."""
    badly_filled: int = 0
    """How many rows the fit took for gross errors, though a filled cell explains their miss."""
    structure: Structure = field(default_factory=Structure)
    quality: Quality | Unavailable = NOT_SAVED
    lacks: Lacks = field(default_factory=Lacks)
    effects: Effects | Unavailable = NOT_SAVED
    target_range: Floats = field(default_factory=UNBOUNDED.copy)
    """The least and the greatest y of the sound rows."""
    worst_groups: WorstGroups | None = None
    censoring: Censoring = field(default_factory=Censoring)
    total_noise: TotalNoise | Unavailable = NOT_SAVED_YET
    gap_factors: dict[str, float] = field(default_factory=dict)
    """As `fills.gap_factors`."""
    # The rest are added when a linear model is saved. Read them from `LinearModel`.
    uncertainty: Uncertainty | Unavailable | None = None
    all_rows: Floats | None = None
    averages: Averages | None = None
    tests: tuple[TermTest, ...] = ()
    predicting: Uncertainty | None = None
    freedoms: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class KeptRows:
    """What is known of single rows, in place of the training rows."""

    suspects: Suspects
    badly_filled_rows: list[int]
    packed_mask: np.ndarray
    rows: int
    per_row: RowResults | Unavailable
    plotted: Plotted | None = None


class UnavailableError(ValueError, AttributeError):
    """Also an AttributeError, so that `hasattr`, `dir` and notebooks pass over the attribute."""


def available(found: Found | Unavailable) -> Found:
    if isinstance(found, Unavailable):
        raise UnavailableError(found.reason)
    return found
