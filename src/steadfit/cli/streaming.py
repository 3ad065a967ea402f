"""The commands on tables that are read a piece at a time, by threads here or on a Dask cluster."""

import os
import shutil
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from steadfit.cli.job import Job, Outcome, Progress, naming_lines
from steadfit.data.base import Result
from steadfit.data.cluster import Runner, later, require_dask
from steadfit.model.fitted import FittedModel
from steadfit.model.scan import Counted, Tally
from steadfit.report.account import Account, Place
from steadfit.report.predictions import Predictor
from steadfit.report.rows import Verdicts, header
from steadfit.report.scores import NO_SCORES, Scorer, Scores
from steadfit.tables import ReadOptions
from steadfit.tables.parted import PartedTable, blaming
from steadfit.tables.pieces import ParquetPiece, Piece, TextPiece
from steadfit.tables.table import Kinds, Table
from steadfit.training_set.parted_training import MOST_LISTED, Loader, PieceAccount, preview_encoding

CONNECT_SECONDS = 10
MOST_NOTES = 10


@contextmanager
def _workers(scheduler: str | None) -> Iterator[int]:
    """Yields how many pieces can be worked on at once."""
    require_dask()
    if scheduler is None:
        yield os.cpu_count() or 1
        return
    with require_dask("distributed").Client(scheduler, timeout=CONNECT_SECONDS) as client:
        yield max(sum(client.nthreads().values()), 1)


@contextmanager
def fit_streamed(job: Job, progress: Progress) -> Iterator[Outcome]:
    with _workers(job.scheduler), TemporaryDirectory(prefix="steadfit-") as folder:
        progress("Reading the table")
        table = PartedTable(job.file, job.reading)
        job = job.directed(table.names)
        loaders = _loaders(job, table, None if job.scheduler else Path(folder))
        runner, roles, encoding = Runner(), loaders[0].roles, loaders[0].encoding
        accounts = runner.compute([later(loader.account) for loader in loaders])
        tally = reduce(Tally.__add__, (account.tally for account in accounts))
        parts = [
            later(replace(loader, clean=not account.skipped_count).part)
            for loader, account in zip(loaders, accounts, strict=True)
        ]
        with naming_lines(_account(job, table, roles.target, loaders, accounts, [])):
            model = job.fitter(progress)(Counted(parts, runner, tally, encoding), None, None)
        notes = [*table.notes, f"The fit read the table {runner.passes} times, a piece at a time."]
        account = _account(job, table, roles.target, loaders, accounts, notes)
        yield job.outcome(model, roles, account, partial(_row_texts, model, table, loaders, accounts))


def _row_texts(
    model: FittedModel, table: PartedTable, loaders: list[Loader], accounts: list[PieceAccount]
) -> Iterator[str]:
    """For `--rows`: the same pieces as were fitted, one at a time, with every column as text."""
    verdicts, results = Verdicts(model, model.target), model.row_results(lazily=True)
    yield header(table.names, table.several)
    kinds: Kinds = dict.fromkeys(table.names, "category")
    stretches = (piece for piece in table.pieces(table.names, kinds) if isinstance(piece, TextPiece))
    first = 0
    for at, (loader, account) in enumerate(zip(loaders, accounts, strict=True)):
        fitted: Any = loader.piece
        piece = (
            next(stretches)
            if isinstance(fitted, TextPiece)
            else replace(fitted, names=table.names, kinds=kinds)
        )
        found = verdicts.of(first, results.blocks[at].compute())
        lines = account.lines_of(np.arange(account.tally.lengths[0]))
        yield verdicts.csv(piece.read(), loader.label, lines, found, account.skipped)
        first += len(lines)


