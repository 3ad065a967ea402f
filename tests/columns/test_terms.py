from random import Random

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import make_smoothing_spline
from scipy.sparse import csr_array

from steadfit import RobustRegressor, load
from steadfit.fitting.inputs import Labelled
from steadfit.fitting.prepared import prepare
from steadfit.fitting.settings import Settings
from steadfit.terms.blocks import Block
from steadfit.terms.encoding import Encoding
from steadfit.terms.parser import Formula
from steadfit.terms.spline import Spline

TERMS = "log(area) + rooms*district + curve(age)"


def houses(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"area": rng.uniform(40, 200, rows), "rooms": rng.integers(1, 7, rows).astype(float)})
    X["district"], X["age"] = rng.choice(list("abc"), rows, p=[0.2, 0.5, 0.3]), rng.uniform(0, 60, rows)
    X["type"] = rng.choice(["flat", "house"], rows, p=[0.7, 0.3])
    truth = 3 * np.log(X.area) + X.rooms * (1 + (X.district == "c")) + np.sin(X.age / 8)
    return X, truth + 0.2 * rng.normal(size=rows), truth


def parsed(text, columns=("a", "b", "c", "my name")):
    return " + ".join(":".join(factor.name for factor in term) for term in Formula.of(text).terms(columns))


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("a*b*c - a:b:c", "a + b + c + a:b + a:c + b:c"),
        ("(a + b):c + c:a", "a:c + b:c"),
        ("log(a) + . - c", "log(a) + b + my name"),
        (". + curve(a) - `my name` - b", "a + c + curve(a)"),
        ("a**2 + a^-0.5 + sqrt('my name')^3 + a^1", "a^2 + a^-0.5 + sqrt(my name)^3 + a"),
        ('curve(log("a")):b', "log(a):b + curve(log(a)):b"),
        ("np.log(a) + I(a**2) + I(np.sqrt(b)^3)", "log(a) + a^2 + sqrt(b)^3"),
        ("s(a)", "a + curve(a)"),
    ],
)
def test_the_language(text, terms):
    assert parsed(text) == terms


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ a", "found '~' at character 3"),
        ("y ~ a + C(b) - 1", "only what follows the ~.*--categorical b.*--no-intercept"),
        ("as.factor(b)", "a categorical type"),
        ("0 + a", "fit_intercept=False"),
        ("log(a+1)", "a column of its own"),
        ("I(a*b)", "write a:b"),
        ("bs(a, df=4)", r"write curve\(a\)"),
        ("(a + b)**2", r"write \(a \+ b\)\*\(a"),
        (".:" * 45_000 + ".", "the limit"),
        ("my name", "goes in `quotes`"),
        ("exp(a)", "the functions are log, sqrt and curve"),
        ("__import__('os').getcwd()", "the functions are"),
        ("a - 1", "intercept"),
        ("a + ", "found the end"),
        ("(a + b", r"expected '\)'"),
        ("a^0", "a power other than 0"),
        ("A", "Did you mean 'a'"),
        ("a - a", "leaves nothing"),
        ("(" * 5000, "nested"),
        ("*".join(f"a^{power}" for power in range(1, 40)), "the limit"),
    ],
    ids=lambda text: text[:12],
)
def test_bad_text_is_refused_with_its_cause(text, message):
    with pytest.raises(ValueError, match=message):
        parsed(text)


def test_random_text_gives_terms_or_a_value_error():
    random, good = Random(0), 0
    pieces = [*"aabbc++-*:()).^2`' \0é", "**", "log(", "curve(", "sqrt(", "1e999", "0.5", "`my name`"]
    for _ in range(5000):
        try:
            good += bool(parsed("".join(random.choices(pieces, k=random.randint(0, 7)))))
        except ValueError as error:
            assert str(error).startswith("terms")
    assert good > 100


def test_coefficients_and_intervals_equal_statsmodels():
    X, y, _ = houses()
    model = RobustRegressor(
        "squared", alpha=0, cov_type="classical", terms="log(area) + rooms*district*type + sqrt(age) + age^2"
    ).fit(X, y)
    formula = "y ~ np.log(area) + rooms*C(district, Treatment('b'))*type + np.sqrt(age) + I(age**2)"
    peer = smf.ols(formula, X.assign(y=y)).fit()
    assert_allclose(model.predict(X), peer.fittedvalues)
    ours = np.c_[np.r_[model.intercept_, model.coef_], model.conf_int()]
    theirs = np.c_[peer.params, peer.conf_int()]
    assert_allclose(np.sort(ours[ours[:, 0] != 0], axis=0), np.sort(theirs, axis=0), atol=1e-6)
    assert "rooms:district=c" in model.column_names_


def test_a_ridge_on_the_curves_columns_is_the_smoothing_spline():
    x, y = np.linspace(0, 1, 6), np.random.default_rng(0).normal(size=6)
    spline = Spline.through(x)
    design, grid = np.c_[np.ones(6), x, spline.columns(x).T], np.linspace(0, 1, 2001)
    curvatures = np.diff(spline.columns(grid), 2) * 2000**2
    roughness = curvatures @ curvatures.T / 2000
    assert_allclose(roughness / roughness[0, 0], np.eye(4), atol=1e-4)
    coef = np.linalg.solve(
        design.T @ design + 0.01 * roughness[0, 0] * np.diag([0, 0, 1, 1, 1, 1]), design.T @ y
    )
    assert_allclose(design @ coef, make_smoothing_spline(x, y, lam=0.01)(x), atol=1e-4)


