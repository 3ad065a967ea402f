"""The work of `steadfit predict`."""

import io
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from steadfit.atomic import replacing
from steadfit.cli import terminal
from steadfit.cli.options import is_streamed
from steadfit.inference.results import Unavailable
from steadfit.model.inversion import solved_place
from steadfit.model.model_file import Saved, load_saved
from steadfit.report.predictions import Predictor
from steadfit.report.words import counted
from steadfit.tables import Headed, ReadOptions, open_table
from steadfit.tables.libsvm import LibsvmText
from steadfit.training_set.matching import match_columns
from steadfit.training_set.roles import find_column, find_columns, same_name

Part = tuple[str, Counter[str]]
"""Some of the output, and the doubts in it."""

_DOUBTS = {
    "not predicted": "could not be predicted",
    "filled": "with a missing cell, which was filled",
    "extrapolation": "outside the range that was fitted",
    "unseen category": "with an unseen category, predicted at the average level",
    "beyond the targets": "predicted outside the range of the fitted targets",
    "not solved": "with no single solution",
}


@dataclass(frozen=True)
class Request:
    interval: float | None
    keep: list[str]
    fill: bool
    exposure: str | None
    solve_for: str | None = None

    def predictor(self, saved: Saved, names: Sequence[str]) -> Predictor:
        """For a table with these columns. Unless others are asked for, its identifiers are copied."""
        model, interval, sought = saved.model, self.interval, None
        if self.solve_for is not None:
            inputs = model.encoding.inputs if model.encoding else model.names
            interval, sought = interval or 0.95, find_column(self.solve_for, inputs, "--solve-for")
            solved_place(model, sought)
        spelled = match_columns(saved, names, sought)
        left_out = model.encoding.left_out if model.encoding else {}
        identifiers = [same_name(name, names) for name, reason in left_out.items() if "identifier" in reason]
        kept = find_columns(self.keep, names, "--keep") or [
            name for name in identifiers if name and name not in spelled.values()
        ]
        exposure = _exposure(saved, self.exposure, names)
        return Predictor(model, interval, spelled, tuple(kept), None, self.fill, exposure, sought)


def run(
    model: Path, file: str, reading: ReadOptions, request: Request, output: Path | None, scheduler: str | None
) -> None:
    saved = load_saved(model)
    if (request.interval or request.solve_for) and isinstance(band := saved.model.band, Unavailable):
        raise ValueError(f"{'--solve-for' if request.solve_for else '--interval'}: {band.reason}")
    predictor_for = partial(request.predictor, saved)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    doubts: Counter[str] = Counter()
    notes: list[str] = []
    shown = output is None and sys.stdout.isatty()
    with (
        terminal.progress(not shown) as progress,
        replacing(output) if output else nullcontext(sys.stdout) as out,
    ):
        progress("Reading the table")
        if is_streamed(file, scheduler):
            from steadfit.cli.streaming import predict_streamed

            parts = predict_streamed(file, reading, predictor_for, scheduler, progress)
        else:
            parts = _predict_in_memory(file, reading, predictor_for, notes)
        for text, found in parts:
            out.write(text)
            doubts += found
    for note in notes:
        terminal.tell(note)
    if doubts.total():
        terminal.tell(f"See the note column: {doubts_in_words(doubts)}.")


def doubts_in_words(doubts: Counter[str]) -> str:
    return "; ".join(
        f"{counted(doubts[kind], 'row')} {words}" for kind, words in _DOUBTS.items() if doubts[kind]
    )


def names_of(source: Headed) -> Sequence[str]:
    return source.every_name if isinstance(source, LibsvmText) else source.names


def _exposure(saved: Saved, asked: str | None, names: Sequence[str]) -> str | None:
    """The table's column of exposures, if predictions are to be multiplied by one."""
    fitted = saved.model.exposure
    if asked == "1" or (asked is None and fitted is None):
        return None
    if asked is not None:
        return find_column(asked, names, "--exposure")
    if name := fitted and same_name(fitted, names):
        return name
    absent = f", {fitted!r}, which the file lacks" if fitted else ""
    raise ValueError(
        f"The model was fitted with an exposure{absent}. "
        "Name its column with --exposure, or give --exposure 1 for rates."
    )


def _predict_in_memory(
    file: str, reading: ReadOptions, predictor_for: Callable[[Sequence[str]], Predictor], notes: list[str]
) -> Iterator[Part]:
    source = open_table(file, reading)
    predictor = predictor_for(names_of(source))
    table = source.read(list(predictor.kinds), predictor.kinds)
    if not len(table):
        raise ValueError("The file has no rows of data.")
    text, doubts = predictor(table)
    notes += table.notes
    if any(
        not same_name(wanted, [name])
        for wanted, name in predictor.spelled.items()
        if wanted != predictor.solve_for
    ):
        notes.append("Columns were matched by position, for want of names.")
    yield predictor.header + text, doubts
