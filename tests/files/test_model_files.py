import json
import re
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
from files.saved import write
from scipy.sparse import random_array

import steadfit
from steadfit import RobustKernelRegressor, RobustRegressor
from steadfit.links import Custom
from steadfit.losses import Quantile
from steadfit.saving import model_file

SAVED = Path(__file__).parent / "saved"


def data(rows=120):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(1, 3, rows), "z": rng.normal(size=rows), "constant": 1.0})
    frame["city"] = rng.choice(["Oslo", "Bodø"], rows)
    y = 4 + frame["x"] ** 2 + (frame["city"] == "Oslo") + 0.2 * frame["x"] * rng.laplace(size=rows)
    return frame, y.mask(y.index < 3, 60.0)


@pytest.fixture(scope="module")
def document(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.json"
    RobustRegressor().fit(*data()).save(path)
    return path.read_text()


@pytest.mark.parametrize(
    "model",
    [
        RobustRegressor(random_state=0),
        RobustRegressor(Quantile([0.2, 0.8]), penalty="l1"),
        RobustRegressor("student_t", link="log", fit_intercept=False),
        RobustKernelRegressor(),
        RobustKernelRegressor("huber", kernel="laplacian", gamma=0.3, rank=20),
    ],
    ids=str,
)
def test_a_loaded_model_gives_identical_answers(tmp_path, model):
    X, y = data()
    model.fit(X, y).save(tmp_path / "model.json")
    loaded = steadfit.load(tmp_path / "model.json")
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert (loaded.loss_, loaded.scale_) == (model.loss_, model.scale_)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(loaded.predict_interval(X, 0.8), model.predict_interval(X, 0.8))
    assert loaded.summary().partition("Suspects")[0] == model.summary().partition("Suspects")[0]
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "model.json").read_text()


@pytest.mark.parametrize("kind", [RobustRegressor, RobustKernelRegressor])
def test_a_model_of_sparse_rows_is_saved_too(tmp_path, kind):
    X = random_array((80, 6), density=0.4, format="csr", random_state=0)
    model = kind().fit(X, X @ np.arange(6) + np.random.default_rng(0).normal(size=80))
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(steadfit.load(tmp_path / "model.json").predict(X), model.predict(X))


@pytest.mark.parametrize("kind", ["linear", "kernel"])
def test_files_from_the_first_command_line_still_give_their_answers(kind):
    path = SAVED / f"{kind}-v1.json"
    model, expected = steadfit.load(path), pd.read_csv(path.with_suffix(".csv"))
    answers = np.c_[model.predict(expected), model.predict_interval(expected, 0.9)]
    np.testing.assert_allclose(answers, expected[["prediction", "low", "high"]], rtol=1e-7)
    assert f"{kind.title()} fit" in model.summary()


