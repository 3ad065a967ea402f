"""How a saved model fares on a table whose targets are known."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.inference.quality import Quality
from steadfit.inference.results import Unavailable
from steadfit.inference.suspects import MOST_LISTED
from steadfit.model.fitted import FittedModel
from steadfit.report.account import Place
from steadfit.report.predictions import Predictor
from steadfit.report.quality import r2_text
from steadfit.report.totals import Totals, total_records, totals_of
from steadfit.report.words import Section, counted, digits_for, number, on_law_scale
from steadfit.tables.table import Kinds, Table

# A row looks wrong if it lies half as far again from the fit as this band's end: 4.9 σ of Gaussian noise.
FAR_LEVEL = 0.999


@dataclass(frozen=True)
class ScoredRows:
    """Adding joins them."""

    sums: Floats
    """Of 1, e², |e|, y, y² and being inside the band: a row for all scored rows, and one for the sound."""
    suspects: list[dict[str, Any]]
    skipped: int
    doubts: Counter[str]
    totals: Totals

    def __add__(self, other: "ScoredRows") -> "ScoredRows":
        worst = self.suspects + other.suspects
        worst.sort(key=lambda row: -abs(row["observed"] - row["expected"]))
        skipped, doubts = self.skipped + other.skipped, self.doubts + other.doubts
        totals = self.totals | {key: sums + self.totals.get(key, 0.0) for key, sums in other.totals.items()}
        return ScoredRows(self.sums + other.sums, worst[:MOST_LISTED], skipped, doubts, totals)


NO_SCORES = ScoredRows(np.zeros((2, 6)), [], 0, Counter(), {})


@dataclass(frozen=True)
class Scorer:
    predictor: Predictor
    target: str
    by: str | None = None

    @property
    def kinds(self) -> Kinds:
        labels: Kinds = {self.by: "category"} if self.by else {}
        return {**labels, **self.predictor.kinds, self.target: "number"}

    def __call__(self, table: Table, file: str | None = None) -> ScoredRows:
        return sum((self._scores(part, file) for part in self.predictor.parts(table)), NO_SCORES)

    def _scores(self, table: Table, file: str | None) -> ScoredRows:
        model, doubts = self.predictor.model, Counter[str]()
        banded = not isinstance(model.findings.band, Unavailable)
        levels = [self.predictor.interval or 0.9, FAR_LEVEL] if banded else []
        values, notes = self.predictor.evaluated(table, levels, doubts)
        rows = np.flatnonzero(~np.isnan(table.columns[self.target] + values[:, 0]))
        y, values = table.columns[self.target][rows], values[rows]
        fitted = values[:, model.central_level]
        low, high, lowest, highest = values[:, -4:].T if banded else np.full((4, len(y)), np.nan)
        slack = model.scale + 1e-6 * np.abs(fitted)
        wrong = y < lowest - np.maximum((fitted - lowest) / 2, slack)
        wrong |= y > highest + np.maximum((highest - fitted) / 2, slack)
        errors, centred = y - fitted, y - model.origin.y
        terms = np.array([y == y, errors**2, np.abs(errors), centred, centred**2, (low <= y) & (y <= high)])
        suspects = [
            Place(int(table.lines[rows[at]]), file).record
            | {"observed": float(y[at]), "expected": float(fitted[at]), "note": "; ".join(notes[rows[at]])}
            for at in np.flatnonzero(wrong).tolist()
        ]
        doubts["censored"] += sum(bool(fault.limit) for fault in table.faults if fault.column == self.target)
        sums = np.array([terms.sum(axis=1), terms[:, ~wrong].sum(axis=1)])
        totals = totals_of(self.predictor, table.take(rows), y, fitted, self.by)
        return ScoredRows(sums, suspects, len(table) - len(rows), doubts, totals)


def score_record(scores: ScoredRows, model: FittedModel, level: float) -> dict[str, Any]:
    """What `steadfit score --json` prints."""
    banded, in_units_of_y = not isinstance(model.findings.band, Unavailable), not on_law_scale(model, "")

    def figures(sums: Floats) -> dict[str, Any]:
        _, squares, sizes, mean, mean_square, inside = (sums / (sums[0] or np.nan)).tolist()
        variance = mean_square - mean**2
        r2 = 1 - squares / variance if variance > 1e-12 * mean_square else None
        found = {"rmse": squares**0.5, "mae": sizes, "r2": r2, "inside_band": inside if banded else None}
        return {"rows": int(sums[0])} | (found if sums[0] else dict.fromkeys(found))

    total, *by = total_records(scores.totals, model, level)
    return figures(scores.sums[0]) | {
        "total": total,
        "by": by,
        "interval": level,
        "sound": figures(scores.sums[1]),
        "rmse_at_fit": model.quality.rmse if isinstance(model.quality, Quality) and in_units_of_y else None,
        "suspect_count": int(scores.sums[0, 0] - scores.sums[1, 0]),
        "suspects": scores.suspects,
        "skipped_count": scores.skipped,
        "doubts": dict(+scores.doubts),
    }


def score_sections(found: dict[str, Any], model: FittedModel) -> list[Section]:
    table = [["", "rows", "RMSE", "MAE", "R²", f"inside the {100 * found['interval']:g}% band"]]
    count = found["suspect_count"]
    parts = {"all rows": found} | ({"without suspects": found["sound"]} if 0 < count < found["rows"] else {})
    for name, each in parts.items():
        r2, inside = each["r2"], each["inside_band"]
        cells = ["–" if r2 is None else r2_text(r2), "–" if inside is None else f"{inside:.1%}"]
        table.append([name, f"{each['rows']:,}", number(each["rmse"], 3), number(each["mae"], 3), *cells])
    quality = Section("Quality", [], table)
    if (rmse := found["rmse_at_fit"]) is not None:
        quality.after.append(f"On the fit's own left-out sound rows, the RMSE was {number(rmse, 3)}.")
    if skipped := found["skipped_count"]:
        quality.after.append(f"Not scored: {counted(skipped, 'row')} with no target or no prediction.")
    if isinstance(model.findings.band, Unavailable):
        return [quality, Section("Suspects", [model.findings.band.reason])]
    if not count:
        return [quality, Section("Suspects", ["None: every row is within the reach of the noise."])]
    table = [["line", "observed", "expected", "note"]]
    for row in found["suspects"][:10]:
        place = Place(row["line"], row.get("file"))
        expected = number(row["expected"], digits_for(row["expected"], model.scale))
        table.append([str(place), number(row["observed"], 7), expected, row["note"]])
    text = f"Far outside the model's band: {count:,} of {counted(found['rows'], 'row')}."
    more = [f"{count - 10:,} more are in --json."] if count > 10 else []
    return [quality, Section("Suspects", [text], table, (3,), more)]
