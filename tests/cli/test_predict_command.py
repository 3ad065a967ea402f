from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steadfit import RobustRegressor, load


@pytest.fixture
def predict(steadfit):
    steadfit("fit houses.csv --save model.json")

    def predict(text, options=""):
        Path("new.csv").write_text(text, "utf-8")
        return steadfit(f"predict model.json new.csv {options}")

    return predict


def test_predictions_equal_the_loaded_estimators_and_doubts_are_flagged(steadfit, predict):
    ran = steadfit("predict model.json new_houses.csv --interval 0.9")
    frame, model = pd.read_csv("new_houses.csv"), load("model.json")
    values = [[float(row[name]) for name in ("prediction", "low", "high")] for row in ran.rows]
    exact = np.c_[model.predict(frame), model.predict_interval(frame, 0.9)]
    assert values == [[float(f"{value:.7g}") for value in row] for row in exact]
    assert [row["listing"] for row in ran.rows] == frame["listing"].tolist()
    assert [row["note"].partition(" =")[0] for row in ran.rows] == [
        *["", "", "beyond the targets: price_k was between 151.2 and 777.9 in the fit"],
        *["extrapolation: area_m2", "unseen category: district", ""],
    ]


def test_columns_are_matched_by_name_however_the_file_is_saved(predict):
    plain = predict("sold,district,area_m2,rooms,age_years\n2024-01-31,Old Town,80.5,3,10\n")
    other = predict("Rooms;extra;Age Years;area_m2;district;sold\n3;x;10;80,5;old town;31.01.2024\n")
    assert plain.rows == other.rows
    assert plain.rows[0]["note"] == ""


def test_every_row_gets_a_row(predict):
    good = "2024-01-31,Harbour,80,3,10\n"
    gaps = "2024-01-31,,80,3,10\n,,,,\n2024-01-31,Harbour,big,3,10\n"
    text = f"sold,district,area_m2,rooms,age_years\n{good}{gaps}{good}"
    filled, skipped = predict(text).rows, predict(text, "--missing-cells skip").rows
    for rows in (filled, skipped):
        assert [row["line"] for row in rows] == ["2", "3", "4", "5", "6"]
        assert "'big' in column 'area_m2' is not a number" in rows[3]["note"]
    assert [bool(row["prediction"]) for row in skipped] == [True, False, False, False, True]
    assert all(row["prediction"] for row in filled)
    assert [row["note"].rpartition("filled: ")[2] for row in filled[:2]] == ["", "district"]


def test_cells_and_names_stay_text(predict):
    ran = predict(
        "=note,sold,district,area_m2,rooms,age_years\n@SUM(A1),2024-01-31,=1+1,80,3,10\n",
        "--keep =note,district",
    )
    assert (ran.rows[0]["'=note"], ran.rows[0]["district"]) == ("'@SUM(A1)", "'=1+1")


def test_a_failure_leaves_the_old_output(predict):
    Path("out.csv").write_text("old")
    ran = predict("sold,district,area,rooms,age_years\n2024-01-31,Harbour,80,3,10\n", "--output out.csv")
    assert (ran.code, Path("out.csv").read_text()) == (1, "old")
    assert "no column 'area_m2'" in ran.err and "Did you mean 'area'" in ran.err


def test_quantiles_get_a_column_each_and_never_cross(steadfit):
    steadfit("fit houses.csv --quantiles 0.45,0.5,0.55 --save model.json")
    steadfit("predict model.json new_houses.csv --output out.csv")
    levels = pd.read_csv("out.csv").filter(like="quantile_")
    assert list(levels) == ["quantile_0.45", "quantile_0.5", "quantile_0.55"]
    assert (np.diff(levels, axis=1) >= 0).all()


def test_files_without_names_are_matched_by_position(steadfit):
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = X @ [1, 2, 3]
    np.savetxt("train.txt", np.c_[y, X])
    np.savetxt("new.txt", X)
    np.savetxt("narrow.txt", X[:, :2])
    steadfit("fit train.txt --target 1 --save from_file.json")
    RobustRegressor().fit(X, y).save("from_arrays.json")
    for command in ("from_file.json train.txt", "from_file.json new.txt", "from_arrays.json new.txt"):
        np.testing.assert_allclose(
            [float(row["prediction"]) for row in steadfit(f"predict {command}").rows], y, atol=1e-5
        )
    assert "must be 3 or 4 of them" in steadfit("predict from_file.json narrow.txt").err


def test_libsvm_rows_may_leave_out_the_last_columns(steadfit):
    Path("train").write_text("".join(f"{2 * at + 5 * (at % 3)} 1:{at} 2:{at % 3}\n" for at in range(20)))
    Path("new").write_text("0 1:4\n")
    steadfit("fit train --save model.json")
    assert float(steadfit("predict model.json new").rows[0]["prediction"]) == pytest.approx(8, abs=1e-4)


def test_a_kernel_fit_follows_a_curve_from_file_to_prediction(steadfit):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 200)
    y = np.sin(2 * x) + 0.1 * rng.normal(size=200) + 5 * (np.arange(200) == 7)
    pd.DataFrame({"x": x, "y": y}).to_csv("curve.csv", index=False)
    found = steadfit("fit curve.csv --kernel rbf --json --save model.json --report page.html").json
    assert (found["kernel"]["name"], [suspect["line"] for suspect in found["suspects"]]) == ("rbf", [9])
    rows = steadfit("predict model.json curve.csv --interval 0.9").rows
    assert np.std([float(row["prediction"]) for row in rows] - np.sin(2 * x)) < 0.05
    assert "rbf kernel" in load("model.json").summary()
    assert "<h2>Kernel</h2>" in Path("page.html").read_text("utf-8")
