"""Tests of whole terms, adjusted means and their comparisons, as they are shown."""

from dataclasses import dataclass
from typing import Any

from steadfit.contrasts.comparisons import Table, compare, has_levels, means
from steadfit.contrasts.stated import StatedFit
from steadfit.data.kinds import label_of
from steadfit.model.input_columns import encoding_of
from steadfit.model.linear import LinearModel
from steadfit.report.words import Section, digits_for, number, p_text, records

# A number with no more values may be meant as labels.
FEW_VALUES = 6


def with_term_tests(model: LinearModel, coefficients: list[Section], most: int) -> list[Section]:
    """One test is a sentence under the coefficients, and more are a table before them."""
    encoding = encoding_of(model)
    # The test of two levels is told with their coefficient.
    told = {column.name for column in encoding.columns if len(column.levels) == 2}
    told -= {factor.column for term in encoding.formula if len(term) > 1 for factor in term}
    if not (tests := [t for t in model.tests if (t.p_value >= 0 or t.spread >= 0) and t.term not in told]):
        return coefficients
    spreads = any(test.spread >= 0 for test in tests)
    if len(tests) == 1 and not spreads:
        (test,), table = tests, next(each for each in coefficients if each.after)
        p = p_text(test.p_value).replace("<", "< ") if test.p_value < 0.001 else f"= {p_text(test.p_value)}"
        said = f"As a whole, {test.term} has p {p} (F = {number(test.statistic, 3)}, {test.df:g} df)."
        table.after.insert(0, said)
        return coefficients
    rows = [["", "df", "F", "p", *["spread"] * spreads]]
    for test in tests[:most]:
        spread = number(test.spread, 3) if test.spread >= 0 else ""
        rows.append(
            [test.term, f"{test.df:g}", number(test.statistic, 3), p_text(test.p_value), *[spread] * spreads]
        )
    said = "Each is tested as a whole, after the terms that do not contain it."
    if spreads:
        scale = f", on the {model.link.name} scale" * (model.link.name != "identity")
        said += f" The spread is the standard deviation between the levels' true effects or slopes{scale}."
    return [Section("Terms", [], rows, after=[said]), *coefficients]


@dataclass(frozen=True)
class Comparison:
    """What `--compare` gives for one column."""

    column: str
    within: str | None
    against: str | None
    level: float
    means: Table
    differences: Table

    @classmethod
    def of(
        cls, stated: StatedFit, name: str, within: str | None, against: str | None, level: float
    ) -> "Comparison":
        differences = compare(stated, name, within, against, level)
        has_means = has_levels(stated, name) and not _is_slope(name, differences)
        found = means(stated, name, within, level) if has_means else {}
        return cls(name, within, against, level, found, differences)

    @property
    def record(self) -> dict[str, Any]:
        return {"column": self.column, "means": records(self.means), "comparisons": records(self.differences)}

    def sections(self, model: LinearModel, target: str) -> list[Section]:
        rows, found = records(self.differences), []
        stratum, bounds = [self.within] if self.within else [], [f"{100 * self.level:g}% from", "to"]
        texts, names = tuple(range(len(stratum) + 1)), list(self.means)[: len(stratum) + 1]
        if self.means:
            table = [[*stratum, self.column, "mean", "std. error", *bounds]]
            table += [
                [*(label_of(row[name]) or "" for name in names), *_figures(row)]
                for row in records(self.means)
            ]
            others = len(encoding_of(model).inputs) > len(names)
            after = ["The other columns are at their averages."] * others
            rate = " per exposure" * (model.exposure is not None)
            found.append(Section(f"Means of {target}{rate} by {self.column}", [], table, texts, after))
        slope, ratios = _is_slope(self.column, self.differences), "ratio" in rows[0]
        table = [[*stratum, "", "slope" if slope else "difference", "std. error", *bounds, "p"]]
        table[0] += ["odds ratio" if model.link.name == "logit" else "ratio", *bounds] * ratios
        for row in rows:
            pair = self.column if slope else f"{label_of(row['first'])} − {label_of(row['second'])}"
            own = [number(row[key], 3) for key in ("ratio", "ratio_low", "ratio_high") if ratios]
            labels = [label_of(next(iter(row.values()))) or ""] * len(stratum)
            table.append([*labels, pair, *_figures(row), p_text(row["p_value"]), *own])
        after = []
        if (count := sum(not stratum or line[0] == table[1][0] for line in table[1:])) > 1:
            each = f" within each level of {self.within}" * len(stratum)
            method = "Tukey" if self.against is None else "Dunnett"
            after.append(f"Intervals and p-values allow for {count:,} comparisons{each} ({method}).")
        after += _for_other_levels(model, self.column, self.level) if slope and not stratum else []
        if slope and 0 < len(model.stated_fit.averages.values.get(self.column, ())) <= FEW_VALUES:
            after.append(f"To compare its few values in pairs, give --categorical {self.column}.")
        if any(row["std_error"] != row["std_error"] for row in [*rows, *records(self.means)]):
            after.append("A dash marks what these rows cannot tell; see the notes under the coefficients.")
        terms = ({factor.column for factor in term} for term in encoding_of(model).formula)
        if stratum and not any(columns >= {self.column, self.within} for columns in terms):
            after.append(
                f"The fit takes the effect to be the same at every {self.within}. "
                f"To let it differ, add {self.column}:{self.within} to --terms."
            )
        title = f"Average slope along {self.column}" if slope else f"Comparisons of {self.column}"
        return [*found, Section(title, [], table, texts, after)]


def _is_slope(name: str, differences: Table) -> bool:
    return bool(differences["first"][0] == f"{name} + 1")


def _for_other_levels(model: LinearModel, name: str, level: float) -> list[str]:
    """Levels that were drawn from a population add the variance of their slopes' mean."""
    from scipy.special import stdtrit

    stated, spreads, said = model.stated_fit, {test.term: test.spread for test in model.tests}, []
    for column in encoding_of(model).columns if model.link.name == "identity" else ():
        if (spread := spreads.get(f"{name}:{column.name}", spreads.get(f"{column.name}:{name}", -1.0))) >= 0:
            own, count = stated.uncertainty(stated.average_row({}, name)[None]), len(column.levels)
            error = (own.covariance.item() + spread**2 * sum(share**2 for share in column.shares)) ** 0.5
            low, high = own.centre + stdtrit(count - 1, [(1 - level) / 2, (1 + level) / 2]) * error
            digits = digits_for(high, error)
            said.append(
                f"That is for these {count:,} levels of {column.name}. If they were drawn from a population, "
                f"its slope lies from {number(low, digits)} to {number(high, digits)} "
                f"(std. error {number(error, 3)})."
            )
    return said


def _figures(row: dict[str, Any]) -> list[str]:
    digits = digits_for(row["estimate"], row["std_error"])
    return [
        number(row[key], 3 if key == "std_error" else digits)
        for key in ("estimate", "std_error", "low", "high")
    ]
