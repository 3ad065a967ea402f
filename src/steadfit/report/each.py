"""One fit for each group of rows, and their results as one table."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from steadfit.arrays import Indices
from steadfit.data.workers import Workers
from steadfit.inference.quality import Quality
from steadfit.inference.results import Unavailable
from steadfit.model.input_columns import encoding_of
from steadfit.model.linear import LinearModel
from steadfit.model.shown import coefficient_table
from steadfit.report.words import Section, counted, digits_for, listed, number, p_text, records
from steadfit.terms.columns import MISSING

# Other processes take a second or two to start, so they are called only for more work than this.
TRIAL_SECONDS, WORTH_SHARING = 0.5, 5.0
MOST_IN_BATCH = 100
MOST_LINES, MOST_PROBLEMS = 200, 20
_LABELS, _COUNTS = ("term", "problem"), ("rows", "suspects")
_FIRST, _LAST = ("level", "term", "estimate"), (*_COUNTS, "rmse", "problem")

Results = dict[str, Any]
"""Of one group: columns with an entry for each term, and single values."""


def rows_by_label(keys: Sequence[Iterable[Any]]) -> list[Indices]:
    """The rows of each distinct combination, in the order of first appearance. Missing is a label too."""
    found = defaultdict(list)
    for row, key in enumerate(zip(*([c if c == c else None for c in cells] for cells in keys), strict=True)):
        found[key].append(row)
    return [np.array(rows) for rows in found.values()]


def results_of(model: Any, level: float) -> Results:
    found: Results = {} if model.kind == "kernel" else coefficient_table(model, level)
    said = [] if model.solution.converged else [model.solution.complaint()]
    if model.kind == "curve":
        from steadfit.report.curve import problems  # Imports Numba.

        said += problems(model, level)
    elif model.is_linear and (lacking := _lacking(model)):
        said.append(lacking)
        # Among other groups' estimates, the penalty's 0 would pass for one.
        found["estimate"] = np.where(np.isnan(found["std_error"]), np.nan, found["estimate"])
    quality, counts = model.quality_alone if model.is_linear else model.quality, model.counts
    found |= {"rows": counts.rows, "suspects": counts.suspects, "problem": " ".join(said) or None}
    return found | {"rmse": quality.rmse if isinstance(quality, Quality) else np.nan}


def _lacking(model: LinearModel) -> str | None:
    """Why estimates are missing. Those of missing cells always are."""
    if isinstance(known := model.uncertainty, Unavailable):
        return known.reason
    names = model.table_names[: -len(encoding_of(model).effects) or None]
    unknown = zip(names, np.isnan(np.atleast_2d(model.singly(known)[0]).sum(axis=0)), strict=False)
    names = [name for name, lacks in unknown if lacks and not name.endswith(MISSING)]
    return f"These rows cannot tell the effect of {listed(names)}." if names else None


def for_each(
    fit: Callable[[Any], Results], part: Callable[[Indices], Any], groups: Sequence[Indices], jobs: int | None
) -> tuple[Indices, dict[str, np.ndarray]]:
    """The table, and before it the first row of the group that each of its rows is about.

    `fit` is sent to other processes with the `part` of the data that each group's rows make.
    """
    found = _fitted(fit, [part(groups[0])])  # Not timed, since it may load or compile code.
    started = time.perf_counter()
    while len(found) < len(groups):
        found += _fitted(fit, [part(groups[len(found)])])
        spent, left = time.perf_counter() - started, len(groups) - len(found)
        if jobs != 1 and spent > TRIAL_SECONDS and spent / len(found) * left > WORTH_SHARING:
            found += _shared(fit, part, groups[len(found) :], jobs)
    if all("rmse" not in each for each in found):
        raise ValueError(f"No group could be fitted. The first: {found[0]['problem']}")
    for each, rows in zip(found, groups, strict=True):
        each.setdefault("rows", len(rows))
    sizes = [len(each.get("term", "1")) for each in found]
    middle = dict.fromkeys(name for each in found for name in each if name not in (*_FIRST, *_LAST))
    names = [*_FIRST[all("level" not in each for each in found) :], *middle, *_LAST]
    return np.repeat([rows[0] for rows in groups], sizes), {
        name: _column(name, found, sizes) for name in names
    }


def each_sections(
    labels: dict[str, np.ndarray], table: dict[str, np.ndarray], level: float, notes: list[str]
) -> list[Section]:
    """A group's labels and counts stand on its first line. An intercept is shown only if it is alone."""
    header = [*labels, "term", "estimate", f"{100 * level:g}% from", "to", "p", "rows", "suspects", "rmse"]
    kept = bool("all_rows" in table and table["suspects"].any())
    header += ["with suspects"] * kept
    lines, problems, rows = [header], [[*labels, "problem"]], records(table)
    groups = rows_by_label([each.tolist() for each in labels.values()])
    for group in groups:
        names, own = [each[group[0]] or MISSING for each in labels.values()], [rows[at] for at in group]
        if problem := own[0]["problem"]:
            problems.append([*names, problem])
        counts = [f"{own[0]['rows']:,}", f"{own[0]['suspects']:,}", number(own[0]["rmse"], 3)]
        slopes = [row for row in own if row["term"] != "intercept" and not _is_reference_or_bend(row)]
        for row in slopes or own[:1]:
            digits = digits_for(row["estimate"], row.get("std_error", 0.0))
            figures = [number(row.get(key, np.nan), digits) for key in ("estimate", "low", "high")]
            term = (row["term"] or "") + (f" at {row['level']:g}" if row.get("level", 0) > 0 else "")
            whole = [number(row["all_rows"], digits) if row["suspects"] else ""] if kept else []
            lines.append([*names, term, *figures, p_text(row.get("p_value", np.nan)), *counts, *whole])
            names, counts = [""] * len(names), [""] * len(counts)
    after = [f"{len(lines) - 1 - MOST_LINES:,} more lines follow."] * (len(lines) > MOST_LINES + 1)
    if kept and (moved := _moved_by_suspects(table, groups)):
        after.append(
            f"Caution: in {counted(moved, 'group')}, keeping the suspects moves an estimate out of its "
            "interval. If those rows are real, give --loss squared."
        )
    after.append("The rmse is on left-out sound rows. --coefficients writes every term, intercepts too.")
    texts = tuple(range(len(labels) + 1))
    found = [Section("Coefficients", [], lines[: MOST_LINES + 1], texts, after)]
    if problems[1:]:
        said = f"In {len(problems) - 1:,} of {counted(len(groups), 'group')}:"
        found.append(Section("Problems", [said], problems[: MOST_PROBLEMS + 1], texts))
    return [*found, Section("Data", [f"{counted(len(groups), 'group')}.", *notes])]


