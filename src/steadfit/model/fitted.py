"""What fitted linear models, kernel models and curves share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.checks import LARGEST, matrix
from steadfit.data.circumstances import row_fields
from steadfit.data.rows import Rows
from steadfit.data.threads import threads_for
from steadfit.diagnostics import fills
from steadfit.diagnostics.diagnosis import diagnose
from steadfit.diagnostics.effects import Effects
from steadfit.diagnostics.findings import NOT_PICKLED, Findings, KeptRows, available
from steadfit.diagnostics.per_row import RowResults, row_results, row_table, uncrossed
from steadfit.diagnostics.plotted import Plotted, plotted
from steadfit.diagnostics.structure import structure_of
from steadfit.diagnostics.survey import Survey, survey
from steadfit.diagnostics.table import Table
from steadfit.fitting.inputs import Origin, Prepared
from steadfit.fitting.monotone import signed_cells
from steadfit.fitting.training import Context, Training, nearest_middle
from steadfit.inference.band import Band
from steadfit.inference.columns import beyond_range
from steadfit.inference.lacks import Lacks
from steadfit.inference.quality import Quality
from steadfit.inference.results import (
    Censoring,
    Counts,
    Noise,
    Ranges,
    Structure,
    TotalNoise,
    Unavailable,
    Uncertainty,
)
from steadfit.inference.suspects import Suspects
from steadfit.inference.worst_groups import WorstGroups
from steadfit.links import Link, Log
from steadfit.losses import Loss
from steadfit.losses.piecewise import Levelled
from steadfit.settings import check_number
from steadfit.solvers.solution import Solution
from steadfit.terms.coded import level_variances
from steadfit.terms.encoding import Encoding, numbered
from steadfit.tuning.selection import Compared
from steadfit.tuning.smoothers.base import Expand


@dataclass(kw_only=True)
class FittedModel:
    """Its diagnostics are plain data, each made from `training` at most once.

    `survey` sorts the rows, `structure_of` finds how they are related, a linear model adds its `uncertainty`,
    and `diagnose` completes the `findings`. A question takes only the steps that it needs.
    After the last, a large `training` gives way to `kept_rows`.
    """

    is_linear: ClassVar[bool] = False
    kind: ClassVar[str]
    """Its name in model files and in `--json`."""

    loss: Loss
    alpha: float | Floats
    link: Link
    solution: Solution
    """How the solve ended; with several levels, the one that ended worst."""
    compared: tuple[Compared, ...]
    """The losses that `loss="auto"` tried."""
    origin: Origin = field(repr=False)
    encoding: Encoding | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    """What the fit was asked for, as the estimator's arguments."""
    given_columns: tuple[str, ...] = ()
    """The names of a frame's columns, those left out too, if new frames must have the same."""
    exposure: str | None = None
    """None if the fit had no exposure; otherwise the name of its column, if it had one."""
    exposure_in_X: bool = False
    """Whether that is known to be a column of X, and not only the name that the values came with."""
    target: str = "y"
    findings: Findings | None = field(default=None, repr=False)
    training: Training | None = field(default=None, repr=False, compare=False)
    kept_rows: KeptRows | None = field(default=None, repr=False, compare=False)
    cells_at: Callable[[Indices], Any] | None = field(default=None, repr=False, compare=False)

    def predict(self, X: Any) -> Floats:
        """X is the matrix, here and below. `matrix` makes it from what the user gave."""
        raise NotImplementedError

    def exposed(self, predictions: Floats, exposure: Any) -> Floats:
        """From predictions for an exposure of 1."""
        offset = self._exposure_field(exposure, len(predictions)).get("offset")
        return predictions if offset is None else (predictions.T * np.exp(offset)).T

    def matrix(self, given: Any) -> Any:
        return self.encoding.matrix(given) if self.encoding else given

    def adopt(self, data: Prepared) -> None:
        """Takes over how cells become the matrix. Cells like those that were set aside count as missing."""
        self.encoding, self.cells_at, training = data.encoding, data.cells_at, self.training
        if training and training.coded and data.rows.sample(1).offset is None:
            self.exposure = None
        if self.encoding and training and training.settings.reject:
            limits = training.tuned.trusted[:, training.settings.intercepts :] + self.origin.x
            self.encoding = self.encoding.limited(*limits)
        if self.encoding and training and (signed := signed_cells(data, training.settings.monotonic)):
            self.encoding = self.encoding.monotone_along([at for at, _ in signed])

    def interval_for(self, given: Any, level: float, exposure: Any = None) -> Floats:
        """`predict_interval` from what the user gave, wider where more is filled than in the fitted rows."""
        encoding = self.encoding
        if not (encoding and (encoding.filling or encoding.coded)):
            return self.predict_interval(self.matrix(given), level, exposure)
        cells = encoding.cells(given, gaps=encoding.filling is not None)
        limits = self.predict_interval(X := encoding.expanded(encoding.filled(cells)), level, exposure)
        if encoding.coded:  # A rare or unseen level is less sure than that of the average fitted row.
            band, (own, average) = available(self.band), level_variances(encoding, given, cells)
            squares = self.link.terms(self.expand(self.centred(X, exposure)).linear(band.coef))[1] ** 2
            limits = band.admissible(fills.widened(limits, own * squares, average * squares, level))
        if (variances := fills.fill_variances(encoding, self.central, cells)).any():
            band, usual = available(self.band), float(self._usual_variances.sum())
            squares = self.exposed(np.ones(len(limits)), exposure) ** 2
            limits = band.admissible(fills.widened(limits, variances * squares, usual, level))
        return limits

    def expand(self, rows: Rows) -> Rows:
        """From centred input columns to the design that was solved."""
        return rows

    def predict_interval(self, X: Any, level: float = 0.9, exposure: Any = None) -> Floats:
        check_number("level", level, 0.0, 1.0)
        limits = partial(_limits, band := available(self.band), self.expand, self.link, level)
        return band.admissible(np.concatenate(list(self.centred(X, exposure).map(limits))) + self.origin.y)

    def linear_predictor(self, X: Any) -> Floats:
        """Of the fit that the band lies around, beside |root·x|: under a family, its standard error."""
        band = available(self.band)
        return np.concatenate(list(self.centred(X).map(lambda rows: band.centre(self.expand(rows)))))

    def extrapolated(self, X: Any) -> Indices:
        """For each row, the column that lies furthest outside the sound training rows' range, or −1."""
        ranges, ones = self.ranges, np.ones(int(self.origin.intercept))
        low, high = (np.append(ones, ends - self.origin.x) for ends in (ranges.low, ranges.high))
        for block in self.encoding.blocks if self.encoding else ():
            if block.kind == "curve":  # Its straight part speaks for it.
                low[len(ones) :][block.span], high[len(ones) :][block.span] = -LARGEST, LARGEST
        columns = np.concatenate(list(self.centred(X).map(partial(beyond_range, low, high))))
        return np.maximum(columns - len(ones), -1)

    @property
    def names(self) -> list[str]:
        return self.encoding.names if self.encoding else numbered(len(self.origin.x))

    @property
    def cell_names(self) -> list[str]:
        """The columns in which suspects are blamed: those of the matrix, unless there are terms."""
        return self.encoding.cell_names if self.encoding and self.encoding.formula else self.names

    @property
    def scale(self) -> float:
        return (self.findings or self._context.training).scale

    @property
    def counts(self) -> Counts:
        return (self.findings or self._survey).counts

    @property
    def ranges(self) -> Ranges:
        return (self.findings or self._survey).ranges

    @property
    def table(self) -> Table | None:
        """While the training rows are at hand, it gives the error of any contrast."""
        return None

    @property
    def uncertainty(self) -> Uncertainty | Unavailable | None:
        return None

    @property
    def all_rows(self) -> Floats | None:
        return None

    @property
    def narrower(self) -> float:
        """The width of intervals under the tuned loss, over that of the table's."""
        return self._diagnosed().narrower

    @property
    def badly_filled(self) -> int:
        """How many rows the fit took for gross errors, though a filled cell explains their miss."""
        return self._diagnosed().badly_filled

    @property
    def noise(self) -> Noise:
        return self._diagnosed().noise

    @property
    def structure(self) -> Structure:
        return self._diagnosed().structure

    @property
    def band(self) -> Band | Unavailable:
        return self._diagnosed().band

    @property
    def quality(self) -> Quality | Unavailable:
        return self._diagnosed().quality

    @property
    def target_range(self) -> Floats:
        """The least and the greatest y of the sound rows."""
        found = self._diagnosed().target_range
        return np.array([-np.inf, np.inf]) if found is None else found

    @property
    def worst_groups(self) -> WorstGroups | None:
        return self._diagnosed().worst_groups

    @property
    def censoring(self) -> Censoring:
        return self._diagnosed().censoring

    @property
    def total_noise(self) -> TotalNoise | Unavailable:
        return self._diagnosed().total_noise

    @property
    def lacks(self) -> Lacks:
        return self._diagnosed().lacks

    @property
    def effects(self) -> Effects | Unavailable:
        return self._diagnosed().effects

    @cached_property
    def plotted(self) -> Plotted:
        if self.training:
            return plotted(self._context, self.counts)
        if not (self.kept_rows and self.kept_rows.plotted):
            raise ValueError("A saved or pickled model holds no rows to plot; plot it after fitting.")
        return self.kept_rows.plotted

    @property
    def has_rows(self) -> bool:
        return self.training is not None or self.kept_rows is not None

    @cached_property
    def per_row(self) -> RowResults:
        with self.threads():
            return available(self.kept_rows.per_row) if self.kept_rows else row_results(self._context)

    @property
    def leverage(self) -> Floats:
        return available(self.per_row.leverage)

    @property
    def suspects(self) -> Suspects:
        return (self.kept_rows or self._survey).suspects

    @property
    def badly_filled_rows(self) -> list[int]:
        return (self.kept_rows or self._survey).badly_filled_rows if self.kept_rows or self.cells_at else []

    @property
    def inlier_mask(self) -> Mask:
        """A Dask array, not yet computed, if the rows were partitioned."""
        if self.kept_rows:
            return np.unpackbits(self.kept_rows.packed_mask, count=self.kept_rows.rows).astype(bool)
        training = self._context.training
        if lazily := getattr(training.rows, "per_row", None):
            return lazily(training.is_sound)
        mask = training.sound_mask.copy()
        mask[self.badly_filled_rows] = True
        return mask

    def row_results(self, lazily: bool = False) -> Any:
        """Observed, expected, sound, weighted and used, by row. `lazily` gives a Dask array of partitions."""
        return self.per_row.table(self.central_level) if self.kept_rows else row_table(self._context, lazily)

    def threads(self) -> AbstractContextManager[Any]:
        """For work on the training rows. A kernel's takes its own."""
        training = self.training if self.is_linear else None
        return threads_for(training.rows.shape) if training and training.in_memory else nullcontext()

    def bare(self) -> Self:
        """A copy that only predicts, and so is cheap to send to workers."""
        return replace(self, findings=None, training=None, kept_rows=None, cells_at=None)

    def for_saving(self) -> Self:
        """A copy of plain data, without training rows or per-row results."""
        return replace(self.bare(), findings=replace(self._diagnosed(), all_rows=self.all_rows))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self._without_training(with_rows=False))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return replace(self, **deepcopy(vars(self._without_training(with_rows=True)), memo))

    def _without_training(self, with_rows: bool) -> Self:
        copy = self.for_saving() if self.has_rows else replace(self)
        if self.kept_rows or (self.training and self.training.in_memory):
            copy.kept_rows = self._rows_to_keep(with_rows)
        return copy

    def _rows_to_keep(self, with_rows: bool) -> KeptRows:
        """The suspects and their mask, and if asked for, the results of every row."""
        mask, kept = self.inlier_mask, self.kept_rows
        per_row = (kept.per_row if kept else self.per_row) if with_rows else NOT_PICKLED
        return KeptRows(self.suspects, self.badly_filled_rows, np.packbits(mask), len(mask), per_row)

    @property
    def _context(self) -> Context:
        if self.training is None:
            raise AttributeError("Results for the training rows are not saved with a model; fit it again.")
        bare = self.bare()
        return Context(self.training, bare.expand, bare.central, self.encoding, self.cells_at, self.is_linear)

    @cached_property
    def _survey(self) -> Survey:
        with self.threads():
            return survey(self._context)

    @cached_property
    def _structure(self) -> Structure:
        with self.threads():
            return structure_of(self._context.training.completed, self.encoding)

    def _with_coefficients(self, found: Findings) -> Findings:
        return found

    def _diagnosed(self) -> Findings:
        if self.findings is None:
            with self.threads():
                found = diagnose(self._context, self._survey, self._structure, self.table)
                self.findings = self._with_coefficients(found)
            if self.training and self.training.is_large:
                self.kept_rows = replace(self._rows_to_keep(with_rows=True), plotted=self.plotted)
                self.findings = replace(self.findings, all_rows=self.all_rows)
                self.training = self.cells_at = None
                for holding_rows in ("table", "_table_of_all", "stated_fit"):
                    vars(self).pop(holding_rows, None)
        return self.findings

    @cached_property
    def _usual_variances(self) -> Floats:
        assert self.encoding
        return fills.usual_variances(self.encoding, self.central)

    def central(self, X: Any) -> Floats:
        """Of several levels, the prediction nearest the median."""
        found = self.predict(X)
        return found.T[self.central_level] if found.ndim == 2 else found

    @property
    def central_level(self) -> int:
        return nearest_middle(self.loss.levels) if isinstance(self.loss, Levelled) else 0

    def centred(self, X: Any, exposure: Any = None) -> Rows:
        count = (X := matrix(X)).shape[0]
        return self.origin.rows(X, np.zeros(count), np.ones(count), **self._exposure_field(exposure, count))

    def _exposure_field(self, exposure: Any, count: int) -> dict[str, Floats]:
        if exposure is not None and not isinstance(self.link, Log):
            raise ValueError("exposure needs a model with the log link; give the exposure to fit too.")
        return {} if exposure is None else row_fields({"exposure": exposure}, count)

    def _uncrossed(self, predictions: Floats) -> Floats:
        if isinstance(self.loss, Levelled) and predictions.ndim == 2:
            return uncrossed(predictions, self.loss.levels)
        return predictions


def shared_fields(training: Training) -> dict[str, Any]:
    """The fields of `FittedModel`, for a subclass's constructor."""
    settings, found, several = training.settings, training.estimates, training.several_levels
    worst = max((estimate.solution for estimate in found), key=lambda end: (not end.converged, end.gap))
    return {
        "loss": settings.loss if several else found[0].problem.loss,
        "alpha": np.array([estimate.alpha for estimate in found]) if several else float(found[0].alpha),
        "link": settings.link,
        "solution": replace(worst, duals=None),
        "compared": found[0].choice.compared,
        "origin": training.origin,
        "exposure": None if training.rows.sample(1).offset is None else "",
        "training": training,
    }


def _limits(band: Band, expand: Expand, link: Link, level: float, rows: Rows) -> Floats:
    return band.limits(rows, expand(rows), link, level)
