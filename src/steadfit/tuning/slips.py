"""Slipped decimal points. They show only where y is large, and so pass for a region or a long tail."""

from dataclasses import replace

from steadfit.tuning.constants import TENFOLD
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.noise import Residuals
from steadfit.tuning.verdict import Reason, Verdict


def with_slips(verdict: Verdict, residuals: Residuals, marginals: Marginals) -> Verdict:
    """A verdict that rejects every tenfold y, if it rejects a third of them anyway and they are no tail.

    A tail has more rows in the octave below them.
    """
    trial, counts = replace(verdict, origin=marginals.origin), marginals.noise_counts
    if counts @ (tenfold := trial.is_multiple(residuals, *TENFOLD)) < 3:
        return verdict
    sound = verdict.by_target(residuals) == Reason.SOUND
    below = sound & trial.is_multiple(residuals, TENFOLD[0] / 2, TENFOLD[0])
    count, rejected = counts @ tenfold, counts @ (tenfold & ~sound)
    return trial if count > 2 * counts @ below and rejected >= max(count / 3, 2) else verdict
