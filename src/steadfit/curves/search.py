"""The search for the best of a curve's local minima, with no starting values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steadfit.arrays import Floats, Mask
from steadfit.curves.draws import draws
from steadfit.curves.evaluation import evaluated
from steadfit.curves.form import Form
from steadfit.curves.problem import CurveProblem, Layout

MOST_ROWS = 400
# Draws for each nonlinear parameter. A named curve has few minima, and is fitted by the thousand.
NAMED_DRAWS, FORMULA_DRAWS = 24, 300
MOST_ROUNDS = 6
# Log-likelihoods this close belong to one curve.
TIE = 1e-5


def search(
    problem: CurveProblem, start: Mapping[str, float], df: float, seed: int, rounds: int = MOST_ROUNDS
) -> Floats:
    """Coefficients near the best fit: by least squares, or under Student's t with `df` > 0.

    Each level starts from the curve of all rows together or from one of its own, whichever fits it better.
    """
    layout = problem.layout
    among = partial(_Search.of, df=df, rng=np.random.default_rng(seed), rounds=rounds)
    if layout.levels == 1:
        return among(problem).best(start)
    form, alone = layout.form, replace(problem, layout=Layout(layout.form), level=0 * problem.level)
    levels = [among(alone.take(problem.level == at)) for at in range(layout.levels)]
    pooled = among(alone).best(start)
    own = np.array([each.best(start) if each.has_spare_rows else pooled for each in levels])
    candidates = np.empty((3, len(layout.logged)))
    candidates[0], candidates[1][layout.places] = pooled[layout.parameter_of], own
    # The shared parameters are held at their middle values while each level looks for the others.
    middle = np.median(own, axis=0)
    held = zip(form.parameters, alone.layout.natural(middle).tolist(), strict=True)
    held_form = Form(form.curve, form.columns, (*form.fixed, *(p for p in held if p[0] in layout.shared)))
    rest = np.isin(form.parameters, held_form.parameters)
    for at, each in enumerate(levels if layout.shared and rest.any() else ()):
        own[at, rest] = among(replace(each.problem, layout=Layout(held_form))).best(start)
    candidates[2][layout.places] = np.where(rest, own, middle)
    return candidates[problem.descend(candidates, problem.weights, df, 1e-8, 100).argmin()]


@dataclass(frozen=True)
class _Search:
    """For one level."""

    problem: CurveProblem
    df: float
    rng: np.random.Generator
    rounds: int

    @classmethod
    def of(cls, problem: CurveProblem, df: float, rng: np.random.Generator, rounds: int) -> "_Search":
        rows = len(problem.y)
        if rows > MOST_ROWS:  # At random, since even steps could hide a wave.
            problem = problem.take(np.sort(rng.choice(rows, MOST_ROWS, replace=False)))
        # On few rows the likelihood of Student's t has no maximum: it grows as a curve meets some exactly.
        return cls(problem, df * (len(problem.y) >= 2 * len(problem.layout.logged)), rng, rounds)

    @property
    def has_spare_rows(self) -> bool:
        return len(self.problem.y) > len(self.problem.layout.logged)

    def best(self, start: Mapping[str, float]) -> Floats:
        """`start` is one more candidate, and settles ties."""
        form = self.problem.layout.form
        nonlinear = int((~form.linear).sum())
        count = (NAMED_DRAWS if form.named else FORMULA_DRAWS) * nonlinear or 1
        found, costs = self._refined(self._drawn(count, {}))
        for _ in range(0 if form.named else self.rounds):
            # Sums of peaks or waves need their parts placed one at a time.
            before = costs.min()
            for part in _parts(form):
                more = self._refined(np.where(part, self._drawn(FORMULA_DRAWS, {}), found[costs.argmin()]))
                found, costs = np.vstack([found, more[0]]), np.append(costs, more[1])
            if not costs.min() < before - TIE:
                break
        if start:
            more = self._refined(self._drawn(count if start.keys() < {*form.parameters} else 1, start))
            found, costs = np.vstack([more[0], found]), np.append(more[1], costs)
        if costs.min() == np.inf:
            raise ValueError(
                "No values of the parameters were found at which the curve is finite in every row. Look for "
                "a root, power or logarithm of a negative number, or a division by zero; or give a start."
            )
        ties = found[costs <= costs.min() + TIE]
        return self.problem.layout.mirrored(ties[0]) if form.named else self._plainest(ties, start)

    def _drawn(self, count: int, known: Mapping[str, float]) -> Floats:
        return draws(self.problem.layout.form, self.problem.x, self.problem.y, known, count, self.rng)

    def _refined(self, starts: Floats) -> tuple[Floats, Floats]:
        """Successive halving: the better a start does, the more iterations it gets. The best comes first."""
        problem, count = self.problem, len(starts)
        costs = problem.descend(starts, self._tempered, 0.0, 0.0, 0)
        for share, tol, iterations in ((8, 1e-4, 4), (32, 1e-8, 40)):
            starts = starts[costs.argsort()[: count // share + 1]]
            costs = problem.descend(starts, problem.weights, self.df, tol, iterations)
        return starts[costs.argsort()], np.sort(costs)

    @cached_property
    def _tempered(self) -> Floats:
        """Weights under which a wild y cannot decide the first, least-squares, look at a start."""
        y, weights = self.problem.y, self.problem.weights
        distances = np.abs(y - np.sort(y)[len(y) // 2])
        reach = 2 * np.sort(distances)[3 * len(y) // 4]
        return weights / np.maximum(distances / reach, 1.0) ** 2 if self.df and reach else weights

    def _plainest(self, ties: Floats, start: Mapping[str, float]) -> Floats:
        """Among parameter values that give the same curve, those nearest the start.

        Without a start, those to which the curve is least sensitive: a wave rather than its alias. Then
        those with the fewest negative values. Last, of parameters that can trade places, as two rates can,
        the first gets the larger value, so that separate fits agree.
        """
        problem, names = self.problem, self.problem.layout.form.parameters
        if given := [at for at, name in enumerate(names) if name in start and not problem.layout.linear[at]]:
            wanted = np.array([start[names[at]] for at in given])
            units = 1e-6 * np.abs(wanted) + 1e-12 * np.abs(ties[:, given]).max(axis=0) + 1e-300
            # On a signed log scale.
            distances = np.arcsinh(ties[:, given] / units) - np.arcsinh(wanted / units)
            return ties[(distances**2).sum(axis=1).argmin()]
        sensitivity = [(np.abs(coef) @ np.abs(evaluated(problem.points, coef)[1])).sum() for coef in ties]
        near = np.ones(len(ties), bool)
        for key in np.array(sensitivity), (ties < 0).sum(axis=1), *-ties[:, ~problem.layout.linear].T:
            near &= np.isclose(key, key[near].min(), rtol=0.01, atol=0.0)
        best = ties[near.argmax()]
        for at in np.flatnonzero((best < 0) & ~problem.layout.linear):
            both = np.array([best, np.where(np.arange(len(best)) == at, -best, best)])
            costs = problem.descend(both, self._tempered, 0.0, 0.0, 0)
            best = both[1] if costs[1] <= costs[0] + TIE else best
        return best


def _parts(form: Form) -> list[Mask]:
    """The sets of nonlinear parameters that some part of the formula holds."""
    masks = {tuple(np.isin(form.parameters, list(names)) & ~form.linear) for names in form.below}
    return [np.array(mask) for mask in sorted(masks) if any(mask)]
