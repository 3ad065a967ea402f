"""A formula's values and derivatives. It is data to these loops, so they are compiled once for all curves."""

from typing import NamedTuple

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.compiling import compiled

# A function that only compiled code calls needs no wrappers, which take long to compile.
inner = compiled(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
# In the order of `form.OPERATIONS`.
NUMBER, COLUMN, PARAMETER, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, NEGATIVE = range(9)
EXP, LOG, SQRT, SIN, COS, ATAN, TANH, ABS = range(9, 17)


class Points(NamedTuple):
    """A formula and the rows at which it is wanted."""

    codes: Indices
    numbers: Floats
    x: Floats
    """(rows, columns)"""
    places: Indices
    """(rows, parameters): which coefficient each parameter takes, in that row's level."""
    repeats: Mask
    """Whether a row has the x and the level of the one before."""
    logged: Mask
    """Whether a coefficient is the logarithm of its parameter."""


@inner
def _applied(code: int, a: float, b: float) -> tuple[float, float, float]:
    """An operation's value, and its derivatives by both operands."""
    if code == ADD:
        return a + b, 1.0, 1.0
    if code == SUBTRACT:
        return a - b, 1.0, -1.0
    if code == MULTIPLY:
        return a * b, b, a
    if code == DIVIDE:
        return a / b, 1 / b, -a / b / b
    if code == POWER and b == 2:
        return a * a, 2 * a, a * a * np.log(abs(a))
    if code == POWER:
        value = a**b
        return value, b * value / a, value * np.log(a)
    if code == NEGATIVE:
        return -a, -1.0, 0.0
    if code == EXP:
        value = np.exp(a)
        return value, value, 0.0
    if code == LOG:
        return np.log(a), 1 / a, 0.0
    if code == SQRT:
        return np.sqrt(a), 0.5 / np.sqrt(a), 0.0
    if code == SIN:
        return np.sin(a), np.cos(a), 0.0
    if code == COS:
        return np.cos(a), -np.sin(a), 0.0
    if code == ATAN:
        return np.arctan(a), 1 / (1 + a * a), 0.0
    if code == TANH:
        return np.tanh(a), 1 - np.tanh(a) ** 2, 0.0
    return abs(a), 1.0 if a > 0 else -1.0, 0.0


@compiled(error_model="numpy")
def evaluate(points: Points, coef: Floats, values: Floats, jacobian: Floats) -> Floats:
    """Fills `values`, and the entries of the (coefficients, rows) `jacobian` that are not always zero.

    Derivatives are by reverse accumulation. One that is 0·∞, as at a dose of 0, is given its limit, 0.
    Returns, for each coefficient, the largest term that went into any of its derivatives.
    """
    codes, numbers, x, places, repeats, logged = points
    steps = len(codes)
    work, natural, largest = np.empty((steps, 4)), np.empty(len(coef)), np.zeros(len(coef))
    for k in range(len(coef)):
        natural[k] = np.exp(coef[k]) if logged[k] else coef[k]
    for i in range(len(values)):
        for p in range(places.shape[1]):
            jacobian[places[i, p], i] = jacobian[places[i, p], i - 1] if repeats[i] else 0.0
        if repeats[i]:
            values[i] = values[i - 1]
            continue
        for s in range(steps):
            code, a, b = codes[s, 0], codes[s, 1], codes[s, 2]
            if code > PARAMETER:
                work[s, 0], work[s, 1], work[s, 2] = _applied(code, work[a, 0], work[b, 0])
            elif code == PARAMETER:
                work[s, 0] = natural[places[i, a]]
            else:
                work[s, 0] = x[i, a] if code == COLUMN else numbers[s]
        values[i], work[steps - 1, 3] = work[steps - 1, 0], 1.0
        for s in range(steps - 1, -1, -1):  # Each step is the operand of only one other.
            code, a, b, slope = codes[s, 0], codes[s, 1], codes[s, 2], work[s, 3]
            if code > PARAMETER:
                work[b, 3] = slope * work[s, 2]
                work[a, 3] = slope * work[s, 1]
            elif code == PARAMETER:
                k = places[i, a]
                slope *= work[s, 0] if logged[k] else 1.0
                if abs(slope) < np.inf:
                    jacobian[k, i], largest[k] = jacobian[k, i] + slope, max(largest[k], abs(slope))
    return largest


def evaluated(points: Points, coef: Floats) -> tuple[Floats, Floats]:
    """The curve's values, and their (coefficients, rows) Jacobian."""
    values, jacobian = np.empty(len(points.x)), np.zeros((len(coef), len(points.x)))
    evaluate(points, np.array(coef), values, jacobian)
    return values, jacobian
