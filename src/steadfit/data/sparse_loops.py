"""Products with a CSR matrix that SciPy could form only through a copy of it, or in two sweeps."""

import numpy as np

from steadfit.arrays import Floats
from steadfit.compiling import compiled


@compiled()
def upper_gram(
    starts: np.ndarray, columns: np.ndarray, values: Floats, weights: Floats, width: int
) -> Floats:
    upper = np.zeros((width, width))
    for row in range(len(weights)):
        if weights[row] != 0:
            for first in range(starts[row], starts[row + 1]):
                line, factor = upper[columns[first]], weights[row] * values[first]
                for second in range(first, starts[row + 1]):
                    line[columns[second]] += factor * values[second]
    return upper


@compiled()
def column_squares(
    starts: np.ndarray, columns: np.ndarray, values: Floats, weights: Floats, width: int
) -> Floats:
    sums = np.zeros(width)
    for row in range(len(weights)):
        weight = weights[row]
        if weight != 0:
            for cell in range(starts[row], starts[row + 1]):
                sums[columns[cell]] += weight * values[cell] * values[cell]
    return sums


@compiled(fastmath=True)
def gram_times(
    starts: np.ndarray, columns: np.ndarray, values: Floats, weights: Floats, vector: Floats
) -> Floats:
    image = np.zeros(len(vector))
    for row in range(len(weights)):
        if weights[row] != 0:
            first, last, fitted = starts[row], starts[row + 1], 0.0
            for cell in range(first, last):
                fitted += values[cell] * vector[columns[cell]]
            fitted *= weights[row]
            for cell in range(first, last):
                image[columns[cell]] += fitted * values[cell]
    return image


@compiled(error_model="numpy")
def lone_spreads(
    starts: np.ndarray, columns: np.ndarray, values: Floats, own: Floats, squares: Floats, ridge: Floats
) -> Floats:
    """xᵀH⁻¹x for each row if H were diagonal and held no trace of the row, whose weight in it is `own`."""
    spreads = np.zeros(len(own))
    for row in range(len(own)):
        spread = 0.0
        for cell in range(starts[row], starts[row + 1]):
            column, square = columns[cell], values[cell] * values[cell]
            spread += square / (max(squares[column] - own[row] * square, 0.0) + ridge[column])
        spreads[row] = spread
    return spreads


@compiled()
def put_ones_first(
    starts: np.ndarray, columns: np.ndarray, values: Floats, new_columns: np.ndarray, new_values: Floats
) -> None:
    filled = np.uint64(0)
    for row in range(len(starts) - 1):
        new_columns[filled], new_values[filled] = 0, 1.0
        filled += np.uint64(1)
        for cell in range(starts[row], starts[row + 1]):
            new_columns[filled], new_values[filled] = columns[cell] + 1, values[cell]
            filled += np.uint64(1)
