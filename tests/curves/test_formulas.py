"""The language of curves, and the search for starting values."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

from steadfit import RobustCurveRegressor
from steadfit.curves.evaluation import evaluated
from steadfit.curves.form import form_of
from steadfit.curves.problem import Layout

X = np.linspace(0.2, 3, 15)
BY_HAND = {
    "a - b - x/a/b": lambda a, b: a - b - X / a / b,
    "-x^a^2 + b": lambda a, b: -(X ** (a**2)) + b,
    "a*2**-x + 1.5e-1*b^.5": lambda a, b: a * 2**-X + 0.15 * b**0.5,
    "exp(a*x)/log(b + x) + sqrt(a*x)": lambda a, b: np.exp(a * X) / np.log(b + X) + np.sqrt(a * X),
    "sin(a*pi*x)*cos(b) - atan(x/b)": lambda a, b: np.sin(a * np.pi * X) * np.cos(b) - np.arctan(X / b),
    "tanh(a*`x`) + abs(x - b)^2": lambda a, b: np.tanh(a * X) + (X - b) ** 2,
}


@pytest.mark.parametrize("text", BY_HAND)
def test_values_and_derivatives(text):
    layout, coef, expected = Layout(form_of(text, ("x",), ())), np.array([0.7, 1.9]), BY_HAND[text]
    values, jacobian = evaluated(layout.points(X[:, None], np.zeros(len(X), np.intp)), coef)
    slopes = [(expected(*coef + step) - expected(*coef - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(values, expected(*coef), rtol=1e-13)
    np.testing.assert_allclose(jacobian, slopes, atol=1e-7)


@pytest.mark.parametrize(
    ("curve", "complaint"),
    [
        ("a*(1 - x", "expected '\\)', but found the end"),
        ("a x", "found 'x' at character 3"),
        ("a(x)", "one of the functions"),
        ("__import__('os').getcwd()", "one of the functions"),
        ("", "expected a number"),
        ("a*t + b", "names no column"),
        ("2*x", "no parameter is left"),
        ("logistic", "Did you mean 'logistic[45]'"),
        ("a" + "+x" * 300, "400 names"),
        ("(" * 199 + "a*x", "nested too deeply|expected"),
        ("a*log(-x*x)", "finite in every row"),
        ("+".join(f"b{k}*x^{k}" for k in range(15)), "more than the rows can carry"),
        (lambda x: x, "must be a formula as text"),
    ],
)
def test_bad_formulas_say_why(curve, complaint):
    with pytest.raises(ValueError, match=complaint):
        RobustCurveRegressor(curve).fit(X[:, None], X**2)


def test_certified_values_of_box_bod():
    """NIST's problem of that name, of its "higher difficulty"."""
    x, y = np.array([[1.0, 2, 3, 5, 7, 10]]).T, [109, 149, 149, 191, 213, 224]
    for start in (None, {"b1": 1, "b2": 1}):
        model = RobustCurveRegressor("b1*(1-exp(-b2*x))", "squared", start=start, cov_type="classical")
        table = model.fit(x, y).coef_table()
        np.testing.assert_allclose(table["estimate"], [213.80940889, 0.54723748542], rtol=1e-8)
        np.testing.assert_allclose(table["std_error"], [12.354515176, 0.10455993237], rtol=1e-7)


