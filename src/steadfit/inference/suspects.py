"""The gross errors, worst first: what was expected, which cell may be wrong, and what they have in common."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows, joined
from steadfit.inference.columns import MOST_CELLS, Profile, excess
from steadfit.terms.codes import FEWEST_ROWS, codes_among
from steadfit.tuning.verdict import Verdict

MOST_LISTED = 10_000
# How far beyond the sound rows' range a cell must lie, as a share of that range, to be blamed.
FAR = 0.25
TRIED_VALUES = 41
MOST_CODES = 20


@dataclass(unsafe_hash=True)  # Freezing would treble the time it takes to list 10,000.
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
    goes_with: tuple[int, int] | None = None
    """A column whose mean among the suspects differs beyond chance from the sound rows', and the sign."""


class Examined(NamedTuple):
    """What one block of rows shows."""

    length: int
    total: float
    """Σ weight·|y|."""
    kept: Indices
    """How many sound rows have each of `SuspectFinder.plain_codes`."""
    suspects_total: float = 0.0
    table: Floats = np.zeros((4, 0))
    """For each of the worst suspects: row, observed, expected, and 1 if it is in `far`."""
    repeats: Floats = np.zeros((3, 0))
    """For each of the suspects' commonest targets: the value, its count and its weight."""
    far: Rows | None = None
    """Those with a cell far from the block's sound rows. No others can be far from all sound rows."""
    group: Profile | None = None
    """Of the suspects that may have something in common."""


