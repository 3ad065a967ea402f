"""Positive definite systems, whatever the units of their unknowns.

Only NumPy is used: SciPy's separate BLAS threads would compete with NumPy's, and its import slows start-up.
"""

import numpy as np

from steadfit.arrays import TINY, Floats, Indices

# Squared sine of the angle below which a column counts as a combination of the others.
DEPENDENT = 1e-13
JITTERS = (1e-15, 1e-13, 1e-10, 1e-6, 1e-2)


def inverse_root(matrix: Floats, jitter: float = 0.0) -> Floats | None:
    """R with RᵀR = matrix⁻¹, or None if the matrix is not clearly positive definite."""
    diagonal = matrix.diagonal()
    if not len(diagonal):
        return matrix
    if jitter <= 0 and not diagonal.min() > 0:
        return None
    scaling = np.where(diagonal > TINY, diagonal, np.inf) ** -0.5 if jitter > 0 else diagonal**-0.5
    balanced = matrix * scaling * scaling[:, None]
    balanced.flat[:: len(matrix) + 1] = 1 + jitter
    try:
        lower = np.linalg.cholesky(balanced)
    except np.linalg.LinAlgError:
        return None
    if not lower.diagonal().min() ** 2 > (0 if jitter else DEPENDENT):
        return None
    return _inverse_lower(lower) * scaling


def damped_inverse_root(matrix: Floats, jitters: tuple[float, ...] = JITTERS) -> Floats:
    """As `inverse_root`, adding as little to the diagonal as will do."""
    for jitter in (*jitters, float(len(matrix))):
        if (root := inverse_root(matrix, jitter)) is not None:
            return root
    raise FloatingPointError("overflow in the normal equations")


def _inverse_lower(lower: np.ndarray) -> np.ndarray:
    half = len(lower) // 2
    if half < 20:
        return np.linalg.inv(lower)
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = top = _inverse_lower(lower[:half, :half])
    inverse[half:, half:] = bottom = _inverse_lower(lower[half:, half:])
    inverse[half:, :half] = -bottom @ (lower[half:, :half] @ top)
    return inverse


def symmetrised(matrix: Floats) -> Floats:
    """Without the rounding that parts its two halves, so that a model file need hold only one."""
    return (matrix + matrix.swapaxes(-1, -2)) / 2


def independent_columns(gram: Floats, dependent: float = DEPENDENT) -> Indices:
    """Columns that span the rest, preferring earlier ones.

    None may add 1 / `dependent` to its own variance inflation factor, or to another's: a high power of x can
    stand clear of the lower ones, yet make one of those a combination of the rest.
    """
    factor, inverse = np.zeros(gram.shape), np.zeros(gram.shape)
    chosen: list[int] = []
    for column in range(len(gram)):
        count = len(chosen)
        known = factor[:count, column]
        rest = gram[column, column] - known @ known
        if not rest > dependent * gram[column, column]:
            continue
        row = np.append(-known @ inverse[:count, :count], 1.0) / np.sqrt(rest)
        if (dependent * row**2 * gram.diagonal()[[*chosen, column]] < 1).all():
            factor[count] = (gram[column] - known @ factor[:count]) / np.sqrt(rest)
            inverse[count, : count + 1] = row
            chosen.append(column)
    return np.array(chosen, dtype=np.intp)
