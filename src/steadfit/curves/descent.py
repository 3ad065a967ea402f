"""Levenberg and Marquardt's method, compiled.

Linear parameters are solved for exactly at every trial (Golub and Pereyra's variable projection, with
Kaufman's Jacobian).
"""

import numpy as np

from steadfit.arrays import ROUNDING, Floats, Indices
from steadfit.compiling import compiled
from steadfit.curves.evaluation import Points, evaluate, inner

# Steps that lower the sum of squares by less than this share, and come no nearer a minimum, end the solve.
NEGLIGIBLE = 1e-7
# The longest step in a log parameter. One that the data do not determine would otherwise run so far that its
# profile interval could not be traced back.
LONGEST_LOG = 4.0
# The cost where a linear coefficient's terms cancel, as in 1 − 1/(1 + 1e-12). It would fit rounding errors.
CANCELLED = 1e300


@compiled(error_model="numpy", fastmath={"reassoc", "contract"})
def triangulate(columns: Floats, count: int) -> Floats:
    """Modified Gram–Schmidt on the first `count` rows of `columns`, with the next as the right-hand side.

    Returns R with Qᵀb as its last column, and leaves Q and the residual. A dependent column gets a zero row.
    """
    R, length = np.zeros((count, count + 1)), columns.shape[1]
    for j in range(count + 1):
        removed = left = 0.0
        for k in range(j):
            product = 0.0
            for i in range(length):
                product += columns[k, i] * columns[j, i]
            if product != 0:
                R[k, j], removed = product, removed + product * product
                for i in range(length):
                    columns[j, i] -= product * columns[k, i]
        if j < count:
            for i in range(length):
                left += columns[j, i] * columns[j, i]
            R[j, j] = np.sqrt(left) if max(1e-26 * removed, 1e-200) < left < np.inf else 0.0
            factor = 1 / R[j, j] if R[j, j] else 0.0
            for i in range(length):
                columns[j, i] *= factor
    return R


@inner
def _solved(columns: Floats, count: int) -> Floats:
    R, found = triangulate(columns, count), np.zeros(count)
    for j in range(count - 1, -1, -1):
        rest = R[j, count]
        for k in range(j + 1, count):
            rest -= R[j, k] * found[k]
        found[j] = rest / R[j, j] if R[j, j] else 0.0
    return found


@inner
def _weigh(
    columns: Floats, jacobian: Floats, free: Indices, y: Floats, values: Floats, roots: Floats
) -> None:
    for i in range(len(y)):
        # 0·∞ is NaN, so the curve must stay finite even in a row that is set aside: it is judged again.
        columns[len(free), i] = (y[i] - values[i]) * roots[i]
        for j in range(len(free)):
            columns[j, i] = jacobian[free[j], i] * roots[i]


@inner
def _projected(
    points: Points,
    y: Floats,
    roots: Floats,
    coef: Floats,
    linear: Indices,
    work: tuple[Floats, Floats, Floats],
) -> float:
    """Sets the `linear` coefficients to their best values, and returns the weighted sum of squares."""
    values, jacobian, columns = work
    for k in linear:
        coef[k] = 0.0
    largest = evaluate(points, coef, values, jacobian)
    _weigh(columns, jacobian, linear, y, values, roots)
    found, squares = _solved(columns, len(linear)), 0.0
    for j in range(len(linear)):
        coef[linear[j]] = found[j]
    for residual in columns[len(linear)]:
        squares += residual * residual
    for k in linear:
        left = 0.0
        for slope in jacobian[k]:
            left = max(left, abs(slope))
        if left < 1e-7 * largest[k]:
            return CANCELLED
    return squares if squares == squares else np.inf


@inner
def _student(
    squares: Floats, df: float, freedom: float, variance: float, least: float
) -> tuple[float, float]:
    """The squared scale of Student's t for these squared residuals, and minus its log-likelihood.

    It takes a few EM steps from `variance`, or from the geometric mean if that is 0.
    """
    if not variance:
        for square in squares:
            variance += np.log(square + least) / len(squares)
        variance = np.exp(variance)
    for _ in range(5):
        total = 0.0
        for square in squares:
            total += square / (df + square / variance)
        variance = max((df + 1) * total / freedom, least)
    cost = freedom * np.log(variance) / 2
    for square in squares:
        cost += (df + 1) / 2 * np.log1p(square / variance / df)
    return variance, cost if cost == cost else np.inf


