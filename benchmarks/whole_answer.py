"""What a user waits for: the default fit together with its summary, beside statsmodels' fit and summary."""

from functools import partial

import dask.array as da
import numpy as np
import statsmodels.api as sm
from threadpoolctl import threadpool_limits

from benchmarks.timing import best_time, print_header, print_row
from steadfit import RobustRegressor

NOISES = ("Gaussian", "2% gross errors", "Student's t on 3")


def table(count, width, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, width))
    errors = rng.standard_t(3, count) if noise == NOISES[2] else rng.normal(size=count)
    if noise == NOISES[1]:
        errors += 30 * (rng.random(count) < 0.02)
    return X, X @ rng.normal(size=width) + errors


def ours(X, y):
    return RobustRegressor().fit(X, y).summary()


def theirs(peer, X, y):
    return str(peer(y, sm.add_constant(X)).fit().summary())


def milliseconds(call, threads):
    """The first call is not timed, since it may import modules and touch fresh memory."""
    with threadpool_limits(threads):
        call()
        return 1e3 * best_time(call, budget=0.4)[0]


def against_statsmodels():
    print_header("Fit and summary, one thread", "rows × columns", "noise", "ms", "peer", "its ms", "speed-up")
    for count, width, peer in (100, 3, sm.RLM), (1000, 10, sm.RLM), (50_000, 30, sm.OLS), (10**6, 10, sm.OLS):
        for noise in NOISES:
            data = table(count, width, noise)
            own, other = milliseconds(partial(ours, *data), 1), milliseconds(partial(theirs, peer, *data), 1)
            print_row(f"{count:,} × {width}", noise, own, peer.__name__, other, other / own)


def passes():
    print_header("Passes over a Dask array of 200,000 × 10", "noise", "fit", "with the summary")
    for noise in NOISES:
        X, y = table(200_000, 10, noise)
        model = RobustRegressor().fit(da.from_array(X, (50_000, 10)), da.from_array(y, 50_000))
        model.summary()
        print_row(noise, model.n_passes_, model.model_.training.rows.passes)


def second_core():
    print_header("Fit and summary with a second thread", "rows × columns", "noise", "ms on 1", "on 2", "gain")
    for count, width in (200_000, 10), (200_000, 50), (10**6, 10):
        for noise in NOISES[::2]:
            call = partial(ours, *table(count, width, noise))
            one, two = milliseconds(call, 1), milliseconds(call, 2)
            print_row(f"{count:,} × {width}", noise, one, two, one / two)


def main():
    against_statsmodels()
    passes()
    second_core()
