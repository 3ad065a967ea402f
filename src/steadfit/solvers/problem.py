"""The problem that the linear solvers share."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats, Indices, typical_size
from steadfit.data.rows import Rows, Source, total
from steadfit.links import Identity, Link
from steadfit.losses import Loss
from steadfit.penalties import L2, Penalty
from steadfit.solvers.likelihood import Likelihood, family_inputs, residuals_at

SCALE_SAMPLE = 2000


@dataclass(frozen=True)
class NormalEquations:
    """Sums over `data` that settle any least squares on it without a pass. e is the residual at `coef`."""

    data: Source
    coef: Floats
    gram: Floats
    """XᵀWX."""
    score: Floats
    """XᵀWe."""
    sum_of_squares: float
    """eᵀWe."""
    weight: float

    def at(self, coef: Floats) -> "NormalEquations | None":
        """The same sums at other coefficients, unless cancellation leaves them too few digits."""
        step = coef - self.coef
        score = self.score - self.gram @ step
        sum_of_squares = self.sum_of_squares - float(step @ (self.score + score))
        cancelled = self.sum_of_squares + float(self.gram.diagonal() @ step**2)
        return (
            replace(self, coef=coef, score=score, sum_of_squares=sum_of_squares)
            if sum_of_squares > 1e-8 * cancelled
            else None
        )

    def with_targets_of(self, data: Source) -> "NormalEquations":
        """The sums for `data`, in which only y or the offset differs. That spares XᵀWX."""
        score, sum_of_squares = total(data, partial(_residual_sums, self.coef))
        return replace(self, data=data, score=score, sum_of_squares=sum_of_squares)

    def on_columns(self, data: Source, columns: Indices) -> "NormalEquations | None":
        """The sums for `data`, which holds only these columns."""
        if not (sums := self.at(self.coef * np.isin(np.arange(len(self.coef)), columns))):
            return None
        gram = sums.gram[np.ix_(columns, columns)]
        return replace(sums, data=data, coef=sums.coef[columns], gram=gram, score=sums.score[columns])


@dataclass(frozen=True)
class Problem:
    """Minimise Σ weight·L(y − h(X·coef + offset)) + strength·g(units·coef).

    `strength` is alpha times the total weight. `units` turns each coefficient into the one that is
    penalised, and is zero for the intercept. Its `likelihood` may put a deviance or a censored law in
    place of L.
    """

    data: Source
    loss: Loss
    strength: float
    units: Floats
    penalty: Penalty = field(default_factory=L2)
    link: Link = field(default_factory=Identity)
    penalty_width: float = 0.0
    """How far from zero a penalty with unbounded curvature is rounded off."""
    signs: Floats | None = None
    """1 for a coefficient that may not be negative, −1 for one that may not be positive, otherwise 0."""
    inequalities: Floats | None = None
    """A matrix A such that A·coef ≥ 0 must hold."""
    normal: NormalEquations | None = None
    """Dropped as soon as the problem is given other data."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "link", self.likelihood.link)
        for name in ("signs", "inequalities"):
            if (given := getattr(self, name)) is not None and not given.any():
                object.__setattr__(self, name, None)
        if self.normal and not (self.normal.data is self.data and self.linear):
            object.__setattr__(self, "normal", None)

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood.of(self.loss, self.link)

    @property
    def constrained(self) -> bool:
        return self.signs is not None or self.inequalities is not None

    def constraint_rows(self) -> Floats:
        """The signs and then the inequalities, as one matrix."""
        signs = np.zeros(len(self.units)) if self.signs is None else self.signs
        signed = np.flatnonzero(signs)
        rows = (signed[:, None] == np.arange(len(signs))) * signs
        return rows if self.inequalities is None else np.vstack([rows, self.inequalities])

    def unconstrained(self) -> "Problem":
        return replace(self, signs=None, inequalities=None)

    @property
    def linear(self) -> bool:
        return isinstance(self.link, Identity)

    @property
    def l1_bounds(self) -> Floats:
        """Each coefficient's factor in the L1 part of the objective."""
        return (self.strength * self.penalty.l1_share) * self.units

    def penalty_terms(self, coef: Floats, caution: float = 0.0) -> tuple[float, Floats, Floats]:
        """The penalty's value, and the gradient and curvature of its smooth part."""
        units, penalty = self.units, self.penalty
        if type(penalty) is L2 or not self.strength:
            ridge = self.strength * units * units
            gradient = ridge * coef
            return float(gradient @ coef) / 2, gradient, ridge
        held = units > 0
        value, slope, curvature = penalty.cautious_terms((units * coef)[held], self.penalty_width, caution)
        gradient, ridge = np.zeros((2, len(coef)))
        gradient[held], ridge[held] = slope, curvature
        size = self.strength * value.sum() + self.l1_bounds @ np.abs(coef)
        return float(size), self.strength * units * gradient, self.strength * units * units * ridge

    def objective(self, coef: Floats) -> float:
        (loss,) = total(self.data, partial(self.likelihood.value, coef))
        return loss + self.penalty_terms(coef)[0]

    def residual_size(self, coef: Floats) -> float:
        rows = self.data.sample(SCALE_SAMPLE)
        return typical_size(residuals_at(rows, self.link, coef), rows.weights)

    def on_sample(self, size: int) -> "Problem":
        """The problem on about this many rows, with the penalty weakened to match."""
        return replace(self, data=self.data.sample(size), strength=self.strength * size / self.data.shape[0])

    def on_columns(self, columns: Indices) -> "Problem":
        penalised = (np.cumsum(self.units > 0) - 1)[columns[self.units[columns] > 0]]
        data = self.data.transformed(partial(Rows.take_columns, columns=columns))
        return replace(
            self,
            data=data,
            normal=self.normal and self.normal.on_columns(data, columns),
            units=self.units[columns],
            penalty=self.penalty.for_columns(penalised),
            signs=None if self.signs is None else self.signs[columns],
            inequalities=None if self.inequalities is None else self.inequalities[:, columns],
        )


