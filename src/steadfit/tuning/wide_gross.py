"""Gross errors in wide sparse data, where no row's leverage can be computed exactly."""

from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats, Indices, Mask, typical_sd, typical_size
from steadfit.data.rows import Rows, sample_indices
from steadfit.data.sparse import SparseDesign
from steadfit.data.sparse_loops import largest_ratios, lone_spreads
from steadfit.losses import Squared
from steadfit.penalties import L2
from steadfit.solvers.conjugate import without_dominance
from steadfit.solvers.problem import linearised
from steadfit.tuning.fence import CELL_REACH, point_mass, residual_reach, usual_range
from steadfit.tuning.folds import Deal, Fits, Folds
from steadfit.tuning.gross import Limits
from steadfit.tuning.space import Space

MOST_ROUNDS = 10
# Many errors together can hold the fence open, so a heavy flank is left out of this many first fits.
CONCENTRATIONS = 3
FENCE_ROWS = 10_000
# A column needs this many non-zeros to show what is usual in it.
FEWEST_CELLS = 5


@dataclass(frozen=True)
class WideVerdict:
    folds: Folds
    """On the sound rows."""
    ridge: Fits
    deviations: Floats
    """Every row's residual as if it were left out, scaled to the noise's variance."""
    limits: Limits
    scale: float

    @property
    def sound(self) -> Mask:
        return self.folds.rows.weights > 0


def far_rows(design: SparseDesign) -> Mask:
    """The rows with a cell far larger than its column's other non-zeros.

    Most columns have too few to draw a fence around, so all cells share one, as multiples of their
    column's geometric mean.
    """
    starts, columns, values = design.arrays
    sizes = np.abs(values)
    present = sizes > 0
    counts = design.with_values(present.astype(float)).rmatvec(np.ones(design.shape[0]))
    logs = design.with_values(np.log(sizes, out=sizes, where=present)).rmatvec(np.ones(design.shape[0]))
    factors = np.exp(np.minimum(-logs / np.maximum(counts, 1), 700)) * (counts >= FEWEST_CELLS)
    some = sample_indices(len(values), FENCE_ROWS)
    ratios = np.abs(values[some]) * factors[columns[some]]
    ratios = ratios[ratios > 0]
    limit = usual_range(ratios, np.ones(len(ratios)), CELL_REACH).high if len(ratios) else np.inf
    return largest_ratios(starts, columns, values, factors) > 2 * max(limit, CELL_REACH)


def find_wide_errors(rows: Rows, space: Space) -> WideVerdict:
    assert isinstance(rows.design, SparseDesign)
    deal, far = Deal.of(rows), far_rows(rows.design)
    some = deal.distinct[sample_indices(len(deal.distinct), FENCE_ROWS)]
    ones = np.ones(len(some))
    far &= far.mean() < 0.5
    mass = point_mass(rows.y[some], ones)
    tied = np.isin(rows.y, rows.y[some][mass][:1])
    sound = usual_range(rows.y[some], ones, gap=bool(mass.any())).holds(rows.y) & ~far
    sound |= not sound.any()
    least = 1e-9 * typical_size(rows.y[some], ones)

    kept = rows.reweighted(rows.weights * sound)
    units, level = space.units(kept), space.constant_fit(kept)
    starts, strength = np.tile(level, (len(deal.used), 1)), _even_odds(kept, space, units, level) / 3
    concentrating = not mass.any()
    for number in range(MOST_ROUNDS):
        folds = Folds(kept, deal, units, space.link)
        ridge = folds.best_strength(Squared(), starts, strength, L2())
        deviations, fitted = _deviations(folds, ridge, far, some)
        reach = residual_reach(len(some), float(mass.mean()))
        counts = (~tied & (sound | ~far))[some].astype(float)
        limits = Limits.of(deviations[some], fitted[some], counts, sound[some], reach, least)
        limits = limits.holding(deviations[some][(tied & ~far)[some]])
        fractions = limits.fractions(deviations, fitted)
        passed = (fractions <= 1) | (deal.own > rows.weight / 2)
        core = _core(deviations - limits.centre, some[sound[some]])
        concentrating &= number < CONCENTRATIONS and float(np.mean(~core[some] & passed[some])) > 0.04
        if concentrating:
            passed &= core | (deal.own > rows.weight / 2)
        if not passed.any():
            break
        # Rows that cross the fence narrowly change neither the fit nor its strength.
        moved = np.sum(fractions[passed != sound].clip(0.5, 1e3) ** 2)
        sound, starts, strength = passed, ridge.coefs, ridge.strength
        kept = rows.reweighted(rows.weights * sound)
        if not concentrating and moved * reach**2 < (0.05 if number else 0.01) * len(sound):
            break
    scale = typical_sd(deviations[some] - limits.centre, sound[some].astype(float))
    scale = scale if deviations[some].any() else 0.0
    folds = Folds(kept, deal, space.units(kept), space.link)
    return WideVerdict(folds, ridge, deviations, limits, max(scale, 1e-6 * least))


def _core(deviations: Floats, sound: Indices) -> Mask:
    """What would hold 98% of Gaussian noise."""
    return np.abs(deviations) <= 3.45 * np.median(np.abs(deviations[sound]))


def _even_odds(rows: Rows, space: Space, units: Floats, level: Floats) -> float:
    """The ridge strength that suits data in which signal and noise are equally large."""
    held = units > 0
    squares = linearised(rows, space.link, level).design.squares(rows.weights)
    return (
        float(without_dominance(squares[held] / units[held] ** 2).sum() / np.count_nonzero(rows.weights))
        or 1.0
    )


def _deviations(folds: Folds, ridge: Fits, far: Mask, some: Indices) -> tuple[Floats, Floats]:
    """Residuals on the noise's scale, and predictions that owe nothing to the row itself.

    A prediction's variance is taken from the diagonal of the normal matrix, times the one factor that makes
    the fitted rows' deviations as large as those of the held-out rows.
    """
    rows, coef, held = folds.training(0), ridge.coefs[0], np.concatenate(folds.held)
    design = linearised(rows, folds.link, coef).design
    assert isinstance(design, SparseDesign)
    errors = rows.y - folds.link.predict(rows.design.matvec(coef))
    own = folds.deal.own * (rows.weights > 0)
    stiffness = np.maximum(ridge.strength * folds.units**2, 1e-300)
    spreads = lone_spreads(*design.arrays, own, design.squares(rows.weights), stiffness).clip(max=1e12)
    # A far cell makes any residual look plausible, so such a row must fit as well as an ordinary one.
    spreads[far] = np.median(spreads[some])
    fitted = some[own[some] > 0]

    def scaled(at: Indices | slice, errors: Floats, own: Floats | float, factor: float) -> Floats:
        return errors * (1 + own * factor * spreads[at]) / np.sqrt(1 + factor * spreads[at])

    low, high = 0.3, 1e6
    for _ in range(10 if len(fitted) and len(held) else 0):
        factor = (low * high) ** 0.5
        inside = np.median(np.abs(scaled(fitted, errors[fitted], own[fitted], factor)))
        outside = np.median(np.abs(scaled(held, ridge.left_out, 0.0, factor)))
        low, high = (factor, high) if inside < outside else (low, factor)
    errors[held], own[held] = ridge.left_out, 0.0
    deviations = scaled(slice(None), errors, own, low)
    copied = folds.deal.distinct[folds.deal.ranks]
    return deviations[copied], (rows.y - errors * (1 + own * low * spreads))[copied]
