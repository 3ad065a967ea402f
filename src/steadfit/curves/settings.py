"""What a user can ask of a curve fit, checked once, and the columns that the curve takes."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

from steadfit.curves.form import Form, form_of, names_in
from steadfit.curves.named import CURVES
from steadfit.data.kinds import is_number, suggestion
from steadfit.fitting.settings import Settings
from steadfit.losses.censored import OF_LOGARITHM, Censored
from steadfit.terms.columns import MISSING, Column
from steadfit.terms.encoding import Encoding

TOL, MAX_ITER = 1e-18, 1000


@dataclass(frozen=True)
class CurveSettings:
    curve: str
    names: tuple[str, ...]
    """All that the curve uses: parameters, and a formula's columns."""
    start: dict[str, float]
    fixed: dict[str, float]
    shared: tuple[str, ...]
    common: Settings

    @classmethod
    def of(
        cls,
        curve: Any,
        start: Any = None,
        fixed: Any = None,
        shared: Any = None,
        tol: Any = TOL,
        max_iter: Any = MAX_ITER,
        **common: Any,
    ) -> Self:
        """From the parameters of `RobustCurveRegressor`."""
        if not isinstance(curve, str):
            raise ValueError(
                f"curve must be a formula as text, or one of {', '.join(CURVES)}; got {curve!r}."
            )
        settings, names = Settings.of(tol=tol, max_iter=max_iter, **common), names_in(curve)
        loss = settings.loss
        if loss and (loss.is_deviance or len(loss.several_levels) > 1):
            raise ValueError(f"A curve takes a loss of the residual, at one level; got {loss!r}.")
        if isinstance(loss, Censored) and loss.law in OF_LOGARITHM:
            raise ValueError(
                f"A curve takes no {loss.law} law. Take the logarithm of y and of the formula, with the law "
                f"{OF_LOGARITHM[loss.law]!r}; or use the default, whose noise may grow with the curve."
            )
        shared = () if shared is None else (shared,) if isinstance(shared, str) else shared
        if not isinstance(shared, Collection):
            raise ValueError(f"shared must be a list of parameters' names; got {shared!r}.")
        positive = CURVES[curve].positive if curve in CURVES else ()
        start, fixed = _values("start", start, positive), _values("fixed", fixed, positive)
        return cls(curve, tuple(names), start, fixed, tuple(shared), settings)

    def narrowed(self, encoding: Encoding) -> Encoding:
        """Without the numbers that a formula does not name, and the constant ones of several categories."""
        named, several = self.curve in CURVES, sum(bool(each.levels) for each in encoding.columns) > 1
        unused = {}
        for each in encoding.columns:
            if several and len(each.levels) == 1 and (named or each.name not in self.names):
                unused[each.name] = "constant"
            elif not (each.levels or named or each.name in self.names):
                unused[each.name] = "not in the formula"
        used = tuple(each for each in encoding.columns if each.name not in unused)
        categories = [each for each in used if each.levels]
        if named:
            mistaken = categories if len(categories) == len(used) else []
        else:
            mistaken = [each for each in categories if each.name in self.names]
        if mistaken:
            raise ValueError(_not_numbers(mistaken))
        if len(categories) > 1:
            raise ValueError(
                f"A curve takes one category, but there are {categories[0].name!r} and "
                f"{categories[1].name!r}. Leave one out, or fit each of its levels apart."
            )
        for name in () if named else encoding.left_out.keys() & self.names:
            raise ValueError(
                f"curve: the formula names the column {name!r}, which is {encoding.left_out[name]}."
            )
        self.form(encoding)
        return replace(encoding, columns=used, left_out=encoding.left_out | unused) if unused else encoding

    def form(self, encoding: Encoding) -> Form:
        numbers = tuple(column.name for column in encoding.columns if not column.levels)
        form = form_of(self.curve, numbers, tuple(self.fixed.items()))
        known = [name for name in self.names if form.named or name not in form.columns]
        for argument in ("start", "fixed", "shared"):
            for name in getattr(self, argument):
                if name not in known:
                    raise ValueError(
                        f"{argument}: the curve has no parameter {name!r}. {suggestion(str(name), known)}"
                    )
        return form


def _not_numbers(categories: list[Column]) -> str:
    """Names the one that is most like a column of numbers, and a word that it holds, such as "control"."""
    column = max(categories, key=lambda each: sum(level[:1].isdigit() for level in each.levels))
    label = max(column.levels, key=lambda level: (level != MISSING, not is_number(level), level))
    return f"The curve needs numbers, but {column.name!r} is a category, with levels such as {label!r}."


def _values(argument: str, given: Any, positive: Collection[str]) -> dict[str, float]:
    if not isinstance(given, Mapping | None):
        raise ValueError(f"{argument} must be a dictionary of parameters' names and values; got {given!r}.")
    for name, value in (given or {}).items():
        if not (
            isinstance(value, Real) and math.isfinite(value) and (float(value) > 0 or name not in positive)
        ):
            raise ValueError(
                f"{argument}: {name} must be a finite number{' above 0' * (name in positive)}; got {value!r}."
            )
    return {name: float(value) for name, value in (given or {}).items()}
