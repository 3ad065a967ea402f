"""Which columns `--curve` takes."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from steadfit.arrays import Indices
from steadfit.curves.named import CURVES
from steadfit.curves.settings import CurveSettings
from steadfit.tables.pieces import TableFiles
from steadfit.training_set.roles import Roles

_NUMERIC = re.compile(r"[\s<>=≤≥]*[\d.,eE+−-]+")


def curve_roles(roles: Roles, parameters: dict[str, Any], files: TableFiles, has_target: bool) -> Roles:
    """A curve reads only the columns that it takes, and fills none."""
    settings = CurveSettings.of(**parameters)
    if not (has_target or roles.chosen or files.streamed):
        names = [name for name in files.names if name in (*roles.predictors, roles.target)]
        target = _measured(files, [name for name in names if name not in roles.categorical], settings)
        target = target or roles.target
        roles = replace(roles, target=target, predictors=tuple(name for name in names if name != target))
    return replace(roles, fill=False, narrowed=settings.narrowed)


def _measured(files: TableFiles, names: list[str], settings: CurveSettings) -> str | None:
    """The last column of numbers that varies, and that the formula does not name."""
    try:
        named, table = settings.curve in CURVES, files.pieces([*names, *files.index], {})[0].read()
    except ValueError:  # As for limits, which only a target may hold. Any other fault will come up again.
        return None
    counts = {name: _counts(table.columns[name]) for name in names if named or name not in settings.names}
    numbers = [name for name, each in counts.items() if len(each) > 1]
    if named and len(numbers) > 1:
        before, last = numbers[-2:]
        if counts[last].min() > 1 and 2 * len(counts[last]) <= len(counts[before]):
            raise ValueError(
                f"The last column of numbers, {last!r}, repeats each of its {len(counts[last])} values, as a "
                f"dose would. Name the measured column, as in --target {before!r}."
            )
    return numbers[-1] if numbers else None


def _counts(cells: np.ndarray) -> Indices:
    """Of each value, in a column that is mostly numbers. Many cells such as <0.5 make one text."""
    if cells.dtype.kind == "f":
        return np.unique(cells, return_counts=True)[1]
    words = Counter(map(str, cells.tolist()))
    numeric = [count for word, count in words.items() if _NUMERIC.fullmatch(word)]
    return np.array(numeric if cells.dtype == object and 2 * len(numeric) > len(words) else [], np.intp)
