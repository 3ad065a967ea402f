import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from steadfit import RobustRegressor
from steadfit.losses import Quantile
from steadfit.report import plots
from steadfit.report.account import Account
from steadfit.report.page import page
from steadfit.report.record import record
from steadfit.report.words import digits_for, number

HOSTILE = "<script>alert(1)</script> $\\frac{$ [red] {{7*7}} 價\x1b[2J"


def data(noise="norm", rows=400):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 2))
    # Evenly spaced quantiles, so that the noise has its shape without any luck.
    errors = getattr(stats, noise).ppf((rng.permutation(rows) + 0.5) / rows)
    return X, 5 + X @ [2, -1] + errors


def words(model):
    return " ".join(model.summary().split())


@pytest.mark.parametrize(
    ("noise", "phrases"),
    [
        ("norm", ["Squared:", "close to Gaussian", "Suspects None"]),
        ("uniform", ["Power", "light-tailed", "better than squared loss"]),
        ("laplace", ["heavy-tailed", "better than squared loss"]),
    ],
)
def test_the_summary_names_the_loss_the_reason_and_the_noise(noise, phrases):
    text = words(RobustRegressor().fit(*data(noise)))
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_the_summary_shows_the_models_own_numbers():
    model = RobustRegressor().fit(*data())
    cells = next(line for line in model.summary().splitlines() if line.startswith("  x2")).split()
    shown = [float(cell) for cell in (cells[1], *cells[-3:-1])]
    np.testing.assert_allclose(shown, [model.coef_[1], *model.conf_int(0.95)[-1]], rtol=1e-3)


def test_suspects_that_resemble_each_other_are_pointed_out():
    X, y = data()
    y[:20] += 30
    assert "may be a real subgroup" in words(RobustRegressor().fit(X, y))


@pytest.mark.parametrize(
    ("value", "precision", "text"),
    [
        (1234.567, 50, "1235"),
        (1e8 + 0.123, 0.02, "100000000.123"),
        (-2.5e-7, 1e-8, "-2.500e-07"),
        (np.nan, 1, "–"),
    ],
)
def test_numbers_keep_the_digits_that_matter(value, precision, text):
    assert number(value, digits_for(value, precision)) == text


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


def test_names_and_cells_stay_text_and_the_page_needs_nothing_else():
    X, y = data()
    frame = pd.DataFrame({HOSTILE: X[:, 0], "kind": np.where(X[:, 1] > 0, HOSTILE, "plain")})
    model = RobustRegressor().fit(frame, y)
    parsed = Page(page(model.model_, Account(HOSTILE, HOSTILE)))
    assert "script" not in parsed.tags
    assert f"kind={HOSTILE}" in parsed.text
    assert [address.partition(",")[0] for address in parsed.addresses] == ["data:image/svg+xml;base64"] * 9
    picture = ElementTree.fromstring(base64.b64decode(parsed.addresses[0].partition(",")[2]))
    assert "<script>alert(1)</script> $\\frac{$" in "".join(picture.itertext())
    assert "\x1b" not in model.summary(HOSTILE)


@pytest.mark.parametrize("loss", ["auto", "absolute", "student_t", Quantile(0.8)], ids=str)
def test_the_noise_curve_is_a_density(loss):
    ax = plots.plot_noise(RobustRegressor(loss).fit(*data("laplace")), ax=Figure().add_subplot())
    x, density = ax.lines[-1].get_data()
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.05)


def test_a_far_suspect_does_not_squash_the_plot():
    X, y = data()
    y[0] = 1e9
    model = RobustRegressor().fit(X[:, :1], y)
    ax = plots.plot_fit(model, ax=Figure().add_subplot())
    np.testing.assert_allclose(ax.collections[0].get_offsets(), np.c_[X[1:, 0], y[1:]], atol=1e-12)
    assert len(ax.collections[1].get_offsets()) == 1
    assert ax.get_ylim()[1] < 30


@pytest.mark.parametrize(
    ("loss", "rows", "flat"),
    [("bisquare", 50, False), (Quantile([0.1, 0.9]), 50, False), ("auto", 3, False), ("auto", 20, True)],
    ids=str,
)
def test_every_plot_draws_for_unusual_fits(loss, rows, flat):
    X, y = data(rows=rows)
    model = RobustRegressor(loss).fit(X[:, :1], 0 * y if flat else y)
    for plot in (plots.plot_fit, plots.plot_residuals, plots.plot_noise, plots.plot_losses):
        ax = plot(model, ax=Figure().add_subplot())
        assert ax.has_data() or ax.texts


def test_a_logistic_fit_has_odds_ratios_amid_their_intervals_and_no_noise_scale():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    model = RobustRegressor("bernoulli", alpha=0.1).fit(X, rng.random(400) < stats.logistic.cdf(2 * X[:, 0]))
    assert "no scale of its own" in words(model) and "The scale is" not in words(model)
    assert record(model.model_, Account(), 0.95)["scale"] is None
    ratio, low, high = map(float, words(model).partition("Odds ratios")[2].partition(" x1 ")[2].split()[1:4])
    assert ratio == pytest.approx((low * high) ** 0.5, rel=1e-3)


def test_a_step_is_not_called_ever_steeper_and_an_endless_ratio_is_not_printed():
    x = np.linspace(-3, 2, 200)
    text = words(RobustRegressor("bernoulli").fit(x[:, None], x > 0))
    assert "rises from" in text and "steeply" not in text and "e+304" not in text


def test_a_constant_text_column_has_no_row_in_the_table():
    g = np.random.default_rng(0)
    X = pd.DataFrame({"study": "pilot", "arm": ["a", "a", "b"] * 20, "x": g.normal(size=60)})
    text = RobustRegressor().fit(X, X.x + g.normal(size=60)).summary()
    assert "study=" not in text and "Left out study (constant)." in text and "arm=a" in text


@pytest.mark.parametrize(("loss", "rows"), [("auto", 97), ("huber", 100)])
def test_kept_suspects_are_said_to_be_out_of_the_table_only_if_they_are(loss, rows):
    g = np.random.default_rng(0)
    x = g.normal(size=100)
    y = x + g.normal(size=100) + 50 * (np.arange(100) < 3)
    text = " ".join(RobustRegressor(loss=loss, reject=False).fit(x[:, None], y).summary().split())
    assert f"on {rows} rows" in text and "were kept in the fit" in text
    assert ("left out of the table of coefficients" in text) == (rows < 100)
