"""The findings as text, as JSON, as CSV and as plots. `places` holds the line of each listed cell."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from steadfit.checking.findings import CODE, Finding, Findings
from steadfit.checking.regions import Region
from steadfit.report.account import Place
from steadfit.report.printable import inert
from steadfit.report.rows import csv_text, header
from steadfit.report.words import Section, counted, listed, number

FIELDS = ("column", "value", "expected", "score", "reason")
CELLS, MOST_PLOTS = "Cells to check", 6


def sections(found: Findings, places: Sequence[Place], notes: Sequence[str], most: int) -> list[Section]:
    main = Section(CELLS, ["No cell looks wrong."], text_columns=(1, 5))
    if found.cells:
        counts = Counter(cell.column or "whole lines" for cell in found.cells).most_common()
        where = listed([f"{count:,} in {name}" for name, count in counts])
        main.paragraphs = [f"{counted(len(found.cells), 'cell')}, worst first: {where}."]
        shown, more = _abridged(found.cells, most)
        main.table = [["line", *FIELDS]]
        for at, cell in shown.items():
            score = f"{cell.score:z.1f}".replace("inf", "")
            main.table.append([str(places[at]), cell.column, *_values(cell), score, cell.reason])
        main.after = ["A score of 0 is even odds that the cell is wrong, and 3 is a thousand to one."]
        if more:
            main.after.append(f"{more:,} more are in --output and --json.")
    data = [f"{counted(found.rows, 'row')}. Checked {listed(found.checked, 12)}."]
    data += [f"Left out {name} ({reason})." for name, reason in found.left_out.items()]
    kept = [
        f"Unusual values of {name} cluster where {_where(region)}, so they were taken to be real."
        for name, region in found.kept
    ]
    return [main, Section("Data", [*data, *kept[:most], *notes])]


def _abridged(cells: Sequence[Finding], most: int) -> tuple[dict[int, Finding], int]:
    """The cells to show, by place, and how many are not. In a list that is cut, a code takes one line."""
    if len(cells) <= most:
        return dict(enumerate(cells)), 0
    repeats = Counter((cell.column, cell.value) for cell in cells if cell.reason == CODE)
    shown: dict[int, Finding] = {}
    for at, cell in enumerate(cells):
        if len(shown) == most:
            break
        if count := repeats.pop((cell.column, cell.value), 0) if cell.reason == CODE else 1:
            shown[at] = cell._replace(reason=f"{CODE}, in {count:,} rows") if count > 1 else cell
    return shown, len(cells) - len(shown)


def record(found: Findings, places: Sequence[Place], file: str, notes: Sequence[str]) -> dict[str, Any]:
    cells = [
        place.record | dict(zip(FIELDS, cell[1:], strict=True))
        for cell, place in zip(found.cells, places, strict=True)
    ]
    kept = [{"column": name, "where": _where(region)} for name, region in found.kept]
    facts = {"file": file, "rows": found.rows, "checked": found.checked, "left_out": found.left_out}
    return facts | {"count": len(cells), "cells": cells, "taken_for_real": kept, "notes": notes}


def as_csv(found: Findings, places: Sequence[Place], several_files: bool) -> str:
    rows = []
    for cell, place in zip(found.cells, places, strict=True):
        where = [inert(place.file), place.line] if place.file else [place.line]
        rows.append([*where, inert(cell.column), *_values(cell), f"{cell.score:z.2f}", inert(cell.reason)])
    return header((), several_files, FIELDS) + csv_text(rows)


def figures(found: Findings) -> dict[str, list[tuple[str, Any]]]:
    counts = Counter(cell.column for cell in found.cells if np.isfinite(cell.expected))
    return {CELLS: [(name, partial(_plot, found, name)) for name, _ in counts.most_common(MOST_PLOTS)]}


def _plot(found: Findings, name: str, ax: Any) -> None:
    from steadfit.report.plots import finish, scatter

    usual = found.usual(name)
    own = np.array([(cell.expected, cell.value) for cell in found.cells if cell.column == name])
    expected, values = np.vstack([usual, own[np.isfinite(own[:, 0])]]).T
    scatter(ax, expected, values, np.arange(len(values)) < len(usual))
    finish(ax, "expected from the rest of the row", name)


def _values(cell: Finding) -> list[str]:
    return [f"{each:.15g}" if each == each else "" for each in (cell.value, cell.expected)]


def _where(region: Region) -> str:
    column = region.column
    if column.levels:
        return f"{column.name} is {column.levels[int(region.low)]}"
    low, high = (
        str(np.datetime64(int(end), "D")) if column.kind == "date" else number(end, 6)
        for end in (region.low, region.high)
    )
    return f"{column.name} is {low}" + f" to {high}" * (low != high)
