import csv

import numpy as np
import pytest
from matplotlib.image import imread
from sklearn.svm import SVR
from typer.testing import CliRunner

from steadfit import RobustRegressor
from steadfit.cli import app
from steadfit.experiments import EXPERIMENTS, Simulation, wang
from steadfit.experiments.fitting import LARGE_C, NOISES, TWENTY_SLOPES, Plane, unit_noise
from steadfit.experiments.simulation import column, where
from steadfit.losses import EpsilonInsensitive

# Least squares, least modulus and SVM under each noise, from 10,000 runs with other solvers.
TABLE_2 = [0.444, 0.683, 0.606, 0.442, 1.079, 0.441, 0.445, 0.363, 0.778, 0.472, 1.980, 0.172]


def run(*arguments):
    return CliRunner().invoke(app, ["reproduce", *map(str, arguments)])


def test_table_2_within_sampling_error():
    table = EXPERIMENTS["table2"](Simulation(runs=60)).table
    scores = (np.array(column(table, "ours")) - TABLE_2) / column(table, "ours_se")
    assert scores @ scores < 32.9  # The 99.9% point of χ² with 12 degrees of freedom.
    assert where(table, noise="bimodal", method="SVM")[0]["published"] == 0.1993


@pytest.mark.parametrize("noise", NOISES)
def test_noises_are_standard(noise):
    draws = unit_noise(np.random.default_rng(0), noise, 100_000)
    assert (draws.mean(), draws.std()) == pytest.approx((0, 1), abs=0.01)


def test_risk_is_the_error_on_a_large_test_set():
    rng = np.random.default_rng(0)
    plane, coef, X = Plane.draw(rng, TWENTY_SLOPES), rng.normal(1, size=21), rng.random((50_000, 20))
    assert plane.risk(coef) == pytest.approx(
        np.mean((coef[0] + X @ (coef[1:] - plane.slopes)) ** 2), rel=0.02
    )


def test_the_papers_svm_is_libsvms_and_the_public_rule():
    plane = Plane.draw(np.random.default_rng(0), TWENTY_SLOPES)
    rule = EpsilonInsensitive("cherkassky_ma")
    for model in (
        SVR(kernel="linear", C=LARGE_C, epsilon=plane.epsilon, tol=1e-7),
        RobustRegressor(rule, sigma=plane.sigma, alpha=1 / (30 * LARGE_C), standardize=False),
    ):
        model.fit(plane.X, plane.y)
        assert plane.svm_risk() == pytest.approx(
            plane.risk(np.append(model.intercept_, model.coef_)), rel=1e-3
        )


def test_the_sinc_fit_is_a_kernel_machine():
    y = wang.SINC + np.random.default_rng(0).normal(0, 0.1, 41)
    expected = SVR(gamma=1 / (2 * 2**2), C=1, epsilon=0.05, tol=1e-8).fit(wang.X, y).predict(wang.X)
    assert wang._fitted(y, EpsilonInsensitive(0.05), 1) == pytest.approx(expected, abs=1e-4)


def test_each_noise_gets_the_loss_that_suits_it():
    best = where(EXPERIMENTS["noises"](Simulation()).table, best=True)
    assert column(best, "loss") == ["squared", "epsilon_insensitive", "absolute", "epsilon_insensitive"]


def test_power_rule_on_mixed_noise():
    table = EXPERIMENTS["power-rule"](Simulation()).table
    found = [where(table, sigma=sigma)[0]["exact_mixed"] for sigma in (0.5, 1, 2, 4)]
    assert found == pytest.approx([1.92, 1.63, 1.30, 1.11], abs=0.015)


def test_results_follow_the_seed_and_not_the_processes():
    def trial(rng, size):
        return {"draw": size * rng.random(), "default": 1.0}

    reports = []
    counted = Simulation(progress=reports.append)
    table = counted.repeat(trial, 300, size=(1, 10))
    assert column(table, "ours") == pytest.approx([0.5, 5], rel=0.12)
    assert column(table, "ours_se") == pytest.approx(np.array([1, 10]) / 60, rel=0.12)
    assert reports[-1] == 100
    assert Simulation(jobs=2).repeat(trial, 300, size=(1, 10)) == table
    assert Simulation(seed=1).repeat(trial, 300, size=(1, 10)) != table


def test_all_writes_a_table_and_a_figure_for_each(tmp_path):
    outcome = run("all", "--runs", 2, "--jobs", 1, "--output", tmp_path / "new")
    assert outcome.exit_code == 0, outcome.exception
    for name in EXPERIMENTS:
        text = (tmp_path / "new" / f"{name}.csv").read_text(encoding="utf-8")
        rows = list(csv.DictReader(text.splitlines()))
        assert len(rows) > 5
        assert not {cell for row in rows for cell in row.values()} & {"nan", "inf"}
        assert imread(tmp_path / "new" / f"{name}.png").std() > 0.05


def test_one_experiment_prints_its_table(tmp_path):
    assert "1.772" in run("gamma", "--output", tmp_path).output  # Γ(1/2) = √π


def test_names_are_listed_and_a_wrong_one_writes_nothing(tmp_path):
    assert all(name in run().output for name in EXPERIMENTS)
    outcome = run("table9", "--output", tmp_path / "new")
    assert outcome.exit_code == 2
    assert "table2" in outcome.output
    assert not (tmp_path / "new").exists()