@pytest.mark.parametrize("path", sorted(SAVED.glob("v*/*.json")), ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_files_of_every_version_give_their_answers_also_when_saved_again(tmp_path, path):
    original, storage = write.MODELS[path.stem]
    expected = json.loads(path.with_suffix(".answers").read_text())
    loss, summary = expected.pop("loss"), expected.pop("summary")
    steadfit.load(path).save(tmp_path / "again.json")
    for model in map(steadfit.load, (path, tmp_path / "again.json")):
        found = write.answers(model, storage)
        assert (repr(model), found["loss"]) == (repr(original), loss)
        assert figures(summary) <= figures(found["summary"])
        for name, figure in expected.items():
            assert (figure is None) == (found[name] is None), name
            np.testing.assert_allclose(found[name] or 0, figure or 0, rtol=1e-6, err_msg=name)


def test_the_key_that_version_3_renamed_keeps_its_value(tmp_path):
    text = resealed(
        (SAVED / "v2" / "gaps.json").read_text(), lambda model: model["findings"].update(excused=7)
    )
    (tmp_path / "model.json").write_text(text)
    steadfit.load(tmp_path / "model.json").save(tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_text())
    assert (document["version"], document["model"]["findings"]["badly_filled"]) == (3, 7)


def figures(summary):
    """The wording may change from release to release, but no number may be lost."""
    return set(re.findall(r"\d+\.\d+", summary))


def test_a_file_holds_its_kernels_constants(tmp_path):
    steadfit.load(SAVED / "v1" / "kernel-frame.json").save(tmp_path / "model.json")
    X, text = write.rows("frame", new=True)[0], (tmp_path / "model.json").read_text()
    before = steadfit.load(tmp_path / "model.json").predict(X)
    widened = resealed(text, lambda model: model["basis"]["kernel"]["axes"].update(bump_width=2.0))
    (tmp_path / "model.json").write_text(widened)
    assert np.abs(steadfit.load(tmp_path / "model.json").predict(X) - before).max() > 0.01


def places(value):
    """Each container with each of its keys; of a long list, only the first."""
    keys = value if isinstance(value, dict) else range(min(len(value), 1)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def mutate(random, model):
    holder, key = random.choice(list(places(model)))
    if isinstance(array := holder[key], dict) and array.get("order") and array["cells"]:
        array["shape"][0] += 1
        array["cells"] = np.resize(array["cells"], np.prod(array["shape"])).tolist()
    elif random.random() < 0.2:
        del holder[key]
    else:
        holder[key] = random.choice([None, -1, 0, 99, 10**30, 0.5, "nan", "x", True, [], [[]], {}, [1, 2]])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["frame", "quantiles", "kernel-frame", "kernel-sparse", "terms"])
def test_a_changed_file_with_a_valid_checksum_is_damaged_or_works(tmp_path, name):
    path, random = tmp_path / "model.json", Random(0)
    storage, texts, refused = "frame" if name == "terms" else write.MODELS[name][1], [], 0
    X = write.rows(storage, new=True)[0]
    if name == "terms":
        (fitted, y), X.loc[0, "b"] = write.rows(storage), np.nan
        fitted.loc[:9, "a"], y[:10] = 999, y[:10] + 9
        RobustRegressor(terms="curve(a) + b*city + day").fit(fitted, y).save(path)
    else:
        texts.append((SAVED / "v1" / f"{name}.json").read_text())
        steadfit.load(SAVED / "v1" / f"{name}.json").save(path)
    texts.append(path.read_text())
    for text in (texts * 100)[:100]:
        path.write_text(resealed(text, partial(mutate, random)))
        try:
            model = steadfit.load(path)
        except ValueError as error:
            assert "is damaged" in str(error)
            refused += 1
            continue
        assert model.summary()
        if list(getattr(model, "feature_names_in_", [])) == list(getattr(X, "columns", [])):
            assert len(model.predict(X)) == len(model.predict_interval(X)) == X.shape[0]
    assert refused > 50


def test_a_linear_models_file_does_not_grow_with_its_rows(tmp_path):
    for rows in (2_000, 20_000):
        RobustRegressor("huber").fit(*data(rows)).save(tmp_path / str(rows))
    assert (tmp_path / "20000").stat().st_size < 1.2 * (tmp_path / "2000").stat().st_size


def resealed(text, change):
    document = json.loads(text)
    change(document["model"])
    content = {key: document[key] for key in ("target", "columns", "model")}
    return json.dumps(document | {"sha256": model_file._digest(content)})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace("Oslo", "Olso"), "checksum"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "newer steadfit"),
        (lambda text: text.replace('"version": 3', '"version": "one"'), "damaged"),
        (lambda text: "[1, 2]", "not a steadfit model"),
        (lambda text: "[" * 100_000, "not a steadfit model"),
        (lambda text: resealed(text, lambda model: model.pop("loss")), "damaged"),
        (lambda text: resealed(text, lambda model: model["loss"].update(name="Path")), "unknown"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, document, damage, message):
    (tmp_path / "model.json").write_text(damage(document))
    with pytest.raises(ValueError, match=message):
        steadfit.load(tmp_path / "model.json")


def test_reformatting_does_not_damage_a_file(tmp_path, document):
    (tmp_path / "model.json").write_text(json.dumps(json.loads(document), indent=4, sort_keys=True))
    assert steadfit.load(tmp_path / "model.json").n_features_in_ == 4


def test_a_model_that_holds_code_is_not_saved(tmp_path):
    X, y = data()
    with pytest.raises(ValueError, match="holds no code"):
        RobustRegressor("squared", link=Custom(np.exp, np.exp)).fit(X, y).save(tmp_path / "model.json")
    assert list(Path(tmp_path).iterdir()) == []
