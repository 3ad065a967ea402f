"""How a fit to partitions begins: it counts the rows and draws a sample, in two passes or in one."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from steadfit.arrays import Indices
from steadfit.data.checks import are_whole, is_sparse
from steadfit.data.circumstances import check_groups
from steadfit.data.cluster import Runner, later
from steadfit.data.kinds import Categories
from steadfit.data.lazy import Part, parts_of
from steadfit.data.partitioned import Partitioned, Partitions
from steadfit.data.rows import Rows, added, sample_indices
from steadfit.fitting.complete import marker
from steadfit.fitting.inputs import CENTRE_SAMPLE, Origin, Prepared, beside_blocks
from steadfit.fitting.settings import Settings
from steadfit.links import Identity
from steadfit.losses import Loss
from steadfit.solvers.problem import SCALE_SAMPLE
from steadfit.solvers.solve import rehearsal_size
from steadfit.terms.columns import MAX_LEVELS, Column, is_large, level_weights
from steadfit.terms.encoding import Encoding
from steadfit.terms.identifiers import text_identifies
from steadfit.terms.parser import Formula
from steadfit.tuning.sample import sample_size

# Diagnostics look at this many rows; holding them from the start saves a pass.
SPARE_ROWS = 20_000
Levels = dict[str, Counter[str] | None]


@dataclass(frozen=True)
class Tally:
    """What counting learns of consecutive partitions."""

    lengths: list[int]
    weighted: list[int]
    """How many rows of each have a weight."""
    weight: float
    whole_weights: bool
    lowest_y: float
    highest_y: float
    groups: frozenset[int]
    """Two or more, unless there are fewer."""
    columns: int
    levels: Levels
    """The weight of each level in each column of text; none once there are too many for a category."""
    gaps: bool
    """Whether a number is missing."""

    @classmethod
    def of(cls, part: Part) -> "Tally":
        used = part.weighted()
        named = used.X if isinstance(used.X, dict) else {}
        text = {name: cells for name, cells in named.items() if cells.dtype == object}
        levels: Levels = {name: level_weights(cells, used.weights) for name, cells in text.items()}
        arrays = [named[name] for name in named if name not in text] if named else [used.X]
        gaps = any((cells != cells).any() for cells in (X.data if is_sparse(X) else X for X in arrays))
        columns = len(part.X) if isinstance(part.X, dict) else part.X.shape[1]
        weights = float(used.weights.sum()), are_whole(used.weights)
        ends = float(used.y.min(initial=np.inf)), float(used.y.max(initial=-np.inf))
        groups = frozenset(np.unique(used.fields.get("group", ()))[:2].tolist())
        return cls([len(part)], [len(used)], *weights, *ends, groups, columns, levels, gaps)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.lengths + other.lengths,
            self.weighted + other.weighted,
            self.weight + other.weight,
            self.whole_weights and other.whole_weights,
            min(self.lowest_y, other.lowest_y),
            max(self.highest_y, other.highest_y),
            self.groups | other.groups,
            self.columns,
            {
                name: _merged(self.levels.get(name, Counter()), other.levels.get(name, Counter()))
                for name in self.levels | other.levels
            },
            self.gaps or other.gaps,
        )

    @property
    def width(self) -> int:
        """About how many columns the design will have, without an intercept."""
        sizes = (len(seen) for seen in self.levels.values() if seen)
        return self.columns + sum(size - 1 for size in sizes if not is_large(size, sum(self.weighted)))


def _merged(first: Counter[str] | None, second: Counter[str] | None) -> Counter[str] | None:
    both = None if first is None or second is None else first + second
    return None if both is None or len(both) > MAX_LEVELS else both


@dataclass(frozen=True)
class Counted:
    """Partitions after the first pass."""

    parts: Sequence[Any]
    """Tasks that load a `Part` each."""
    runner: Runner
    tally: Tally
    encoding: Encoding | None = None
    """What named columns mean, if that is known already."""
    sample: Part | None = None
    """The rows at `_positions`, if they could be told before counting."""

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any, settings: Settings) -> "Counted":
        runner = Runner()
        parts = parts_of(X, y, sample_weight, runner)
        # A frame's length is not known, an array's may be.
        if hasattr(X, "iloc") or not np.prod(X.shape) > 0:
            return cls(parts, runner, runner.run([Tally.of] * len(parts), parts, add)[0])
        lengths = list(X.chunks[0])
        wanted = Partitions(parts, lengths, runner).split(_positions(X.shape[0], X.shape[1], settings))
        tally, drawn = runner.run([partial(_counted_and_drawn, rows) for rows in wanted], parts, added)[0]
        return cls(parts, runner, tally, None, Part.joined(drawn) if tally.weighted == lengths else None)

    def encoding_for(self, sample: Part, formula: Formula | None, as_given: bool) -> Encoding:
        if not isinstance(sample.X, dict):
            return Encoding.of_array(sample.X.shape[1], formula)
        if as_given:
            return Encoding.of_numbers(sample.X)
        # The sample tells what a column means, but only all rows show its rare levels and its repeats.
        levels, count = self.tally.levels, sum(self.tally.weighted)
        keep = [name for name, seen in levels.items() if seen and not text_identifies(len(seen), count)]
        keep += [name for name, cells in sample.X.items() if isinstance(cells, Categories)]
        learnt = self.encoding or Encoding.learn(sample.X, sample.y, sample.weights, keep, formula)
        columns = tuple(
            Column.category(c.name, levels[c.name], isinstance(sample.X[c.name], Categories))
            if c.levels
            else c
            for c in learnt.columns
        )
        return replace(learnt, columns=columns)


def sampled(data: Counted, settings: Settings, as_given: bool) -> Prepared:
    parts, runner, tally = data.parts, data.runner, data.tally
    count = sum(tally.weighted)
    if not count:
        raise ValueError("sample_weight must not be all zero." if any(tally.lengths) else "X has no rows.")
    everything = counted = Partitions(parts, tally.lengths, runner)
    if count < sum(tally.lengths):
        counted = Partitions([later(Part.weighted, part) for part in parts], tally.weighted, runner)
    positions = _positions(count, tally.width, settings)
    sample = data.sample or Part.joined(counted.gather(positions, _taken))
    if (loss := settings.loss) and not loss.admits(np.array([tally.lowest_y, tally.highest_y])).all():
        runner.run([partial(_check_target, loss, first) for first in everything.firsts[:-1]], parts)
    settings.link.check_target(np.append(sample.y, tally.highest_y))
    check_groups(np.array(list(tally.groups)) if tally.groups else None)
    encoding = settings.with_codes(data.encoding_for(sample, settings.formula, as_given), count)
    policy = None if as_given else settings.filling
    fill = policy is not None
    weight_unit = 1.0 if as_given else settings.weight_unit(tally.weight / count, tally.whole_weights)
    try:
        cells = encoding.cells(sample.X, gaps=fill)
        encoding = encoding.trained(cells, sample.y, sample.weights, policy, settings.fit_intercept)
        X = encoding.expanded(encoding.filled(cells))
    except ValueError:
        # Only the partition knows the row's number.
        runner.run([partial(_check, encoding, fill, first) for first in everything.firsts[:-1]], parts)
        raise
    if (filling := encoding.filling) and (filling.gaps or tally.gaps) and len(positions) < count:
        counts = runner.run([partial(_gap_counts, encoding)] * len(parts), counted.parts, add)[0]
        encoding = replace(encoding, filling=filling.counted(counts))
    central = positions.searchsorted(sample_indices(count, CENTRE_SAMPLE))
    shift_y = isinstance(settings.link, Identity)
    origin = Origin.of(X[central], sample.y[central], np.ones(len(central)), settings.fit_intercept, shift_y)
    marked = marker(encoding, count)
    held = origin.rows(X, sample.y, sample.weights / weight_unit, **sample.fields, **marked(cells))
    held = beside_blocks(held, encoding, sample.X, cells)
    if held.design.wide:
        raise ValueError("Sparse partitions with this many columns are not supported; pass one SciPy matrix.")
    read, weight = partial(_read, encoding, marked, origin, weight_unit), tally.weight / weight_unit
    rows = weighted = Partitioned(counted, read, weight, held, positions)
    if everything is not counted:
        rows = Partitioned(everything, read, weight, held.take(slice(0)), positions[:0])
    at_hand = (positions[central], cells[central]) if everything is counted else (positions[:0], None)
    cells_at = partial(_cells_at, encoding, everything, at_hand) if encoding.changes_cells else None
    used, kept = held if len(positions) == count else weighted, encoding if encoding.columns or fill else None
    table_at = partial(_table_at, everything) if cells_at and encoding.coded else None
    return Prepared(origin, rows, used, kept, encoding.blocks, cells_at, table_at=table_at)


def _positions(count: int, columns: int, settings: Settings) -> Indices:
    """The rows that tuning would pick in memory, and enough more for any solver's first guess."""
    width = columns + settings.fit_intercept
    spare = min(SPARE_ROWS, count // 10, 200 * SPARE_ROWS // width)
    sizes = SCALE_SAMPLE, CENTRE_SAMPLE, rehearsal_size(count, width), spare
    draws = [sample_indices(count, size) for size in sizes]
    return np.unique(np.concatenate([sample_indices(count, sample_size(width), settings.seed), *draws]))


def _counted_and_drawn(rows: Indices, part: Part) -> tuple[Tally, list[Part]]:
    rows = rows[rows < len(part)]  # Dask does not check the lengths that it is told.
    return Tally.of(part), [part.take(rows)] if len(rows) else []


def _taken(part: Part, rows: Indices, first: int) -> Part:
    return part.take(rows)


def _cells_at(encoding: Encoding, partitions: Partitions, at_hand: tuple[Indices, Any], rows: Indices) -> Any:
    if len(rows) and np.array_equal(rows, at_hand[0]):
        return at_hand[1].copy()
    return encoding.cells(_table_at(partitions, rows))


def _table_at(partitions: Partitions, rows: Indices) -> Any:
    return Part.joined(partitions.gather(rows, _taken)).X


def _check(encoding: Encoding, fill: bool, first: int, part: Part) -> None:
    cells = encoding.cells(part.X, first, fill)
    if encoding.filling or not fill:
        encoding.expanded(encoding.filled(cells), first)


def _check_target(loss: Loss, first: int, part: Part) -> None:
    loss.check_target(part.y, part.weights, first=first)


def _gap_counts(encoding: Encoding, part: Part) -> Counter:
    assert encoding.filling
    return encoding.filling.counts(encoding.cells(part.X))


def _read(
    encoding: Encoding,
    marked: Callable[[Any], dict],
    origin: Origin,
    weight_unit: float,
    part: Part,
    rows: slice | Indices,
    first: int,
) -> Rows:
    block, first = part.take(rows), first + getattr(rows, "start", 0)
    cells = encoding.cells(block.X, first, encoding.filling is not None)
    X = encoding.expanded(encoding.filled(cells), first)
    centred = origin.rows(X, block.y, block.weights / weight_unit, **block.fields, **marked(cells))
    return beside_blocks(centred, encoding, block.X, cells)
