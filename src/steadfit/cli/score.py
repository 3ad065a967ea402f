"""`steadfit score`."""

from steadfit.cli import terminal
from steadfit.cli.files import for_each_piece, opened
from steadfit.cli.options import Score
from steadfit.cli.predict import doubts_in_words, predictor_for
from steadfit.model.input_columns import input_names
from steadfit.report.record import as_json
from steadfit.report.scores import NO_SCORES, Scorer, score_record, score_sections
from steadfit.report.summary import as_text
from steadfit.report.totals import totals_section
from steadfit.saving.model_file import load_saved
from steadfit.settings import check_number
from steadfit.training_set.matching import match_target
from steadfit.training_set.roles import find_column


def run(options: Score) -> None:
    check_number("--interval", options.interval, 0.0, 1.0)
    saved = load_saved(options.model)
    wanted = [*input_names(saved.model), options.target or saved.target, options.by]
    with terminal.progress() as progress, opened(options, progress, wanted=wanted) as (files, at_once):
        names, asked = files.readable_names, options.target
        target = match_target(saved, names) if asked is None else find_column(asked, names, "--target")
        by = None if options.by is None else find_column(options.by, names, "--by")
        scorer = Scorer(predictor_for(saved, options, names, options.interval), target, by)
        if target in scorer.predictor.spelled.values():
            raise ValueError(f"{target!r} is one of the model's predictors, so it cannot be the target.")
        pieces = files.pieces(list(scorer.kinds), scorer.kinds, drop_totals=True)
        scores = sum(for_each_piece(scorer, files, pieces, at_once, progress), NO_SCORES)
    if not scores.totals:
        raise ValueError("No row has both a target and a prediction.")
    found = score_record(scores, saved.model, options.interval) | {"notes": files.notes}
    if options.as_json:
        print(as_json(found))
        return
    sections = score_sections(found, saved.model)
    sections.insert(1, totals_section(found, saved.model, by))
    if scores.doubts.total():
        sections[0].after.append(f"Take care: {doubts_in_words(scores.doubts)}.")
    sections[0].after += files.notes
    print(as_text(f"{options.model.name} on {files.title}", sections, terminal.width()))
