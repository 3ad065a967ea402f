"""Newton's method on the free coefficients, for blocks on which pair steps crawl.

With a large C the free rows' kernel matrix is nearly singular and SMO needs millions of steps to
cross its flat valleys. Here one inverse gives the direction, and each coefficient that then meets a
bound is pinned there by a rank-one correction.
"""

import numpy as np
from scipy.linalg import lapack

from steadfit.arrays import Floats
from steadfit.compiling import compiled
from steadfit.svr.dual import Dual
from steadfit.svr.gram import StoredGram


def face_limit(room: float) -> int:
    """The most free coefficients whose matrices fit in `room` bytes, and whose step lets Ctrl-C through."""
    return int(np.clip(np.sqrt(max(room, 0) / 32), 256, 1500))


def face_nanoseconds(free: int) -> float:
    """A rough cost. It is a formula, not a clock, so that fits repeat exactly."""
    return 3e5 + free**2 * (15 + free / 30)


def minimise_on_face(gram: StoredGram, dual: Dual, most: int, seed: int) -> Floats:
    """Better coefficients that differ in at most `most` free ones; the same if rounding defeats the step."""
    free = np.argwhere(dual.free())
    if len(free) > most:
        free = np.random.default_rng(seed).choice(free, most, replace=False)
    groups, rows = free.T.copy()
    start = dual.coef[groups, rows]
    K = gram.subset(rows).values
    if (inverse := _damped_inverse(K)) is None:
        return dual.coef

    slope = dual.residuals[rows] - dual.epsilon * np.sign(start)
    members = [groups == group for group in np.unique(groups)]
    for member in members:  # no step may change a group's sum
        slope[member] -= slope[member].mean()
        column = inverse @ member
        inverse -= np.outer(column, column / (column @ member))
    low = np.where(start > 0, 0, dual.lower[groups, rows])
    high = np.where(start < 0, 0, dual.upper[groups, rows])
    point = start.copy()
    _walk(inverse, inverse @ slope, point, low, high, np.empty_like(inverse))

    for member in members:
        inside = member & (point > low) & (point < high)
        point[inside] -= (point - start)[member].sum() / max(1, inside.sum())
    step = np.clip(point, low, high, out=point) - start
    balanced = all(abs(step[member].sum()) <= 1e-13 * abs(point).sum() for member in members)
    if not (balanced and step @ (slope - 0.5 * (K @ step)) > 0):
        return dual.coef
    coef = dual.coef.copy()
    coef[groups, rows] = point
    return coef


def _damped_inverse(K: Floats) -> Floats | None:
    """With the least ridge that covers the rounding in K and leaves enough digits for the corrections."""
    least = max(np.finfo(K.dtype).eps, 1e-13) * np.sqrt(len(K)) * K.diagonal().max()
    for ridge in least * 6.0 ** np.arange(5):
        damped = K.astype(np.float64)
        damped.flat[:: len(K) + 1] += ridge
        factor, failed = lapack.dpotrf(damped.T, overwrite_a=True)
        if not failed:
            inverse = lapack.dpotri(factor, overwrite_c=True)[0].T
            inverse += np.tril(inverse, -1).T
            return inverse
    return None


@compiled(fastmath={"contract"}, error_model="numpy")
def _walk(inverse: Floats, direction: Floats, point: Floats, low: Floats, high: Floats, pins: Floats) -> None:
    """Moves `point` along `direction`, bending at each bound. The face's inverse is inverse − pinsᵀpins."""
    size = len(point)
    for count in range(size):
        length, k = 1.0, -1
        for j in range(size):
            room = (high[j] if direction[j] > 0 else low[j]) - point[j]
            if abs(room) < length * abs(direction[j]):
                length, k = abs(room / direction[j]), j
        for j in range(size):
            point[j] += length * direction[j]
        if k < 0:
            return
        point[k] = low[k] = high[k] = high[k] if direction[k] > 0 else low[k]
        column = inverse[k]
        for earlier in range(count):
            share = pins[earlier, k]
            for j in range(size):
                column[j] -= share * pins[earlier, j]
        if not column[k] > 0:
            return
        share, norm = direction[k] / column[k], 1 / np.sqrt(column[k])
        for j in range(size):
            pins[count, j] = column[j] * norm
            direction[j] = (1 - length) * (direction[j] - share * column[j]) * (low[j] < high[j])