CURVES = {
    "logistic4": (lambda x, a, b, c, h: a + (b - a) * x**h / (c**h + x**h), (5, 100, 2, 2)),
    "logistic5": (
        lambda x, a, b, c, h, s: a + (b - a) * (x**h / (x**h + (2 ** (1 / s) - 1) * c**h)) ** s,
        (5, 100, 3, 3, 0.5),
    ),
    "michaelis_menten": (lambda x, v, k: v * x / (k + x), (100, 2)),
    "decay": (lambda x, a, b, k: b + (a - b) * np.exp(-k * x), (100, 10, 0.5)),
    "decay2": (lambda x, a, k, b, m, c: a * np.exp(-k * x) + b * np.exp(-m * x) + c, (60, 3, 40, 0.4, 5)),
    "gompertz": (lambda x, a, k, m: a * np.exp(-np.exp(k * (m - x))), (100, 1, 4)),
    "power": (lambda x, a, b: a * x**b, (10, 0.7)),
    "peak": (lambda x, a, b, m, s: a + b * np.exp(-0.5 * ((x - m) / s) ** 2), (10, 90, 7, 0.5)),
    "hinge": (lambda x, k, a, b, c: a + np.where(x < k, b, c) * (x - k), (6.1, 10, -1, 20)),
    "a*exp(-x/t)*sin(w*x + p)": (lambda x, a, t, w, p: a * np.exp(-x / t) * np.sin(w * x + p), (90, 6, 4, 1)),
    "a/(1 + ((x - m)/w)^2) + b/(1 + ((x - n)/v)^2)": (
        lambda x, a, m, w, b, n, v: a / (1 + ((x - m) / w) ** 2) + b / (1 + ((x - n) / v) ** 2),
        (90, 3, 0.4, 50, 6, 0.8),
    ),
    "(a + b*x)/(1 + c*x + d*x^2)": (
        lambda x, a, b, c, d: (a + b * x) / (1 + c * x + d * x**2),
        (9, 20, -0.4, 0.1),
    ),
}


@pytest.mark.parametrize("curve", CURVES)
def test_any_units_reach_what_scipy_finds_from_the_truth(curve):
    (function, truth), rng = CURVES[curve], np.random.default_rng(len(curve))
    x = np.linspace(0, 10, 50)
    y = function(x, *truth) + rng.normal(0, 0.5, len(x))
    best = curve_fit(function, x, y, truth)[0]
    for across, up in ((1.0, 1.0), (1e-9, 1e7), (1e6, 1e-12)):
        frame = pd.DataFrame({"x": x * across})
        model = RobustCurveRegressor(curve, "squared").fit(frame, y * up)
        np.testing.assert_allclose(model.predict(frame) / up, function(x, *best), atol=1e-3)
        if across == 1 and curve.isidentifier():
            np.testing.assert_allclose(model.coef_, best, rtol=1e-3)


def test_a_start_decides_between_equal_fits():
    x = np.linspace(0, 5, 40)[:, None]
    y = (2 * np.exp(-0.5 * x) + 7 * np.exp(-4 * x)).ravel()
    for start, rates in (({"k": 1, "m": 9}, (0.5, 4)), ({"k": 9, "m": 1}, (4, 0.5))):
        found = RobustCurveRegressor("a*exp(-k*x) + b*exp(-m*x)", start=start).fit(x, y).params_
        assert (found["k"], found["m"]) == pytest.approx(rates)


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        ("ka*ke/cl/(ka - ke)*(exp(-ke*x) - exp(-ka*x))", {"ka": 2, "ke": 0.1, "cl": 0.2 / 1.9 / 9}),
        ("a*(exp(-ke*x) - exp(-ka*x))", {"a": 9, "ke": 0.1, "ka": 2}),
    ],
)
def test_separate_fits_choose_alike_among_equal_ones(curve, expected):
    x = np.geomspace(0.25, 24, 12)
    for seed in range(4):
        y = 9 * (np.exp(-0.1 * x) - np.exp(-2 * x)) + 0.02 * np.random.default_rng(seed).normal(size=12)
        assert RobustCurveRegressor(curve).fit(x[:, None], y).params_ == pytest.approx(expected, rel=0.05)


def test_two_columns_and_one_that_is_not_used():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 50, (40, 3)), columns=["substrate", "room", "inhibitor mM"])
    y = 12 * frame["substrate"] / (4 * (1 + frame["inhibitor mM"] / 9) + frame["substrate"])
    model = RobustCurveRegressor("v*substrate/(km*(1 + `inhibitor mM`/ki) + substrate)").fit(frame, y)
    assert model.params_ == pytest.approx({"v": 12, "km": 4, "ki": 9})
    assert "room (not in the formula)" in model.summary()
