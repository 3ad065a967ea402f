"""The current format of a model file: every key, with its type and shape.

The keys here are the format, whatever our classes and fields are called. If a field is renamed, keep its
key: `key=("new_name", codec)`. A new field is `key=Maybe(codec, default)`, where the default gives what
older files meant. Any other change needs a new version and a step in `migrations`.

Dimensions: `cells`, the numbers and levels of a row; `columns` of the matrix;
`inputs`, those and the intercept; `design`, the columns that were solved;
`levels` of a quantile or expectile loss, if it has several.
"""

from typing import Any, Literal

import numpy as np

from steadfit.diagnostics.effects import Curve, Effects
from steadfit.diagnostics.findings import NOT_SAVED, NOT_SAVED_YET, UNBOUNDED, Findings
from steadfit.fitting.inputs import Origin
from steadfit.inference.band import Band, Stretch
from steadfit.inference.lacks import Lacks
from steadfit.inference.quality import Quality
from steadfit.inference.results import (
    Averages,
    Censoring,
    Counts,
    Errors,
    Noise,
    NoiseShape,
    Ranges,
    Reading,
    Structure,
    TermTest,
    TotalNoise,
    Unavailable,
    Uncertainty,
)
from steadfit.inference.worst_groups import WorstGroups
from steadfit.kernel_model.edges import Edges
from steadfit.kernel_model.lookup import Bins, Lookup
from steadfit.links import LINKS
from steadfit.losses import NAMED, Loss, laws
from steadfit.losses.laws import Law
from steadfit.model.linear import LinearModel
from steadfit.penalties import PENALTIES
from steadfit.saving.codecs import Arguments, Array, Many, Matrix, Maybe, Named, OneOf, Plain, Record, Sizes
from steadfit.solvers.solution import Solution, Status
from steadfit.terms.columns import Column, Kind
from steadfit.terms.encoding import Encoding
from steadfit.terms.filling import Filling, Gap
from steadfit.terms.formula import Factor
from steadfit.terms.joint import Joint
from steadfit.terms.spline import Spline
from steadfit.tuning.scale import Scale, Trend
from steadfit.tuning.selection import Compared

TEXT, TEXTS, COUNT, FLAG = Plain(str), Plain(tuple[str, ...]), Plain(int), Plain(bool)
NUMBER = Array()


def _column_sizes(column: Column) -> Sizes:
    if (column.kind == "category") != bool(column.levels) or len(column.levels) != len(column.shares):
        raise ValueError(f"the levels of {column.name!r} do not fit its kind or shares")
    if not 0 <= (column.base or 0) < max(len(column.levels), 1):
        raise ValueError(f"the base of {column.name!r} is none of its levels")
    size = len(column.levels) + 1
    if (
        len(column.effects) % size
        or len(column.variances) % size
        or bool(len(column.variances)) != column.coded
    ):
        raise ValueError(f"the effects of {column.name!r} do not fit its levels")
    return {}


def _encoding_sizes(encoding: Encoding) -> Sizes:
    if encoding.given and not set(encoding.given) >= {*encoding.inputs, *encoding.left_out}:
        raise ValueError("a column is not among those that were given")
    if not all(encoding.formula):
        raise ValueError("a term is empty")
    for factor in (factor for term in encoding.formula for factor in term):
        is_category = bool(encoding.places[factor.column][0].levels)
        if factor.bent != bool(factor.spline) or (is_category and not factor.plain):
            raise ValueError(f"the term {factor.name} is incomplete")
    return {"cells": len(encoding.cell_names), "columns": len(encoding.names)}


def _origin_sizes(origin: Origin) -> Sizes:
    if not 0 <= origin.central < max(len(origin.summed), 1):
        raise ValueError("the central quantile is none of those that are summed")
    return {"inputs": len(origin.x) + origin.intercept}


def _linear_sizes(model: LinearModel) -> Sizes:
    of_levels, coded = getattr(model.uncertainty, "of_levels", None), model.by_level.encoding.coded
    count = sum(
        len(each.levels) * uses.shape[1] for each, uses in zip(coded, model.by_level.uses, strict=True)
    )
    if of_levels is not None and (len(of_levels), of_levels.shape[-1]) != (3, count):
        raise ValueError("the errors of the levels do not fit them")
    return {"design": len(model.origin.x) + model.origin.intercept}


