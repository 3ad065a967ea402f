"""Compiled inner loops of the kernel matrices. They release the interpreter lock."""

from collections.abc import Callable
from math import factorial
from typing import Any

import numpy as np
from numba.extending import overload
from numpy.polynomial import Chebyshev, Polynomial

from steadfit.arrays import Floats, Indices
from steadfit.compiling import compiled

_FUSED = {"contract"}
_compiled = compiled(fastmath=_FUSED)


def _exp(x: float) -> float:
    """exp(x) for x up to about 0. Compiled code gets the version below, which vectorises; libm's does not."""
    return np.exp(x)


@overload(_exp, jit_options={"fastmath": _FUSED})
def _exp_by_polynomial(x: Any) -> Callable[[Any], Any]:
    real: Any = np.float32 if x.bitwidth == 32 else np.float64
    whole: Any = np.int32 if x.bitwidth == 32 else np.int64
    degree, floor = (5, -40) if x.bitwidth == 32 else (11, -200)
    bits, half = np.finfo(real).nmant, np.log(2) / 2
    taylor = Polynomial([1 / factorial(k) for k in range(20)])
    series = taylor.convert([-half, half], Chebyshev).cutdeg(degree).convert(kind=Polynomial).coef[::-1]
    first, *rest = map(tuple, series.astype(real).reshape(-1, 2))
    later = tuple(rest)
    # Adding this rounds to a whole number k and leaves in the low bits the exponent field of 2ᵏ.
    rounder = real(1.5 * 2**bits + np.finfo(real).maxexp - 1)

    def exp(x: Any) -> Any:
        x = x if x > real(floor) else real(floor)  # keeps later products from going subnormal, which is slow
        rounded = real(x * real(1 / np.log(2)) + rounder)
        x -= (rounded - rounder) * real(np.log(2))
        odd, even = first  # two short chains of operations overlap; one long chain would stall
        for next_odd, next_even in later:
            odd, even = odd * (x * x) + next_odd, even * (x * x) + next_even
        return (odd * x + even) * whole(rounded.view(whole) << bits).view(real)

    return exp


# Reordering lets the sum along a row vectorise. `_exp` keeps its own, stricter, flags.
@compiled(fastmath={"contract", "reassoc"})
def exponential_tile(
    left: Floats,
    right: Floats,
    factors: Floats,
    vector: Floats,
    store: Floats,
    slots: Indices,
    start: int,
    scratch: Floats,
    down: Floats,
    across: Floats,
) -> None:
    """`KernelMatrix._tile` for exp(left @ right.T), as many rows at a time as `scratch` holds."""
    height = len(scratch)
    for i in range(len(left)):
        if i % height == 0:
            np.dot(left[i : i + height], right.T, scratch[: len(left) - i])
        row, factor, total = scratch[i % height], factors[i], across[i]
        for j in range(len(row)):
            row[j] = value = _exp(row[j])
            down[j] += factor * value
            total += value * vector[j]
        across[i] = total
        if i < len(slots):
            kept = store[slots[i], start:]
            for j in range(len(row)):
                kept[j] = row[j]


@_compiled
def add_rows(matrix: Floats, rows: Indices, factors: Floats, start: int, total: Floats) -> None:
    """total += factors @ matrix[rows, start:start + len(total)], summed in float64 and with no copy.

    The rows come in fours, because four streams at once hide the wait for memory.
    """
    for k in range(0, len(rows), 4):
        a, b = matrix[rows[k], start:], matrix[rows[k + 1], start:]
        c, d = matrix[rows[k + 2], start:], matrix[rows[k + 3], start:]
        p, q, r, s = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for j in range(len(total)):
            total[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]


@_compiled
def gather(matrix: Floats, rows: Indices, columns: Indices, out: Floats) -> None:
    """out = matrix[np.ix_(rows, columns)], several times faster."""
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(columns)):
            out[i, j] = row[np.uintp(columns[j])]
