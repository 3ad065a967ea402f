import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import integrate

from steadfit import check
from steadfit.checking import search
from steadfit.checking.conditional import LeftOut
from steadfit.checking.margins import POWERS, Transform
from steadfit.checking.noise import Noise


def patients(seed=0, rows=300):
    g = np.random.default_rng(seed)
    male, age = g.random(rows) < 0.5, g.integers(20, 80, rows)
    height, bmi = 164 + 13 * male + g.normal(0, 6, rows), g.lognormal(3.2, 0.12, rows)
    systolic = 105 + 0.5 * age + g.normal(0, 9, rows)
    columns = {
        "age": age,
        "height": height,
        "weight": bmi * (height / 100) ** 2,
        "waist": 3.3 * bmi + 8 * male + g.normal(0, 2, rows),
        "systolic": systolic.round(),
        "diastolic": (0.6 * systolic + g.normal(0, 4, rows)).round(),
        "pain": g.integers(1, 6, rows),
    }
    return pd.DataFrame(columns).round(1).astype(float).assign(sex=np.where(male, "m", "f"))


def cells(found, least=0.5):
    return {(row, column) for row, column, _, _, score, _ in found.itertuples(index=False) if score > least}


@pytest.mark.parametrize(
    ("column", "slip", "reason"),
    [
        ("weight", lambda x: x * 10, "decimal point"),
        ("height", lambda x: x / 100, "decimal point or units"),
        ("waist", lambda x: -x, "wrong sign"),
        ("height", lambda x: round(x / 2.54, 1), "other units"),
        ("diastolic", lambda x: 0, "a code"),
        ("systolic", lambda x: -999, "a code"),
        ("pain", lambda x: 44, ""),
        ("weight", lambda x: 1e300, "too high"),
    ],
)
def test_one_slip_is_blamed_alone_and_named(column, slip, reason):
    frame = patients()
    true = frame.at[7, column]
    frame.at[7, column] = slip(true)
    before, found = frame.copy(), check(frame)
    assert cells(found) == {(7, column)}
    assert found.reason[0].startswith(reason) and found.value[0] == slip(true)
    assert abs(found.expected[0] - true) < 2 * patients()[column].std()
    pd.testing.assert_frame_equal(frame, before)


def test_two_swapped_cells_and_two_errors_in_one_row():
    frame = patients()
    frame.loc[3, ["systolic", "diastolic"]] = frame.loc[3, ["diastolic", "systolic"]].tolist()
    frame.loc[9, ["weight", "height"]] *= [7, 0.3]
    found = check(frame)
    assert cells(found) == {(3, "systolic"), (3, "diastolic"), (9, "weight"), (9, "height")}
    assert set(found.reason[found.row == 3]) == {"swapped with systolic", "swapped with diastolic"}
    assert found.score.is_monotonic_decreasing


def test_a_swap_in_which_one_cell_hides_the_other():
    frame = patients()
    frame["stated"] = (frame.weight + np.random.default_rng(1).normal(0, 2, 300)).round()
    frame.loc[3, ["height", "weight"]] = frame.loc[3, ["weight", "height"]].tolist()
    assert set(check(frame).reason[:2]) == {"swapped with height", "swapped with weight"}


def test_slipped_points_are_no_real_group_for_being_near_each_other():
    frame = patients()
    rows = frame.index[frame.age < 38][:6]
    frame.loc[rows, "waist"] *= 10
    assert cells(check(frame)) == {(row, "waist") for row in rows}


def test_two_wild_cells_do_not_excuse_each_other():
    shares = np.random.default_rng(0).dirichlet([60, 15, 400, 50, 20], 400) * 100
    shares[43, :2] *= 10
    assert cells(check(pd.DataFrame(shares).round(2))) == {(43, 0), (43, 1)}


