"""`steadfit.agreement`."""

from typing import Any

import numpy as np

from steadfit.data.checks import numbers
from steadfit.method_comparison import output
from steadfit.method_comparison.analysis import Estimate, Pairs
from steadfit.report.account import Place
from steadfit.report.frames import frame_like
from steadfit.report.summary import Summary, as_text


class Agreement:
    """The result of `agreement`.

    Attributes
    ----------
    table : frame with the columns method, term, estimate, low and high, from all complete pairs.
    suited : the method whose line suits the noise.
    suspects : the positions, from 0, of the pairs that look wrong, worst first.
    """

    def __init__(self, pairs: Pairs, given: Any) -> None:
        self._pairs, self.suited, self.suspects = pairs, pairs.suited, pairs.rows[output.suspects(pairs)]
        columns = zip(Estimate._fields, zip(*pairs.estimates, strict=True), strict=True)
        self.table = frame_like(given, {name: np.array(cells) for name, cells in columns})

    def summary(self) -> Summary:
        """Which line suits the noise, the biases, all estimates, and the pairs to check."""
        return as_text(output.title(self._pairs), output.sections(self._pairs, Place, "row", (), 10), 100)

    def plot(self, ax: Any = None) -> list[Any]:
        """The line and the differences, on two given Matplotlib axes or on new ones."""
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(1, 2, figsize=(9, 3.6), layout="constrained")[1]
        return [output.plot_line(self._pairs, ax[0]), output.plot_differences(self._pairs, ax[1])]


def agreement(x: Any, y: Any, level: float = 0.95, *, error_ratio: float = 1.0) -> Agreement:
    """Compare two methods that measured the same samples: Deming, Passing-Bablok and Bland-Altman.

    Parameters
    ----------
    x, y : arrays or series of one length
        The reference method and the new one, paired by position. Pairs with a missing value are skipped.
    level : float, default=0.95
        Of the confidence intervals. The limits of agreement always hold 95% of differences.
    error_ratio : float, default=1.0
        For Deming's lines: the variance of x's errors over that of y's.
    """
    (first, x_values), (second, y_values) = _named(x, "x"), _named(y, "y")
    return Agreement(Pairs.of(x_values, y_values, (first, second), level, error_ratio), x)


def _named(values: Any, argument: str) -> tuple[str, np.ndarray]:
    name = getattr(values, "name", None)
    cells = np.asarray(numbers(argument, values, 1, gaps=True), float)
    return name if isinstance(name, str) and name else argument, cells
