"""`steadfit predict`."""

import io
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from steadfit.atomic import replacing
from steadfit.cli import terminal
from steadfit.cli.files import check_outputs, for_each_piece, opened
from steadfit.cli.options import ModelOptions, Predict
from steadfit.inference.results import Unavailable
from steadfit.model.centiles import centile_levels
from steadfit.model.input_columns import input_names
from steadfit.model.inversion import solved_place
from steadfit.report.predictions import Predictor
from steadfit.report.words import counted
from steadfit.saving.model_file import Saved, load_saved
from steadfit.settings import check_number
from steadfit.training_set.matching import match_columns, match_target
from steadfit.training_set.roles import find_column, find_columns, same_name

_DOUBTS = {
    "not predicted": "could not be predicted",
    "filled": "with a missing cell, which was filled",
    "extrapolation": "outside the range that was fitted",
    "unseen category": "with an unseen category, predicted at the average level",
    "beyond the targets": "predicted outside the range of the fitted targets",
    "not solved": "with no single solution",
    "censored": "left out for a censored target, which biases these figures",
}


def run(options: Predict) -> None:
    if options.interval is not None:
        check_number("--interval", options.interval, 0.0, 1.0)
    output = None if options.output == Path("-") else options.output
    check_outputs([str(options.model), options.file], output=output)
    saved = load_saved(options.model)
    if (options.interval or options.solve_for) and isinstance(band := saved.model.findings.band, Unavailable):
        raise ValueError(f"{'--solve-for' if options.solve_for else '--interval'}: {band.reason}")
    if options.solve_for and (options.contributions or options.centile):
        raise ValueError("--solve-for cannot be combined with --contributions or --centile.")
    if options.contributions and not saved.model.is_linear:
        raise ValueError("--contributions needs a linear model, whose terms add up.")
    if options.centile:
        centile_levels(saved.model.loss)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    doubts: Counter[str] = Counter()
    wanted = [*input_names(saved.model), *options.keep, options.solve_for and saved.target]
    with (
        terminal.progress(output is not None or not sys.stdout.isatty()) as progress,
        replacing(output) if output else nullcontext(sys.stdout) as out,
        opened(options, progress, keep_empty_rows=True, wanted=wanted) as (files, at_once),
    ):
        predictor = _predictor(saved, options, files.readable_names)
        pieces = files.pieces(list(predictor.kinds), predictor.kinds)
        header = predictor.header(files.several)
        for text, found in for_each_piece(predictor, files, pieces, at_once, progress):
            out.write(header + text)
            header, doubts = "", doubts + found
    for note in files.notes:
        terminal.tell(note)
    matched = (pair for pair in predictor.spelled.items() if pair[0] != predictor.solve_for)
    if any(not same_name(wanted, [name]) for wanted, name in matched):
        terminal.tell("The columns have no names to match, so they were matched by position.")
    if doubts.total():
        terminal.tell(f"See the note column: {doubts_in_words(doubts)}.")


def _predictor(saved: Saved, options: Predict, names: Sequence[str]) -> Predictor:
    """Unless other columns are asked for, it copies the table's identifiers."""
    model, interval, sought = saved.model, options.interval, None
    if options.solve_for is not None:
        inputs = model.encoding.inputs if model.encoding else model.names
        interval, sought = interval or 0.95, find_column(options.solve_for, inputs, "--solve-for")
        solved_place(model, sought)
    predictor = predictor_for(saved, options, names, interval, sought)
    left_out = model.encoding.left_out if model.encoding else {}
    identifiers = [same_name(name, names) for name, reason in left_out.items() if "identifier" in reason]
    unused = [name for name in identifiers if name and name not in predictor.spelled.values()]
    kept = tuple(find_columns(options.keep, names, "--keep") or unused)
    target = match_target(saved, names) if options.centile else None
    return replace(predictor, kept=kept, contributions=options.contributions, centile_of=target)


def predictor_for(
    saved: Saved,
    options: ModelOptions,
    names: Sequence[str],
    interval: float | None,
    sought: str | None = None,
) -> Predictor:
    """For a table with these columns."""
    spelled, fill = match_columns(saved, names, sought), options.missing_cells == "fill"
    exposure = _exposure(saved, options.exposure, names)
    return Predictor(saved.model, interval, spelled, fill=fill, exposure=exposure, solve_for=sought)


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


def doubts_in_words(doubts: Counter[str]) -> str:
    return "; ".join(
        f"{counted(doubts[kind], 'row')} {words}" for kind, words in _DOUBTS.items() if doubts[kind]
    )
