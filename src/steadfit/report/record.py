"""The result of a fit for programs: what `steadfit fit --json` prints."""

import json
import math
from collections import Counter
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from steadfit.contrasts.term_tests import term_table
from steadfit.diagnostics.effects import Effects
from steadfit.inference.quality import Quality
from steadfit.inference.results import Uncertainty
from steadfit.losses.families import Bernoulli
from steadfit.model.fitted import FittedModel
from steadfit.model.input_columns import encoding_of
from steadfit.model.linear import LinearModel
from steadfit.report.account import Account
from steadfit.report.effects import how_it_acts, ranked
from steadfit.report.quality import advice
from steadfit.report.suspects import subgroup_remark
from steadfit.report.words import records, why_this_loss
from steadfit.terms.columns import MISSING


def record(model: FittedModel, account: Account, level: float) -> dict[str, Any]:
    names, solution, noise = model.names, model.solution, model.findings.noise
    cell_names, structure = model.cell_names, model.findings.structure
    suspects = [
        account.locate(suspect.row).record
        | {"observed": suspect.observed, "expected": suspect.expected, "scales": suspect.size}
        | {"column": None if suspect.column is None else cell_names[suspect.column]}
        | {"cell": suspect.cell, "plausible": suspect.plausible}
        for suspect in model.suspects.listed
    ]
    return {
        "file": account.source,
        "model": model.kind,
        "target": account.target,
        "rows": model.counts.rows,
        "quality": asdict(model.quality) if isinstance(model.quality, Quality) else None,
        "advice": advice(model),
        **_effects(model),
        "features": names,
        **_own_parts(model, level),
        "loss": {"name": model.loss.name, **model.loss.get_params(), "reason": why_this_loss(model)},
        "losses_compared": [
            {"name": row.loss.name, **row.loss.get_params()}
            | {"gain": row.gain, "error_ratio": row.error_ratio, "acceptable": row.acceptable}
            for row in model.compared
        ],
        "alpha": model.alpha,
        "link": model.link.name,
        "scale": None if isinstance(model.loss, Bernoulli) else model.scale,
        "noise": asdict(replace(noise, shape="unknown") if model.findings.lacks else noise)
        | {"follows": [None if at is None else names[at] for at in noise.follows]},
        "structure": asdict(structure)
        | {"date": None if structure.date is None else names[structure.date]}
        | {"separating": [names[at] for at in structure.separating]},
        "censored": dict(zip(("below", "above"), model.findings.censoring.rows, strict=True)),
        "converged": solution.converged,
        "solver": {"status": solution.status.value, "iterations": solution.iterations, "gap": solution.gap},
        "suspect_count": model.counts.suspects,
        "suspects_set_aside": model.counts.set_aside,
        "suspects_share_of_total": model.suspects.share_of_total,
        "target_codes": [
            {"value": code, "rows": rows, "suspect": suspect}
            for suspect, found in ((True, model.suspects.codes), (False, model.suspects.kept_codes))
            for code, rows in found.items()
        ],
        "suspects": suspects,
        "subgroup": subgroup_remark(model),
        "skipped_count": account.skipped_count,
        "skipped": [place.record | {"reason": reason} for place, reason in account.skipped.items()],
        "left_out": encoding_of(model).left_out,
        "filled": filled_counts(model),
        "codes": codes(model),
        "notes": account.notes,
    }


def _effects(model: FittedModel) -> dict[str, Any]:
    if not isinstance(effects := model.findings.effects, Effects):
        return {"importance": None, "effects": {}, "strongest_pair": None}
    return {
        "importance": ranked(model, effects),
        "effects": {curve.column: how_it_acts(model, curve) for curve in effects.curves},
        "strongest_pair": {"columns": effects.pair, "share": effects.pair_share} if effects.pair else None,
    }


def filled_counts(model: FittedModel) -> dict[str, int]:
    """How many fitted cells of each column were missing, codes included. Those of a category go by weight."""
    encoding, found = encoding_of(model), Counter[str]()
    if not encoding.filling:
        return {}
    for gap in encoding.filling.gaps:
        found[encoding.cell_names[gap.column]] += gap.count
    for column in encoding.columns:
        if MISSING in column.levels:
            found[column.name] = round(column.shares[column.levels.index(MISSING)] * model.counts.weight)
    return dict((+found).most_common())


def codes(model: FittedModel) -> list[dict[str, Any]]:
    encoding = encoding_of(model)
    coded = [gap for gap in encoding.filling.gaps if gap.code is not None] if encoding.filling else []
    return [{"column": encoding.cell_names[g.column], "value": g.code, "rows": g.count} for g in coded]


def kernel_facts(model: Any) -> dict[str, Any]:
    return {"name": model.parameters.get("kernel", "rbf"), "centres": model.basis.rank}


def _own_parts(model: Any, level: float) -> dict[str, Any]:
    if isinstance(model, LinearModel):
        return _coefficients(model, level)
    if model.kind == "curve":
        from steadfit.report.curve import curve_record  # Imports Numba.

        return curve_record(model, level)
    return {"intercept": None, "coefficients": {}, "kernel": kernel_facts(model)}


def _coefficients(model: LinearModel, level: float) -> dict[str, Any]:
    """With several levels, each value is a list with an entry for each."""
    first, names, figures = int(model.origin.intercept), model.table_names, model.figures(level)

    def by_name(values: np.ndarray, axis: int = -1) -> tuple[Any, dict[str, Any]]:
        entries = np.moveaxis(values, axis, 0)
        return entries[0] if first else None, dict(zip(names[first:], entries[first:], strict=True))

    intercept, slopes = by_name(figures["coef"])
    found = {"intercept": model.intercept if intercept is None else intercept, "coefficients": slopes}
    found["penalty"] = {"name": model.penalty.name, **model.penalty.get_params()}
    if not isinstance(known := model.uncertainty, Uncertainty):
        return found | {"intervals": None, "why_no_intervals": known.reason}
    found["confidence"] = level
    found["intercept_unpenalised"], found["unpenalised"] = by_name(figures["estimate"])
    found["intercept_standard_error"], found["standard_errors"] = by_name(figures["std_error"])
    found["intercept_interval"], found["intervals"] = by_name(
        np.stack([figures["low"], figures["high"]], axis=-1), -2
    )
    found["intercept_p_value"], found["p_values"] = by_name(figures["p_value"])
    found["errors"], found["rows_used"] = known.errors, known.rows
    found["intercept_df"], found["df"] = by_name(figures["df"])
    kept = np.stack(list(model.all_rows_figures(level).values()), axis=-1)
    found["intercept_all_rows"], found["all_rows"] = by_name(kept, -2)
    found["terms"] = records(term_table(model.stated_fit, model.tests))
    return found


def as_json(value: Any) -> str:
    return json.dumps(_plain(value), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    """Without NumPy's types. A number that is not finite becomes None, which JSON can hold."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