def _lookup_sizes(lookup: Lookup) -> Sizes:
    both = lookup.first, lookup.second
    whole = all(
        len(bins.columns) == len(bins.factors) and len(bins.lows) == len(bins.highs) > 0 for bins in both
    )
    if not whole or lookup.effects.shape != tuple(bins.size for bins in both):
        raise ValueError("the effects of a lookup do not fit its bins")
    return {}


def _axes_sizes(axes: Any) -> Sizes:
    if axes.sparse and len(axes.curved):
        raise ValueError("sparse axes have curves")
    return {"terms": len(axes.columns) + len(axes.curved) * len(axes.knots)}


def _levels(loss: Loss) -> Sizes:
    return {"levels": len(loss.several_levels) or None}


COLUMN = Record(
    Column,
    _column_sizes,
    name=TEXT,
    kind=Plain(Kind),
    levels=TEXTS,
    shares=Plain(tuple[float, ...]),
    effects=Maybe(Array("_"), np.zeros(0)),
    variances=Maybe(Array("_"), np.zeros(0)),
    base=Maybe(COUNT),
)
SPLINE = Record(
    Spline,
    lambda spline: {"pieces": 2 + len(spline.knots)},
    low=NUMBER,
    high=NUMBER,
    knots=Array("_"),
    weights=Array("pieces _"),
)
FACTOR = Record(
    Factor,
    column=TEXT,
    function=Plain(Literal["", "log", "sqrt"]),
    power=NUMBER,
    bent=FLAG,
    spline=Maybe(SPLINE),
    centre=Maybe(NUMBER, 0.0),
)
JOINT = Record(
    Joint,
    columns=Array("joint", below="cells"),
    **dict.fromkeys(("low", "high", "means", "scales", "missing"), Array("joint")),
    precision=Array("joint joint"),
    rows=COUNT,
)
FILLING = Record(
    lambda joint, **rest: Filling(source=joint, **rest),
    lambda filling: {"ends": 2},
    medians=Array("cells"),
    joint=JOINT,
    gaps=Many(Record(Gap, column=Array(below="cells"), code=Maybe(NUMBER), count=COUNT, effect=FLAG)),
    limits=Maybe(Array("ends cells")),
    unread=Maybe(Many(Array(below="cells")), ()),
)
ENCODING = Record(
    Encoding,
    _encoding_sizes,
    columns=Many(COLUMN),
    left_out=Plain(dict[str, str]),
    given=TEXTS,
    terms=("formula", Maybe(Many(Many(FACTOR)), ())),
    filling=Maybe(FILLING),
)
UNAVAILABLE = Record(Unavailable, reason=TEXT)
TREND = Record(Trend, column=Maybe(Array(below="inputs")), knots=Array("knots"), logs=Array("knots"))
LAW = Record(
    Law,
    loss=Named(NAMED),
    kind=Plain(laws.Kind),
    whole=FLAG,
    **dict.fromkeys(("dispersion", "log_likelihood", "end_step"), NUMBER),
)
BAND = Record(
    Band,
    coef=Array("design"),
    shares=Array("quantiles"),
    quantiles=Array("quantiles"),
    count=NUMBER,
    spread=Record(Scale, trends=Many(TREND), largest_log=NUMBER),
    root=Maybe(Array("_ design")),
    floor=NUMBER,
    ceiling=NUMBER,
    standardised=Maybe(FLAG, False),
    law=Maybe(LAW),
    logarithmic=Maybe(FLAG, False),
    usual_unresolved=Maybe(NUMBER, 0.0),
    unresolved_weight=Maybe(NUMBER, 0.0),
    stretches=Maybe(
        Many(Record(Stretch, shares=Array("own"), quantiles=Array("own"), count=NUMBER, fitted=NUMBER)), ()
    ),
)
TOTAL_NOISE = Record(
    TotalNoise, **dict.fromkeys(("dispersion", "freedom", "design_effect", "unallowed", "bias"), NUMBER)
)
AVERAGES = Record(Averages, means=Array("_"), slopes=Array("_"), values=Plain(dict[str, tuple[float, ...]]))
TERM_TEST = Record(TermTest, term=TEXT, **dict.fromkeys(("df", "statistic", "p_value", "spread"), NUMBER))
PREDICTING = Record(
    Uncertainty,
    centre=Array("inputs"),
    covariance=Array("inputs inputs"),
    freedom=Array("inputs"),
    unseen_change=Maybe(Array("inputs")),
)
UNCERTAINTY = Record(
    Uncertainty,
    centre=Array("levels inputs"),
    covariance=Array("levels inputs inputs"),
    freedom=Array("levels inputs"),
    errors=Maybe(Plain(Errors)),
    rows=Maybe(COUNT, 0),
    of_levels=Maybe(Array("_ levels _")),
    averaged=Maybe(PREDICTING),
)
NOISE = Record(
    Noise,
    shape=Plain(NoiseShape),
    skewness=NUMBER,
    excess_kurtosis=NUMBER,
    follows=Many(Maybe(Array(below="columns"))),
    spread_ratio=NUMBER,
)
STRUCTURE = Record(
    Structure,
    weights=Maybe(Plain(Reading)),
    by_scale=FLAG,
    groups=COUNT,
    group_effects=Maybe(FLAG, False),
    second_groups=Maybe(COUNT, 0),
    filled=Maybe(FLAG, False),
    timed=FLAG,
    date=Maybe(Array(below="columns")),
    correlation=NUMBER,
    identifier=Maybe(TEXT),
    separated=COUNT,
    separating=Many(Array(below="columns")),
)
QUALITY = Record(
    Quality, rmse=NUMBER, r2=NUMBER, rmse_of_mean=NUMBER, rmse_of_least_squares=Maybe(NUMBER), rows=COUNT
)
LACKS = Record(
    Lacks,
    terms=Many(Many(FACTOR)),
    terms_gain=NUMBER,
    log_gain=NUMBER,
    labels=Maybe(TEXT, ""),
    bends_tried=Maybe(FLAG, False),
)
EFFECTS = Record(
    Effects,
    shares=Array("_"),
    curves=Many(Record(Curve, column=TEXT, values=Array("points"), means=Array("points"))),
    typical=Maybe(Array("_")),
    pair=TEXTS,
    pair_share=NUMBER,
)
FINDINGS = Record(
    Findings,
    scale=NUMBER,
    counts=Record(Counts, rows=COUNT, weight=NUMBER, suspects=COUNT, set_aside=FLAG),
    noise=NOISE,
    ranges=Record(Ranges, low=Array("columns"), high=Array("columns")),
    band=OneOf(band=BAND, unavailable=UNAVAILABLE),
    uncertainty=Maybe(OneOf(uncertainty=UNCERTAINTY, unavailable=UNAVAILABLE)),
    all_rows=Maybe(Array("_ levels inputs")),
    narrower=Maybe(NUMBER, 1.0),
    badly_filled=Maybe(COUNT, 0),
    quality=Maybe(OneOf(quality=QUALITY, unavailable=UNAVAILABLE), NOT_SAVED),
    lacks=Maybe(LACKS, Lacks()),
    effects=Maybe(OneOf(effects=EFFECTS, unavailable=UNAVAILABLE), NOT_SAVED),
    target_range=Maybe(Array("ends"), UNBOUNDED),
    structure=Maybe(STRUCTURE, Structure()),
    censoring=Maybe(
        Record(Censoring, rows=Plain(tuple[int, int]), piles=Plain(tuple[tuple[float, float], ...])),
        Censoring(),
    ),
    worst_groups=Maybe(Record(WorstGroups, count=COUNT, share=NUMBER, rest=NUMBER)),
    total_noise=Maybe(OneOf(noise=TOTAL_NOISE, unavailable=UNAVAILABLE), NOT_SAVED_YET),
    gap_factors=Maybe(Plain(dict[str, float]), {}),
    averages=Maybe(AVERAGES),
    tests=Maybe(Many(TERM_TEST), ()),
    predicting=Maybe(PREDICTING),
    freedoms=Maybe(Plain(dict[str, float]), {}),
)
COMPARED = Record(Compared, loss=Named(NAMED), beta=NUMBER, gain=NUMBER, error_ratio=NUMBER, acceptable=FLAG)
SOLUTION = Record(Solution, coef=Array("design"), status=Plain(Status), iterations=COUNT, gap=NUMBER)
ORIGIN = Record(
    Origin,
    _origin_sizes,
    x=Array("columns"),
    y=NUMBER,
    intercept=FLAG,
    offsets=Maybe(Many(Array(below="columns")), ()),
    summed=Maybe(Many(Many(Array(below="columns"))), ()),
    central=Maybe(COUNT, 0),
)
SHARED: dict[str, Any] = {
    "loss": Named(NAMED, _levels),
    "alpha": Array("levels"),
    "link": Named(LINKS),
    "origin": ORIGIN,
    "intercept": Array("levels"),
    "solution": SOLUTION,
    "compared": Many(COMPARED),
    "encoding": Maybe(ENCODING),
    "parameters": Arguments((*NAMED, *PENALTIES, *LINKS)),
    "given_columns": TEXTS,
    "exposure": Maybe(TEXT),
    "exposure_in_X": Maybe(FLAG, False),
    "findings": ("saved", FINDINGS),
}


