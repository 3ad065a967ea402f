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
from steadfit.data.rows import Rows, threads_of
from steadfit.diagnostics import fills
from steadfit.diagnostics.diagnosis import diagnose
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
from steadfit.inference.quality import Quality
from steadfit.inference.results import Counts, Ranges, Structure, TotalNoise, Unavailable, Uncertainty
from steadfit.inference.suspects import Suspects
from steadfit.links import Link, Log
from steadfit.losses import Loss
from steadfit.settings import check_number
from steadfit.solvers.solution import Solution
from steadfit.terms.coded import level_variances
from steadfit.terms.encoding import Encoding, numbered
from steadfit.terms.filling import Gap
from steadfit.tuning.selection import Compared


@dataclass(frozen=True, kw_only=True)
class FittedModel:
    """A fit never changes. Each diagnostic is a function of it, computed when first read and remembered.

    A fresh fit has its `training` rows. A copy or a model file has the `saved` findings in their place.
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
    training: Training | None = field(default=None, repr=False, compare=False)
    cells_at: Callable[[Indices], Any] | None = field(default=None, repr=False, compare=False)
    """As in `Prepared`."""
    saved: Findings | None = field(default=None, repr=False)
    kept_rows: KeptRows | None = field(default=None, repr=False, compare=False)

    def predict(self, X: Any) -> Floats:
        """X is the matrix, here and below. `matrix` makes it from what the user gave."""
        raise NotImplementedError

    def exposed(self, predictions: Floats, exposure: Any) -> Floats:
        """From predictions for an exposure of 1."""
        offset = self._exposure_field(exposure, len(predictions)).get("offset")
        return predictions if offset is None else (predictions.T * np.exp(offset)).T

    def matrix(self, given: Any) -> Any:
        return self.encoding.matrix(given) if self.encoding else given

    def interval_for(self, given: Any, level: float, exposure: Any = None) -> Floats:
        """`predict_interval` from what the user gave, wider where more is filled than in the fitted rows."""
        encoding = self.encoding
        if not (encoding and (encoding.filling or encoding.coded)):
            return self.predict_interval(self.matrix(given), level, exposure)
        cells = encoding.cells(given, gaps=encoding.filling is not None)
        limits = self.predict_interval(X := encoding.expanded(encoding.filled(cells)), level, exposure)
        band, measured = available(self.findings.band), self._gap_factors
        if measured and encoding.filling:
            own = np.max([encoding.filling.rows_with(gap, cells) * measured[gap] for gap in measured], axis=0)
            limits = band.admissible(fills.stretched(limits, np.maximum(own, 1.0)))
        if encoding.coded:  # A rare or unseen level is less sure than that of the average fitted row.
            own, average = level_variances(encoding, given, cells)
            squares = self.link.terms(self.expand(self.centred(X, exposure)).linear(band.coef))[1] ** 2
            limits = band.admissible(fills.widened(limits, own * squares, average * squares, level))
        if (variances := fills.fill_variances(encoding, self.central, cells, measured)).any():
            squares = self.exposed(np.ones(len(limits)), exposure) ** 2
            limits = band.admissible(fills.widened(limits, variances * squares, self._usual_variance, level))
        return limits

    def expand(self, rows: Rows) -> Rows:
        """From centred input columns to the design that was solved."""
        return rows

    def unresolved(self, expanded: Rows) -> Floats:
        """The prior variance of the true function in each row that the design cannot express."""
        return np.zeros(len(expanded.y))

    def _limits(self, band: Band, level: float, rows: Rows) -> Floats:
        expanded = self.expand(rows)
        return band.limits(rows, expanded, self.link, level, self.unresolved(expanded))

    def predict_interval(self, X: Any, level: float = 0.9, exposure: Any = None) -> Floats:
        check_number("level", level, 0.0, 1.0)
        limits = partial(self._limits, band := available(self.findings.band), level)
        return band.admissible(np.concatenate(list(self.centred(X, exposure).map(limits))) + self.origin.y)

    def linear_predictor(self, X: Any) -> Floats:
        """Two columns: that of the fit at the band's centre and, under a family, its standard error."""
        band = available(self.findings.band)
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

    @cached_property
    def findings(self) -> Findings:
        """The band, the noise's shape, the effects and the like. They share one set of left-out residuals."""
        return self.saved or self._diagnose()

    @property
    def scale(self) -> float:
        """Like `counts` and `ranges`, it is among the `findings`, but is read without computing the rest."""
        return (self.saved or self._context.training).scale

    @property
    def counts(self) -> Counts:
        return (self.saved or self._survey).counts

    @property
    def ranges(self) -> Ranges:
        return (self.saved or self._survey).ranges

    @property
    def quality(self) -> Quality | Unavailable:
        """The stated error of a prediction. A kernel model measures it further than its `findings` do."""
        return self.findings.quality

    @property
    def total_noise(self) -> TotalNoise | Unavailable:
        return self.findings.total_noise

    @property
    def table(self) -> Table | None:
        """While the training rows are at hand, it gives the error of any contrast."""
        return None

    @property
    def uncertainty(self) -> Uncertainty | Unavailable | None:
        return None

    @cached_property
    def plotted(self) -> Plotted:
        if self.training:
            with self.threads():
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
        return threads_of(self.training.rows) if self.training and self.is_linear else nullcontext()

    def bare(self) -> Self:
        """A copy that only predicts, and so is cheap to send to workers."""
        return replace(self, saved=None, training=None, kept_rows=None, cells_at=None)

    def for_saving(self) -> Self:
        """A copy of plain data, without training rows or per-row results."""
        return replace(self.bare(), saved=self.saved or self._findings_to_save())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self._without_training(with_rows=False))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return replace(self, **deepcopy(vars(self._without_training(with_rows=True)), memo))

    def _findings_to_save(self) -> Findings:
        """The `findings`, with every other result that cannot be computed without the training rows."""
        return replace(self.findings, quality=self.quality)

    def _without_training(self, with_rows: bool) -> Self:
        """A copy that keeps the suspects and their mask, and if asked, the results of every row."""
        if not self.has_rows:
            return replace(self)
        if self.training and not self.training.in_memory:
            return self.for_saving()
        mask, kept = self.inlier_mask, self.kept_rows
        per_row = (kept.per_row if kept else self.per_row) if with_rows else NOT_PICKLED
        kept = KeptRows(self.suspects, self.badly_filled_rows, np.packbits(mask), len(mask), per_row)
        return replace(self.for_saving(), kept_rows=kept)

    @property
    def _context(self) -> Context:
        if self.training is None:
            raise AttributeError("Results for the training rows are not saved with a model; fit it again.")
        bare = self.bare()
        return Context(
            self.training,
            bare.expand,
            bare.unresolved,
            bare.central,
            self.encoding,
            self.cells_at,
            self.is_linear,
        )

    @cached_property
    def _survey(self) -> Survey:
        with self.threads():
            return survey(self._context)

    @cached_property
    def _structure(self) -> Structure:
        with self.threads():
            return structure_of(self._context.training.completed, self.encoding)

    def _diagnose(self) -> Findings:
        with self.threads():
            return diagnose(self._context, self._survey, self._structure, self.table)

    @cached_property
    def _gap_factors(self) -> dict[Gap, float]:
        assert self.encoding
        factors = self.findings.gap_factors
        return {gap: factors[name] for name, gap in self.encoding.named_effects.items() if name in factors}

    @cached_property
    def _usual_variance(self) -> float:
        """What fills add to the average fitted row."""
        assert self.encoding
        return float(fills.usual_variances(self.encoding, self.central, self._gap_factors).sum())

    def central(self, X: Any) -> Floats:
        """Of several levels, the prediction nearest the median."""
        found = self.predict(X)
        return found.T[self.central_level] if found.ndim == 2 else found

    @property
    def central_level(self) -> int:
        return nearest_middle(self.loss.several_levels or [0.5])

    def centred(self, X: Any, exposure: Any = None) -> Rows:
        count = (X := matrix(X)).shape[0]
        return self.origin.rows(X, np.zeros(count), np.ones(count), **self._exposure_field(exposure, count))

    def _exposure_field(self, exposure: Any, count: int) -> dict[str, Floats]:
        if exposure is not None and not isinstance(self.link, Log):
            raise ValueError("exposure needs a model with the log link; give the exposure to fit too.")
        return {} if exposure is None else row_fields({"exposure": exposure}, count)

    def _uncrossed(self, predictions: Floats) -> Floats:
        return uncrossed(predictions, self.loss.several_levels) if predictions.ndim == 2 else predictions


