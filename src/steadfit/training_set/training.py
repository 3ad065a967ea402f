"""From a table to the arrays that are fitted, with an account of every row and column that is not."""

import re
from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.circumstances import FIELDS
from steadfit.data.kinds import is_missing
from steadfit.settings import DomainError
from steadfit.tables.meanings import STRAY_SHARE
from steadfit.tables.spellings import unify_spellings
from steadfit.tables.table import Table, line_ranges
from steadfit.terms.encoding import Encoding
from steadfit.training_set.roles import OPTIONS, Roles

_TOTAL = re.compile(r"(grand |sub)?totals?|totale?|sum|summe|gesamt|mean", re.I)


@dataclass(frozen=True)
class TrainingData:
    table: Table
    """The usable rows."""
    encoding: Encoding
    target: Floats
    weights: Floats | None
    skipped: dict[int, str]
    """Why each other line was not used."""


def training_data(table: Table, roles: Roles) -> TrainingData:
    if not len(table):
        raise ValueError("The file has no rows of data.")
    table = without_totals(table)
    _check_target(table, roles)
    gaps = {name: is_missing(column) for name, column in table.columns.items()}
    left_out, named = {}, roles.formula.named if roles.formula else ()
    for name in roles.predictors:
        # Where rows with gaps are skipped, such a column would cost most of them.
        if (share := gaps[name].mean()) > 0.5 and not (roles.fill or roles.chosen or name in named):
            left_out[name] = "empty" if share == 1 else f"empty in {share:.0%} of rows"
        elif table.columns[name].dtype == object:
            unify_spellings(table, name)
    candidates = [name for name in roles.predictors if name not in left_out]
    if not candidates:
        raise ValueError("No column is left to predict from: all are mostly empty.")

    # An identifier's gaps must cost no rows, and levels are counted on the rows that remain: so learn twice.
    usable = ~np.any([gaps[name] for name in roles.outcome], axis=0)
    first = _learn(
        _rows(table, usable), roles, candidates, roles.predictors if roles.chosen else roles.categorical
    )
    needed = roles.needed(first)
    complete = ~np.any([gaps[name] for name in needed], axis=0)
    skipped = reasons_for_gaps(table, needed, ~complete)
    if not complete.any():
        line, reason = next(iter(skipped.items()))
        raise ValueError(
            f"No row is complete; on line {line}, {reason}. Use --ignore on the emptiest columns."
        )
    table = _rows(table, complete)
    same_rows = complete.sum() == usable.sum()
    again = [name for name in candidates if name in named or name not in first.left_out]
    encoding = first if same_rows else _learn(table, roles, again, tuple(again))
    encoding = replace(encoding, left_out=left_out | first.left_out | encoding.left_out, given=())
    table = replace(table, notes=[*table.notes, *stray_notes(table, encoding.inputs)])
    weights = table.columns[roles.weights] if roles.weights else None
    return TrainingData(table, encoding, table.columns[roles.target], weights, skipped)


def circumstances_of(table: Table, roles: Roles) -> dict[str, np.ndarray]:
    """The checked columns for the arguments `exposure`, `groups` and `time`."""
    for argument, name in roles.circumstances.items():
        try:
            FIELDS[argument][1](table.columns[name])
        except DomainError as error:
            complaint = error.args[0].removeprefix(argument).rstrip(",")
            raise ValueError(
                f"Line {table.lines[error.args[1]]}: {OPTIONS[argument]} {name!r}{complaint}."
            ) from None
    return {argument: table.columns[name] for argument, name in roles.circumstances.items()}


def stray_notes(table: Table, names: list[str]) -> list[str]:
    """A sentence on the unreadable cells in rows that are used, if there are any."""
    lines, wanted = set(table.lines.tolist()) if table.faults else set(), set(names)
    strays = [fault for fault in table.faults if fault.column in wanted and fault.line in lines]
    if not strays:
        return []
    others = sorted({fault.line for fault in strays[1:]})
    more = f"; so do unreadable cells on {line_ranges(others)}" if others else ""
    return [f"Line {strays[0].line}: {strays[0].problem}, and counts as missing{more}."]


def reasons_for_gaps(table: Table, names: list[str], rows: Mask) -> dict[int, str]:
    """For each of these rows, by line, what is wrong with its cells in the named columns."""
    reasons = dict.fromkeys(table.lines[rows].tolist(), "")
    for name in reversed(names):
        reasons.update(
            dict.fromkeys(
                table.lines[rows & is_missing(table.columns[name])].tolist(), f"{name!r} is missing"
            )
        )
    wanted = {None, *names}
    reasons.update({f.line: f.problem for f in table.faults if f.line in reasons and f.column in wanted})
    return reasons


def _rows(table: Table, rows: Mask) -> Table:
    return table if rows.all() else table.take(rows)


def _learn(table: Table, roles: Roles, names: list[str], keep: tuple[str, ...]) -> Encoding:
    weights = table.columns[roles.weights] if roles.weights else None
    return Encoding.learn(
        {name: table.columns[name] for name in names},
        table.columns[roles.target],
        weights,
        keep,
        roles.formula,
    )


def _check_target(table: Table, roles: Roles) -> None:
    for name, option in ((roles.target, "--target"), (roles.weights, "--weights")):
        if name is None:
            continue
        strays = [fault for fault in table.faults if fault.column == name]
        present = np.count_nonzero(~np.isnan(table.columns[name]))
        if not present or len(strays) > max(3, STRAY_SHARE * present) or len(strays) >= present:
            cause = f"on line {strays[0].line}, {strays[0].problem}" if strays else f"{name!r} is empty"
            more = f" (and {len(strays) - 1:,} more like it)" if strays[1:] else ""
            raise ValueError(
                f"The {option[2:]} must be numbers, but {cause}{more}. Choose another column with {option}"
                + (", or name a word that means no value with --missing." if strays and present else ".")
            )
    refuse_negative_weights(table, roles)
    if roles.weights and not (table.columns[roles.weights][~np.isnan(table.columns[roles.target])] > 0).any():
        raise ValueError(f"Every weight in column {roles.weights!r} is zero.")


def refuse_negative_weights(table: Table, roles: Roles) -> None:
    if roles.weights and (negative := table.columns[roles.weights] < 0).any():
        line = table.lines[negative][0]
        raise ValueError(f"Line {line}: the weight in column {roles.weights!r} is negative.")


def without_totals(table: Table) -> Table:
    """Drop a last row that says Total, or whose numbers are the sums of those above."""
    if len(table) < 5:
        return table
    labelled = any(
        column.dtype == object and _TOTAL.fullmatch(column[-1] or "") and column[-1] not in column[:-1]
        for column in table.columns.values()
    )
    numbers = [c for c in table.columns.values() if c.dtype.kind == "f" and not np.isnan(c[-1])]
    summed = any(column[-1] != 0 for column in numbers) and all(
        np.isclose(column[-1], np.nansum(column[:-1]), rtol=1e-4, atol=0) for column in numbers
    )
    if not (labelled or summed):
        return table
    note = f"Not read, being a row of totals: line {table.lines[-1]}."
    return replace(table.take(slice(-1)), notes=[*table.notes, note])
