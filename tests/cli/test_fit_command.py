import io
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steadfit import RobustRegressor

TRUTH = {"sold": 0.05, "district=Harbour": 45, "district=Old Town": 80, "area_m2": 3.1, "rooms": 8}


def clean_houses():
    frame = pd.read_csv("houses.csv", na_values="three", parse_dates=["sold"])
    return frame.drop(columns=["listing", "price_k"]), frame["price_k"]


def test_the_example_is_what_its_generator_writes(steadfit):
    Path("again").mkdir()
    runpy.run_path("generate.py")["main"](Path("again"))
    for name in ("houses.csv", "new_houses.csv"):
        assert Path("again", name).read_text() == Path(name).read_text()


def test_the_example_gives_back_its_truth_and_its_planted_errors(steadfit):
    found = steadfit("fit houses.csv --json").json
    assert (found["rows"], found["target"], list(found["left_out"])) == (240, "price_k", ["listing"])
    assert {suspect["line"]: suspect["column"] for suspect in found["suspects"]} == {
        204: None,
        18: None,
        131: "area_m2",
        77: None,
    }
    assert (found["skipped"], sum(found["filled"].values())) == ([], 2)
    skipping = steadfit("fit houses.csv --json --missing-cells skip").json
    assert ([row["line"] for row in skipping["skipped"]], skipping["filled"]) == ([52, 160], {})
    for name, value in TRUTH.items():
        assert abs(found["coefficients"][name] - value) < 3 * found["standard_errors"][name]


def test_the_summary_says_it_in_words(steadfit):
    ran = steadfit("fit houses.csv")
    assert (ran.code, ran.err) == (0, "")
    for words in (
        "Left out listing",
        "left-out rows",
        "95% from",
        "area_m2 = 424",
        "'three' in column 'rooms'",
    ):
        assert words in " ".join(ran.out.split())


def test_the_command_line_and_the_estimator_agree(steadfit):
    X, y = clean_houses()
    steadfit("fit houses.csv --save model.json")
    predicted = [
        float(row["prediction"])
        for row in steadfit("predict model.json houses.csv").rows
        if row["prediction"]
    ]
    np.testing.assert_allclose(predicted, RobustRegressor().fit(X, y).predict(X), rtol=5e-7)


def test_least_squares_with_weights_from_standard_input(steadfit, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.normal(size=30), "x": rng.normal(size=30), "w": rng.integers(1, 5, 30)})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(frame.to_csv(index=False).encode())))
    found = steadfit("fit - --target 1 --weights w --loss squared --alpha 0 --json").json
    expected = np.polyfit(frame["x"], frame["y"], 1, w=frame["w"] ** 0.5)
    np.testing.assert_allclose([found["coefficients"]["x"], found["intercept"]], expected)


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ("--loss Huber:2.5", {"name": "huber", "delta": 2.5}),
        ("--loss student-t:df=4,scale=12", {"name": "student_t", "df": 4, "scale": 12}),
        ("--loss epsilon_insensitive:cherkassky_ma", {"name": "epsilon_insensitive"}),
        ("--quantile 0.9", {"name": "quantile", "level": 0.9}),
        ("--quantiles 0.1,0.5 --quantiles 0.9", {"name": "quantile", "level": [0.1, 0.5, 0.9]}),
        ("--loss bisquare --no-intercept", {"name": "bisquare"}),
        ("--loss absolute --penalty elastic_net:0.3 --reject", {"name": "absolute"}),
        ("--loss squared --link log --reject", {"name": "squared"}),
    ],
)
def test_settings_reach_the_fit(steadfit, options, loss):
    assert loss.items() <= steadfit(f"fit houses.csv --json {options}").json["loss"].items()
    assert steadfit(f"fit houses.csv {options}").code == 0


def test_a_solve_cut_short_says_so(steadfit):
    command = "fit houses.csv --loss huber:1 --alpha 0 --max-iter 1"
    assert "did not converge" in steadfit(command).out
    ran = steadfit(command, "--json")
    assert (ran.json["converged"], "did not converge" in ran.err) == (False, True)


def test_three_rows_fit_but_get_no_intervals(steadfit):
    Path("few.csv").write_text("a,b,y\n1,5,2\n2,3,4.5\n4,4,6\n")
    found = steadfit("fit few.csv --json").json
    assert found["intervals"] is None
    assert " ".join(found["why_no_intervals"].split()) in " ".join(steadfit("fit few.csv").out.split())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit huoses.csv", "Did you mean 'houses.csv'"),
        ("fit houses.csv --target prise", "Did you mean 'price_k'"),
        ("fit houses.csv --loss hubber", "Did you mean 'huber'"),
        ("fit houses.csv --loss huber:-1", "delta must be"),
        ("fit houses.csv --loss squared:2", "takes no value"),
        ("fit houses.csv --quantiles 0,1", "level must be"),
        ("fit houses.csv --quantiles 0.5 --loss huber", "cannot be combined"),
        ("fit houses.csv --alpha much", "alpha must be"),
        ("fit houses.csv --gamma 2", "--gamma needs --kernel"),
        ("fit houses.csv --encoding klingon", "--encoding"),
        ("fit houses.csv --separator ab", "--separator"),
        ("fit houses.csv --confidence 95", "--confidence"),
        ("fit houses.csv --save houses.csv", "would write over"),
        ("fit houses.csv --save out --report out", "would write over"),
        ("fit houses.csv --report nowhere/page.html", "no folder"),
        ("predict houses.csv new_houses.csv", "not a steadfit model file"),
        ("predict absent.json new_houses.csv", "absent.json"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(steadfit, command, message):
    before = {path: path.read_bytes() for path in Path().glob("*") if path.is_file()}
    ran = steadfit(command)
    assert (ran.code, ran.out, ran.err.count("\n")) == (1, "", 1)
    assert message in ran.err
    assert before == {path: path.read_bytes() for path in Path().glob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "rich"}),
        (
            ["fit", "houses.csv"],
            {"sklearn", "pandas", "numba", "scipy.stats", "scipy.optimize", "matplotlib", "pyarrow"},
        ),
    ],
)
def test_heavy_libraries_stay_unloaded(steadfit, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "steadfit", *arguments]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not unwanted & {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_while_the_result_stays_clean(steadfit):
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "steadfit", "fit", "houses.csv", "--json"]
    ran = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}, timeout=60
    )
    assert ran.stdout.startswith(b"{")
    assert b"Reading the table" in os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_target_of_yes_and_no_is_fitted_as_ones_and_zeros(steadfit, suffix):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=200), "smokes": rng.choice(["yes", "no"], 200)})
    cured = frame.dose + rng.logistic(size=200) > 0
    for name, target in (("numbers", cured.astype(int)), ("words", cured.map({True: "Yes", False: "No"}))):
        getattr(frame.assign(cured=target), f"to_{suffix}")(f"{name}.{suffix}", index=False)

    expected = steadfit(f"fit numbers.{suffix} --loss bernoulli --json").json
    found = steadfit(f"fit words.{suffix} --loss bernoulli --save model.json --json").json
    assert found["coefficients"] == expected["coefficients"]
    assert found["features"] == ["dose", "smokes=no", "smokes=yes"]
    assert steadfit(f"score model.json words.{suffix} --json").json["rows"] == 200