def shared_fields(data: Prepared, training: Training) -> dict[str, Any]:
    """The fields of `FittedModel`, for a subclass's constructor."""
    settings, found, several = training.settings, training.estimates, training.several_levels
    worst = max((estimate.solution for estimate in found), key=lambda end: (not end.converged, end.gap))
    # The effects of coded levels are an offset too, but no exposure.
    exposed = (data if training.coded else training).rows.sample(1).offset is not None
    return {
        "loss": settings.loss if several else found[0].problem.loss,
        "alpha": np.array([estimate.alpha for estimate in found]) if several else float(found[0].alpha),
        "link": settings.link,
        "solution": replace(worst, duals=None),
        "compared": found[0].choice.compared,
        "origin": training.origin,
        "encoding": _encoding_for_new_rows(data, training),
        "exposure": "" if exposed else None,
        "training": training,
        "cells_at": data.cells_at,
    }


def _encoding_for_new_rows(data: Prepared, training: Training) -> Encoding | None:
    """Cells like those that were set aside count as missing, and a monotone column stays so when filled."""
    encoding, settings = data.encoding, training.settings
    if encoding and settings.reject:
        encoding = encoding.limited(*training.tuned.trusted[:, settings.intercepts :] + training.origin.x)
    if encoding and (signed := signed_cells(data, settings.monotonic)):
        encoding = encoding.monotone_along([at for at, _ in signed])
    return encoding
