"""What every solver returns."""

from dataclasses import dataclass
from enum import StrEnum

from steadfit.arrays import Floats

# A duality gap this small counts as solved when rounding keeps a tighter tolerance out of reach.
ATTAINABLE = 1e-8


class Status(StrEnum):
    CONVERGED = "converged"
    ITERATION_LIMIT = "iteration limit"
    STALLED = "stalled"
    COLLAPSED = "collapsed"


@dataclass(frozen=True)
class Solution:
    """Coefficients (the intercept first, where there is one) and how the solve ended.

    `gap` is the solver's own measure of what is left: a relative duality gap, a relative
    gradient norm or the largest violation of the optimality conditions. `duals`, where a
    solver has them, are the slopes of the loss at each row's residual.
    """

    coef: Floats
    status: Status
    iterations: int
    gap: float
    duals: Floats | None = None

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED  # skops loads it as plain text.

    def complaint(self) -> str:
        """Why the solve fell short and what to do about it."""
        if self.status == Status.COLLAPSED:
            return (
                "The fit collapsed: it follows a few large values and predicts the edge of the link's range "
                'for many other rows. Leave the loss at "auto", or penalise more.'
            )
        remedy = {
            Status.ITERATION_LIMIT: "raise max_iter or tol",
            Status.STALLED: "rounding errors stopped it; rescale the data, penalise more or raise tol",
        }[self.status]
        return (
            f"The solver did not converge in {self.iterations} iterations (gap {self.gap:.1e}): {remedy}. "
            "The best fit found is returned."
        )


def status_of(gap: float, tol: float, iterations: int, max_iter: int) -> Status:
    """How a solve ended that reached this duality gap."""
    if gap <= max(tol, ATTAINABLE):
        return Status.CONVERGED
    return Status.ITERATION_LIMIT if iterations == max_iter else Status.STALLED