@dataclass(frozen=True)
class SuspectFinder:
    """Examines blocks of centred rows, wherever they are stored, and puts the findings together."""

    expect: Callable[[Rows], Floats]
    scale: float
    verdict: Verdict
    origin: float
    """What was subtracted from y."""
    targets: Floats
    """A sample of all rows' centred y."""

    @cached_property
    def plain_codes(self) -> Floats:
        """The targets that are written as codes are, such as −999, whatever the fit makes of them."""
        return np.array(codes_among(self.targets + self.origin, any_code=False))

    def examine(self, rows: Rows, sound: Mask, profile: Profile) -> Examined:
        """`profile` is that of the block's sound rows."""
        y, used = rows.y + self.origin, rows.weights > 0
        kept = np.array([np.count_nonzero((y == code) & sound & used) for code in self.plain_codes], np.intp)
        of_all = len(y), float(rows.weights @ np.abs(y)), kept
        if not len(places := np.flatnonzero(used & ~sound)):
            return Examined(*of_all)
        suspects = rows.take(places)
        expected = self.expect(suspects)
        values, which, counts = np.unique(suspects.y, return_inverse=True, return_counts=True)
        # So many equal targets would leave no room for the others.
        worst = _worst(suspects.y - expected, counts[which] > MOST_LISTED // MOST_CODES)
        margin = FAR * (profile.high - profile.low)
        far = suspects.design.outside(profile.low - margin, profile.high + margin)[worst]
        repeats = np.vstack([values, counts, np.bincount(which, suspects.weights)])
        return Examined(
            *of_all,
            float(suspects.weights @ np.abs(y[places])),
            np.vstack([places[worst], suspects.y[worst], expected[worst], far]),
            repeats[:, np.argsort(-counts)[:MOST_CODES]],
            suspects.take(worst[far]),
            Profile.of(suspects, self._grouped(suspects)),
        )

    def conclude(self, blocks: Sequence[Examined], sound: Profile, count: int, x: Floats) -> Suspects:
        """`count` is the number of suspects. `x`, the columns' origin, restores the caller's units."""
        lengths, totals, kept, suspects_totals, tables, repeats, far, groups = zip(*blocks, strict=True)
        kept_codes = {
            c: n for c, n in zip(self.plain_codes.tolist(), np.sum(kept, axis=0).tolist(), strict=True) if n
        }
        if not count:
            return Suspects(0, (), None, kept_codes=kept_codes)
        rows, observed, expected, is_far = np.hstack(tables)
        rows += np.repeat(np.cumsum([0, *lengths[:-1]]), [table.shape[1] for table in tables])
        values, counts, weights = np.hstack(repeats)
        codes, misses = self._codes(values, counts), observed - expected
        coded = np.isin(observed, list(codes))
        worst = _worst(misses, coded)
        cells = rows.astype(np.intp), observed + self.origin, expected + self.origin, misses / self.scale
        listed = list(map(Suspect, *(each[worst].tolist() for each in cells)))
        if len(tried := np.flatnonzero((is_far[worst] > 0) & ~coded[worst])):
            places = np.flatnonzero(is_far).searchsorted(worst[tried])
            some = joined(list(filter(None, far))).take(places)
            for at, column, cell, plausible in self._blame(some, expected[worst[tried]], sound):
                suspect, column = listed[tried[at]], column - (len(sound.low) - len(x))
                suspect.column = column
                suspect.cell, suspect.plausible = cell + float(x[column]), plausible + float(x[column])

        in_codes = float((weights * np.abs(values + self.origin)) @ np.isin(values, list(codes)))
        whole, part = sum(totals) - in_codes, sum(suspects_totals) - in_codes
        group = Profile.joined(filter(None, groups))
        return Suspects(
            count,
            tuple(listed),
            self._resemblance(observed[~coded], misses[~coded], group, sound, x),
            {value + self.origin: repeated for value, repeated in codes.items()},
            min(max(part / whole, 0.0), 1.0) if whole > 0 and not coded.all() else 0.0,
            kept_codes,
            _associated(group, sound, len(sound.low) - len(x)),
        )

    def _grouped(self, suspects: Rows) -> Mask:
        """Those in the groups that tuning set aside as such, if there are any; otherwise all but codes."""
        verdict, uncoded = self.verdict, ~np.isin(suspects.y, self.verdict.fill_values)
        if not (verdict.groups_apart and uncoded.any()):
            return uncoded
        table = verdict.cells.table(suspects.design)
        return uncoded & np.logical_or.reduce([region.holds(table) for region in verdict.groups_apart])

    def _blame(self, rows: Rows, expected: Floats, sound: Profile) -> Iterable[tuple[int, int, float, float]]:
        """Row, column, cell and plausible value, where a far cell's mending would explain the target."""
        low, high = sound.low, sound.high
        margin = np.where(high > low, FAR * (high - low), np.inf)
        far = np.flatnonzero(rows.design.outside(low - margin, high + margin))[: MOST_CELLS // len(low) + 1]
        if not len(far):
            return ()
        rows, each = rows.take(far), np.arange(len(far))
        mended = np.array(rows.design.to_array().T)
        column = (excess(mended, low, high) * (high > low)[:, None]).argmax(axis=0)
        cells = mended[column, each]
        tried = np.linspace(low[column], high[column], TRIED_VALUES)
        outcomes = np.empty_like(tried)
        for at, values in enumerate(tried):
            mended[column, each] = values
            outcomes[at] = self.expect(rows.with_design(DenseDesign(mended)))
        misses = np.abs(outcomes - rows.y)
        informative = np.ptp(outcomes, axis=0) > 2 * self.scale
        plausible = np.where(informative, tried[misses.argmin(axis=0), each], sound.means[column])
        explained = misses.min(axis=0) <= np.maximum(4 * self.scale, np.abs(rows.y - expected[far]) / 3)
        return zip(*(found[explained].tolist() for found in (far, column, cells, plausible)), strict=True)

    def _codes(self, values: Floats, counts: Floats) -> dict[float, int]:
        """Tuning's sample may have been too small to show a rare code, so each repeated value is tried."""
        seen: Counter[float] = Counter()
        for value, count in zip(values.tolist(), counts.tolist(), strict=True):
            seen[value] += int(count)
        repeated = {value: count for value, count in seen.most_common(MOST_CODES) if count >= FEWEST_ROWS}
        if not repeated:
            return {}
        found = codes_among(np.append(self.targets, np.repeat(list(repeated), FEWEST_ROWS)) + self.origin)
        return {
            v: n for v, n in repeated.items() if v + self.origin in found or v in self.verdict.fill_values
        }

    def _resemblance(
        self, y: Floats, misses: Floats, group: Profile, sound: Profile, x: Floats
    ) -> Resemblance | None:
        known = bool(self.verdict.groups_apart)
        filled = (group.low == group.high) & ((group.low < sound.low) | (group.high > sound.high))
        # One odd value throughout is a code for "missing", not a subgroup.
        if min(group.rows, len(y)) < 4 - known or not np.ptp(y) or (filled & (sound.low < sound.high)).any():
            return None
        low, middle, high = np.quantile(misses, (0.1, 0.5, 0.9))
        alike = low * high > 0 and high - low < min(4 * self.scale, abs(middle) / 2)
        offset = float(middle) if alike else None

        apart = np.abs(group.means - sound.means)
        narrow = known | (group.deviations <= np.maximum(sound.deviations / 2, apart / 8))
        # A group that has both the 0 and the 1 of a column is not narrow in it.
        narrow &= (group.low > sound.low) | (group.high < sound.high) | (group.high - group.low != 1)
        distance = narrow * apart / np.where(sound.deviations > 0, sound.deviations, np.inf)
        column = int(distance.argmax())
        clear = distance[column] >= 0.7 and distance[column] ** 2 * group.rows >= 2 * np.log(len(x)) + 8
        if not (clear or (known and distance[column])):
            return Resemblance(group.rows, offset) if alike else None
        at = column - (len(distance) - len(x))
        return Resemblance(
            group.rows, offset, at, float(group.low[column] + x[at]), float(group.high[column] + x[at])
        )


def _associated(group: Profile, sound: Profile, intercepts: int) -> tuple[int, int] | None:
    """By a test of each column's mean at 5%, with Bonferroni's correction."""
    if not group.rows or not (varying := np.count_nonzero(sound.high > sound.low)):
        return None
    from scipy.special import betainc, ndtr

    shifts, ranges = (
        group.means - sound.means,
        np.where(sound.high > sound.low, sound.high - sound.low, np.inf),
    )
    tails = ndtr(-np.abs(shifts) * group.rows**0.5 / np.where(sound.deviations > 0, sound.deviations, np.inf))
    # Every suspect is in some level, which a z test takes for a sign if that is rare. So two-valued columns,
    # whose variance is p·(1 − p) squared ranges, get the binomial tail.
    ends = np.where(shifts > 0, sound.low, sound.high)
    p, share = (np.minimum(np.abs(each.means - ends) / ranges, 1.0) for each in (sound, group))
    exact = np.isclose((sound.deviations / ranges) ** 2, p * (1 - p), 1e-6, 0.0) & (p * share > 0)
    counts = group.rows * share[exact]
    tails[exact] = betainc(counts, group.rows - counts + 1, p[exact])
    # A mean that far cells draw beyond the sound rows' range tells of those cells, not of the rows.
    tails[(group.low < 2 * sound.low - sound.high) | (group.high > 2 * sound.high - sound.low)] = 1.0
    # A level's own column and its complement's score alike, and the former is plainer.
    at = int((tails * (1 - 1e-6 * np.sign(shifts))).argmin())
    return (at - intercepts, int(np.sign(shifts[at]))) if 2 * tails[at] < 0.05 / varying else None


def _worst(misses: Floats, last: Mask) -> Indices:
    return np.lexsort((-np.abs(misses), last))[:MOST_LISTED]
