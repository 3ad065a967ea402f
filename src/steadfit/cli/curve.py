"""Which columns `--curve` takes."""

import re
from dataclasses import replace
from typing import Any

from steadfit.curves.named import CURVES
from steadfit.curves.settings import CurveSettings
from steadfit.tables.pieces import TableFiles
from steadfit.training_set.roles import Roles

_NUMERIC = re.compile(r"[\s<>=≤≥+−-]*[.,]?\d")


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
    """The last column of numbers that the formula does not name."""
    named = settings.curve in CURVES
    table = files.pieces([*names, *files.index], dict.fromkeys([*names, *files.index], "text"))[0].read()
    distinct = {name: {cell for cell in table.columns[name].tolist() if cell} for name in names}
    numbers = [
        name
        for name, cells in distinct.items()
        if (named or name not in settings.names)
        and 2 * sum(bool(_NUMERIC.match(c)) for c in cells) > len(cells)
    ]
    if named and len(numbers) > 1 and 2 * len(distinct[numbers[-1]]) <= len(distinct[numbers[-2]]):
        raise ValueError(
            f"The last column of numbers, {numbers[-1]!r}, has {len(distinct[numbers[-1]])} different values "
            f"in {len(table):,} rows, as a dose would. Name the measured one, as in --target {numbers[-2]!r}."
        )
    return numbers[-1] if numbers else None