@compiled(error_model="numpy")
def descend(
    points: Points,
    y: Floats,
    weights: Floats,
    coef: Floats,
    free: Indices,
    linear: int,
    df: float,
    tol: float,
    max_iter: int,
) -> tuple[float, int, float]:
    """Moves the `free` coefficients, the first `linear` of which are linear, towards a minimum.

    The cost is Σw·r², or with `df` > 0 that of `_student`, by reweighting. Returns it, the iterations, and
    the share of the sum of squares that the last Gauss–Newton step promised. The solve ends below `tol`.
    """
    count, rows, size = len(free), len(y), len(free) - linear
    values, jacobian, columns = np.empty(rows), np.zeros((len(coef), rows)), np.empty((count + 1, rows))
    work = values, jacobian, columns
    roots, squares, trial, units = np.empty(rows), np.empty(rows), np.empty(len(coef)), np.zeros(size)
    small, rounding = np.empty((size + 1, 2 * size)), 1e-300
    for i in range(rows):
        roots[i] = np.sqrt(weights[i])
        rounding += (2 * ROUNDING * roots[i] * y[i]) ** 2
    for k in range(len(coef)):
        trial[k] = coef[k]
    # Under Student's t, least squares only shows that the start is usable, and must not move it.
    cost = total = _projected(points, y, roots, trial if df else coef, free[:linear], work)
    damping, variance, idle, iteration = 1e-3, 0.0, 0, 0
    gain = nearest = fall = np.inf
    while total < CANCELLED and (df or iteration < max_iter):
        evaluate(points, coef, values, jacobian)
        if df:
            for i in range(rows):
                squares[i] = weights[i] * (y[i] - values[i]) ** 2
            variance, cost = _student(squares, df, float(rows - count), variance, 1e6 * rounding)
            if iteration == max_iter or cost == np.inf:
                break
            total = 0.0
            for i in range(rows):
                roots[i] = np.sqrt(weights[i] / (1 + squares[i] / variance / df))
                total += (roots[i] * (y[i] - values[i])) ** 2
        _weigh(columns, jacobian, free, y, values, roots)
        R, gain = triangulate(columns, count), 0.0
        for j in range(count):
            gain += R[j, count] ** 2
        if fall < NEGLIGIBLE * total and gain > 0.9 * nearest:
            idle += 1
        else:
            idle, nearest = 0, gain
        if not gain > tol * total + rounding or idle == 4:
            break
        iteration, fall = iteration + 1, -1.0
        while fall < 0 and damping < 1e40:
            # min ‖R·step − Qᵀr‖² + damping·‖units·step‖², in the nonlinear coefficients.
            for j in range(size + 1):
                norm = 0.0
                for k in range(size):
                    small[j, k], small[j, size + k] = R[linear + k, linear + j], 0.0
                    norm += small[j, k] ** 2
                if j < size:
                    units[j] = max(units[j], np.sqrt(norm))
                    small[j, size + j] = np.sqrt(damping) * units[j]
            step = _solved(small, size)
            for k in range(len(coef)):
                trial[k] = coef[k]
            for j in range(size):
                k = free[linear + j]
                trial[k] += max(-LONGEST_LOG, min(step[j], LONGEST_LOG)) if points.logged[k] else step[j]
            tried = _projected(points, y, roots, trial, free[:linear], work)
            if not tried <= total + 4 * np.sqrt(total * rounding):  # Equal but for rounding counts as lower.
                damping = max(5 * damping, damping**1.3)
            elif total - tried < NEGLIGIBLE * total < gain / 100:
                # Too short a step, or one along a valley that runs to infinity and is best left early.
                fall, damping = 0.0, max(damping / 1000, 1e-30)
            else:
                fall, total, damping = max(total - tried, 0.0), tried, max(damping / 8, 1e-30)
                cost = cost if df else total
                for k in range(len(coef)):
                    coef[k] = trial[k]
        if fall < 0:
            break
    return cost, iteration, gain / (total + rounding)


@compiled(error_model="numpy")
def descend_each(
    points: Points,
    y: Floats,
    weights: Floats,
    starts: Floats,
    free: Indices,
    linear: int,
    df: float,
    tol: float,
    max_iter: int,
) -> Floats:
    """`descend` on each row of `starts`. Returns their costs."""
    costs = np.empty(len(starts))
    for at in range(len(starts)):
        costs[at] = descend(points, y, weights, starts[at], free, linear, df, tol, max_iter)[0]
    return costs
