"""The two kinds of step on a stored kernel block: SMO's on pairs, and Newton's on all free coefficients.

Pairs are chosen as in Fan, Chen and Lin, "Working set selection using second order information for
training support vector machines". No compiler vectorises an argmax, but all vectorise the maximum of
integers, so each candidate becomes one integer: the leading bits of its score, then its index.

With a large C the free rows' kernel matrix is nearly singular and SMO needs millions of steps to
cross its flat valleys. There one inverse gives the direction, and each coefficient that then meets a
bound is pinned there by a rank-one correction.
"""

import numpy as np
from scipy.linalg import lapack

from steadfit.arrays import Floats
from steadfit.compiling import compiled
from steadfit.svr.dual import Dual, Slopes
from steadfit.svr.gram import StoredGram

_INDEX_BITS = 13
LARGEST_BLOCK = 1 << _INDEX_BITS
_INDEX = LARGEST_BLOCK - 1
_LOWEST = -(2**31)

_compiled = compiled(fastmath={"contract"}, error_model="numpy")


def take_pair_steps(K: Floats, dual: Dual, slopes: Slopes, tol: float, most: int) -> int:
    """Updates `dual` until no pair violates by `tol`, or for at most `most` steps; returns their number."""
    unit, levels = slopes.violation, slopes.levels()
    with np.errstate(over="ignore"):  # a row too far off for float32 is as good as infinitely far
        scaled = [((a - levels) / unit).astype(K.dtype) for a in (dual.residuals, slopes.rise, slopes.fall)]
    residuals, rise, fall = scaled
    drift = np.zeros(len(K), K.dtype)
    problem = K, K.diagonal().copy(), dual.coef, dual.lower, dual.upper, dual.epsilon / unit
    # Four digits at a time are safe in float32; the caller's next call starts from a new scale.
    steps = _step_pairs(*problem, residuals, rise, fall, drift, unit, max(tol / unit, 1e-4), most)
    dual.residuals += unit * drift.astype(np.float64)
    return steps


@_compiled
def _key(score: float, index: int) -> np.int32:
    bits = np.float32(score).view(np.int32)
    ordered = np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
    return np.int32((ordered & ~_INDEX) | index)


@_compiled
def _step_pairs(
    K: Floats,
    diagonal: Floats,
    coef: Floats,
    lower: Floats,
    upper: Floats,
    epsilon: float,
    residuals: Floats,
    rise: Floats,
    fall: Floats,
    drift: Floats,
    unit: float,
    tol: float,
    most: int,
) -> int:
    """Everything in the units of y comes centred and in multiples of `unit`.

    `drift`, zero on entry, collects the change in the residuals; a row's slopes are `drift` plus its
    `rise` and `fall`. Groups take turns.
    """
    groups, size = coef.shape
    real = K.dtype.type
    largest = real(1e-30)
    for k in range(size):
        largest = max(largest, abs(diagonal[k]))
    least_curvature = real(largest * 4 * np.finfo(K.dtype).eps)
    levels = np.zeros(groups, K.dtype)
    steps = group = settled = i = j = 0
    shift = real(0)
    while steps < most and settled < groups:
        group = (group + 1) % groups
        rises, falls, level = rise[group], fall[group], levels[group]
        Ki, Kj = K[i], K[j]
        best = np.int32(_LOWEST)
        for k in range(size):
            moved = drift[k] - shift * (Ki[k] - Kj[k])
            drift[k] = moved
            best = max(best, _key(moved + rises[k] - level, k))
        shift = real(0)
        i = int(best & _INDEX)
        top, Ki, own = drift[i] + rises[i], K[i], diagonal[i]
        best = widest = np.int32(0)
        for k in range(size):
            gap = top - (drift[k] + falls[k])
            curvature = own + diagonal[k] - (Ki[k] + Ki[k])
            curvature = curvature if curvature > least_curvature else least_curvature
            gain = np.float32(gap * abs(gap) * largest / curvature).view(np.int32)
            best = max(best, np.int32((gain & ~_INDEX) | k))
            widest = max(widest, np.float32(gap).view(np.int32))
        if np.int32(widest).view(np.float32) < tol:
            # Scores are rounded relative to the level, so a stale level may have hidden the true top.
            if abs(top - level) < 4 * tol or not np.isfinite(top):
                settled += 1
            else:
                levels[group] = top
            continue
        j, settled = int(best & _INDEX), 0
        gap = top - (drift[j] + falls[j])
        curvature = max(own + diagonal[j] - 2 * Ki[j], least_curvature)
        # A step ends at a bound, or at zero, where the slope of ε|β| changes.
        old_i, old_j = coef[group, i], coef[group, j]
        end_i = 0.0 if old_i < 0 else upper[group, i]
        end_j = 0.0 if old_j > 0 else lower[group, j]
        step = min(gap * unit / curvature, end_i - old_i, old_j - end_j)
        coef[group, i] = end_i if step == end_i - old_i else old_i + step
        coef[group, j] = end_j if step == old_j - end_j else old_j - step
        for k in (i, j):
            new, residual = coef[group, k], residuals[group, k]
            rises[k] = residual - (epsilon if new >= 0 else -epsilon) if new < upper[group, k] else -np.inf
            falls[k] = residual - (epsilon if new > 0 else -epsilon) if new > lower[group, k] else np.inf
        shift = real(step / unit)
        levels[group] = top - step / unit * curvature / 2
        steps += 1
    for k in range(size):
        drift[k] -= shift * (K[i, k] - K[j, k])
    return steps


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


@_compiled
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
