"""The table of coefficients: one fit without penalty, which anyone can repeat on the rows that it used."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.rows import Source, changed
from steadfit.diagnostics.structure import dated
from steadfit.fitting.estimate import Estimate, table_problem, with_sums
from steadfit.fitting.level_effects import admitted
from steadfit.fitting.training import Training
from steadfit.inference.censored import censored_fit
from steadfit.inference.covariance import Approach, PlainFit, plain_fit
from steadfit.inference.hessian import MOST_COLUMNS, too_wide
from steadfit.inference.levels import AbsorbedFit, absorbed_fit
from steadfit.inference.results import Structure, Unavailable, Uncertainty
from steadfit.losses import Censored
from steadfit.tuning.weighting import weighted


@dataclass(frozen=True)
class Table:
    training: Training
    structure: Structure
    with_suspects: bool = False

    @cached_property
    def fits(self) -> list[PlainFit | Unavailable]:
        """One for each level of the loss."""
        if too_wide(self.training.rows):
            return [Unavailable(f"Standard errors are not computed for more than {MOST_COLUMNS:,} columns.")]
        return [self._fit(estimate) for estimate in self.training.estimates]

    def uncertainty(self, contrasts: Floats, offset: Floats | float = 0.0) -> Uncertainty | Unavailable:
        """Of `contrasts @ coef + offset`, where `coef` are for the design's centred columns."""
        levels = []
        for fit in self.fits:
            found = fit if isinstance(fit, Unavailable) else fit.uncertainty(contrasts, offset)
            if isinstance(found, Unavailable) or not self.training.several_levels:
                return found
            levels.append(found)
        parts = zip(*((each.centre, each.covariance, each.freedom) for each in levels), strict=True)
        centre, covariance, freedom = map(np.array, parts)
        return replace(levels[0], centre=centre, covariance=covariance, freedom=freedom)

    def of_levels(self, restating: list[Floats]) -> Floats:
        """As `AbsorbedFit.of_levels`, with several levels of the loss on the second axis."""
        found = [fit.of_levels(restating) for fit in self.fits if isinstance(fit, AbsorbedFit)]
        return np.stack(found, axis=1) if self.training.several_levels else found[0]

    def estimates(self, contrasts: Floats, offset: Floats | float = 0.0) -> Floats | None:
        """As the centre of `uncertainty`, which costs a pass more."""
        fits = [fit for fit in self.fits if isinstance(fit, PlainFit)]
        found = [np.where(fit.identified(contrasts), contrasts @ fit.coef + offset, np.nan) for fit in fits]
        if len(fits) < len(self.fits):
            return None
        return np.array(found if self.training.several_levels else found[0])

    def _fit(self, estimate: Estimate) -> PlainFit | Unavailable:
        training, settings, structure = self.training, self.training.settings, self.structure
        problem = table_problem(estimate.problem, self._rows(estimate), settings, structure.filled)
        if self.with_suspects and estimate.problem.normal and problem.data is training.fitted:
            sums = training.tuned.sound.sums + training.tuned.sound.dropped  # type: ignore[operator]
            problem = with_sums(problem, sums)
        if structure.date is not None:
            problem = dated(problem, settings.intercepts + structure.date)
        # A named loss is applied to residuals over their stated size. Least squares needs only the weights.
        weighting = estimate.choice.weighting if settings.loss else None
        approach = Approach(
            "frequency" if weighting else structure.weights or "frequency", settings.classical
        )
        if isinstance(settings.loss, Censored):
            return censored_fit(problem, estimate.solution.coef, approach, settings.loss.scale == "auto")
        if estimate.effects is not None:
            return absorbed_fit(
                problem, weighting, np.append(estimate.solution.coef, estimate.effects), approach
            )
        return plain_fit(weighted(problem, weighting), estimate.solution.coef, approach)

    def _rows(self, estimate: Estimate) -> Source:
        training, loss = self.training, estimate.problem.loss
        if not training.table_omits_suspects:
            return estimate.problem.data
        if not self.with_suspects:
            return training.tuned.sound.data
        return changed(training.fitted, partial(admitted, loss)) if loss.is_deviance else training.fitted
