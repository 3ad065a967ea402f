"""A linear model's prediction as an expression, in whichever language a `Dialect` writes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.kinds import spelling_key
from steadfit.links import Identity, Log, Logit
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import named_encoding
from steadfit.model.linear import LinearModel
from steadfit.tables import cells as written
from steadfit.terms.columns import MISSING, Column
from steadfit.terms.encoding import Encoding
from steadfit.terms.formula import Factor, Term

MOST_LEVELS = 20_000
# Longer sums are nested, since SQLite limits the depth of an expression to 1,000.
MOST_ADDED = 100
_REFUSALS = {
    "kernel": "A kernel model cannot be exported: each prediction needs the distance to every one of its "
    'centres. Fit a linear model with terms such as "curve(age)" instead.',
    "curve": "Only a linear model can be exported. A stated curve's formula is in its summary.",
}


class Dialect(ABC):
    """Each method gives an expression that can stand as a factor of a product."""

    null: str

    @abstractmethod
    def literal(self, value: float) -> str: ...

    @abstractmethod
    def named(self, expressions: Sequence[str]) -> list[str]:
        """Short stand-ins, which later expressions may use many times."""

    @abstractmethod
    def when(self, condition: str, then: str, otherwise: str) -> str: ...

    @abstractmethod
    def clipped(self, value: str, low: float, high: float) -> str: ...

    @abstractmethod
    def chosen(self, position: str, options: Sequence[str]) -> str:
        """Positions count from 1."""

    @abstractmethod
    def cells(self, encoding: Encoding, exposure: str | None) -> tuple[dict[str, str], list[str], str]:
        """Three things: each input as a number or its level's position (an unseen level comes last), the
        flags for missing cells, and a multiplier of the prediction."""

    def total(self, parts: Iterable[str]) -> str:
        parts = list(parts)
        if len(parts) > MOST_ADDED:
            return self.total(
                self.total(parts[at : at + MOST_ADDED]) for at in range(0, len(parts), MOST_ADDED)
            )
        return parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"

    def of_levels(self, position: str, values: Floats) -> str:
        return self.chosen(position, list(map(self.literal, values)))


def predictions(model: FittedModel, dialect: Dialect, exposure: object) -> list[str]:
    """One for each level of the loss, not yet sorted. `exposure` names a column, or is 1 for rates."""
    if not isinstance(model, LinearModel):
        raise ValueError(_REFUSALS[model.kind])
    if not isinstance(model.link, Identity | Log | Logit):
        raise ValueError("A model with a link of your own cannot be exported: that is a Python function.")
    encoding = named_encoding(model)
    if (count := max(len(column.levels) for column in encoding.columns)) > MOST_LEVELS:
        raise ValueError(f"A category has {count:,} levels; the limit for an export is {MOST_LEVELS:,}.")
    cells, flags, multiplier = dialect.cells(encoding, _exposure(model, exposure))
    writer, sums = _Terms(dialect, encoding, cells), []
    for coef, intercept in zip(np.atleast_2d(model.coef), np.atleast_1d(model.intercept), strict=True):
        parts = [
            writer.term(term, coef[span]) for term, span in encoding.layout.spans.items() if len(coef[span])
        ]
        own = zip(coef[len(coef) - len(encoding.effects) :], flags, strict=False)
        parts += [f"{dialect.literal(effect)} * {flag}" for effect, flag in own]
        sums.append(dialect.total([dialect.literal(intercept), *parts]))
    if not isinstance(model.link, Identity):
        sums = [dialect.clipped(each, -700.0, 300.0) for each in dialect.named(sums)]
        sums = [f"EXP({each})" if isinstance(model.link, Log) else f"1 / (1 + EXP(-{each}))" for each in sums]
    return [each if multiplier == "1" else f"{each} * {multiplier}" for each in sums]


def level_cells(column: Column) -> Floats:
    """A row of the column's cells for each level, and then for an unseen one."""
    return column.lookups.T if column.coded else np.vstack([np.eye(column.width), column.shares])


def _exposure(model: LinearModel, asked: object) -> str | None:
    if asked in (1, "1") or (asked is None and model.exposure is None):
        return None
    if not isinstance(model.link, Log):
        raise ValueError("An exposure needs a model with the log link.")
    if not isinstance(name := model.exposure if asked is None else asked, str) or not name:
        raise ValueError("The model was fitted with an exposure: name its column, or give 1 for rates.")
    return name


