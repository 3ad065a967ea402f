"""Everything a user can ask of a fit, checked once."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from steadfit.links import as_link
from steadfit.losses import as_loss
from steadfit.penalties import as_penalty
from steadfit.settings import check_number
from steadfit.solvers.solve import MAX_ITER, TOL
from steadfit.terms.filling import Policy
from steadfit.terms.parser import Formula
from steadfit.tuning.spec import Spec


def silently(message: str) -> None:
    """The default for progress messages."""


@dataclass(frozen=True, kw_only=True)
class Settings(Spec):
    tol: float
    max_iter: int
    filling: Policy | None = None
    """None refuses missing cells."""
    formula: Formula | None = None

    @classmethod
    def of(
        cls,
        loss: Any = "auto",
        *,
        penalty: Any = "l2",
        alpha: Any = "auto",
        link: Any = "identity",
        reject: Any = "auto",
        sigma: Any = None,
        fit_intercept: Any = True,
        standardize: Any = True,
        tol: Any = TOL,
        max_iter: Any = MAX_ITER,
        random_state: Any = 0,
        missing: Any = "fill",
        terms: Any = None,
        progress: Callable[[str], None] = silently,
    ) -> "Settings":
        """From the parameters of `RobustRegressor`."""
        check_number("alpha", alpha, closed=True, words=("auto",))
        check_number("tol", tol)
        if sigma is not None:
            check_number("sigma", sigma)
        if not isinstance(max_iter, Integral) or int(max_iter) < 1:
            raise ValueError(f"max_iter must be a whole number of at least 1; got {max_iter!r}.")
        if not (isinstance(missing, str) and missing in ("fill", "refuse")):
            raise ValueError(f'missing must be "fill" or "refuse"; got {missing!r}.')
        named = None if _is_auto(loss) else as_loss(loss)
        rejects = named is None if _is_auto(reject) else _flag("reject", reject)
        # A prior with one value for each column leaves no room for more columns.
        policy = Policy(any_code=rejects, effects=not np.ndim(getattr(penalty, "prior", 0)))
        return cls(
            loss=named,
            penalty=as_penalty(penalty),
            alpha=None if _is_auto(alpha) else float(alpha),
            link=as_link(link),
            reject=rejects,
            sigma=None if sigma is None else float(sigma),
            fit_intercept=_flag("fit_intercept", fit_intercept),
            standardize=_flag("standardize", standardize),
            tol=float(tol),
            max_iter=int(max_iter),
            seed=_seed(random_state),
            progress=progress,
            filling=policy if missing == "fill" else None,
            formula=None if terms is None else Formula.of(terms),
        )


def _is_auto(given: object) -> bool:
    return isinstance(given, str) and given == "auto"


def _flag(argument: str, given: object) -> bool:
    if not isinstance(given, bool | np.bool_):
        raise ValueError(f"{argument} must be True or False; got {given!r}.")
    return bool(given)


def _seed(given: object) -> int:
    if given is None:
        return 0
    if isinstance(given, np.random.RandomState | np.random.Generator):
        return int.from_bytes(given.bytes(4))
    if not isinstance(given, Integral) or int(given) < 0:
        raise ValueError(f"random_state must be a whole number of at least 0, or a generator; got {given!r}.")
    return int(given)