def linear_model() -> Record:
    return Record(
        LinearModel,
        _linear_sizes,
        **SHARED,
        coef=Array("levels columns"),
        penalty=Named(PENALTIES),
    )


def kernel_model() -> Record:
    # Imported here, so that a linear model loads without SciPy.
    from steadfit.kernel_model.blend import Axes, Blend
    from steadfit.kernel_model.low_rank import LowRank
    from steadfit.kernel_model.model import KernelModel
    from steadfit.kernels import Kernel

    axes = Record(
        Axes,
        _axes_sizes,
        columns=Array("axes", below="columns"),
        **dict.fromkeys(("low", "high", "anchors", "bends", "means", "scales"), Array("axes")),
        curved=Array("_", below="axes"),
        sparse=FLAG,
        knots=Plain(tuple[float, ...]),
        bump_width=NUMBER,
        fading=NUMBER,
        furthest=NUMBER,
        shapes=Maybe(Array("_ _")),
    )
    bins = Record(
        Bins, columns=Array("_", below="columns"), **dict.fromkeys(("factors", "lows", "highs"), Array("_"))
    )
    lookup = Record(Lookup, _lookup_sizes, first=bins, second=bins, effects=Array("_ _"))
    surface = Record(Kernel, name=TEXT, gamma=Array("axes", or_number=True), degree=COUNT, coef0=NUMBER)
    blend = Record(Blend, axes=axes, variances=Array("terms"), surface=surface, broad=NUMBER, fine=NUMBER)
    basis = Record(
        LowRank,
        lambda basis: {"design": 1 + basis.rank},
        kernel=blend,
        centres=Matrix("centres columns"),
        jitters=Plain(tuple[float, ...]),
        edges=Maybe(Record(Edges, low=Array("columns"), high=Array("columns"), back=NUMBER, reach=NUMBER)),
        lookups=Maybe(Many(lookup), ()),
    )
    return Record(
        KernelModel, **SHARED, basis=basis, weights=Array("levels centres"), drifts=Maybe(FLAG, False)
    )


def curve_model() -> Record:
    from steadfit.curves.form import Form  # Imported here, so that other models load without Numba.
    from steadfit.curves.model import CurveModel
    from steadfit.curves.problem import Layout
    from steadfit.curves.table import CurveErrors

    form = Record(Form, curve=TEXT, columns=TEXTS, fixed=Plain(tuple[tuple[str, float], ...]))
    errors = Record(
        CurveErrors,
        coef=Array("design"),
        covariance=Array("design design"),
        freedom=Array("design"),
        textbook=Array("design design"),
        most_freedom=NUMBER,
        bounds=Array("saved_levels design sides"),
    )
    return Record(
        CurveModel,
        CurveModel.checked_sizes,
        **{key: codec for key, codec in SHARED.items() if key != "intercept"},
        layout=Record(Layout, form=form, levels=COUNT, shared=TEXTS),
        misfit=NUMBER,
        flat=Plain(tuple[int, ...]),
        errors=("saved_errors", errors),
    )


MODELS = {"linear": linear_model, "kernel": kernel_model, "curve": curve_model}
