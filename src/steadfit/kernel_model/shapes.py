"""What smooth axes cannot express: numbers that act as levels, rough curves, sharp steps and cycles."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from steadfit.arrays import Floats
from steadfit.kernel_model.blend import FURTHEST, Axes, shaped
from steadfit.kernel_model.evidence import Posterior
from steadfit.terms.layout import consecutive

# A number with more values than this would use up the centres.
MOST_LEVELS = 250
# A rough curve is straight between quantiles, in so many pieces.
PIECES = 12
# The day, the week and the year, in days.
CALENDAR = (1.0, 7.0, 365.2425)
OVERTONES = np.arange(2, 7)
# A period that is found, not known, must repeat so often, and gain so many nats more.
FEWEST_CYCLES, CYCLE_DOUBT = 3.0, 2.0
# A block's candidate variances, over the noise's.
VARIANCES = np.geomspace(1e-3, 1e4, 22)
# A shape is added if it gains this many nats, and no more than so many are added at a time.
WORTH, MOST_SHAPES = 4.0, 6


@dataclass(frozen=True, eq=False)
class Shape:
    """A block of bounded axes along one column. See `Axes.shapes`."""

    kind: Literal["levels", "pieces", "step", "cycle"]
    column: int
    anchors: Floats
    shapes: Floats
    search: float = 0.0
    """The nats that picking its place or period can gain from noise alone."""

    @property
    def key(self) -> tuple[str, int, bytes]:
        return self.kind, self.column, (self.shapes[2] if self.kind == "cycle" else self.anchors).tobytes()

    def of(self, X: Floats) -> Floats:
        return shaped(X[:, [self.column]] - self.anchors, self.shapes)

    def evidence(self, gram: Floats, scores: Floats, count: float) -> tuple[float, float]:
        """The nats by which lines along these axes raise the marginal likelihood, and their best variance."""
        sizes, directions = np.linalg.eigh(gram)
        growth = 1 + VARIANCES[:, None] * np.maximum(sizes, 0.0)
        explained = VARIANCES * ((scores @ directions) ** 2 / growth).sum(axis=1)
        gains = -(count * np.log(np.maximum(1 - explained, 1e-9)) + np.log(growth).sum(axis=1)) / 2
        return float(gains.max()) - self.search, float(VARIANCES[gains.argmax()])

    def added_to(self, axes: Axes, X: Floats) -> Axes:
        """The block is scaled as a whole, to the variance of one standardised axis."""
        columns, ones = self.of(X), np.ones(len(self.anchors), np.intp)
        added = {
            "columns": ones * self.column,
            "low": ones * -FURTHEST,
            "high": ones * FURTHEST,
            "anchors": self.anchors,
            "bends": ones * 0.0,
            "means": columns.mean(axis=0),
            "scales": ones * columns.var(axis=0).sum() ** 0.5,
        }
        shapes = self.shapes if axes.shapes is None else np.hstack([axes.shapes, self.shapes])
        joined: dict[str, Any] = {name: np.append(getattr(axes, name), more) for name, more in added.items()}
        return replace(axes, shapes=shapes, **joined)


def worthwhile(
    shapes: Iterable[Shape], X: Floats, posterior: Posterior, known: Callable[[int], Floats] | None
) -> Iterator[tuple[Shape, float]]:
    """The best shapes with their variances, each judged on what those before it leave.

    `known` gives orthonormal columns along an input, for whose span only a cycle gets credit.
    """
    found, count = [], posterior.freedom
    for shape in shapes:
        columns = shape.of(X)
        if (size := columns.var(axis=0).sum()) > 1e-3:
            if known and shape.kind != "cycle":
                columns -= (smooth := known(shape.column)) @ (smooth.T @ columns)
            gain = shape.evidence(*posterior.sums(columns := columns / size**0.5), count)[0]
            if gain > WORTH:
                found.append((gain, shape, columns))
    if not (found := sorted(found, key=lambda each: -each[0])[: 2 * MOST_SHAPES]):
        return
    gram, scores = posterior.sums(np.hstack([columns for _, _, columns in found]))
    waiting = dict(
        zip([each[1] for each in found], consecutive([len(each[2].T) for each in found]), strict=True)
    )
    for _ in range(min(MOST_SHAPES, len(found))):
        judged = {
            shape: shape.evidence(gram[span, span], scores[span], count) for shape, span in waiting.items()
        }
        best = max(judged, key=judged.__getitem__)
        if judged[best][0] <= WORTH:
            return
        variance, span = judged[best][1], waiting.pop(best)
        yield best, variance
        inverse = np.linalg.inv(gram[span, span] + np.eye(len(best.anchors)) / variance)
        left, taken = max(1 - float(scores[span] @ inverse @ scores[span]), 1e-9), gram[:, span] @ inverse
        gram, scores = gram - taken @ gram[span], (scores - taken @ scores[span]) / left**0.5


def candidates(column: int, values: Floats, scores: Floats, is_date: bool) -> Iterator[Shape]:
    """`scores` are the rows' weighted residuals, which point to the place of a step and to a period."""
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) <= 3:
        return
    gaps, scores = np.diff(distinct), np.bincount(places, scores).astype(float)
    if len(distinct) <= min(MOST_LEVELS, len(values) / 1.5):
        slopes = 1 / np.minimum(np.r_[np.inf, gaps, np.inf], np.median(gaps))
        yield Shape("levels", column, distinct, np.array([slopes[:-1], slopes[1:], 0 * distinct]))
    knots = np.unique(np.quantile(values, np.linspace(0, 1, PIECES + 1)))
    yield _ramps("pieces", column, knots, 0.0)
    if len(distinct) <= PIECES:
        return
    cut = np.abs(scores.cumsum()[:-1]).argmax()
    yield _ramps("step", column, distinct[cut : cut + 2], np.log(len(distinct)))
    span = distinct[-1] - distinct[0]
    if is_date:
        yield from (each for days in CALENDAR if span > 1.5 * days for each in _waves(column, days, 0.0))
    elif (cycles := _strongest_frequency((distinct - distinct[0]) / span, scores)) > FEWEST_CYCLES:
        yield from _waves(column, span / cycles, np.log(len(distinct)) + CYCLE_DOUBT)


def _ramps(kind: Literal["pieces", "step"], column: int, knots: Floats, search: float) -> Shape:
    """With one variance for all, their sum is a random walk; in the surface, they give Laplace's kernel."""
    return Shape(
        kind, column, knots[1:], np.array([1 / np.diff(knots), *np.zeros((2, len(knots) - 1))]), search
    )


def _waves(column: int, period: float, search: float) -> Iterator[Shape]:
    """A cosine and a sine, and then those of the overtones."""
    for harmonics in (np.ones(1), OVERTONES):
        frequencies = np.tile(2 * np.pi / period * harmonics, 2)
        anchors = np.repeat([0, np.pi / 2], len(harmonics)) / frequencies
        yield Shape("cycle", column, anchors, np.array([0 * anchors, 0 * anchors, frequencies]), search)


def _strongest_frequency(places: Floats, scores: Floats) -> float:
    """The periodogram's peak in cycles over [0, 1]: roughly by FFT on a grid, then among nearby ones."""
    size = 2 ** int(np.log2(8 * len(places)))
    power = np.abs(np.fft.rfft(np.bincount((places * size).round().astype(np.intp), scores), 4 * size))
    near = power[: 2 * len(places)].argmax() / 4 + np.linspace(-0.12, 0.12, 9)
    return float(near[np.abs(np.exp(2j * np.pi * near[:, None] * places) @ scores).argmax()])
