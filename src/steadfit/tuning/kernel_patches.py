"""A sample split into patches of neighbours, on which a blend is fitted exactly."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.data.rows import sample_indices
from steadfit.terms.blend import Axes
from steadfit.tuning.cells import surprise
from steadfit.tuning.kernel_evidence import Patch, Posterior
from steadfit.tuning.kernel_gross import mended_surprise, mistyped
from steadfit.tuning.kernel_layout import Layout
from steadfit.tuning.kernel_scene import Scene

# Up to this many rows are one patch, and the likelihood is exact. More are split into smaller ones.
ONE_PATCH, PATCH = 512, 256


@dataclass(frozen=True)
class Patchwork:
    scene: Scene
    layout: Layout
    y: Floats
    """In units of its typical size."""
    weights: Floats
    groups: list[Indices]
    points: list[Floats]

    @classmethod
    def of(cls, scene: Scene, layout: Layout, logs: Floats) -> "Patchwork":
        rows, gammas = scene.sample.rows, np.asarray(layout.blend(logs).surface.gamma)
        size = ONE_PATCH if len(rows.y) <= ONE_PATCH else PATCH
        groups = _neighbourhoods(scene.Z, gammas, np.arange(len(rows.y)), size)
        points = [_coordinates(scene.Z[group]) for group in groups]
        return cls(scene, layout, rows.y / scene.unit, rows.weights, groups, points)

    def fit(self, logs: Floats, sound: Mask) -> Posterior:
        patches = [
            Patch(self.layout, logs, Z[used], self.y[group[used]], self.weights[group[used]])
            for group, Z, used in self._members(sound)
        ]
        return Posterior(self.layout, logs, patches, float(self.scene.sample.copies @ sound))

    def left_out(self, posterior: Posterior, sound: Mask) -> tuple[Floats, Floats]:
        """For every row, its residual and its prediction's variance without it."""
        errors, spreads = self.y.copy(), np.zeros(len(self.y))
        for patch, (group, Z, used) in zip(posterior.patches, self._members(sound), strict=True):
            errors[group[used]], spreads[group[used]] = patch.left_out(self.scene.sample.copies[group[used]])
            if not used.all():
                fitted, spreads[group[~used]] = patch.predict(Z[~used])
                errors[group[~used]] -= fitted
        return errors, spreads

    def foreseen(self, logs: Floats) -> Mask:
        """Rows with an unusual y that X marks out as such: a step, a peak or a rare category."""
        y, usual, near = self.scene.sample.rows.y, self.scene.usual_y, ~self.scene.far
        sides = (y > usual.high) * 1.0 - (y < usual.low)
        marked = replace(self, y=sides)
        errors = marked.left_out(marked.fit(logs, near), near)[0]
        explained = 1 - (errors[near] ** 2).mean() / (sides[near].var() or 1.0)
        moderate = usual.holds(y / 20)
        if explained > 0.15 and explained * np.count_nonzero(sides) > 2:
            # A fill value is neither moderate nor different from row to row.
            _, places, counts = np.unique(y, return_inverse=True, return_counts=True)
            return near & ((sides - errors) * sides > 0.25) & (moderate | (counts[places] == 1))
        # Among many such rows, some would have like neighbours by chance; and no feature is a single row.
        found = near & ((sides - errors) * sides > 0.5) & moderate
        return found & (np.abs(sides).mean() < 0.1) & (np.count_nonzero(found) > 1)

    def mistyped(self, posterior: Posterior, sound: Mask) -> Mask:
        """Rows with a far cell that neither the other rows nor their fellows in a sparse region bear out."""
        scene, variance, work = self.scene, posterior.energy / posterior.freedom, self
        assert scene.cells is not None
        if len(self.groups) > 1:
            work = self._around_far_rows(sound)
            posterior = work.fit(posterior.logs, sound)
        mended = np.full(len(sound), np.inf)
        for patch, (group, _, _) in zip(posterior.patches, work._members(sound), strict=True):
            rows, predict = group[scene.far[group]], partial(_predict, patch, scene.axes)
            mended[rows] = mended_surprise(scene.cells, scene.X[rows], self.y[rows], predict, variance)
        wrong = mistyped(mended, *work.left_out(posterior, sound), variance)
        if np.count_nonzero(wrong) > 1:
            together = sound | (scene.far & scene.usual_y.holds(scene.sample.rows.y))
            errors, spreads = work.left_out(work.fit(posterior.logs, together), together)
            gains = mended - surprise(errors, variance * (1 + spreads))
            if gains[scene.far].clip(-3.0, 3.0).sum() > 3.0:
                wrong &= gains < -3.0
        return wrong

    def _around_far_rows(self, sound: Mask) -> "Patchwork":
        """A mended row may belong anywhere, so each of these patches holds sound rows from all over."""
        Z, usual = self.scene.Z, np.flatnonzero(sound & ~self.scene.far)
        spread = usual[sample_indices(len(usual), PATCH)]
        far = _neighbourhoods(Z, np.ones(Z.shape[1]), np.flatnonzero(self.scene.far), PATCH // 2)
        groups = [np.append(spread, rows) for rows in far]
        return replace(self, groups=groups, points=[Z[group] for group in groups])

    def _members(self, sound: Mask) -> list[tuple[Indices, Floats, Mask]]:
        pairs = zip(self.groups, self.points, strict=True)
        return [(group, Z, sound[group]) for group, Z in pairs if sound[group].any()]


def _predict(patch: Patch, axes: Axes, X: Floats) -> tuple[Floats, Floats]:
    return patch.predict(axes.of(X))


def _coordinates(Z: Any) -> Floats:
    """Sparse rows as dense ones with the same inner products, which is all that a single width can see."""
    if isinstance(Z, np.ndarray):
        return Z
    sizes, directions = np.linalg.eigh((Z @ Z.T).toarray())
    return directions * np.sqrt(np.maximum(sizes, 0.0))


def _neighbourhoods(Z: Any, gammas: Floats, rows: Indices, size: int) -> list[Indices]:
    """The rows in groups of at most `size`, split again and again across their longest extent."""
    parts = -(-len(rows) // size)
    if parts == 1:
        return [rows]
    points = Z[rows] * np.sqrt(gammas)
    if isinstance(points, np.ndarray):
        points = points.clip(-3.0, 3.0)  # Far cells must not set the direction.
    along = np.sin(np.arange(len(rows)))
    for _ in range(6):
        along = points @ (points.T @ (along - along.mean()))
        along /= np.abs(along).max() or 1.0
    order = rows[along.round(9).argsort(kind="stable")]
    cut = len(rows) * (parts // 2) // parts
    return [group for half in (order[:cut], order[cut:]) for group in _neighbourhoods(Z, gammas, half, size)]
