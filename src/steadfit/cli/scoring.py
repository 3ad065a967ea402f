"""The work of `steadfit score`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from steadfit.cli import terminal
from steadfit.cli.options import is_streamed
from steadfit.cli.predicting import Request, doubts_in_words, names_of
from steadfit.model.model_file import load_saved
from steadfit.report.scores import Scorer, score_record, score_sections
from steadfit.report.summary import as_text
from steadfit.tables import ReadOptions, open_table
from steadfit.training_set.matching import match_target
from steadfit.training_set.roles import find_column
from steadfit.training_set.training import without_totals


def run(
    model: Path,
    file: str,
    reading: ReadOptions,
    request: Request,
    target: str | None,
    as_json: bool,
    scheduler: str | None,
) -> None:
    saved, notes = load_saved(model), []

    def scorer_for(names: Sequence[str]) -> Scorer:
        observed = match_target(saved, names) if target is None else find_column(target, names, "--target")
        predictor = replace(request.predictor(saved, names), kept=())
        if observed in predictor.spelled.values():
            raise ValueError(f"{observed!r} is one of the model's predictors, so it cannot be the target.")
        return Scorer(predictor, observed)

    with terminal.progress() as progress:
        progress("Reading the table")
        if is_streamed(file, scheduler):
            from steadfit.cli.streaming import score_streamed

            scores = score_streamed(file, reading, scorer_for, scheduler, progress)
        else:
            source = open_table(file, reading)
            scorer = scorer_for(names_of(source))
            table = without_totals(source.read(list(scorer.kinds), scorer.kinds))
            scores, notes = scorer(table), table.notes
    found = score_record(scores, saved.model, request.interval or 0.9) | {"notes": notes}
    if not found["rows"]:
        raise ValueError("No row has both a target and a prediction.")
    if as_json:
        print(json.dumps(found, indent=2, allow_nan=False))
        return
    sections = score_sections(found, saved.model)
    if scores.doubts.total():
        sections[0].after.append(f"To doubt: {doubts_in_words(scores.doubts)}.")
    sections[0].after += notes
    title = f"{model.name} on {'standard input' if file == '-' else Path(file).name}"
    print(as_text(title, sections, terminal.width()))