def _moved_by_suspects(table: dict[str, np.ndarray], groups: Sequence[Indices]) -> int:
    outside = (table["all_rows"] < table["low"]) | (table["all_rows"] > table["high"])
    moved = outside & (table["term"] != "intercept") & (table["suspects"] > 0)
    return sum(bool(moved[group].any()) for group in groups)


def _is_reference_or_bend(row: dict[str, Any]) -> bool:
    return row["estimate"] == 0 == row.get("std_error") or "curve(" in (row["term"] or "")


def _shared(
    fit: Callable[[Any], Results], part: Callable[[Indices], Any], groups: Sequence[Indices], jobs: int | None
) -> list[Results]:
    from joblib import Parallel, cpu_count, delayed, effective_n_jobs

    size = min(len(groups) // (8 * effective_n_jobs(jobs)) + 1, MOST_IN_BATCH)
    batches = (list(map(part, groups[at : at + size])) for at in range(0, len(groups), size))
    work = _on_one_thread if 2 * effective_n_jobs(jobs) > cpu_count() else _fitted
    return [
        each for batch in Parallel(jobs)(delayed(work)(fit, parts) for parts in batches) for each in batch
    ]


def _on_one_thread(fit: Callable[[Any], Results], parts: list[Any]) -> list[Results]:
    """joblib passes OMP_NUM_THREADS on to every process, whose threads would then fight for the cores."""
    with Workers(most=1):
        return _fitted(fit, parts)


def _fitted(fit: Callable[[Any], Results], parts: list[Any]) -> list[Results]:
    found = []
    for part in parts:
        try:
            found.append(fit(part))
        except Exception as error:  # Whatever one group raises must not cost the others' results.
            found.append({"problem": str(error) if isinstance(error, ValueError) else repr(error)})
    return found


def _column(name: str, found: list[Results], sizes: list[int]) -> np.ndarray:
    kind, absent = (object, None) if name in _LABELS else (int, 0) if name in _COUNTS else (float, np.nan)
    if name in _LAST:
        return np.array([each.get(name, absent) for each in found], kind).repeat(sizes)
    return np.concatenate(
        [each.get(name, np.full(size, absent, kind)) for each, size in zip(found, sizes, strict=True)]
    )