class _Terms:
    def __init__(self, dialect: Dialect, encoding: Encoding, cells: dict[str, str]) -> None:
        self.dialect, self.encoding = dialect, encoding
        factors = list(dict.fromkeys(factor for term in encoding.layout.terms for factor in term))
        self.values = {factor: cells[factor.column] for factor in factors}
        changed = [factor for factor in factors if not factor.plain]
        along = (self._along(factor, cells[factor.column]) for factor in changed)
        self.values |= zip(changed, dialect.named(list(along)), strict=True)
        bent = [factor for factor in factors if factor.spline]
        inside = dialect.named([dialect.clipped(self.values[factor], 0.0, 1.0) for factor in bent])
        self.inside = dict(zip(bent, inside, strict=True))

    def term(self, term: Term, coef: Floats) -> str:
        return self._product(term, self.encoding.layout.centres(term), 0, coef)

    def _product(self, term: Term, centres: dict[int, float], axis: int, coef: Floats) -> str:
        """Of the factors from this one on, whose coefficients these are."""
        dialect = self.dialect
        if axis == len(term):
            return dialect.literal(coef[0])
        rest, value = partial(self._product, term, centres, axis + 1), self.values[factor := term[axis]]
        if spline := factor.spline:
            constant, slope, *_ = weights = spline.weights @ coef.reshape(spline.width, -1)
            inside, knots = self.inside[factor], spline.knots
            cubes = (f"POWER(ABS({inside} - {dialect.literal(knot)}), 3)" for knot in knots)
            parts = [f"{rest(weight)} * {cube}" for weight, cube in zip(weights[2:], cubes, strict=True)]
            # Beyond the ends, each cube goes on along its tangent.
            below, above = (
                rest(3 * sign * (end - knots) ** 2 @ weights[2:]) for end, sign in ((0, -1), (1, 1))
            )
            beyond = f"{dialect.when(f'{value} < 0', below, above)} * ({value} - {inside})"
            return dialect.total([rest(constant), f"{rest(slope)} * {value}", *parts, beyond])
        if (column := self.encoding.places[factor.column][0]).levels:
            return dialect.chosen(
                value, list(map(rest, level_cells(column) @ coef.reshape(column.width, -1)))
            )
        return f"{rest(coef)} * " + (
            f"({value} - {dialect.literal(centres[axis])})" if axis in centres else value
        )

    def _along(self, factor: Factor, value: str) -> str:
        """As `Factor.along`, then as a share of a spline's range. Some databases raise outside the domain."""
        dialect, power = self.dialect, factor.power
        if factor.function:
            sign, function = (">", "LN") if factor.function == "log" else (">=", "SQRT")
            value = dialect.when(f"{value} {sign} 0", f"{function}({value})", dialect.null)
        if power != 1:
            sign = (">=" if power > 0 else ">") if power % 1 else "<>" * (power < 0)
            raised = f"POWER({value}, {dialect.literal(power)})"
            value = dialect.when(f"{value} {sign} 0", raised, dialect.null) if sign else raised
        if spline := factor.spline:
            return f"({value} - {dialect.literal(spline.low)}) / {dialect.literal(spline.high - spline.low)}"
        return value


def spellings(column: Column) -> tuple[dict[str, int], dict[str, int]]:
    """The levels' positions by exact text, and by trimmed lower-case text."""
    exact = {level: at for at, level in enumerate(column.levels, 1)}
    keys = ((spelling_key(level), at) for at, level in enumerate(column.levels, 1) if level != MISSING)
    return exact, {key: at for key, at in keys if spelling_key(key.upper()) == key != key.upper()}


def is_trimmed(column: Column) -> bool:
    """Whether no level has spare spaces, as none has that was read from a file. A cell's are then ignored."""
    return all(level == " ".join(level.split()) for level in column.levels)


def words_for_missing(column: Column) -> list[str]:
    """What an imported file holds for a missing level, in lower case: nothing, or a word such as NA."""
    return sorted(written.MISSING - {level.strip().lower() for level in column.levels})
