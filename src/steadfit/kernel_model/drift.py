"""How far a curve may stray from its continuation, beyond the range of the training rows."""

from collections.abc import Callable

import numpy as np

from steadfit.arrays import Floats
from steadfit.kernel_model.edges import Edges

GRID = np.linspace(-0.5, 0.5, 25)
# The standard error of a parabola's leading coefficient over a range of 1, in units of σ/√rows.
BEND_ERROR = 180**0.5
# Even a fit that looks straight owes a little of its slope to parts that fade.
SLOPE_ERROR = 0.01
# Past so many ranges the band is as good as endless.
FURTHEST = 1e6


def drift(
    curve: Callable[[Floats], Floats],
    rows: Floats,
    X: Floats,
    low: Floats,
    high: Floats,
    error: float,
    edges: Edges | None,
) -> Floats:
    """A standard deviation for each row of X, which is 0 between `low` and `high`. `error` is σ/√rows.

    Along a column, the curve through each of `rows` is split into a parabola and a remainder. At d ranges
    beyond the data, a bend c parts the curve from a line by c·(d + d²), whether c was seen or is hidden by
    noise. A remainder of size r could be a change of slope, which adds about 3r·d. Where `edges` let
    the trend fade, the band must still hold it.
    """
    variances = np.zeros(len(X))
    for at in np.flatnonzero(((low > X) | (high < X)).any(axis=0) & (high > low)):
        span, grid = high[at] - low[at], np.repeat(rows, len(GRID), axis=0)
        grid[:, at] = np.tile(low[at] + span * (GRID + 0.5), len(rows))
        profiles = curve(grid).reshape(len(rows), len(GRID)).T
        parabolas = np.polyfit(GRID, profiles, 2)
        bend = np.mean(parabolas[0] ** 2) + (BEND_ERROR * error) ** 2
        remainder = np.mean((profiles - np.vander(GRID, 3) @ parabolas) ** 2)
        d = np.minimum(np.abs(X[:, at] - X[:, at].clip(low[at], high[at])) / span, FURTHEST)
        missed = SLOPE_ERROR * d + (d - edges.followed(d) if edges else 0.0)
        variances += bend * (d + d * d) ** 2 + 9 * remainder * d * d + np.mean(parabolas[1] ** 2) * missed**2
    return np.sqrt(variances)