def _residual_sums(coef: Floats, rows: Rows) -> tuple[Floats, float]:
    weighted = rows.weights * (residuals := residuals_at(rows, Identity(), coef))
    return rows.design.rmatvec(weighted), float(weighted @ residuals)


def slopes(rows: Rows, loss: Loss, coef: Floats) -> Floats:
    return np.concatenate(list(rows.map(lambda block: loss.terms(residuals_at(block, Identity(), coef))[1])))


def without_offset(rows: Rows) -> Rows:
    """The same residuals under the identity link."""
    return rows if rows.offset is None else replace(rows, y=rows.y - rows.offset, offset=None)


def link_residuals(y: Floats, linear: Floats, link: Link, loss: Loss | None) -> tuple[Floats, Floats]:
    """Residuals and the slope of the inverse link. For a `Family` both are over √V, as Pearson's are."""
    return Likelihood.of(loss, link).residuals(y, linear)


def linearised(rows: Rows, link: Link, coef: Floats, loss: Loss | None = None) -> Rows:
    """Rows without offset whose linear residuals match those under the link, to first order about `coef`.

    For a `Family` they match Pearson's residuals, so that least squares on them is one step of IRLS.
    """
    if isinstance(link, Identity) and not (loss and loss.is_deviance):
        return without_offset(rows)
    products = rows.design.matvec(coef)
    linear = products if rows.offset is None else products + rows.offset
    residuals, slope = link_residuals(rows.y, linear, link, loss)
    return replace(rows, design=rows.design.scaled(slope), y=residuals + slope * products, offset=None)


def constant_fit(rows: Rows, intercepts: int, link: Link, loss: Loss | None) -> Floats:
    """A start with only an intercept, if `intercepts` says that there is one."""
    coef = np.zeros(rows.shape[1])
    if not (intercepts and rows.weights.any()) or isinstance(link, Identity):
        return coef
    y, offset = family_inputs(rows, coef)
    coef[0] = Likelihood.of(loss, link).start(y, rows.weights, offset)
    return coef
