"""Under a log or logit link: how the noise's variance follows the mean."""

from dataclasses import replace

import numpy as np

from steadfit.arrays import TINY, Floats, weighted_mean
from steadfit.data.base import Source
from steadfit.data.rows import Rows
from steadfit.links import Link
from steadfit.losses import Loss, Squared
from steadfit.losses.families import Bernoulli, Family, families_under
from steadfit.losses.laws import best_law
from steadfit.tuning.constants import FAMILY_HEAD_START, LEAST_MISS, OUTSIDE_SHARE
from steadfit.tuning.margins import Margins
from steadfit.tuning.outliers import Outliers
from steadfit.tuning.selection import Compared
from steadfit.tuning.smoothers.base import Smoother
from steadfit.tuning.spec import Spec


def pilot_family(link: Link, margins: Margins) -> Family | None:
    """For the first fit. A deviance is convex under its link, where squared loss can follow a few rows."""
    y, counts = margins.sample.rows.y, margins.counts * ~margins.filled
    for family in families_under(link)[:1]:
        if counts @ ~family.admits(y) <= OUTSIDE_SHARE * counts.sum():
            return family
    return None


def with_steps(margins: Margins, link: Link) -> Margins:
    """Among counts or 0/1 outcomes, a miss by a step or two is no gross error, however rare it is."""
    family, y = pilot_family(link, margins), margins.sample.rows.y[~margins.filled]
    if family is None or (y != y.round()).any():
        return margins
    least = LEAST_MISS["outcomes" if isinstance(family, Bernoulli) else "counts"]
    return replace(margins, resolution=margins.resolution * max(least / margins.least, 1.0))


def select_family(
    pilot: Smoother, outliers: Outliers, sound: Source, spec: Spec
) -> tuple[Family | None, tuple[Compared, ...]]:
    """The family that was named or, of those that admit every sound y, the likeliest on left-out rows.

    None leaves the noise of one size, for the other losses.
    """
    if spec.loss is not None and not (isinstance(spec.loss, Family) and spec.loss.rule):
        return (spec.loss if isinstance(spec.loss, Family) else None), ()
    keep, sample = outliers.keep, pilot.sample
    y, counts, errors = sample.rows.y[keep], sample.copies[keep], pilot.left_out(keep).errors[keep]
    mean = np.maximum(y - errors, 1e-9 * abs(weighted_mean(y, counts)))
    candidates: list[Loss] = [spec.loss] if spec.loss else [Squared()]
    if spec.loss is None and (spec.reject or keep.all()):  # No family withstands errors that stay.
        ends = np.concatenate(list(sound.map(_ends, np.append)))
        candidates += [family for family in families_under(spec.link) if family.admits(ends).all()]
    laws = [best_law(loss, y, mean, counts) for loss in candidates]
    gains = counts.sum() * (np.array([law.log_likelihood for law in laws]) - laws[0].log_likelihood)
    best = laws[int(np.argmax(gains + [FAMILY_HEAD_START[loss.name] for loss in candidates]))].loss
    if not isinstance(best, Family):
        return None, ()
    rows = zip(laws, gains.tolist(), strict=True)
    compared = tuple(Compared(law.loss, 1 / (law.dispersion + TINY), gain, 1.0, True) for law, gain in rows)
    return best, () if spec.loss else compared


def _ends(rows: Rows) -> Floats:
    y = rows.y[rows.weights > 0]
    return np.array([y.min(), y.max()]) if len(y) else y
