"""Writes a model file of each kind in the current format, with its answers for some new houses.

Run it when the format's version goes up. Never rewrite the files of a version that was released.
"""

from pathlib import Path

import pandas as pd

import steadfit
from steadfit.cli import app
from steadfit.model.model_file import VERSION

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[2] / "examples"

if __name__ == "__main__":
    for kind, options in (("linear", []), ("kernel", ["--kernel", "rbf", "--rank", "15"])):
        path = HERE / f"{kind}-v{VERSION}.json"
        app(["fit", str(EXAMPLES / "houses.csv"), "--save", str(path), *options], standalone_mode=False)
        model, houses = steadfit.load(path), pd.read_csv(EXAMPLES / "new_houses.csv")
        low, high = model.predict_interval(houses, 0.9).T
        answers = houses.assign(prediction=model.predict(houses), low=low, high=high)
        answers.to_csv(path.with_suffix(".csv"), index=False)
