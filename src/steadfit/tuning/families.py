"""Under a log or logit link: how the noise's variance follows the mean."""

from dataclasses import replace

import numpy as np

from steadfit.arrays import TINY, Floats, Mask, weighted_mean
from steadfit.data.rows import Rows, Source
from steadfit.links import Link
from steadfit.losses import Loss, Squared
from steadfit.losses.families import Bernoulli, Family, families_under
from steadfit.losses.laws import Law, best_law
from steadfit.tuning.constants import (
    FAMILY_CONTENDS,
    FAMILY_HEAD_START,
    FAMILY_SLACK,
    LEAST_MISS,
    OUTSIDE_SHARE,
)
from steadfit.tuning.marginals import Marginals
from steadfit.tuning.outliers import Outliers
from steadfit.tuning.selection import Compared
from steadfit.tuning.smoothers.base import Smoother
from steadfit.tuning.spec import Spec


def pilot_family(link: Link, marginals: Marginals) -> Family | None:
    """For the first fit. A deviance is convex under its link, where squared loss can follow a few rows."""
    y, counts = marginals.sample.rows.y, marginals.counts * ~marginals.is_fill
    for family in families_under(link)[:1]:
        if counts @ ~family.admits(y) <= OUTSIDE_SHARE * counts.sum():
            return family
    return None


def with_steps(marginals: Marginals, link: Link) -> Marginals:
    """Among counts or 0/1 outcomes, a miss by a step or two is no gross error, however rare it is."""
    family, y = pilot_family(link, marginals), marginals.sample.rows.y[~marginals.is_fill]
    if family is None or (y != y.round()).any():
        return marginals
    least = LEAST_MISS["outcomes" if isinstance(family, Bernoulli) else "counts"]
    return replace(marginals, resolution=marginals.resolution * max(least / marginals.rounding, 1.0))


def select_family(
    pilot: Smoother, outliers: Outliers, sound: Source, spec: Spec
) -> tuple[Family | None, tuple[Compared, ...]]:
    """The family that was named or, of those that admit every sound y, the likeliest on left-out rows.

    None leaves the noise of one size, for the other losses.
    """
    if spec.loss is not None and not (isinstance(spec.loss, Family) and spec.loss.rule):
        return (spec.loss if isinstance(spec.loss, Family) else None), ()
    keep, count = outliers.keep, float(pilot.sample.copies @ outliers.keep)
    candidates: list[Loss] = [spec.loss] if spec.loss else [Squared()]
    if spec.loss is None and (spec.reject or keep.all()):  # No family withstands errors that stay.
        ends = np.concatenate(list(sound.map(_ends, np.append)))
        candidates += [family for family in families_under(spec.link) if family.admits(ends).all()]
    laws = [_law(loss, pilot, keep) for loss in candidates]
    compared = [Compared(law.loss, 1 / (law.dispersion + TINY), 0.0, 1.0, True) for law in laws]
    scores = np.array([count * law.log_likelihood + FAMILY_HEAD_START[law.loss.name] for law in laws])
    best, highest = laws[0].loss, -np.inf
    for at in np.argsort(-scores):
        # The pilot's means rule out most families. Those that come near the best are fitted themselves.
        law, score, acceptable = laws[at], scores[at], True
        if isinstance(law.loss, Family) and score > highest - FAMILY_CONTENDS and spec.loss is None:
            own = pilot.under(spec.link, law.loss)
            law, acceptable = _law(law.loss, own, keep), own is pilot or _beats_the_mean(own, keep)
            score += count * (law.log_likelihood - laws[at].log_likelihood)
        gain = count * (law.log_likelihood - laws[0].log_likelihood) if spec.loss is None else 0.0
        compared[at] = replace(compared[at], gain=gain, acceptable=acceptable)
        if acceptable and score > highest:
            best, highest = law.loss, score
    return (best, () if spec.loss else tuple(compared)) if isinstance(best, Family) else (None, ())


def _law(loss: Loss, smoother: Smoother, keep: Mask) -> Law:
    """At the smoother's left-out means."""
    y, counts = smoother.sample.rows.y[keep], smoother.sample.copies[keep]
    mean = np.maximum(y - smoother.left_out(keep).residuals[keep], 1e-9 * abs(weighted_mean(y, counts)))
    return best_law(loss, y, mean, counts)


def _beats_the_mean(smoother: Smoother, keep: Mask) -> bool:
    """Where the link is wrong, a family that follows the small values can miss the large ones wildly."""
    rows, fit = smoother.sample.rows.take(np.flatnonzero(keep)), smoother.left_out(keep).fit
    residuals = rows.y - fit.link.predict(rows.linear(fit.coef))
    deviations = rows.y - weighted_mean(rows.y, rows.weights)
    return bool(rows.weights @ residuals**2 <= FAMILY_SLACK * (rows.weights @ deviations**2))


def _ends(rows: Rows) -> Floats:
    y = rows.y[rows.weights > 0]
    return np.array([y.min(), y.max()]) if len(y) else y
