"""One column of numbers on its own: a scale on which it is near Gaussian, its rounding and special values."""

from dataclasses import dataclass

import numpy as np

from steadfit.arrays import Floats, Indices, Mask
from steadfit.terms.codes import FEWEST_ROWS, FEWEST_VALUES, codes_among

POWERS = (1.0, 0.5, 0.0)
# A value that this share of the cells have, such as "no claim", is a point mass.
POINT_MASS = 0.2
_LEVELS = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97])
_GAUSSIAN = np.array([-1.881, -1.282, -0.674, 0, 0.674, 1.282, 1.881])


@dataclass(frozen=True)
class Transform:
    """sinh(power·asinh(x/unit))/power (Jones and Pewsey): like Box and Cox's, but defined for every x."""

    power: float
    unit: float

    def __call__(self, x: Floats) -> Floats:
        ratios = x.clip(-1e100 * self.unit, 1e100 * self.unit) / self.unit
        if self.power == 1:
            return ratios
        return np.sinh(self.power * np.arcsinh(ratios)) / self.power if self.power else np.arcsinh(ratios)

    def inverse(self, t: Floats) -> Floats:
        if self.power == 1:
            return t * self.unit
        logs = np.arcsinh(self.power * t) / self.power if self.power else t
        return self.unit * np.sinh(logs.clip(-100, 100))

    def slope(self, t: Floats) -> Floats:
        """dt/dx, where the transform has this value."""
        if self.power == 1:
            return np.full(np.shape(t), 1 / self.unit)
        return np.sqrt((1 + (self.power * t) ** 2) / (1 + (self.inverse(t) / self.unit) ** 2)) / self.unit


@dataclass(frozen=True)
class Margin:
    transform: Transform
    centre: float
    scale: float
    """These two are on the transformed scale."""
    knots: Floats
    """Standardised quantiles. There are none unless the column is measured."""
    masses: Floats
    usual: tuple[float, float]
    """In a column of ratings or of a design's steps, the range that is accepted without a look at the row."""
    step: float
    off_step: float
    """The power of ten to which the cells are rounded, or 0; and the share that have more digits."""

    @classmethod
    def of(cls, cells: Floats) -> "Margin":
        cells = cells[cells == cells] if (cells == cells).any() else np.zeros(1)
        values, counts = np.unique(cells, return_counts=True)
        measured = len(values) > np.clip((len(cells) - counts.max()) / 2, 2, FEWEST_VALUES)
        nothing = (values == 0) & (values[0] == 0)
        masses = values[measured & (counts >= FEWEST_ROWS) & (nothing | (counts >= POINT_MASS * len(cells)))]
        rest = cells[~np.isin(cells, masses)]
        step, off_step = _rounding(rest)
        # The transform is linear within `unit` of zero, so that zeros and negatives stay near the rest.
        low, middle = np.quantile(np.abs(rest[rest != 0]) if rest.any() else [1.0], [0.02, 0.5])
        unit = max(low / 1e4, step * (0 in values))
        if np.mean(rest < 0) > 0.02:
            unit = middle
        elif 0 in masses or ((rest < 0) & (rest > -low)).any():
            unit = low
        transforms, quantiles = [Transform(p, unit) for p in POWERS], np.quantile(rest, _LEVELS)
        # The first power whose Gaussian quantile plot is about as straight as any.
        straightness = np.array([(t := each(quantiles)) @ _GAUSSIAN / (t.std() or 1) for each in transforms])
        transform = transforms[int(np.argmax(straightness > straightness.max() - 0.02))]
        t = transform(quantiles)
        scale = float((t - t[3]) @ _GAUSSIAN / (_GAUSSIAN @ _GAUSSIAN) or transform(cells).std() or 1.0)
        knots, usual = np.zeros(0), (np.inf, -np.inf)
        if measured:
            levels = np.linspace(0.02, 0.98, int(np.clip(len(rest) ** 0.4, 4, 12)))
            knots = np.unique((transform(np.quantile(rest, levels)) - t.mean()) / scale)
        else:
            common = values[counts >= min(max(2, 0.01 * len(cells)), counts.max())]
            span = max(np.ptp(common), step)
            usual = common[0] - span, common[-1] + span
        return cls(transform, float(t.mean()), scale, knots, masses, usual, step, off_step)

    def standardised(self, x: Floats) -> Floats:
        return ((self.transform(x) - self.centre) / self.scale).clip(-1e9, 1e9)

    def restored(self, z: Floats) -> Floats:
        return self.transform.inverse(self.centre + self.scale * z)

    def modelled(self, x: Floats) -> Mask:
        return (x == x) & (x[:, None] != self.masses).all(axis=1)

    def judged(self, x: Floats) -> Mask:
        return self.modelled(x) & ((x < self.usual[0]) | (x > self.usual[1]))

    def digits(self, x: Floats) -> Floats:
        """How likely a value's last digits are, relative to a value with the column's usual rounding."""
        finer = np.where(_multiples(x, self.step / 10), self.off_step / 9, self.off_step / 90)
        return np.where(_multiples(x, self.step), 1.0, finer)


def codes_in(cells: Floats, sample: Indices) -> list[float]:
    """Values that stand for "not measured": such as −999, and a 0 that lies far below the other amounts."""
    found, zeros = codes_among(cells[sample], any_code=False), np.count_nonzero(cells == 0)
    rest = cells[sample][np.isfinite(cells[sample]) & ~np.isin(cells[sample], [0, *found])]
    if 0 < zeros < POINT_MASS * len(cells) and len(np.unique(rest)) > FEWEST_VALUES:
        low, middle = np.quantile(rest, [0.02 * (zeros >= FEWEST_ROWS), 0.5])
        found += [0.0] * bool(low > middle / 2 > 0)
    return found


def _multiples(x: Floats, step: float) -> Mask:
    steps = x.clip(-1e15 * step, 1e15 * step) / step
    return np.abs(steps - np.rint(steps)) < 1e-3


def _rounding(cells: Floats) -> tuple[float, float]:
    first = int(np.log10(np.median(np.abs(cells)) or 1.0))
    for step in (10.0 ** np.arange(first, first - 6, -1)).tolist():
        if (off := np.mean(~_multiples(cells, step))) < 0.05:
            return step, float(off + 1 / len(cells))
    return 0.0, 1.0
