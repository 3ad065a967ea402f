"""Every setting through every storage, against a known truth.

A seeded draw from all combinations. Set STEADFIT_BATTERY to a number of cases for a longer run.
"""

import os
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import steadfit
from steadfit import RobustKernelRegressor, RobustRegressor
from steadfit.cli import main

STORAGES = ["dense", "narrow sparse", "wide sparse", "frame", "dask", "file", "kernel"]
LOSSES = [
    *["auto"] * 4,
    *("squared", "absolute", "huber", "one_sided_huber", "quantile", "expectile", "power", "student_t"),
    *("bisquare", "epsilon_insensitive", "squared_epsilon_insensitive"),
]
PENALTIES = ["l2", "l2", "l1", "elastic_net", "lq", "entropy"]
MEANS = {
    "identity": lambda linear: 0.5 + linear / 8,
    "log": lambda linear: np.exp(linear / 4 - 1),
    "logit": expit,
}
# Each has mean 0 and variance 1.
NOISES = {
    "bounded": lambda rng, count: rng.uniform(-1, 1, count) * 3**0.5,
    "heavy": lambda rng, count: rng.standard_t(3, count) / 3**0.5,
    "skewed": lambda rng, count: rng.exponential(size=count) - 1,
}
# None is negative, since the entropy penalty allows no such slope.
SLOPES = np.array([0.8, 0.5, 0.3, 0.0])


class Case(NamedTuple):
    seed: int
    storage: str
    loss: str
    penalty: str
    link: str
    reject: bool
    weighted: bool
    noise: str

    @classmethod
    def drawn(cls, seed):
        rng = np.random.default_rng(seed)
        storage, noise = STORAGES[seed % len(STORAGES)], str(rng.choice([*NOISES, "0/1"]))
        # Under 0/1 noise a median is 0 or 1, so only losses that aim at the mean have a truth to meet.
        loss = str(rng.choice(["auto", "squared", "bernoulli"] if noise == "0/1" else LOSSES))
        penalty = "l2" if storage == "kernel" else str(rng.choice(PENALTIES))
        if (storage, penalty) == ("wide sparse", "entropy"):
            penalty = "l2"  # A prior of 1 on each of 1,200 idle columns contradicts the truth.
        link = "logit" if loss == "bernoulli" else str(rng.choice(list(MEANS)))
        return cls(seed, storage, loss, penalty, link, rng.random() < 0.5, rng.random() < 0.5, noise)


def table(case):
    """X, the true mean, y and weights. With `reject`, one y in fifty is a fill value."""
    rng = np.random.default_rng(case.seed)
    count = {"kernel": 500, "wide sparse": 1500, "dask": 4000}.get(case.storage, 1200)
    X = rng.uniform(-1.7, 1.7, (count, 4)) * (rng.random((count, 4)) < 0.8)
    truth = MEANS[case.link](X @ SLOPES)
    y = (
        (rng.random(count) < truth) * 1.0
        if case.noise == "0/1"
        else truth + 0.2 * truth.std() * NOISES[case.noise](rng, count)
    )
    if case.reject and case.loss != "bernoulli":  # That loss refuses such a y.
        y[: count // 50] = 9999
    if case.storage == "wide sparse":
        X = sparse.hstack([X, sparse.random_array((count, 1200), density=0.002, rng=rng)], format="csr")
    return X, truth, y, rng.uniform(0.5, 2, count) if case.weighted else None


def fitted(case, X, y, weights):
    """The predictions of a model that was given the rows in the case's storage."""
    settings = {"loss": case.loss, "link": case.link, "reject": case.reject}
    if case.storage == "kernel":
        return RobustKernelRegressor(**settings).fit(X, y, weights).predict(X)
    model = RobustRegressor(**settings, penalty=case.penalty)
    if case.storage == "file":
        return streamed(case, pd.DataFrame(X, columns=list("abcd")), y, weights)
    if case.storage == "dask":
        with dask.config.set(scheduler="synchronous"):
            given = (
                each if each is None else da.from_array(each, (1500, *each.shape[1:]))
                for each in (X, y, weights)
            )
            return model.fit(*given).predict(X)
    X = {"frame": pd.DataFrame, "narrow sparse": sparse.csr_array}.get(case.storage, lambda same: same)(X)
    return model.fit(X, y, weights).predict(X)


def streamed(case, frame, y, weights):
    os.mkdir("parts")
    whole = frame.assign(y=y) if weights is None else frame.assign(w=weights, y=y)
    for part in range(2):
        whole[part::2].to_csv(f"parts/{part}.csv", index=False)
    command = f"fit parts --loss {case.loss} --penalty {case.penalty} --link {case.link} --save model.json"
    with pytest.raises(SystemExit) as end:
        main(
            [
                *command.split(),
                "--reject" if case.reject else "--no-reject",
                *["--weights", "w"] * case.weighted,
            ]
        )
    assert not end.value.code
    return steadfit.load("model.json").predict(frame)


@pytest.mark.parametrize(
    "case",
    [Case.drawn(seed) for seed in range(int(os.environ.get("STEADFIT_BATTERY", "70")))],
    ids=lambda case: "-".join(map(str, case)),
)
def test_the_truth_is_found(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, truth, y, weights = table(case)
    errors = (fitted(case, X, y, weights) - truth) / truth.std()

    noise = np.std((y - truth)[y < 9999]) / truth.std()
    # Least squares would miss by noise·√(parameters/rows). A kernel or idle columns use more parameters.
    parameters = {"kernel": 30, "wide sparse": 200}.get(case.storage, 5)
    assert errors.std() < 4 * noise * (parameters / len(y)) ** 0.5
    # A median or a mode lies within a standard deviation of the mean.
    assert abs(errors.mean()) < (0.2 if case.loss in ("auto", "squared", "bernoulli") else 1.0) * noise
