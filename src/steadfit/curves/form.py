"""A formula whose names are sorted into columns, fixed values and parameters."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.curves.formula import Step, parse
from steadfit.curves.named import CURVES, Named
from steadfit.data.kinds import suggestion

OPERATIONS: tuple[str, ...] = ("number", "column", "parameter", "+", "-", "*", "/", "^", "negative")
OPERATIONS += ("exp", "log", "sqrt", "sin", "cos", "atan", "tanh", "abs")


@dataclass(frozen=True)
class Form:
    curve: str
    """A name or a formula, as it was given."""
    columns: tuple[str, ...]
    fixed: tuple[tuple[str, float], ...] = ()

    @property
    def named(self) -> Named | None:
        return CURVES.get(self.curve)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """With "column", "parameter" or "number" in place of "name"."""
        fixed, columns = dict(self.fixed), ("x",) if self.named else self.columns

        def resolved(step: Step) -> Step:
            if step.name in columns:
                return Step("column", number=columns.index(step.name))
            if step.name in fixed:
                return Step("number", number=fixed[step.name])
            return step._replace(operation="parameter") if step.name else step

        return tuple(map(resolved, parse(self.named.formula if self.named else self.curve)))

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """Those that are fitted."""
        found = dict.fromkeys(step.name for step in self.steps if step.name)
        return tuple(name for name in (self.named.parameters if self.named else found) if name in found)

    @cached_property
    def positive(self) -> Mask:
        return np.isin(self.parameters, self.named.positive if self.named else ())

    @cached_property
    def linear(self) -> Mask:
        """Parameters in which the formula is jointly linear, so that least squares gives them in one step."""
        found: set[str] = set()
        for name, positive in zip(self.parameters, self.positive, strict=True):
            if not positive and self._degree({*found, name}) <= 1:
                found.add(name)
        return np.isin(self.parameters, list(found))

    @cached_property
    def below(self) -> list[frozenset[str]]:
        """For each step, the parameters on which it depends, and "" if it depends on a column."""
        found: list[frozenset[str]] = []
        for step in self.steps:
            own = [step.name] if step.operation in ("parameter", "column") else []
            found.append(frozenset(own).union(*(found[at] for at in step.operands)))
        return found

    @cached_property
    def program(self) -> tuple[Indices, Floats]:
        """For the compiled loops: each step's operation and two operands, and its number."""
        codes = np.zeros((len(self.steps), 3), np.intp)
        for row, step in zip(codes, self.steps, strict=True):
            leaf = (
                self.parameters.index(step.name) if step.name else step.operation == "column" and step.number
            )
            row[:] = OPERATIONS.index(step.operation), *(2 * (step.operands or (leaf,)))[:2]
        return codes, np.array([step.number for step in self.steps], float)

    def _degree(self, names: Collection[str]) -> int:
        """As a polynomial in these parameters; 2 stands for anything that is not linear."""
        found: list[int] = []
        for step in self.steps:
            degrees = [found[at] for at in step.operands] or [int(step.name in names)]
            if step.operation in ("+", "-", "negative", "parameter"):
                found.append(max(degrees))
            elif step.operation == "*" or (step.operation == "/" and not degrees[1]):
                found.append(sum(degrees))
            else:
                found.append(2 * any(degrees))
        return found[-1]


def names_in(curve: str) -> list[str]:
    """Of a formula's columns and parameters; of a named curve's parameters."""
    if curve in CURVES:
        return list(CURVES[curve].parameters)
    steps = parse(curve)
    if len(steps) == 1 and steps[0].name:
        raise ValueError(f"curve: {curve!r} is no formula, and no curve's name. {suggestion(curve, CURVES)}")
    return list(dict.fromkeys(step.name for step in steps if step.name))


@lru_cache(maxsize=32)
def form_of(curve: str, numbers: tuple[str, ...], fixed: tuple[tuple[str, float], ...]) -> Form:
    """For a table with these columns of numbers."""
    columns = numbers if curve in CURVES else tuple(name for name in names_in(curve) if name in numbers)
    if curve in CURVES and len(numbers) != 1:
        raise ValueError(
            f"The curve {curve} takes one column of numbers, but there are {len(numbers):,}"
            + (
                f", such as {numbers[0]!r} and {numbers[1]!r}. Choose it (--features), leave the "
                "others out (--ignore), or make one a category (--categorical)."
                if numbers
                else "."
            )
        )
    if not columns:
        known = (
            f"Write it in terms of {' or '.join(map(repr, numbers[:5]))}." if numbers else "There is none."
        )
        raise ValueError(f"curve: the formula names no column of numbers. {known}")
    if not (form := Form(curve, columns, fixed)).parameters:
        raise ValueError("curve: no parameter is left to fit.")
    return form
