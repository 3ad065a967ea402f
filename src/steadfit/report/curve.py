"""What there is to say about a curve of a stated form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from steadfit.curves.comparison import comparisons
from steadfit.curves.model import CurveModel
from steadfit.report.account import Account
from steadfit.report.words import Section, digits_for, listed, number, p_text, records

# With more levels, the summary leaves their pairs to `compare`. With more lines, it compares one parameter.
MOST_COMPARED, MOST_LINES = 4, 12


def problems(model: CurveModel, level: float = 0.95) -> list[str]:
    """The gravest first."""
    form, category, said = model.layout.form, model.category, []
    along = listed(form.columns)
    if model.misfit:
        said.append(
            f"The form does not fit: rows lie {number(model.misfit, 3)} times as far from the curve as from "
            f"their neighbours along {along}. No row is blamed for that. Try another curve."
        )
    if model.flat:
        where = f" for {listed([category.level_names[at] for at in model.flat])}" if category else ""
        said.append(f"There is no curve{where}: {model.target} does not clearly change with {along}.")
    explained = {model.terms[at] for flat in model.flat for at in model.layout.places[flat]}
    if names := [name for name in model.undetermined(level) if name not in explained]:
        intervals = "their intervals are" if names[1:] else "its interval is"
        said.append(
            f"The data do not determine {listed(names)}, so {intervals} open. "
            f"Measure at more values of {along}, or fix a parameter that is known."
        )
    return said


def formula(model: CurveModel) -> str:
    form = model.layout.form
    return re.sub(r"\bx\b", lambda _: form.columns[0], form.named.formula) if form.named else form.curve


def curve_sections(model: CurveModel, account: Account, level: float) -> list[Section]:
    form, table = model.layout.form, model.figures(level)
    said = [f"{account.target} = {formula(model)}"]
    if form.fixed:
        said.append(f"Fixed: {listed([f'{name} = {number(value, 7)}' for name, value in form.fixed], 50)}.")
    rows = zip(
        *(table[key].tolist() for key in ("term", "estimate", "std_error", "low", "high")), strict=True
    )
    found = [Section("Caution", wrong)] if (wrong := problems(model, level)) else []
    found += [Section("Curve", said, [_header(level), *([term, *_cells(*row)] for term, *row in rows)])]
    if compared := _comparisons(model, level):
        few = len(compared) <= MOST_LINES
        shown = [each for each in compared if few or each["term"] == compared[0]["term"]]
        more = f"Other parameters are compared by {'--compare' if account.source else 'compare()'}."
        found.append(Section("Comparison", [], _compared_lines(shown, level), after=[more] * (not few)))
    return found


@dataclass(frozen=True)
class CurveComparison:
    """What `--compare` asked for: the category, or one parameter."""

    column: str
    level: float
    record: list[dict[str, Any]]

    @classmethod
    def of(cls, model: CurveModel, column: str, against: Mapping[str, str], level: float) -> Self:
        reference = next(iter(against.values()), None)
        return cls(column, level, records(comparisons(model, column, None, reference, level)))

    def sections(self, model: Any, target: str) -> list[Section]:
        return [Section(f"Comparison of {self.column}", [], _compared_lines(self.record, self.level))]


def _compared_lines(compared: list[dict[str, Any]], level: float) -> list[list[str]]:
    keys = "term", "first", "second", "estimate", "std_error", "low", "high", "p_value"
    lines = [[*_header(level), "p"]]
    for each in compared:
        term, first, second, *row, p = (each[key] for key in keys)
        pair = f"{term}: {first} {'/' if each['measure'] == 'ratio' else '−'} {second}"
        lines.append([pair, *_cells(*row), p_text(p)])
    return lines


def _header(level: float) -> list[str]:
    return ["", "estimate", "std. error", f"{100 * level:g}% from", "to"]


def curve_record(model: CurveModel, level: float) -> dict[str, Any]:
    """The keys that a linear model's coefficients have, and `curve`."""
    table, form = model.figures(level), model.layout.form
    columns = {
        "coefficients": table["estimate"],
        "standard_errors": table["std_error"],
        "p_values": table["p_value"],
    }
    columns["intervals"] = model.layout.natural(model.bounds(level).T).T
    curve = {
        "name": form.curve if form.named else None,
        "formula": formula(model),
        "fixed": dict(form.fixed),
        "undetermined": model.undetermined(level),
        "flat": [model.category.levels[at] for at in model.flat] if model.category else bool(model.flat),
        "misfit": model.misfit or None,
        "problems": problems(model, level),
        "comparisons": _comparisons(model, level),
    }
    by_term = {key: dict(zip(model.terms, values, strict=True)) for key, values in columns.items()}
    return {"intercept": None, **by_term, "confidence": level, "curve": curve}


def _comparisons(model: CurveModel, level: float) -> list[dict[str, Any]]:
    layout, category = model.layout, model.category
    if not (
        category and 1 < layout.levels <= MOST_COMPARED and len(layout.logged) > len(layout.form.parameters)
    ):
        return []
    return records(comparisons(model, category.name, None, None, level))


def _cells(estimate: float, error: float, *bounds: float) -> list[str]:
    digits = digits_for(estimate, error)
    ends = [number(each, digits) for each in bounds]
    return [number(estimate, digits) if error == error else "undetermined", number(error, 3), *ends]