def _loaders(job: Job, table: PartedTable, folder: Path | None) -> list[Loader]:
    roles = job.roles(table)
    pieces = table.pieces(roles.names, roles.kinds)
    encoding = preview_encoding(pieces, [table.label(piece.path) for piece in pieces], roles)
    kinds = {**{column.name: column.kind for column in encoding.columns}, **roles.kinds}
    pieces = table.pieces(replace(roles, predictors=tuple(encoding.inputs)).names, kinds)
    size = sum(path.stat().st_size for path in {piece.path for piece in pieces})
    # A cell of two bytes in text takes eight once parsed.
    if folder and shutil.disk_usage(folder).free < 6 * size:
        folder = None
    following = [*(piece.path for piece in pieces[1:]), None]
    return [
        Loader(
            piece,
            table.label(piece.path),
            piece.path != following[at],
            roles,
            encoding,
            folder / str(at) if folder and not isinstance(piece, ParquetPiece) else None,
        )
        for at, piece in enumerate(pieces)
    ]


def _account(
    job: Job,
    table: PartedTable,
    target: str,
    loaders: list[Loader],
    accounts: list[PieceAccount],
    notes: list[str],
) -> Account:
    firsts = [0, *accumulate(account.tally.lengths[0] for account in accounts)]

    def locate(row: int) -> Place:
        at = bisect_right(firsts, row) - 1
        return Place(int(accounts[at].lines_of(row - firsts[at])), loaders[at].label)

    labelled = [(loader.label, account) for loader, account in zip(loaders, accounts, strict=True)]
    reasons = ((Place(line, label), why) for label, found in labelled for line, why in found.skipped.items())
    skipped = dict(islice(reasons, MOST_LISTED))
    own = ((label, note) for label, found in labelled for note in found.notes if note not in notes)
    remarks = dict.fromkeys(f"{label}: {note}" if label else note for label, note in own)
    return Account(
        target,
        job.file if table.several else loaders[0].piece.path.name,
        tuple(table.names),
        locate,
        skipped,
        sum(account.skipped_count for account in accounts) - len(skipped),
        (*islice(remarks, MOST_NOTES), *notes),
    )


def predict_streamed(
    file: str,
    reading: ReadOptions,
    predictor_for: Callable[[Sequence[str]], Predictor],
    scheduler: str | None,
    progress: Progress,
) -> Iterator[tuple[str, Counter[str]]]:
    """The output in order, a few pieces ahead of whoever writes it."""
    with _workers(scheduler) as at_once:
        table = PartedTable(file, reading)
        predictor = predictor_for(table.names)
        pieces = table.pieces(list(predictor.kinds), predictor.kinds)
        yield replace(predictor, file=table.label(pieces[0].path)).header, Counter()
        yield from _in_batches(partial(_predicted, predictor), table, pieces, at_once, progress)


def score_streamed(
    file: str,
    reading: ReadOptions,
    scorer_for: Callable[[Sequence[str]], Scorer],
    scheduler: str | None,
    progress: Progress,
) -> Scores:
    with _workers(scheduler) as at_once:
        table = PartedTable(file, reading)
        scorer = scorer_for(table.names)
        pieces = table.pieces(list(scorer.kinds), scorer.kinds)
        return sum(_in_batches(scorer, table, pieces, at_once, progress), NO_SCORES)


def _in_batches(
    function: Callable[[Table, str | None], Result],
    table: PartedTable,
    pieces: Sequence[Piece],
    at_once: int,
    progress: Progress,
) -> Iterator[Result]:
    for first in range(0, len(pieces), at_once):
        progress(f"Predicting piece {first + 1:,} of {len(pieces):,}")
        batch = pieces[first : first + at_once]
        yield from Runner().compute(
            [later(partial(_applied, function, piece, table.label(piece.path))) for piece in batch]
        )


def _applied(function: Callable[[Table, str | None], Result], piece: Piece, label: str | None) -> Result:
    with blaming(label):
        return function(piece.read(), label)


def _predicted(predictor: Predictor, table: Table, label: str | None) -> tuple[str, Counter[str]]:
    return replace(predictor, file=label)(table) if len(table) else ("", Counter())
