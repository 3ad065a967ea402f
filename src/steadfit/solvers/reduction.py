"""Smaller problems with the same answer: for wide data, repeated rows and sparse coefficients."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from steadfit.arrays import TINY, Floats, Indices
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows, Source
from steadfit.linalg import damped_inverse_root, inverse_root
from steadfit.solvers.conjugate import Normal
from steadfit.solvers.constraints import with_signs
from steadfit.solvers.problem import Problem
from steadfit.solvers.solution import Solution

Solver = Callable[[Problem, Floats | None], Solution]


def is_flat(data: Source) -> bool:
    """Whether the rows are one dense block with so many columns that the span of the rows is much smaller."""
    if not (isinstance(data, Rows) and isinstance(data.design, DenseDesign)):
        return False
    count, width = data.shape
    return width > 2 * count + 50 and count <= data.design.block_rows


def row_space(columns: Floats, units: Floats) -> tuple[Floats, Floats, Floats]:
    """A ridge fit lies in the span of the rows. Returns the columns and units in it, and its basis."""
    held = units > 0
    scaled = columns[held] / units[held, None]
    products = scaled.T @ scaled
    if inverse_root(products, -1e-5) is not None and (root := inverse_root(products)) is not None:
        basis, coordinates = scaled @ root.T, root @ products  # Far quicker than QR, if the rows allow it.
    else:
        basis, coordinates = np.linalg.qr(scaled)
    reduced = np.concatenate([columns[~held], coordinates])
    return reduced, np.concatenate([units[~held], np.ones(len(coordinates))]), basis


def in_row_space(problem: Problem, start: Floats | None, solver: Solver) -> Solution:
    rows, units = problem.data, problem.units
    assert isinstance(rows, Rows)
    held, intercepts = units > 0, np.count_nonzero(units == 0)
    columns, reduced_units, basis = row_space(rows.design.to_array().T, units)
    if start is not None:
        start = np.concatenate([start[~held], (start * units)[held] @ basis])
    reduced = replace(problem, data=rows.with_design(DenseDesign(columns)), units=reduced_units)
    solution = solver(reduced, start)
    coef = np.empty(len(units))
    coef[~held], coef[held] = solution.coef[:intercepts], basis @ solution.coef[intercepts:] / units[held]
    return replace(solution, coef=coef)


def row_space_step(normal: Normal, score: Floats) -> Floats:
    """Solves normal·step = score. Outside the span of the rows only the ridge resists."""
    ridge = np.maximum(normal.ridge, 1e-12 * normal.squares + TINY**0.5)
    intercepts = int(normal.ridge[0] == 0)
    units = np.sqrt(ridge) * (np.arange(len(ridge)) >= intercepts)
    columns, reduced_units, basis = row_space(normal.design.to_array().T, units)
    root = damped_inverse_root(DenseDesign(columns).gram(normal.weights) + np.diag(reduced_units))
    scaled = score[intercepts:] / units[intercepts:]
    along = scaled @ basis
    found = (root @ np.append(score[:intercepts], along)) @ root
    return np.append(found[:intercepts], (scaled + basis @ (found[intercepts:] - along)) / units[intercepts:])


def merged_repeats(rows: Rows) -> tuple[Rows, Indices] | None:
    """If most rows are repeats: the distinct ones with summed weights, and each row's place among them."""
    probe = rows.sample(2000)
    if not isinstance(rows.design, DenseDesign) or rows.censored is not None:
        return None
    if len(np.unique(probe.y)) > len(probe.y) / 2:
        return None
    sizes = np.append(np.abs(probe.design.to_array()).max(axis=0), np.abs(probe.y).max())
    mix = np.random.default_rng(0).random(len(sizes)) / np.where(sizes, sizes, 1.0)
    if len(np.unique(probe.linear(mix[:-1]) + mix[-1] * probe.y)) > 0.9 * len(probe.y):
        return None
    keys, places = np.unique(rows.linear(mix[:-1]) + mix[-1] * rows.y, return_inverse=True)
    chosen = np.empty(len(keys), np.intp)
    chosen[places] = np.arange(len(places))
    weights = np.bincount(places, rows.weights).astype(float)
    merged = replace(rows, group=None, time=None).take(chosen).reweighted(weights)
    # Rows that differ by less than rounding, or beside a fill value, can share a key.
    pairs = [(merged.y, rows.y), *zip(merged.design.to_array().T, rows.design.columns, strict=True)]
    if merged.offset is not None and rows.offset is not None:
        pairs.append((merged.offset, rows.offset))
    return (merged, places) if all((few[places] == every).all() for few, every in pairs) else None


def on_working_set(problem: Problem, start: Floats | None, solver: Solver) -> Solution:
    """Under L1, solve on the columns in use and add those that the residuals pull hardest."""
    rows, bounds = problem.data, problem.l1_bounds
    assert isinstance(rows, Rows)
    coef = np.zeros(len(bounds)) if start is None else start
    working = (coef != 0) | (bounds == 0)
    if problem.inequalities is not None:
        working |= problem.inequalities.any(axis=0)
    if not working.any():
        working[0] = True
    iterations = 0
    while True:
        columns = np.flatnonzero(working)
        solution = on_columns(problem, columns, None if start is None else coef[columns], solver)
        coef, iterations = solution.coef, iterations + solution.iterations
        if solution.duals is None:
            with np.errstate(invalid="ignore"):  # Only the curvature can be infinite.
                own = problem.likelihood.terms(rows, coef)[1]
        else:
            own = rows.weights * solution.duals
        scores = with_signs(rows.design.rmatvec(own), problem.signs)
        excess = np.abs(scores) / np.where(working, np.inf, bounds)
        pulled = np.flatnonzero(excess > 1 + 1e-9)
        if not len(pulled):
            return replace(solution, iterations=iterations)
        working[pulled[np.argsort(-excess[pulled])[: max(20, len(columns))]]] = True


def on_columns(problem: Problem, columns: Indices, start: Floats | None, solver: Solver) -> Solution:
    solution = solver(problem.on_columns(columns), start)
    coef = np.zeros(len(problem.units))
    coef[columns] = solution.coef
    return replace(solution, coef=coef)
