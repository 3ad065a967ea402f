"""Everything a user can ask of a fit, checked once."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np

from steadfit.arrays import Floats
from steadfit.fitting.monotone import Directions, directions_of
from steadfit.inference.results import Reading
from steadfit.links import Identity, Link, Log, as_link
from steadfit.losses import Loss, as_loss
from steadfit.losses.censored import OF_LOGARITHM
from steadfit.penalties import as_penalty
from steadfit.settings import check_number
from steadfit.solvers.likelihood import Likelihood
from steadfit.solvers.solve import MAX_ITER, TOL
from steadfit.terms.coded import with_codes
from steadfit.terms.encoding import Encoding
from steadfit.terms.filling import Policy
from steadfit.terms.parser import Formula
from steadfit.tuning.spec import Spec


def silently(message: str) -> None:
    """The default for progress messages."""


@dataclass(frozen=True, kw_only=True)
class Settings(Spec):
    tol: float
    max_iter: int
    classical: bool = False
    """Whether errors, tests and bands are the textbook's."""
    filling: Policy | None = None
    """None refuses missing cells."""
    formula: Formula | None = None
    codes: Literal["cheaper", "many", "never"] = "cheaper"
    """Which categories are held as codes. A kernel can do more with 0/1 columns, and keeps them longer."""
    monotonic: Directions = ()
    signs: Floats | None = None
    inequalities: Floats | None = None
    """`monotonic` as the solver takes it, once the design is known."""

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
        weights: Any = "auto",
        monotonic_cst: Any = None,
        cov_type: Any = "robust",
        exposed: bool = False,
        progress: Callable[[str], None] = silently,
    ) -> "Settings":
        """From the parameters of `RobustRegressor`, and whether the rows have an exposure."""
        check_number("alpha", alpha, closed=True, words=("auto",))
        check_number("tol", tol)
        if sigma is not None:
            check_number("sigma", sigma)
        if not isinstance(max_iter, Integral) or int(max_iter) < 1:
            raise ValueError(f"max_iter must be a whole number of at least 1; got {max_iter!r}.")
        if not (isinstance(missing, str) and missing in ("fill", "refuse")):
            raise ValueError(f'missing must be "fill" or "refuse"; got {missing!r}.')
        if not (isinstance(weights, str) and weights in ("auto", *get_args(Reading))):
            raise ValueError(
                f'weights must be "auto", "frequency", "precision" or "sampling"; got {weights!r}. '
                "The weights themselves go to fit, as sample_weight."
            )
        if not (isinstance(cov_type, str) and cov_type in ("robust", "classical")):
            raise ValueError(f'cov_type must be "robust" or "classical"; got {cov_type!r}.')
        named = None if _is_auto(loss) else as_loss(loss)
        rejects = named is None if _is_auto(reject) else _flag("reject", reject)
        # A prior with one value for each column leaves no room for more columns.
        policy = Policy(any_code=rejects, effects=not np.ndim(getattr(penalty, "prior", 0)))
        return cls(
            loss=named,
            penalty=as_penalty(penalty),
            alpha=None if _is_auto(alpha) else float(alpha),
            link=_link(as_link(link), named, exposed),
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
            weights=weights,
            classical=cov_type == "classical",
            monotonic=directions_of(monotonic_cst),
        )

    @property
    def several_levels(self) -> list[float]:
        return self.loss.several_levels if self.loss else []

    def weight_unit(self, average: float, whole: bool) -> float:
        """What the weights are divided by. Of those that are not counts, only the proportions are kept."""
        counts = self.weights == "frequency" or (self.weights == "auto" and whole)
        return min(average, 1.0) if counts else average

    def with_codes(self, encoding: Encoding, rows: int) -> Encoding:
        """With the large categories marked. Constraints on a product need its columns."""
        quantiles = len(self.several_levels) or 1
        return (
            encoding
            if self.codes == "never"
            else with_codes(encoding, rows * (self.codes == "cheaper"), quantiles, not self.monotonic)
        )

    def check_target(self, y: Floats, weights: Floats) -> None:
        if self.loss:
            self.loss.check_target(y, weights)
        self.link.check_target(y if weights.all() else y[weights > 0])


def _link(given: Link, loss: Loss | None, exposed: bool) -> Link:
    """A family brings its own link; an exposure and a law of ln y bring the log link."""
    link = Log() if getattr(loss, "law", None) in OF_LOGARITHM and isinstance(given, Identity) else given
    link = Likelihood.of(loss, link).link
    if exposed and not isinstance(link, Identity | Log):
        raise ValueError(f"exposure multiplies the mean, which needs the log link, not {link.name!r}.")
    return Log() if exposed else link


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
