"""The gross errors, worst first: what was expected, which cell may be wrong, and what they have in common."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.inference.columns import MOST_CELLS, Profile, excess
from steadfit.terms.codes import FEWEST_ROWS, codes_among
from steadfit.tuning.rule import Rule

MOST_LISTED = 10_000
# How far beyond the sound rows' range a cell must lie, as a share of that range, to be blamed.
FAR = 0.25
TRIED_VALUES = 41
MOST_CODES = 20


@dataclass(frozen=True)
class Suspect:
    row: int
    """Among the caller's rows, counting from 0."""
    observed: float
    expected: float
    size: float
    """Observed less expected, in scales of the noise."""
    column: int | None = None
    """The predictor that is likely to be wrong; None if the target is."""
    cell: float | None = None
    plausible: float | None = None
    """A value of that predictor which would explain the target."""


@dataclass(frozen=True)
class Resemblance:
    """Signs that the suspects are a real subgroup rather than scattered mistakes."""

    count: int
    offset: float | None
    """They all miss by about this much."""
    column: int | None = None
    """They all lie in a narrow and unusual stretch of this column, from `low` to `high`."""
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Suspects:
    count: int
    listed: tuple[Suspect, ...]
    """Worst first, but those whose target is a code come last."""
    resemblance: Resemblance | None
    codes: dict[float, int] = field(default_factory=dict)
    """Repeated targets that stand for "no value", and how many suspects have each."""
    share_of_total: float = 0.0
    """The other suspects' part of Σ weight·|y|. Codes count on neither side."""
    kept_codes: dict[float, int] = field(default_factory=dict)
    """The same for rows that are no suspects, because their predictors foretell the code."""


class Examined(NamedTuple):
    """What one block of rows shows."""

    length: int
    table: Floats
    """For each of its worst suspects: row, observed, expected, and the blamed column, cell and value."""
    group: Profile
    """Of the suspects that may have something in common."""
    repeats: Floats
    """For each of the suspects' commonest targets: the value, its count and its weight."""
    totals: tuple[float, float]
    """Σ weight·|y| of all rows, and of the suspects."""
    kept: Indices
    """How many sound rows have each of `Inquiry.plain_codes`."""


