"""The gross errors, worst first: what was expected, which cell may be wrong, and what they have in common."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows
from steadfit.inference.columns import MOST_CELLS, Profile, excess

MOST_LISTED = 10_000
# How far beyond the sound rows' range a cell must lie, as a share of that range, to be blamed.
FAR = 0.25
TRIED_VALUES = 41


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
    resemblance: Resemblance | None


@dataclass(frozen=True)
class Inquiry:
    """Examines blocks of centred rows, wherever they are stored, and puts the findings together."""

    expect: Callable[[Rows], Floats]
    sound: Profile
    scale: float

    def examine(self, rows: Rows, sound: Mask) -> tuple[int, Floats, Profile]:
        """The block's length, a column of numbers for each of its worst suspects, and their profile."""
        places = np.flatnonzero(~sound & (rows.weights > 0))
        suspects = rows.take(places)
        expected = self.expect(suspects) if len(places) else np.zeros(0)
        worst = np.argsort(-np.abs(suspects.y - expected), kind="stable")[:MOST_LISTED]
        blame = self._blame(suspects.take(worst), expected[worst])
        table = np.vstack([places[worst], suspects.y[worst], expected[worst], blame])
        return len(rows.y), table, Profile.of(suspects, np.ones(len(places), dtype=bool))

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
            outcomes[at] = self.expect(Rows(DenseDesign(mended), y, np.ones(len(y))))
        misses = np.abs(outcomes - y)
        telling = np.ptp(outcomes, axis=0) > 2 * self.scale
        plausible = np.where(telling, tried[misses.argmin(axis=0), each], self.sound.means[column])
        explained = misses.min(axis=0) <= np.maximum(4 * self.scale, np.abs(y - expected[far]) / 3)
        blame[:, far[explained]] = np.array([column, cells, plausible])[:, explained]
        return blame

    def conclude(self, blocks: Iterable[tuple[int, Floats, Profile]], x: Floats, y: float) -> Suspects:
        """`x` and `y` are the origin, which puts the findings back in the caller's units."""
        first, tables, profiles = 0, [], []
        for length, table, profile in blocks:
            tables.append(table + first * (np.arange(len(table)) == 0)[:, None])
            profiles.append(profile)
            first += length
        table, group = np.hstack(tables), Profile.joined(profiles)
        table = table[:, np.argsort(-np.abs(table[1] - table[2]), kind="stable")[:MOST_LISTED]]
        free, listed = len(group.low) - len(x), []
        for row, observed, expected, column, cell, plausible in table.T.tolist():
            at = None if np.isnan(column) else int(column) - free
            blamed = () if at is None else (at, cell + float(x[at]), plausible + float(x[at]))
            size = (observed - expected) / self.scale
            listed.append(Suspect(int(row), observed + y, expected + y, size, *blamed))
        return Suspects(group.rows, tuple(listed), self._resemblance(table[1], table[2], group, x))

    def _resemblance(self, y: Floats, expected: Floats, group: Profile, x: Floats) -> Resemblance | None:
        sound = self.sound
        filled = (group.low == group.high) & ((group.low < sound.low) | (group.high > sound.high))
        # One odd value throughout is a code for "missing", not a subgroup.
        if group.rows < 4 or not np.ptp(y) or (filled & (sound.low < sound.high)).any():
            return None
        low, middle, high = np.quantile(y - expected, (0.1, 0.5, 0.9))
        alike = low * high > 0 and high - low < min(4 * self.scale, abs(middle) / 2)
        offset = float(middle) if alike else None

        apart = np.abs(group.means - sound.means)
        narrow = group.deviations <= np.maximum(sound.deviations / 2, apart / 8)
        distance = narrow * apart / np.where(sound.deviations > 0, sound.deviations, np.inf)
        column = int(distance.argmax())
        if distance[column] < 0.7 or distance[column] ** 2 * group.rows < 2 * np.log(len(x)) + 8:
            return Resemblance(group.rows, offset) if alike else None
        at = column - (len(distance) - len(x))
        return Resemblance(
            group.rows, offset, at, float(group.low[column] + x[at]), float(group.high[column] + x[at])
        )
