"""`loss="auto"`: the loss that estimates the mean of the sound rows best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats, typical_sd, weighted_mean
from steadfit.losses import Huber, Loss, OneSidedHuber, Power, StudentT
from steadfit.losses.evidence import Evidence, evidence_of
from steadfit.tuning.constants import (
    HEAD_START,
    HUBER_WIDTHS,
    ONE_SIDED_WIDTHS,
    OVERSTATEMENT,
    POWERS,
    SLACK,
    STUDENT_WIDTHS,
)
from steadfit.tuning.smoothers.trials import Trial, Trials, strength_for


@dataclass(frozen=True)
class Compared:
    """How one loss fared against squared loss on left-out rows."""

    loss: Loss
    beta: float
    gain: float
    """Log-likelihood gained, in nats."""
    error_ratio: float
    """Its squared error over squared loss's."""
    acceptable: bool


def select_loss(
    trials: Trials, intercepts: int, only_squared: bool, beside_errors: bool
) -> tuple[Trial, tuple[Compared, ...]]:
    """Go along each kind of loss while the evidence grows, then take the one that it points to on average.

    `intercepts` is 1 if there is an intercept, which can then be moved to the mean.
    """
    plain, counts = trials.plain, trials.counts
    base = evidence_of(plain.loss, plain.left_out, counts)
    compared = [Compared(plain.loss, base.beta, 0.0, 1.0, True)]
    if only_squared or len(counts) < 8:
        return plain, tuple(compared)
    rms, scale = base.beta**-0.5, typical_sd(plain.left_out, counts)
    tail = "upper" if (plain.left_out / rms) ** 2 @ (plain.left_out * counts) > 0 else "lower"
    heavy: list[Loss] = [Huber(width * scale) for width in HUBER_WIDTHS]
    heavy += [StudentT(round(width**2, 2), scale) for width in STUDENT_WIDTHS]
    kinds: dict[str, Sequence[Loss]] = {
        "light": [Power(power, rms) for power in POWERS],
        "heavy, beside errors" if beside_errors else "heavy": heavy,
        "skewed": [OneSidedHuber(width * scale, tail) for width in ONE_SIDED_WIDTHS] * intercepts,
    }
    tried = [_while_better(losses, trials, base, intercepts, compared) for losses in kinds.values()]
    # The leave-one-out formula flatters other losses where there are few rows for each column.
    crowding = 3 * min(trials.crowding, 0.5)
    beliefs = [
        np.array([gain / OVERSTATEMENT - HEAD_START[kind] - crowding for _, gain in found])
        for kind, found in zip(kinds, tried, strict=True)
    ]
    top = max(0.0, *(belief.max(initial=0.0) for belief in beliefs))
    beliefs = [np.exp(belief - top) for belief in beliefs]
    masses = [float(belief.sum()) for belief in beliefs]
    places = [float(belief @ np.arange(1, len(belief) + 1)) for belief in beliefs]
    best = int(np.argmax(masses))
    # Light and heavy tails lie on opposite sides of squared loss, so belief in one counts against the other.
    place = round((places[best] - (places[1 - best] if best < 2 else 0.0)) / (sum(masses) + math.exp(-top)))
    return (tried[best][place - 1][0] if place > 0 else plain), tuple(compared)


def _while_better(
    losses: Sequence[Loss], trials: Trials, base: Evidence, intercepts: int, compared: list[Compared]
) -> list[tuple[Trial, float]]:
    """Each loss with the nats that it gains, until one gains less or predicts worse than squared loss."""
    trial, counts, count = trials.plain, trials.counts, float(trials.counts.sum())
    found: list[tuple[Trial, float]] = []
    for loss in losses:
        if not found:
            # The plain residuals can rule a kind out without a single fit.
            glance = evidence_of(loss, trial.left_out, counts)
            if (gain := count * (base.criterion - glance.criterion)) < -1.5:
                compared.append(Compared(loss, glance.beta, gain, 1.0, True))
                break
        trial = trials.try_loss(loss, trial.coef, strength_for(loss, trials, trial.left_out))
        evidence = evidence_of(loss, trial.left_out, counts)
        gain = count * (base.criterion - evidence.criterion)
        score, squares = float(trial.left_out @ counts), float(trial.left_out**2 @ counts)
        explained = score * score / count
        moved = intercepts * share_to_move(loss, count * explained / (squares - explained + 1e-12 * squares))
        ratio = (squares - moved * explained) * base.beta / count
        # A one-sided loss gets no slack: its slopes are biased wherever skewed noise changes its scale.
        acceptable = ratio < 1 + (0.0 if isinstance(loss, OneSidedHuber) else SLACK) / count
        compared.append(Compared(loss, evidence.beta, gain, ratio, acceptable))
        if not acceptable:
            break
        found.append((trial, gain))
        if gain <= (found[-2][1] if found[1:] else -2.0):
            break
    return found


def is_skewed(residuals: Floats, counts: Floats) -> bool:
    """Whether the 5% and 95% quantiles lie unequally far from the mean between them, beyond chance."""
    low, high = np.quantile(residuals, (0.05, 0.95), weights=counts, method="inverted_cdf")
    middle = weighted_mean(residuals.clip(low, high), counts)
    return bool(abs(high + low - 2 * middle) > max(0.12, 2.4 / counts.sum() ** 0.5) * (high - low))


def share_to_move(loss: Loss, squared_t: float) -> float:
    """How much of the way the intercept moves to the residuals' mean, given that mean's t statistic.

    A one-sided loss never aims at the mean. A symmetric one is best left alone unless the skew is clear.
    """
    if isinstance(loss, OneSidedHuber):
        return 1.0
    return 1 - (9 / squared_t) ** 2 if squared_t > 9 else 0.0
