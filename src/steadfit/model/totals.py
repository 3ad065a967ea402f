"""Intervals for the mean of y in each new row, and for the total of y over new rows."""

from typing import Any

import numpy as np

from steadfit.arrays import TINY, Floats, Indices
from steadfit.data.checks import matrix
from steadfit.diagnostics.findings import available
from steadfit.inference.results import Uncertainty, critical_t
from steadfit.inference.total_noise import row_sizes
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import filled_cells
from steadfit.model.linear import LinearModel
from steadfit.settings import check_number
from steadfit.terms.coded import blocks_of, level_variances

# `total_sums` begins with five columns: the number of rows, their summed means, noise sizes and squared
# sizes, and the variance from coded levels. The total's gradient by the coefficients follows.
LEADING = 5


def mean_interval(model: FittedModel, given: Any, level: float, exposure: Any = None) -> Floats:
    """Around the table's fit, with the fewest degrees of freedom of the coefficients that a row involves."""
    check_number("level", level, 0.0, 1.0)
    if not isinstance(model, LinearModel):
        raise ValueError("The interval of a mean needs a linear model, which has standard errors.")
    known, stated = available(model.predicting), model.stated_fit
    rows = stated.rows(filled_cells(model, given))
    variances = np.einsum("ij,ij->i", rows @ known.covariance, rows).clip(0)
    if stated.encoding.coded:
        variances += level_variances(stated.encoding, given, stated.encoding.cells(given))[0]
    freedom = np.where((rows != 0) & (known.covariance.diagonal() > 0), known.freedom, np.inf).min(axis=1)
    half = critical_t(freedom, level) * np.sqrt(variances)
    ends = (rows @ known.centre)[:, None] + np.outer(half, [-1, 1])
    return model.exposed(np.sort(model.link.predict(ends), axis=1), exposure)


def total_sums(model: FittedModel, given: Any, exposure: Any, groups: Indices | None = None) -> Floats:
    """What `total_interval` needs, for each of the rows' groups 0, 1, …. Those of a table's parts add up."""
    from scipy.sparse import csr_array

    band, encoding, X = available(model.findings.band), model.encoding, matrix(model.matrix(given))
    groups = np.zeros(X.shape[0], np.intp) if groups is None else groups
    count = int(groups.max(initial=0)) + 1
    inputs, offset = model.centred(X, exposure), np.log(model.exposed(np.ones(len(groups)), exposure))
    if isinstance(model, LinearModel) and isinstance(known := model.predicting, Uncertainty):
        rows = model.stated_fit.rows(filled_cells(model, given))
        mean, slope = model.link.terms(rows @ known.centre + offset)
    else:
        expanded, mean = model.expand(inputs), model.exposed(model.central(X), exposure)
        slope = model.link.terms(expanded.linear(band.coef))[1]
        rows = np.zeros((len(mean), 0)) if band.root is None else expanded.design.to_array()
    sizes, of_levels = row_sizes(band, model.loss, mean - model.origin.y, inputs), np.zeros(count)
    if encoding and encoding.coded:  # Rows of one level share the doubt about its effects.
        for column, block in zip(
            encoding.coded, blocks_of(encoding, given, encoding.cells(given)), strict=True
        ):
            for at, variances in enumerate(column.variances.reshape(-1, block.size)):
                summed = csr_array((block.times(at, slope), (groups, block.codes)), (count, block.size))
                of_levels += summed.power(2) @ variances
    summing = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (count, len(groups)))
    leading = summing @ np.column_stack([np.ones(len(mean)), mean, sizes, sizes**2])
    return np.column_stack([leading, of_levels, (summing * slope) @ rows])


def total_interval(model: FittedModel, sums: Floats, level: float) -> Floats:
    """For each row of `sums`: the error of the fit's total, and the noise of the new rows' own."""
    check_number("level", level, 0.0, 1.0)
    noise, band, gradient = available(model.total_noise), available(model.findings.band), sums[:, LEADING:]
    count, mean, sizes, squares, of_levels = sums[:, :LEADING].T
    of_noise = noise.dispersion * squares * np.minimum(noise.design_effect, count)
    # However well its slopes are known, a fit knows its level no better than the mean of its rows does.
    least = noise.dispersion * sizes**2 / model.counts.weight * noise.design_effect
    if isinstance(model, LinearModel) and isinstance(known := model.predicting, Uncertainty):
        of_fit = np.einsum("ij,ij->i", gradient @ known.covariance, gradient) * noise.unallowed
        of_fit = np.maximum(of_fit, least * (noise.design_effect > 1))
        parts = gradient**2 * known.covariance.diagonal()
        doubt = parts @ np.nan_to_num(1 / known.freedom) / np.maximum(parts.sum(axis=1), TINY)
    else:
        of_fit = np.zeros(len(sums)) if band.root is None else np.sum((gradient @ band.root.T) ** 2, axis=1)
        of_fit = np.maximum(of_fit * (1.0 if band.law else noise.dispersion) * noise.design_effect, least)
        doubt = 1 / noise.freedom
    variance = np.maximum(of_noise + of_fit + of_levels, TINY)
    # Both variances rest on the same residuals, so their doubts add up rather than average out.
    freedom = 1 / np.maximum(((of_noise + of_levels) / noise.freedom + of_fit * doubt) / variance, 1e-9)
    scores = np.outer(critical_t(freedom, level), [-1, 1])
    mean, deviation = (mean + noise.bias * sizes)[:, None], np.sqrt(variance)[:, None]
    if not (model.loss.is_deviance and model.link.name == "log"):
        return (mean + scores * deviation).clip(band.floor * count[:, None], band.ceiling * count[:, None])
    # A small total of counts or amounts is skewed: the gamma law's quantiles, by Wilson and Hilferty.
    step = np.minimum(deviation / np.maximum(3 * mean, 1e-150), 1.0)
    return mean * (1 - step**2 + scores * step).clip(0) ** 3
