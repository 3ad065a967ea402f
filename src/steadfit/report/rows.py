"""A verdict for every row: what was expected, and whether and why the row is in doubt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.inference.suspects import Suspect
from steadfit.model.fitted import FittedModel
from steadfit.report.printable import inert
from steadfit.report.spreadsheet import csv_header, csv_rows, rounded
from steadfit.report.suspects import fate
from steadfit.report.words import blamed_cell, number
from steadfit.tables.table import Table

OURS = ("observed", "expected", "status", "reason")


@dataclass(frozen=True)
class Verdicts:
    model: FittedModel
    target: str

    def of(self, first: int, results: Floats) -> dict[str, np.ndarray]:
        """For consecutive rows from this one, given their columns of `FittedModel.row_results`."""
        observed, expected, sound, weighted = results.T
        status, reason = np.full(len(results), "ok", object), np.full(len(results), "", object)
        status[weighted == 0], reason[weighted == 0] = "skipped", "its weight is 0"
        for at in np.flatnonzero((sound == 0) & (weighted > 0)).tolist():
            if first + at not in self._excused:
                suspect = self._listed.get(first + at)
                expected[at] = suspect.expected if suspect else expected[at]
                status[at], reason[at] = "suspect", self._reason(observed[at], expected[at], suspect)
        return dict(zip(OURS, (observed, expected, status, reason), strict=True))

    def csv(
        self,
        table: Table,
        file: str | None,
        lines: Indices,
        found: Mapping[str, np.ndarray],
        skipped: Mapping[int, str],
    ) -> str:
        """A table that was read as text. The verdicts are for these of its lines; the others were skipped."""
        fitted: Mask = np.isin(table.lines, lines)
        expected, status, reason = (np.full(len(table), text, object) for text in ("", "skipped", ""))
        expected[fitted], status[fitted] = rounded(found["expected"], self.model.scale), found["status"]
        reason[fitted] = found["reason"]
        others = table.lines[~fitted].tolist()
        reason[~fitted] = [skipped.get(line, "not a complete row of data") for line in others]
        return csv_rows(table, file, table.columns, [expected, status, map(inert, reason)])

    def _reason(self, observed: float, expected: float, suspect: Suspect | None) -> str:
        model = self.model
        if (suspect.observed if suspect else observed) in model.suspects.codes:
            text = f"{self.target} = {number(observed, 7)} looks like a code for no value"
        elif suspect and (cell := blamed_cell(model, suspect)):
            text = f"check {cell}"
        else:
            side = "above" if observed > expected else "below"
            text = f"{self.target} is {number(abs(observed - expected), 3)} {side} the expected value"
        return f"{text}; {fate(model)}"

    @cached_property
    def _listed(self) -> dict[int, Suspect]:
        return {suspect.row: suspect for suspect in self.model.suspects.listed}

    @cached_property
    def _excused(self) -> set[int]:
        return set(self.model.excused_rows)


def header(names: Sequence[str], several_files: bool) -> str:
    return csv_header(several_files, names, OURS[1:])
