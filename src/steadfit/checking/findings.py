"""The result of a check: each listed cell, with what would fit and the likely slip."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from steadfit.arrays import TINY, Floats, Mask
from steadfit.checking.blame import FAR
from steadfit.checking.cells import Block
from steadfit.checking.conditional import Conditional
from steadfit.checking.regions import Region
from steadfit.checking.slips import SLIPS, mended
from steadfit.report.words import digits_for, number
from steadfit.terms.codes import is_nines

CODE = "a code for no value"
# A rival is named unless the odds are over 20 to 1 that the listed cell is the wrong one.
CLEAR_LEAD = 3.0
_KINDS = np.array([[slip.kind == other.kind for other in SLIPS] for slip in SLIPS])


class Finding(NamedTuple):
    row: int
    column: str
    value: float
    expected: float
    score: float
    """log₁₀ of the odds that the cell is wrong."""
    reason: str


@dataclass
class Findings:
    rows: int
    checked: list[str]
    left_out: dict[str, str]
    usual: Callable[[str], Floats]
    """Expected and written values of a column, for the sound rows of a sample."""
    cells: list[Finding] = field(default_factory=list)
    """Worst first."""
    kept: list[tuple[str, Region]] = field(default_factory=list)
    """Columns whose far cells were taken for real, and where those lie."""


def described(
    model: Conditional | None,
    rows: Block,
    x: Floats,
    blamed: np.ndarray,
    scores: Floats,
    rate: float,
    names: Sequence[str],
) -> Iterator[Finding]:
    """Cells of the model's column. In `rows`, every listed cell is hidden. `rate` is that of errors."""
    if model is None:  # A column of ratings, which has nothing to judge but its codes.
        for (row, column, *_), value, score in zip(blamed.tolist(), x.tolist(), scores.tolist(), strict=True):
            yield Finding(row, names[column], value, np.nan, score, CODE)
        return
    mean, scale = model.predict(rows)
    expected, widths = model.transform.inverse(mean), scale / model.transform.slope(mean)
    ways, true, each = model.error_densities(x, mean, scale), mended(x), np.arange(len(x))
    best = ways[: len(SLIPS)].argmax(axis=0)
    true = true[best, each]
    # A slip is named if its kind is likelier than all other causes together, and mending it fits.
    named = (_KINDS @ ways[: len(SLIPS)])[best, each] > ways.sum(axis=0) / 2 + TINY
    named &= np.abs(model.transform(true) - mean) < 4 * scale
    outright = _outright_evidence(model, x, mean, scale, blamed["code"]) + np.log(rate)
    outright[scores < 0] = -np.inf  # The column alone cannot tell an error from a real extreme.
    scores, leads = np.maximum(scores, outright / np.log(10)), np.maximum(blamed["lead"], outright)
    for at, (row, column, _, rival, _, swapped, _, code) in enumerate(blamed.tolist()):
        value, fits, slip = float(x[at]), float(expected[at]), SLIPS[best[at]]
        digits = digits_for(fits, max(float(widths[at]), 10 * model.margin.step))
        if swapped:
            reason = f"swapped with {names[rival]}"
        elif code or value == 0 or (is_nines(value) and (abs(value) > 98 or not named[at])):
            reason = CODE
        elif named[at]:
            shown = number(float(true[at]), 7 if slip.kind != "other units" else digits)
            reason = f"{slip.kind}: {shown}?" + (f" ({slip.detail})" if slip.detail else "")
        else:
            reason = f"too {'high' if value > fits else 'low'} for its row"
        if leads[at] < CLEAR_LEAD:
            reason += f"; or {names[rival]} is wrong"
        yield Finding(row, names[column], value, float(f"{fits:.{digits}g}"), float(scores[at]), reason)


def _outright_evidence(model: Conditional, x: Floats, mean: Floats, scale: Floats, codes: Mask) -> Floats:
    """Against the cells that are wrong whatever else in their row is, and −∞ for the others.

    A code is weighed against its row, like any cell. A value far outside its column is weighed against the
    column: p(x) averages p(x | row), so an ordinary row cannot make x much likelier than the column does,
    however heavy the fitted tails of the residuals are.
    """
    evidence, margin = np.full(len(x), -np.inf), model.margin
    evidence[codes] = np.subtract(*model.log_densities(x[codes], mean[codes], scale[codes]))
    z, expected = margin.standardised(x), margin.standardised(model.transform.inverse(mean))
    if (far := ~codes & (np.abs(z) > FAR) & (np.abs(expected) < FAR)).any():
        evidence[far] = model.evidence_in_column(z[far])
    return evidence
