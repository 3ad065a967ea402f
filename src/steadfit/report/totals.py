"""Actual against expected: the totals of a table's targets and of their predictions."""

from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices
from steadfit.data.kinds import factorised
from steadfit.inference.results import Unavailable
from steadfit.model.fitted import FittedModel
from steadfit.model.totals import total_interval, total_sums
from steadfit.report.predictions import Predictor
from steadfit.report.words import Section, digits_for, number
from steadfit.tables.table import Table
from steadfit.terms.columns import MISSING

MOST_SHOWN = 60
Totals = dict[str | None, Floats]
"""By label, with None for all rows: the sums of 1, y and the prediction, and then `total_sums`."""


def totals_of(predictor: Predictor, table: Table, y: Floats, fitted: Floats, by: str | None) -> Totals:
    """Every row has a target and a prediction."""
    found: Totals = {}
    groupings: list[tuple[list, Indices]] = [([None], np.zeros(len(y), np.intp))] * bool(len(y))
    if by is not None and len(y):
        cells = table.columns[by]
        labels, places = factorised(
            cells.astype("datetime64[M]").astype(str) if cells.dtype.kind == "M" else cells
        )
        groupings.append(([MISSING if label in (None, "NaT") else label for label in labels], places))
    for labels, places in groupings:
        sums: list[np.ndarray] = [np.bincount(places, each) for each in (None, y, fitted)]
        if not _lacking(predictor.model):
            sums.append(total_sums(predictor.model, *predictor.inputs(table), places))
        found |= dict(zip(labels, np.column_stack(sums), strict=True))
    return found


def total_records(totals: Totals, model: FittedModel, level: float) -> list[dict[str, Any]]:
    """That of all rows comes first."""
    sums, found = np.array(list(totals.values())), []
    ends = np.full((len(sums), 2), np.nan) if _lacking(model) else total_interval(model, sums[:, 3:], level)
    for label, (rows, actual, expected), (low, high) in zip(
        totals, sums[:, :3].tolist(), ends.tolist(), strict=True
    ):
        own = {"rows": int(rows), "actual": actual, "expected": expected, "low": low, "high": high}
        own |= {"difference": actual - expected, "ratio": actual / expected if expected > 0 else np.nan}
        found.append(own if label is None else {"label": label} | own)
    return found


def totals_section(found: dict[str, Any], model: FittedModel, by: str | None) -> Section:
    bounds = f"{100 * found['interval']:g}% from", "to"
    table = [[by or "", "rows", "actual", "expected", *bounds, "difference", "ratio", ""]]
    for row in [*found["by"][:MOST_SHOWN], found["total"]]:
        digits = digits_for(row["expected"], row["high"] - row["low"])
        sizes = [number(row[key], digits) for key in ("actual", "expected", "low", "high")]
        side = "above" if row["actual"] > row["high"] else "below" if row["actual"] < row["low"] else ""
        ratio = f"{row['ratio']:.3f}" if row["ratio"] >= 0 else "–"
        table.append(
            [
                row.get("label", "all rows"),
                f"{row['rows']:,}",
                *sizes,
                number(row["difference"] * (abs(row["difference"]) > 1e-9 * abs(row["actual"]))),
                ratio,
                side,
            ]
        )
    after = [f"{more:,} more are in --json."] if (more := len(found["by"]) - MOST_SHOWN) > 0 else []
    if lacking := _lacking(model):
        after.append(f"There is no interval. {lacking.reason}")
    elif getattr(model.total_noise, "design_effect", 1.0) > 1.2:
        after.append("Intervals allow for noise that rows share, as they did in the fit.")
    if found["suspect_count"]:
        after.append("The actual totals include the suspects, for which the intervals do not allow.")
    return Section("Actual against expected", [], table, (0, 8), after)


def _lacking(model: FittedModel) -> Unavailable | None:
    needed = model.findings.band, model.total_noise
    return next((each for each in needed if isinstance(each, Unavailable)), None)
