"""`loss="auto"`: the loss that estimates the mean of the sound rows best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats, typical_sd, weighted_mean, weighted_quantile
from steadfit.losses import Huber, Loss, OneSidedHuber, Power, StudentT
from steadfit.losses.evidence import Evidence, evidence_of
from steadfit.tuning.constants import (
    CLEAR_GAIN,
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
    """Go along each kind of loss while the evidence grows, and take the kind that clearly beats squared loss.

    Within that kind, the loss is the one that the evidence points to on average.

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
    # The leave-one-out formula flatters other losses where there are few rows for each column.
    crowding = 3 * min(trials.crowding, 0.5)
    # Least squares hides a tail in its residuals as far as rows are few, or errors have slipped in.
    hidden = 1.5 if beside_errors else crowding
    tried = [_while_better(losses, trials, base, intercepts, hidden, compared) for losses in kinds.values()]
    leads = [
        max((gain for _, gain in found), default=0.0) - CLEAR_GAIN[kind] - crowding
        for kind, found in zip(kinds, tried, strict=True)
    ]
    if max(leads) <= 0:
        return plain, tuple(compared)
    found = tried[int(np.argmax(leads))]
    gains = np.array([0.0, *(gain for _, gain in found)])
    beliefs = np.exp((gains - gains.max()) / OVERSTATEMENT)
    place = round(float(beliefs @ np.arange(len(gains)) / beliefs.sum()))
    return found[max(place, 1) - 1][0], tuple(compared)


def _while_better(
    losses: Sequence[Loss],
    trials: Trials,
    base: Evidence,
    intercepts: int,
    hidden: float,
    compared: list[Compared],
) -> list[tuple[Trial, float]]:
    """Each loss with the nats that it gains, until one gains less or predicts worse than squared loss."""
    trial, counts, count = trials.plain, trials.counts, float(trials.counts.sum())
    found: list[tuple[Trial, float]] = []
    for loss in losses:
        if not found:
            # The plain residuals rule a kind out without a fit, if it loses more than `hidden` nats on them.
            glance = evidence_of(loss, trial.left_out, counts)
            if (gain := count * (base.criterion - glance.criterion)) < -hidden:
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
    low, high = (weighted_quantile(residuals, counts, level) for level in (0.05, 0.95))
    middle = weighted_mean(residuals.clip(low, high), counts)
    return bool(abs(high + low - 2 * middle) > max(0.12, 2.4 / counts.sum() ** 0.5) * (high - low))


def share_to_move(loss: Loss, squared_t: float, skewed: bool = False) -> float:
    """How much of the way the intercept moves to the residuals' mean, given that mean's t statistic.

    A one-sided loss never aims at the mean. A symmetric one stays unless the distance is beyond
    chance, which takes less where the quantiles show the noise to be `skewed`.
    """
    if isinstance(loss, OneSidedHuber):
        return 1.0
    chance = 2.0 if skewed else 9.0
    return 1 - (chance / squared_t) ** 2 if squared_t > chance else 0.0
