"""Writes a spread of model files in the current format, each with the answers that it gives.

Run it before a release. It only adds files, since those of a released version must never change.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import steadfit
from steadfit import RobustCurveRegressor, losses, penalties
from steadfit import RobustKernelRegressor as Kernel
from steadfit import RobustRegressor as Linear

HERE = Path(__file__).parent
MODELS = {
    "frame": (Linear(), "frame"),
    "quantiles": (Linear(losses.Quantile([0.2, 0.5, 0.8]), penalty="l1"), "frame"),
    "expectiles": (Linear(losses.Expectile((0.3, 0.7)), fit_intercept=False), "array"),
    "log": (Linear("student_t", link="log", penalty=penalties.ElasticNet(0.3)), "array"),
    "logit": (Linear("huber", link="logit", penalty=penalties.Lq(1.5)), "shares"),
    "origin": (Linear("bisquare", fit_intercept=False, alpha=0), "array"),
    "entropy": (Linear("power", penalty=penalties.Entropy([1.0, 2.0, 1.0]), alpha=0.01), "array"),
    "sparse": (Linear("epsilon_insensitive"), "sparse"),
    "flat": (Linear("squared_epsilon_insensitive"), "flat"),
    "tiny": (Linear("absolute"), "tiny"),
    "terms": (Linear(terms="curve(a) + b*city + log(c)"), "frame"),
    "gamma": (Linear("gamma"), "array"),
    "kernel-frame": (Kernel(rank=8), "frame"),
    "kernel-quantiles": (Kernel(losses.Quantile([0.25, 0.75]), rank=6), "array"),
    "kernel-laplacian": (Kernel("one_sided_huber", kernel="laplacian", rank=6), "array"),
    "kernel-poly": (Kernel("squared", kernel="poly", gamma=np.array([0.5, 0.1, 0.2]), degree=2), "array"),
    "kernel-linear": (Kernel(kernel="linear", gamma=1.0), "array"),
    "kernel-sparse": (Kernel(rank=6), "sparse"),
    "kernel-sparse-gamma": (Kernel(gamma=0.2, rank=6), "sparse"),
    "gaps": (Linear(monotonic_cst={"b": 1}), "gaps"),
    "groups": (Linear(), "groups"),
    "time": (Linear("huber"), "time"),
    "exposure": (Linear(), "exposure"),
    "levels": (Linear(), "levels"),
    "censored": (Linear(losses.Censored("weibull")), "censored"),
    "curve": (RobustCurveRegressor("top*tanh(x1) + slope*x2 + level"), "array"),
    "kernel-gaps": (Kernel(rank=8, link="log"), "gaps"),
}


def rows(storage, new=False):
    """New rows reach far beyond the fitted ones. RandomState's stream never changes."""
    random = np.random.RandomState(new)
    count = 6 if new else {"tiny": 3, "flat": 12, "levels": 3300}.get(storage, 150)
    X = random.normal(size=(count, 20 if storage == "flat" else 3)) * (3 if new else 1)
    X[:, 2] = np.exp(X[:, 2])
    y = 9 + np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * np.exp(X[:, 1] / 2) * random.normal(size=count)
    y[3:6] += 40
    if storage == "levels":
        shops = np.arange(count) % 1100
        return pd.DataFrame(X, columns=list("abc")).assign(shop=[f"s{at}" for at in shops]), y + np.sin(shops)
    if storage in ("frame", "gaps"):
        days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.randint(0, 300, count), "D")
        cities = random.choice(["Oslo", "Bodø", "Tromsø" if new else "Bergen"], count)
        frame = pd.DataFrame(X, columns=list("abc")).assign(day=days, city=cities, id=np.arange(count))
        if storage == "gaps":
            frame.loc[::5, "a"], frame.loc[::2, "city"], frame.loc[1::20, "b"] = np.nan, None, -999
        return frame, y + (cities == "Oslo")
    return csr_array(X * (X > 0)) if storage == "sparse" else X, y / 50 if storage == "shares" else y


def circumstances(storage):
    """The further arguments of `fit`."""
    order = np.arange(150)
    given = {"groups": order // 10, "time": order, "exposure": 1 + order % 3, "censored": order % 4 == 0}
    return {storage: given[storage]} if storage in given else {}


def answers(model, storage):
    """Each figure that a loaded model gives, or None where it refuses."""
    X, exposure = rows(storage, new=True)[0], 2.0 if storage == "exposure" else None
    asked = {
        "predict": lambda: model.predict(X, exposure),
        "band": lambda: model.predict_interval(X, 0.9, exposure),
        "wide band": lambda: model.predict_interval(X, 0.999, exposure),
        "conf_int": lambda: model.conf_int(0.95),
        "p_values": lambda: model.p_values_,
        "alpha": lambda: model.alpha_,
        "scale": lambda: model.scale_,
        "noise": lambda: [model.noise_.skewness, model.noise_.excess_kurtosis, model.noise_.spread_ratio],
    }
    found = {}
    for name, figure in asked.items():
        try:
            found[name] = np.asarray(figure(), float).tolist()
        except (ValueError, AttributeError):
            found[name] = None
    return found | {"loss": repr(model.loss_), "summary": model.summary()}


if __name__ == "__main__":
    for name, (model, storage) in MODELS.items():
        with tempfile.TemporaryDirectory() as scratch:
            model.fit(*rows(storage), **circumstances(storage))
            model.save(path := Path(scratch) / "model.json")
            text, found = path.read_text(), answers(steadfit.load(path), storage)
        folder = HERE / f"v{json.loads(text)['version']}"
        folder.mkdir(exist_ok=True)
        if not (folder / f"{name}.json").exists():
            (folder / f"{name}.json").write_text(text)
            (folder / f"{name}.answers").write_text(json.dumps(found) + "\n")