@dataclass(frozen=True)
class Inquiry:
    """Examines blocks of centred rows, wherever they are stored, and puts the findings together."""

    expect: Callable[[Rows], Floats]
    sound: Profile
    count: int
    """Of the rows with weight."""
    scale: float
    rule: Rule
    origin: float
    """What was subtracted from y."""
    targets: Floats
    """A sample of all rows' centred y."""

    @cached_property
    def plain_codes(self) -> Floats:
        """The targets that are written as codes are, such as −999, whatever the fit makes of them."""
        return np.array(codes_among(self.targets + self.origin, any_code=False))

    def examine(self, rows: Rows, sound: Mask) -> Examined:
        places = np.flatnonzero(~sound & (rows.weights > 0))
        suspects = rows.take(places)
        expected = self.expect(suspects) if len(places) else np.zeros(0)
        values, which, counts = np.unique(suspects.y, return_inverse=True, return_counts=True)
        # So many equal targets would leave no room for the others.
        worst = _worst(suspects.y - expected, counts[which] > MOST_LISTED // MOST_CODES)
        blame = self._blame(suspects.take(worst), expected[worst])
        table = np.vstack([places[worst], suspects.y[worst], expected[worst], blame])
        repeats = np.vstack([values, counts, np.bincount(which, suspects.weights)])
        amounts = rows.weights * np.abs(rows.y + self.origin)
        return Examined(
            len(rows.y),
            table,
            Profile.of(suspects, self._grouped(suspects)),
            repeats[:, np.argsort(-counts)[:MOST_CODES]],
            (float(amounts.sum()), float(amounts[places].sum())),
            (rows.y + self.origin == self.plain_codes[:, None]) @ (1 * (sound & (rows.weights > 0))),
        )

    def _grouped(self, suspects: Rows) -> Mask:
        """Those in the groups that tuning set aside as such, if there are any; otherwise all but codes."""
        rule, uncoded = self.rule, ~np.isin(suspects.y, self.rule.fill_values)
        if not (rule.groups and uncoded.any()):
            return uncoded
        table = rule.cells.table(suspects.design)
        return uncoded & np.logical_or.reduce([region.holds(table) for region in rule.groups])

    def _blame(self, rows: Rows, expected: Floats) -> Floats:
        """Column, cell and plausible value, or NaN, for each row."""
        blame = np.full((3, len(rows.y)), np.nan)
        low, high = self.sound.low, self.sound.high
        margin = np.where(high > low, FAR * (high - low), np.inf)
        far = np.flatnonzero(rows.design.outside(low - margin, high + margin))[: MOST_CELLS // len(low) + 1]
        if not len(far):
            return blame
        mended, y, each = np.array(rows.design.take(far).to_array().T), rows.y[far], np.arange(len(far))
        column = (excess(mended, low, high) * (high > low)[:, None]).argmax(axis=0)
        cells = mended[column, each]
        tried = np.linspace(low[column], high[column], TRIED_VALUES)
        outcomes = np.empty_like(tried)
        for at, values in enumerate(tried):
            mended[column, each] = values
            outcomes[at] = self.expect(rows.take(far).with_design(DenseDesign(mended)))
        misses = np.abs(outcomes - y)
        telling = np.ptp(outcomes, axis=0) > 2 * self.scale
        plausible = np.where(telling, tried[misses.argmin(axis=0), each], self.sound.means[column])
        explained = misses.min(axis=0) <= np.maximum(4 * self.scale, np.abs(y - expected[far]) / 3)
        blame[:, far[explained]] = np.array([column, cells, plausible])[:, explained]
        return blame

    def conclude(self, blocks: Iterable[Examined], x: Floats) -> Suspects:
        """`x` is the origin of the columns, which puts the findings back in the caller's units."""
        lengths, tables, groups, repeats, totals, kept = zip(*blocks, strict=True)
        table, group, y = np.hstack(tables), Profile.joined(groups), self.origin
        table[0] += np.repeat(np.cumsum([0, *lengths[:-1]]), [each.shape[1] for each in tables])
        values, counts, weights = np.hstack(repeats)
        codes = self._codes(values, counts)
        coded = np.isin(table[1], list(codes))
        worst = _worst(table[1] - table[2], coded)
        free, listed = len(group.low) - len(x), []
        for row, observed, expected, column, cell, plausible in table.T[worst].tolist():
            at = None if np.isnan(column) or observed in codes else int(column) - free
            blamed = () if at is None else (at, cell + float(x[at]), plausible + float(x[at]))
            size = (observed - expected) / self.scale
            listed.append(Suspect(int(row), observed + y, expected + y, size, *blamed))
        in_codes = float((weights * np.abs(values + y)) @ np.isin(values, list(codes)))
        whole, part = np.sum(totals, axis=0) - in_codes
        return Suspects(
            self.count - self.sound.rows,
            tuple(listed),
            self._resemblance(table[1, ~coded], table[2, ~coded], group, x),
            {value + y: count for value, count in codes.items()},
            float(np.clip(part / whole, 0.0, 1.0)) if whole > 0 and not coded.all() else 0.0,
            {
                code: n
                for code, n in zip(self.plain_codes.tolist(), np.sum(kept, axis=0).tolist(), strict=True)
                if n
            },
        )

    def _codes(self, values: Floats, counts: Floats) -> dict[float, int]:
        """Tuning's sample may have been too small to show a rare code, so each repeated value is tried."""
        seen: Counter[float] = Counter()
        for value, count in zip(values.tolist(), counts.tolist(), strict=True):
            seen[value] += int(count)
        repeated = {value: count for value, count in seen.most_common(MOST_CODES) if count >= FEWEST_ROWS}
        if not repeated:
            return {}
        found = codes_among(np.append(self.targets, np.repeat(list(repeated), FEWEST_ROWS)) + self.origin)
        return {v: n for v, n in repeated.items() if v + self.origin in found or v in self.rule.fill_values}

    def _resemblance(self, y: Floats, expected: Floats, group: Profile, x: Floats) -> Resemblance | None:
        sound, known = self.sound, bool(self.rule.groups)
        filled = (group.low == group.high) & ((group.low < sound.low) | (group.high > sound.high))
        # One odd value throughout is a code for "missing", not a subgroup.
        if min(group.rows, len(y)) < 4 - known or not np.ptp(y) or (filled & (sound.low < sound.high)).any():
            return None
        low, middle, high = np.quantile(y - expected, (0.1, 0.5, 0.9))
        alike = low * high > 0 and high - low < min(4 * self.scale, abs(middle) / 2)
        offset = float(middle) if alike else None

        apart = np.abs(group.means - sound.means)
        narrow = known | (group.deviations <= np.maximum(sound.deviations / 2, apart / 8))
        narrow &= (
            (group.low > sound.low) | (group.high < sound.high) | (group.high - group.low != 1)
        )  # Both 0 and 1.
        distance = narrow * apart / np.where(sound.deviations > 0, sound.deviations, np.inf)
        column = int(distance.argmax())
        clear = distance[column] >= 0.7 and distance[column] ** 2 * group.rows >= 2 * np.log(len(x)) + 8
        if not (clear or (known and distance[column])):
            return Resemblance(group.rows, offset) if alike else None
        at = column - (len(distance) - len(x))
        return Resemblance(
            group.rows, offset, at, float(group.low[column] + x[at]), float(group.high[column] + x[at])
        )


def _worst(misses: Floats, last: Mask) -> Indices:
    return np.lexsort((-np.abs(misses), last))[:MOST_LISTED]
