"""A sample's kernel and its gross errors, found together: each needs the other."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from steadfit.arrays import Floats, Mask, typical_sd
from steadfit.terms.blend import Blend
from steadfit.tuning.kernel_axes import within_reach
from steadfit.tuning.kernel_evidence import Posterior
from steadfit.tuning.kernel_layout import Layout
from steadfit.tuning.kernel_patches import Patchwork
from steadfit.tuning.kernel_scene import Scene
from steadfit.tuning.sample import Sample

MOST_STEPS = 40
# The search ends when a step promises fewer nats than this for each patch.
ENOUGH = 0.15
# Large residuals count as under Student's t with this many degrees of freedom, so that none sets a width.
TAILS = 7.0
# The steps at which the patches are drawn again, and those weights renewed, from what has been learnt.
REGROUP, REWEIGH = 1, (1, 3)
# In more columns than this, no sample is dense enough to show a fine ripple.
MOST_TO_RIPPLE = 4
# Tuning buys a few nats from noise alone, so curves begin to fade once plain lines come this close.
OCCAM = 2.0


@dataclass(frozen=True)
class Pilot:
    blend: Blend
    strength: float
    """The noise's variance over the blend's."""
    sound: Mask
    features: Mask
    """The rows that stand out but belong to a peak, a step or a noisy region."""

    @property
    def noiseless(self) -> bool:
        """Whether the residuals are only what the kernel cannot resolve."""
        return self.strength < 1e-7


def search(scene: Scene) -> Pilot:
    """Climb the marginal likelihood of the sound rows, and judge all rows anew after each step."""
    sample, far = scene.sample, scene.far
    sound = scene.usual_y.holds(sample.rows.y) & ~far
    if not sound.any():
        sound[:] = True
    layout = Layout.of(scene.axes, scene.Z, sample.copies)
    logs = layout.prior[0]
    if not scene.Z.shape[1]:
        return Pilot(layout.blend(logs), 1.0, sound, np.zeros_like(sound))
    work = Patchwork.of(scene, layout, logs)
    if np.count_nonzero(~sound & ~far) > 2:
        sound |= work.foreseen(logs) & ~scene.condemned

    posterior, seen, enough = work.fit(logs, sound), Counter([sound.tobytes()]), ENOUGH * len(work.groups)
    barred, far_judged = far & ~sound, not far.any()
    features = sound & ~scene.usual_y.holds(sample.rows.y)
    may_ripple = len(np.unique(scene.axes.columns)) <= MOST_TO_RIPPLE
    for count in range(MOST_STEPS):
        errors, spreads = work.left_out(posterior, sound)
        freedom, metric = float(sample.copies @ (sound / (1 + spreads))), layout.blend(posterior.logs).surface
        passed, _, company = scene.sift(
            errors * scene.unit, spreads, sound, features & sound, freedom, metric
        )
        step, promise = posterior.step()
        if not far_judged and (promise < 10 * enough or count == 8):
            barred, far_judged = work.mistyped(posterior, sound), True
        # A row that was pardoned stays in, unless it ends up far out on its own.
        features |= passed & (company.sizes > 1)
        passed = (passed | (features & (company.sizes < 2) & sound)) & ~barred & ~scene.condemned
        if count == REGROUP and len(work.groups) > 1:
            work = Patchwork.of(scene, layout, posterior.logs)
        if count in REWEIGH:
            work = replace(work, weights=_tempered(sample, errors / np.sqrt(1 + spreads) * ~features, sound))
        changed = passed.any() and (passed != sound).any() and seen[passed.tobytes()] < 2
        if changed or count in REWEIGH:
            sound = passed if changed else sound
            seen[sound.tobytes()] += int(changed)
            # Likelihoods of different rows cannot be compared, so the step is taken on trust, but kept short.
            posterior = work.fit(posterior.logs + step / max(1.0, np.abs(step).max() / 1.5), sound)
        elif promise >= enough and (better := _improved(work, posterior, step, sound)):
            posterior = better
        elif may_ripple and (better := _rippled(work, posterior, sound)):
            posterior, may_ripple = better, False
        else:
            break
    straight = work.fit(layout.straightened(posterior.logs), sound)
    share = float(np.clip((posterior.misfit - straight.misfit + OCCAM) / 2, 0.0, 1.0))
    logs = posterior.logs + share * (straight.logs - posterior.logs)
    blend = within_reach(layout.blend(logs), scene.Z[sound])
    return Pilot(blend, 1 / layout.signal(logs), sound, features & sound)


def _tempered(sample: Sample, deviations: Floats, sound: Mask) -> Floats:
    scores = deviations / typical_sd(deviations, sample.copies * sound)
    trust = TAILS / (TAILS + np.minimum(np.abs(scores), 8.0) ** 2)
    return sample.rows.weights * trust / trust[sound].mean()


def _improved(work: Patchwork, posterior: Posterior, step: Floats, sound: Mask) -> Posterior | None:
    trials = (work.fit(posterior.logs + length * step, sound) for length in (1.0, 0.3, 0.1))
    return next((trial for trial in trials if trial.cost < posterior.cost), None)


def _rippled(work: Patchwork, posterior: Posterior, sound: Mask) -> Posterior | None:
    """A much narrower surface, if it is likelier. To a wide one a ripple is noise: no slope leads there."""
    layout = work.layout
    trials = (work.fit(layout.narrowed(posterior.logs, factor), sound) for factor in (20, 300, 5000))
    best = min(trials, key=lambda trial: trial.cost)
    return best if best.cost < posterior.cost else None
