"""The whole check: fit each column on a sample, judge every row, and keep the cells that are worth a look."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.checking.blame import BLAMED, FAR, Models, blame, doubted_rows, reconsidered, reviewed
from steadfit.checking.cells import Cells
from steadfit.checking.conditional import Conditional
from steadfit.checking.findings import Finding, Findings, described
from steadfit.checking.margins import Margin
from steadfit.checking.predictors import Predictors, correlations_of
from steadfit.checking.regions import real_rows
from steadfit.data.kinds import Columns
from steadfit.terms.codes import FEWEST_ROWS

FEWEST_CELLS, BLOCK_ROWS = 10, 8_192
# Cells are listed only if the Bayes factor for some errors against none exceeds TABLE_ODDS, or if a clean
# table has less than CHANCE of a cell as far off as the worst. A cell then needs CELL_ODDS of being wrong.
TABLE_ODDS, CHANCE, CELL_ODDS = 3.0, 0.03, 0.1
# The evidence at which a cell is blamed, and at which it is left out of the second fit.
LEAST_EVIDENCE, HIDDEN_EVIDENCE = 2.0, 3.7
# Codes are found by rule, so they have this score even where the rest of the row says little.
CODE_SCORE = 2.0

Progress = Callable[[str], None]


def search(table: Columns, progress: Progress = lambda message: None) -> Findings:
    cells = Cells.of(table)
    names = [column.name for column in cells.numbers]
    measured = [
        at
        for at, (c, x) in enumerate(cells.numbers.items())
        if c.kind == "number" and np.isfinite(x).sum() >= FEWEST_CELLS
    ]
    if not measured:
        raise ValueError(f"No column holds {FEWEST_CELLS} or more numbers, so there is nothing to check.")
    models, rate = _fit(cells, measured, progress)
    found = Findings(
        cells.count, [names[at] for at in measured], cells.left_out, partial(_usual, cells, models)
    )
    # The rarer errors are, the more evidence a cell needs. The 2 allows for a lucky sample.
    least = max(LEAST_EVIDENCE, np.log(CELL_ODDS / rate) - 2)
    blamed, codes = _blamed(cells, models, least, progress), _codes(cells)
    progress("Looking for real groups")
    blamed, codes = (each[~_real(cells, each, found)] for each in (blamed, codes))
    count = cells.count * max(len(models), 1)
    factor, rate = _error_rate(blamed["evidence"], count)
    spoiled = factor > np.log(TABLE_ODDS) or count * _chance_of_worst(cells, models, blamed) < CHANCE
    listed = spoiled & (blamed["evidence"] + np.log(rate) > np.log(CELL_ODDS))
    odds = -np.logaddexp(-blamed["evidence"][listed] - np.log(rate), -blamed["lead"][listed])
    scores = np.append(odds / np.log(10), np.full(len(codes), CODE_SCORE))
    found.cells += _described(cells, models, np.concatenate([blamed[listed], codes]), scores, rate, progress)
    found.cells += [Finding(row, name, np.nan, np.nan, np.inf, why) for row, name, why in cells.unreadable]
    found.cells.sort(key=lambda cell: (-cell.score, cell.row))
    return found


def _fit(cells: Cells, measured: list[int], progress: Progress) -> tuple[Models, float]:
    """A model for each column, and the sample's rate of errors.

    They are fitted without the cells that are far in their column, then without those that their rows doubt.
    """
    written, columns = cells.block(cells.sample), list(cells.numbers.values())
    margins = [Margin.of(values) for values in written.numbers.T]
    pairs = list(zip(margins, written.numbers.T, strict=True))
    Z = np.column_stack([margin.standardised(x) for margin, x in pairs])
    hidden = np.column_stack([margin.judged(x) for margin, x in pairs]) & (np.abs(Z) > FAR)
    targets = [
        at
        for at in measured
        if margins[at].modelled(written.numbers[:, at]).sum() >= FEWEST_CELLS
        and margins[at].judged(columns[at]).any()
    ]
    sample = written._replace(numbers=np.where(hidden, np.nan, written.numbers))
    correlations, models = correlations_of(np.where(hidden, np.nan, Z)), {}
    for done, at in enumerate(targets):
        progress(f"Fitting column {done + 1:,} of {len(targets):,}")
        predictors = Predictors.of(at, margins, correlations, sample)
        models[at] = Conditional(at, margins[at], predictors, sample, written.numbers[:, at], None)
    doubted, sample.numbers[:] = blame(models, written, HIDDEN_EVIDENCE), written.numbers
    sample.numbers[doubted["row"], doubted["column"]] = np.nan
    correlations = correlations_of(np.where(np.isnan(sample.numbers), np.nan, Z))
    for done, at in enumerate(targets):
        progress(f"Refitting column {done + 1:,} of {len(targets):,}")
        predictors = models[at].predictors.with_correlations(correlations)
        models[at] = Conditional(at, margins[at], predictors, sample, written.numbers[:, at], models[at])
    return models, _error_rate(doubted["evidence"], len(cells.sample) * max(len(models), 1))[1]


def _blamed(cells: Cells, models: Models, least: float, progress: Progress) -> np.ndarray:
    """Blame takes many small steps, so in a long table the rows that need it are gathered first."""
    rows, parts = np.arange(cells.count), [np.zeros(0, BLAMED)]
    if cells.count > BLOCK_ROWS:
        blocks = _blocks(rows, "Checking", progress, BLOCK_ROWS)
        rows = np.concatenate([some[doubted_rows(models, cells.block(some), least)] for some in blocks])
    for some in _blocks(rows, "Blaming cells in", progress, 4 * BLOCK_ROWS):
        block = cells.block(some)
        blamed = reconsidered(models, block, blame(models, block, least), least)
        parts.append(reviewed(models, block, blamed))
        parts[-1]["row"] = some[parts[-1]["row"]]
    return np.concatenate(parts)


def _blocks(rows: Indices, doing: str, progress: Progress, size: int) -> Iterator[Indices]:
    for first in range(0, len(rows), size):
        progress(f"{doing} row {first + 1:,} of {len(rows):,}")
        yield rows[first : first + size]


def _codes(cells: Cells) -> np.ndarray:
    """The cells that hold a code, as `BLAMED` records."""
    parts = [np.zeros(0, BLAMED)]
    for at, (column, values) in enumerate(cells.numbers.items()):
        rows = np.flatnonzero(np.isin(values, cells.no_values[column]))
        parts.append(part := np.zeros(len(rows), BLAMED))
        part["row"], part["column"], part["lead"], part["code"] = rows, at, np.inf, True
    return np.concatenate(parts)


def _real(cells: Cells, blamed: np.ndarray, found: Findings) -> Mask:
    """The blamed cells in rows that belong to a real group or tail. The regions are added to `found`."""
    sample = cells.by_column(cells.block(cells.sample))
    ordered = {column: np.sort(values[values == values]) for column, values in sample.items()}
    real_row, real = np.zeros(cells.count, bool), np.zeros(len(blamed), bool)
    for at, (column, values) in enumerate(cells.numbers.items()):
        own = np.flatnonzero((blamed["column"] == at) & ~blamed["swapped"])
        if len(rows := blamed["row"][own]) >= FEWEST_ROWS:
            others = cells.by_column(cells.block(rows))
            del others[column]
            real[own], regions = real_rows(values[rows], blamed["shifted"][own], others, ordered, cells.count)
            real_row[rows[real[own]]] = True
            found.kept += [(column.name, region) for region in regions]
    # A group's rows are odd in other columns too.
    return np.asarray(real | (real_row[blamed["row"]] & ~blamed["shifted"]))


def _error_rate(evidence: Floats, cells: int) -> tuple[float, float]:
    """The log Bayes factor for some errors against none, and their rate, under a log-uniform prior."""
    rates = np.geomspace(min(0.5 / cells, 0.01), 0.05, 20)
    logs = np.array([np.logaddexp(0, evidence + np.log(rate)).sum() - rate * cells for rate in rates])
    total = np.logaddexp.reduce(logs)
    return float(total - np.log(len(rates))), float(np.exp(logs - total) @ rates)


def _chance_of_worst(cells: Cells, models: Models, blamed: np.ndarray) -> float:
    if not len(blamed):
        return 1.0
    worst = blamed[blamed["evidence"].argmax()]
    model, row = models[worst["column"]], cells.block(worst["row"][None])
    mean, scale = model.predict(row)
    residual = (model.transform(row.numbers[:, model.column]) - mean) / scale
    return float(model.noise.beyond(residual)[0])


def _described(
    cells: Cells, models: Models, listed: np.ndarray, scores: Floats, rate: float, progress: Progress
) -> Iterator[Finding]:
    names, columns = [column.name for column in cells.numbers], list(cells.numbers.values())
    for rows in _blocks(np.unique(listed["row"]), "Naming the slips in", progress, 4 * BLOCK_ROWS):
        block, here = cells.block(rows), np.flatnonzero(np.isin(listed["row"], rows))
        places = rows.searchsorted(listed["row"])
        block.numbers[places[here], listed["column"][here]] = np.nan
        for column in np.unique(listed["column"][here]).tolist():
            own = here[listed["column"][here] == column]
            x = columns[column][listed["row"][own]]
            yield from described(
                models.get(column), block.take(places[own]), x, listed[own], scores[own], rate, names
            )


def _usual(cells: Cells, models: Models, name: str) -> Floats:
    model, block = models[[column.name for column in cells.numbers].index(name)], cells.block(cells.sample)
    block = block.take(np.setdiff1d(block.places, blame(models, block, HIDDEN_EVIDENCE)["row"]))
    pairs = np.column_stack(
        [model.transform.inverse(model.predict(block)[0]), block.numbers[:, model.column]]
    )
    return pairs[np.isfinite(pairs[:, 1])]
