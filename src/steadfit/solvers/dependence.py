"""Fits without a penalty, where columns are combinations of each other or nearly so."""

from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.dense import DenseDesign
from steadfit.data.rows import Rows, Source, gram_of, total
from steadfit.linalg import damped_inverse_root, independent_columns, inverse_root
from steadfit.solvers.corners import is_wide
from steadfit.solvers.problem import Problem
from steadfit.solvers.reduction import Solver, on_columns
from steadfit.solvers.solution import Solution

# Squared lengths of a combination of unit columns: XᵀX resolves it above CLEAR; under FAINT it is rounding.
CLEAR, FAINT = 1e-9, 1e-20


def on_independent_columns(problem: Problem, start: Floats | None, solver: Solver) -> Solution:
    """Dependent columns leave many minimisers; this gives the one of least norm."""
    width = len(problem.units)
    sample = problem.data.sample(200 + 4 * width)
    if inverse_root(sample.design.gram(sample.weights), -CLEAR) is not None:
        return solver(problem, start)
    gram = problem.normal.gram if problem.normal else total(problem.data, gram_of)[0]
    if not is_wide(problem.data):
        lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        sizes, axes = _principal_axes(problem.data, gram, lengths)
        if ((sizes > FAINT) & (sizes < CLEAR)).any():
            seen = sizes > FAINT
            basis = axes[:, seen] / np.sqrt(sizes[seen]) / lengths[:, None]
            data = problem.data.transformed(partial(_combined, basis))
            if start is not None:
                start = (start * lengths) @ axes[:, seen] * np.sqrt(sizes[seen])
            solution = solver(replace(problem, data=data, units=np.ones(basis.shape[1])), start)
            solution = replace(solution, coef=basis @ solution.coef)
            return _least_norm(solution, axes[:, ~seen] / lengths[:, None], problem.units)
    kept = independent_columns(gram)
    if len(kept) == width:
        return solver(problem, start)
    root = damped_inverse_root(gram[np.ix_(kept, kept)])
    expressed = root.T @ (root @ gram[kept])  # Every column as a combination of the kept ones.
    solution = on_columns(problem, kept, None if start is None else expressed @ start, solver)
    others = np.setdiff1d(np.arange(width), kept)
    unseen = np.eye(width)[:, others]
    unseen[kept] = -expressed[:, others]
    return _least_norm(solution, unseen, problem.units)


def _principal_axes(data: Source, gram: Floats, lengths: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues and vectors of XᵀX on unit columns. The small ones are measured again on X itself."""
    sizes, axes = np.linalg.eigh(gram / lengths / lengths[:, None])
    if (doubted := sizes < CLEAR).any():
        (closer,) = total(data.transformed(partial(_combined, axes[:, doubted] / lengths[:, None])), gram_of)
        sizes[doubted], turn = np.linalg.eigh(closer)
        axes[:, doubted] = axes[:, doubted] @ turn
    return sizes, axes


def _least_norm(solution: Solution, unseen: Floats, units: Floats) -> Solution:
    """`unseen` holds, in its columns, the changes of the coefficients that change no prediction."""
    penalised = unseen * units[:, None]
    lengths = np.maximum(np.linalg.norm(penalised, axis=0), 1e-300)
    shift = np.linalg.lstsq(penalised / lengths, -solution.coef * units, rcond=None)[0] / lengths
    return replace(solution, coef=solution.coef + unseen @ shift)


def _combined(combinations: Floats, rows: Rows) -> Rows:
    return rows.with_design(DenseDesign(combinations.T @ rows.design.to_array().T))