def crates(seed=0, rows=4000):
    """Three sides, measured with heavy-tailed noise, and three columns that follow from the true volume."""
    g = np.random.default_rng(seed)
    sides = g.lognormal(4, 0.2, rows) * [[1], [0.8], [0.5]] * g.lognormal(0, 0.02, (3, rows))
    derived = [[7], [50], [0.2]] * sides.prod(axis=0) ** [[1], [1.5], [2 / 3]]
    derived *= g.uniform(0.99, 1.01, (3, rows))
    sides *= np.exp(0.001 * g.standard_t(3, (3, rows)))
    names = ["length", "width", "height", "weight", "fee", "tare"]
    return pd.DataFrame(np.vstack([sides, derived]).T, columns=names).round(2)


@pytest.mark.parametrize("seed", range(3))
def test_two_wrong_cells_are_blamed_and_not_the_many_that_follow_from_them(seed):
    frame = crates(seed)
    frame.loc[5, ["width", "height"]] *= [6, 0.6]
    found = check(frame)
    assert set(found.column[found.row == 5]) == {"width", "height"}


def test_a_wild_value_and_a_code_come_before_a_small_error():
    frame = crates()
    frame.loc[5, "width"] *= 7
    frame.loc[6, "weight"] *= 1.07
    frame.loc[10:19, "height"] = 0
    rows = check(frame).row.tolist()
    assert set(rows[: rows.index(6)]) >= {5, *range(10, 20)}


def test_a_repeated_code_is_named():
    frame = patients()
    frame.loc[:19, "height"] = -200
    assert check(frame).reason[:20].tolist() == ["a code for no value"] * 20


def test_clean_tables_with_products_and_a_few_negatives_get_no_list():
    lists = 0
    for seed in range(6):
        a, b, *e = np.random.default_rng(seed).normal(size=(5, 500))
        columns = [a, b, a * b + e[0] / 5, a**2 + e[1] / 3, np.exp(1.5 + b / 1.5) + e[2] / 2]
        lists += not check(pd.DataFrame(columns).T).empty
    assert lists <= 1


def test_a_value_that_is_ordinary_in_its_column_but_not_in_its_row():
    frame = patients()
    frame["hip"] = (20 + frame.waist + np.random.default_rng(1).normal(0, 1, 300)).round(1)
    row = frame.waist.idxmin()
    frame.at[row, "waist"] = frame.waist.quantile(0.9)
    assert cells(check(frame)) == {(row, "waist")}


@pytest.mark.parametrize(("column", "factor"), [("height", 1 / 2.54), ("diastolic", 0)])
def test_a_slip_in_a_tenth_of_the_rows(column, factor):
    frame = patients()
    frame.loc[:29, column] = (frame.loc[:29, column] * factor).round(1)
    assert cells(check(frame)) == {(row, column) for row in range(30)}


def test_a_tail_in_one_level_is_real_but_a_slip_beside_it_is_not():
    g = np.random.default_rng(0)
    release, load = g.choice(list("abcd"), 600), g.uniform(0, 1, 600)
    slow = (release == "d") & (g.random(600) < 0.1)
    frame = pd.DataFrame({"release": release, "load": load, "ms": np.where(slow, 3000, 100 + 50 * load)})
    frame["ms"] += g.normal(0, 5, 600)
    assert check(frame).empty
    frame.at[row := np.flatnonzero(~slow & (release == "d"))[0], "ms"] *= -1
    assert cells(check(frame)) == {(row, "ms")}


def test_clean_skewed_and_curved_tables_with_gaps_get_no_list():
    lists = 0
    for seed in range(10):
        g = np.random.default_rng(seed)
        a, e = g.uniform(0, 6, 200), g.normal(size=(3, 200))
        frame = pd.DataFrame(
            {
                "a": a,
                "wave": np.sin(a) + e[0] / 10,
                "size": np.exp(a + e[1]),
                "claim": np.exp(e[2]) * (e[1] > 0),
            }
        )
        lists += not check(frame.mask(g.random(frame.shape) < 0.05)).empty
    assert lists <= 1


def test_units_and_the_order_of_rows_do_not_matter():
    frame = patients()
    frame.loc[[5, 50], "weight"] *= 10
    moved = frame.assign(weight=frame.weight * 1e-30, height=frame.height * 1e20).sample(
        frac=1, random_state=0
    )
    assert cells(check(moved)) == cells(check(frame)) == {(5, "weight"), (50, "weight")}