def test_a_curve_is_straight_beyond_the_data_and_far_cells_move_no_knot():
    x = np.random.default_rng(0).uniform(0, 1, 500)
    spline = Spline.through(np.r_[x, 1e9, -5e3])
    assert (spline.low, spline.high) == (x.min(), x.max())
    for outside in (
        np.array([x.max() - 1e-7, x.max(), 2, 1e6]),
        np.array([-1e6, -1, x.min(), x.min() + 1e-7]),
    ):
        slopes = np.diff(spline.columns(outside)) / np.diff(outside)
        assert_allclose(slopes, slopes[:, [1, 1, 1]], atol=1e-5)


def test_tuning_is_told_the_blocks():
    X, y, _ = houses()
    columns = {
        name: X[name].to_numpy(float if name in ("age", "rooms") else object) for name in X.columns[1:]
    }
    settings = Settings.of(terms="district*type + rooms:type + curve(age)")
    encoding = Encoding.learn(columns, formula=settings.formula)
    assert prepare(Labelled(columns, encoding), y, None, settings).blocks == (
        Block("levels", slice(0, 3)),
        Block("levels", slice(3, 5)),
        Block("curve", slice(6, 24)),
        Block("levels", slice(24, 30)),
    )


def test_a_fit_with_damaged_rows_finds_the_truth_and_blames_the_users_cells(tmp_path):
    (X, y, _), (new, _, truth) = houses(), houses(seed=1)
    area, age = X.area[0], X.age[1]
    X.loc[0, "area"], X.loc[1, "age"], X.loc[2, "rooms"], y[3] = 100 * area, 5000 + age, 70, 900
    model = RobustRegressor(terms=TERMS).fit(X, y)
    assert np.std(model.predict(new) - truth) < 0.1
    blamed = {s.row: s for s in model.suspects_.listed}
    assert [blamed[row].column for row in range(4)] == [0, 3, 1, None]
    assert (blamed[0].cell, blamed[0].plausible) == (100 * area, pytest.approx(area, rel=0.2))
    assert f"area = {100 * area:.6g}" in model.summary() and "curve(age)[" not in model.summary()
    model.save(tmp_path / "model.json")
    new.loc[5, "area"] = np.nan
    assert_array_equal(load(tmp_path / "model.json").predict_interval(new), model.predict_interval(new))


def test_terms_work_on_arrays_sparse_matrices_and_partitions():
    X, y, _ = houses()
    X = X[["area", "rooms", "age"]]
    expected = RobustRegressor("squared", terms="log(area) + curve(age)").fit(X, y).predict(X)
    for stored in (X.to_numpy(), csr_array(X), dd.from_pandas(X.set_axis(["x1", "x2", "x3"], axis=1), 3)):
        model = RobustRegressor("squared", terms="log(x1) + curve(x3)").fit(stored, y.to_numpy())
        assert_allclose(np.asarray(model.predict(stored)), expected, rtol=1e-6)


def test_a_value_outside_the_domain_is_named_but_a_code_is_filled():
    X, y, _ = houses()
    X.loc[20:25, "area"] = -999
    model = RobustRegressor(terms=TERMS).fit(X, y)
    X.loc[207, "area"] = 0
    for attempt in (
        model.predict,
        lambda X: model.fit(X, y),
        lambda X: model.fit(dd.from_pandas(X, 3), y.to_numpy()),
    ):
        with pytest.raises(ValueError, match=r"log\(area\) .* column 'area' is 0 in row 207"):
            attempt(X)
    with pytest.raises(ValueError, match="in row 0"):
        RobustRegressor(terms="curve(log(age))").fit(-X[["age"]], y)
    with pytest.raises(ValueError, match="'district' is a category"):
        RobustRegressor(terms="log(district)").fit(X, y)


@pytest.mark.parametrize("terms", ["g*year", "x*year", "g*x*year", "g + g:year", "x:year + x", "x:year"])
def test_products_are_stated_as_written_and_fit_far_from_zero(terms, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"g": rng.choice(list("aab"), 400), "x": rng.normal(50, 1, 400)})
    X["year"] = rng.uniform(2000, 2020, 400)
    y = (X["year"] - 2010) * np.where(X["g"] == "a", 1, -1) + rng.normal(size=400)
    exact = RobustRegressor(loss="squared", alpha=0, terms=terms).fit(X, y)
    cells = {"x": X["x"], "year": X["year"], "g=a": X["g"] == "a", "g=b": X["g"] == "b"}
    written = [np.prod([cells[part] for part in name.split(":")], axis=0) for name in exact.column_names_]
    assert exact.intercept_ + exact.coef_ @ written == pytest.approx(exact.predict(X), abs=1e-6)
    tuned = RobustRegressor(terms=terms).fit(X, y)
    assert np.std(y - tuned.predict(X)) < 1.05 * np.std(y - exact.predict(X))
    tuned.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").predict(X) == pytest.approx(tuned.predict(X))


@pytest.mark.filterwarnings("error")
def test_single_precision_cells_raise_no_warning():
    X = np.random.default_rng(0).uniform(1, 2, (50, 2)).astype(np.float32)
    assert RobustRegressor(terms="log(x1)*x2").fit(X, np.log(X[:, 0]) * X[:, 1]).predict(X).shape == (50,)


def test_terms_of_one_column_each_keep_the_order_of_X():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=list("abc"))
    for given, terms in ((X, "c+b+a"), (X.to_numpy(), "x3+x1+x2")):
        model = RobustRegressor("squared", alpha=0, terms=terms).fit(given, X @ [5, 0, 1])
        np.testing.assert_allclose(model.coef_, [5, 0, 1], atol=1e-9)
