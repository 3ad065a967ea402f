import numpy as np
import pytest

from steadfit import RobustRegressor, load
from steadfit.saving.codecs import Array


def test_a_wide_model_is_saved_to_the_last_bit_in_under_twelve_bytes_for_each_covariance(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 300))
    model = RobustRegressor("squared", missing="refuse").fit(X, X[:, 0] + rng.normal(size=900))
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 12 * 301**2
    assert np.array_equal(loaded.covariance_, model.covariance_)
    assert np.array_equal(loaded.predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize(
    "change", [{"shape": [60, 61]}, {"shape": [10**6] * 2}, {"packed": "AAAA"}, {"packed": "?"}]
)
def test_a_damaged_packed_matrix_is_refused(change):
    with pytest.raises(ValueError):
        Array("_ _").read(Array("_ _").write(np.ones((60, 60))) | change, {})
