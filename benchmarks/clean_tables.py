"""What the default costs on small tables that hold no error."""

import warnings

import numpy as np

from benchmarks.noises import seeded
from benchmarks.timing import print_header, print_row
from steadfit import RobustRegressor

RUNS = 3000


def line(count, run):
    """Whether squared loss stays and a row is lost; and the squared errors of our slope and the plain one."""
    rng = seeded("line", count, run)
    x = np.arange(count) / count if run % 2 else rng.uniform(size=count)
    y = 10 * x + rng.normal(size=count)
    model = RobustRegressor().fit(x[:, None], y)
    slopes = np.array([model.coef_[0], np.polyfit(x, y, 1)[0]])
    return model.loss_.name == "squared", not model.inlier_mask_.all(), *(slopes - 10) ** 2


def loses_a_row(sigma, multiplies, run):
    rng = seeded("lognormal", sigma, multiplies, run)
    X, noise = rng.normal(size=(60, 2)), rng.lognormal(0, sigma, 60)
    y = np.exp(0.3 * X[:, 0]) * noise if multiplies else X[:, 0] + noise
    return not RobustRegressor().fit(X, y).inlier_mask_.all()


def main():
    warnings.simplefilter("ignore")
    print_header("Gaussian lines", "rows", "squared loss", "a row lost", "slope error over least squares'")
    for count in (8, 15, 40):
        squared, lost, ours, plain = np.mean([line(count, run) for run in range(RUNS)], axis=0)
        print_row(count, f"{squared:.1%}", f"{lost:.1%}", f"{ours / plain:.3f}")
    print_header("Lognormal tables of 60 rows that lose a row", "sigma", "noise added", "noise multiplied")
    for sigma in (0.5, 0.8, 1.2):
        lost = (np.mean([loses_a_row(sigma, times, run) for run in range(RUNS // 2)]) for times in (0, 1))
        print_row(sigma, *(f"{share:.1%}" for share in lost))
