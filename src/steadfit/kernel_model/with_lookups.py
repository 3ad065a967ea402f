"""Adding lookups to a kernel fit of more rows than it has centres for."""

from dataclasses import replace

import numpy as np

from steadfit.data.expanded import inputs_of
from steadfit.data.rows import changed
from steadfit.fitting.training import Training
from steadfit.kernel_model.lookup_search import fit_lookups
from steadfit.kernel_model.low_rank import LowRank, cells_of
from steadfit.solvers.solve import solve
from steadfit.tuning.cells import Cells
from steadfit.tuning.weighting import weighted

# With fewer rows the centres can hold every row's detail, and the residuals understate what is left.
FEWEST_ROWS = 1500
MOST_ROWS, MOST_CELLS = 100_000, 50_000_000


def with_lookups(basis: LowRank, training: Training, cells: Cells) -> tuple[LowRank, Training]:
    """If the sound rows' residuals call for lookups, the problem is solved again with those as its offset."""
    (estimate,), settings, (count, width) = training.estimates, training.settings, training.rows.shape
    problem, some = estimate.problem, training.rows.sample(1)
    # Their evidence counts on independent rows with noise that adds to the fit.
    independent = some.group is None and some.time is None and not some.design.wide
    if count < FEWEST_ROWS or not (problem.linear and independent and settings.reject):
        return basis, training
    rows = problem.data.sample(min(MOST_ROWS, MOST_CELLS // (width + basis.rank)), settings.seed)
    residuals, used = rows.y - rows.linear(estimate.coef), np.flatnonzero(rows.weights)
    rows, residuals = inputs_of(rows).take(used), residuals[used]
    X, weights = cells_of(rows.design), rows.weights / rows.weights.mean()
    lookups, leverage = fit_lookups(X, rows.y, residuals, weights, cells.groups[1:])
    if not lookups:
        return basis, training
    basis = replace(basis, lookups=lookups)
    data = changed(problem.data, basis.with_offset)
    problem = replace(problem, data=data, normal=problem.normal and problem.normal.with_targets_of(data))
    solution = solve(
        weighted(problem, estimate.choice.weighting), estimate.solution.coef, settings.tol, settings.max_iter
    )
    # Left out, a row that the lookups have seen would miss by this much more.
    optimism = 1 / (1 - leverage * len(used) / max(count, len(used)))
    shrinkage = np.abs(residuals - basis.looked_up(X)).mean() / np.abs(residuals).mean()
    tuned = replace(training.tuned, scale=training.tuned.scale * min(shrinkage * optimism, 1.0))
    estimates = [replace(estimate, problem=problem, solution=solution)]
    return basis, replace(training, estimates=estimates, tuning=lambda: tuned, optimism=optimism)