def test_rows_beyond_the_sample_and_across_blocks(monkeypatch):
    monkeypatch.setattr("steadfit.checking.cells.SAMPLE_ROWS", 300)
    monkeypatch.setattr(search, "BLOCK_ROWS", 400)
    frame, rows = patients(rows=1000), [0, 399, 400, 999]
    frame.loc[rows, "waist"] /= 10
    assert cells(check(frame)) == {(row, "waist") for row in rows}


def test_frames_of_each_library_and_their_labels():
    frame = patients(rows=60)
    assert list(check(frame)) == ["row", "column", "value", "expected", "score", "reason"]
    assert check(pl.from_pandas(frame)).shape == check(pa.table(frame)).shape == (0, 6)
    frame.at[4, "height"] *= 10
    assert check(pl.from_pandas(frame)).row(0)[:2] == (4, "height")
    labelled = frame.set_axis([f"p{row}" for row in range(60)]).set_axis(range(8), axis=1)
    assert cells(check(labelled)) == {("p4", 1)}


def test_words_and_infinities_among_numbers_are_listed():
    frame = patients(rows=60).astype({"age": object})
    frame.at[1, "age"], frame.at[2, "waist"] = "forty", np.inf
    assert check(frame).reason.tolist() == ["'forty' is not a number", "is infinite"]


@pytest.mark.parametrize("rows", [10, 25])
def test_awkward_columns(rows):
    x = np.random.default_rng(0).normal(size=(rows, 40))
    awkward = {
        "same": 3.0,
        "copy": x[:, 0],
        "none": np.nan,
        "one": np.arange(rows) == 0,
        "stamp": 1e15 + np.arange(rows),
    }
    frame = pd.DataFrame(x).assign(**awkward, day=pd.date_range("2020", periods=rows), text="a")
    assert check(frame).empty and check(frame[[0]]).empty and check(frame[["same"]]).empty


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones((20, 2)), "frame"),
        (patients().head(0), "no rows"),
        (patients().head(9), "10 or more numbers"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(ValueError, match=message):
        check(given)


@pytest.mark.parametrize("power", POWERS)
def test_a_transform_has_its_inverse_and_slope(power):
    transform, x = Transform(power, 0.3), np.array([-40.0, -0.1, 0.0, 2.0, 900.0])
    assert np.allclose(transform.inverse(transform(x)), x)
    assert np.allclose(transform.slope(transform(x)), (transform(x + 1e-5) - transform(x - 1e-5)) / 2e-5)


def test_the_noise_has_a_density_with_the_tails_of_its_sample():
    g, grid = np.random.default_rng(0), np.sinh(np.linspace(-10, 10, 4001))
    light, heavy = (Noise.fit(z, np.zeros(2000)) for z in (g.normal(size=2000), g.standard_t(2.5, 2000)))
    for noise in (light, heavy):
        assert integrate.trapezoid(noise.density(grid), grid) == pytest.approx(1, abs=0.01)
    assert heavy.density(np.array(8.0)) > 1000 * light.density(np.array(8.0))


def test_left_out_predictions_equal_refitting_without_the_row():
    g = np.random.default_rng(0)
    X, weights = g.normal(size=(30, 3)), g.uniform(0.5, 2, 30)
    y = X @ [1, 2, 3] + g.normal(size=30)
    fit, left_out, _ = LeftOut.fit([lambda Z, codes: Z], [X], y, weights, np.arange(30), 1.0)
    centred = X - fit.ridge.means
    penalty = np.linalg.inv(fit.ridge.inverse) - (centred.T * weights) @ centred
    A = np.column_stack([np.ones(30), X])
    gram = (A[1:].T * weights[1:]) @ A[1:] + np.pad(penalty, (1, 0))
    assert left_out[0] == pytest.approx(A[0] @ np.linalg.solve(gram, A[1:].T @ (weights * y)[1:]))
