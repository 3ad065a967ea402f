"""From a table to the rows that are fitted, with an account of every row and column that is not."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from steadfit.arrays import Indices, Mask
from steadfit.data.circumstances import FIELDS, Target
from steadfit.data.kinds import is_missing
from steadfit.fitting.inputs import Labelled
from steadfit.settings import DomainError
from steadfit.tables.formats import STRAY_SHARE
from steadfit.tables.pieces import TableFiles
from steadfit.tables.spellings import unify_spellings
from steadfit.tables.table import Table, line_ranges
from steadfit.terms.encoding import Encoding
from steadfit.training_set.censoring import censored, with_limits
from steadfit.training_set.roles import OPTIONS, Roles

MOST_LISTED = 1_000
"""Of the rows that a streamed fit skips."""
NOT_STREAMED = (
    "A censored target needs its rows in memory, but this table is read in pieces. Fit a part of it."
)


@dataclass(frozen=True)
class RowAccount:
    """What became of the rows of one piece."""

    label: str | None
    used: int
    jumps: Indices
    """The used rows whose line does not follow that of the row before."""
    jump_lines: Indices
    skipped: dict[int, str]
    """Lines that were not used, with the reason."""
    skipped_count: int
    notes: list[str]

    def lines_of(self, rows: Any) -> Any:
        jump = self.jumps.searchsorted(rows, "right") - 1
        return self.jump_lines[jump] + rows - self.jumps[jump]


class TrainingSet(NamedTuple):
    """The arguments of a model's `fit`, and an account of each piece."""

    X: Any
    y: Any
    weights: Any
    accounts: list[RowAccount]


def held_in_memory(files: TableFiles, roles: Roles, read_again: bool = False) -> TrainingSet:
    with files.pieces(roles.names, roles.kinds, drop_totals=True)[0].table() as table:
        if not read_again:
            files.release()
    table, written = with_limits(table, roles.target)
    table, encoding, account = learn_encoding(table, roles)
    y = target_of(table, roles, written)
    return TrainingSet(Labelled(table.columns, encoding), y, roles.weights_in(table), [account])


def target_of(table: Table, roles: Roles, written: dict[int, int]) -> Target:
    """`written` is from `with_limits`."""
    circumstances, (values, sides) = circumstances_of(table, roles), censored(table, roles, written)
    return Target(values, circumstances | ({} if sides is None else {"censored": sides}))


def learn_encoding(table: Table, roles: Roles) -> tuple[Table, Encoding, RowAccount]:
    """The usable rows, what their columns mean, and the account of the others."""
    if not len(table):
        raise ValueError("The file has no rows of data.")
    refuse_limits(table, roles)
    _check_outcome(table, roles)
    left_out = {}
    for name in roles.predictors:
        # Where rows with gaps are skipped, such a column would cost most of them.
        if (
            not (roles.fill or roles.is_named(name))
            and (share := is_missing(table.columns[name]).mean()) > 0.5
        ):
            left_out[name] = "empty" if share == 1 else f"empty in {share:.0%} of rows"
        elif table.columns[name].dtype == object:
            unify_spellings(table, name)
    candidates = [name for name in roles.predictors if name not in left_out]
    if not candidates:
        raise ValueError("No column is left to predict from: all are mostly empty.")

    def learnt(rows: Table, names: list[str], keep: tuple[str, ...]) -> Encoding:
        columns = {name: rows.columns[name] for name in names}
        found = Encoding.learn(
            columns, rows.columns[roles.target], roles.weights_in(rows), keep, roles.formula
        )
        return roles.narrowed(found) if roles.narrowed else found

    # An identifier's gaps must cost no rows, and levels are counted on the rows that remain: so learn twice.
    observed = ~gaps_in(table, roles.outcome)
    keep = roles.predictors if roles.chosen else roles.categorical
    encoding = learnt(table.where(observed), candidates, keep)
    table, account = usable_rows(table, roles, encoding)
    if not len(table):
        line, reason = next(iter(account.skipped.items()))
        raise ValueError(
            f"No row is complete; on line {line}, {reason}. Use --ignore on the emptiest columns."
        )
    left_out |= encoding.left_out
    if len(table) < observed.sum():
        again = [name for name in candidates if name in roles.in_terms or name not in left_out]
        encoding = learnt(table, again, tuple(again))
    return table, replace(encoding, left_out=left_out | encoding.left_out, given=()), account


def usable_rows(
    table: Table, roles: Roles, encoding: Encoding, label: str | None = None, most_listed: float = np.inf
) -> tuple[Table, RowAccount]:
    needed = roles.needed(encoding)
    gaps = gaps_in(table, needed)
    skipped = reasons_for_gaps(table, needed, gaps & (gaps.cumsum() <= most_listed))
    used = table.where(~gaps)
    jumps = np.flatnonzero(np.diff(used.lines, prepend=-1) != 1)
    notes = [*table.notes, *_stray_notes(used, encoding.inputs)]
    return used, RowAccount(label, len(used), jumps, used.lines[jumps], skipped, int(gaps.sum()), notes)


def gaps_in(table: Table, names: list[str]) -> Mask:
    return np.any([is_missing(table.columns[name]) for name in names], axis=0)


def circumstances_of(table: Table, roles: Roles) -> dict[str, np.ndarray]:
    """The checked columns for the arguments `exposure`, `groups` and `time`."""
    for argument, name in roles.circumstances.items():
        try:
            FIELDS[argument][1](table.columns[name])
        except DomainError as error:
            complaint = error.args[0].removeprefix(argument.removeprefix("second_")).rstrip(",")
            raise ValueError(
                f"Line {table.lines[error.args[1]]}: {OPTIONS[argument]} {name!r}{complaint}."
            ) from None
    return {argument: table.columns[name] for argument, name in roles.circumstances.items()}


def _stray_notes(table: Table, names: list[str]) -> list[str]:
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
        lines = table.lines[rows & is_missing(table.columns[name])]
        reasons.update(dict.fromkeys(lines.tolist(), f"{name!r} is missing"))
    wanted = {None, *names}
    reasons.update({f.line: f.problem for f in table.faults if f.line in reasons and f.column in wanted})
    return reasons


def _check_outcome(table: Table, roles: Roles) -> None:
    for name, option in zip(roles.outcome, ("--target", "--weights"), strict=False):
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


def refuse_limits(table: Table, roles: Roles) -> None:
    """Those in memory have been read by now. To skip them would bias the fit."""
    for fault in table.faults:
        if fault.limit and fault.column == roles.target:
            raise ValueError(f"Line {fault.line}: {fault.problem}. {NOT_STREAMED}")


def refuse_negative_weights(table: Table, roles: Roles) -> None:
    if roles.weights and (negative := table.columns[roles.weights] < 0).any():
        line = table.lines[negative][0]
        raise ValueError(f"Line {line}: the weight in column {roles.weights!r} is negative.")
