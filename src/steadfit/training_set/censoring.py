"""Which targets of a table are limits: by a sign in the cell, by a column, or by a value that is given."""

from dataclasses import replace

import numpy as np

from steadfit.arrays import Floats
from steadfit.tables.table import Table
from steadfit.training_set.roles import Roles


def with_limits(table: Table, target: str) -> tuple[Table, dict[int, int]]:
    """With the number of each cell such as <0.5 in the target; and by line, the side that it gave."""
    limits = {fault.line: fault.limit for fault in table.faults if fault.column == target and fault.limit}
    if not limits:
        return table, {}
    y, rows = table.columns[target].copy(), np.flatnonzero(np.isin(table.lines, list(limits)))
    y[rows] = [limits[line][1] for line in table.lines[rows].tolist()]
    faults = [fault for fault in table.faults if not (fault.column == target and fault.limit)]
    sides = {line: side for line, (side, _) in limits.items()}
    return replace(table, columns=table.columns | {target: y}, faults=faults), sides


def censored(table: Table, roles: Roles, written: dict[int, int]) -> tuple[Floats, Floats | None]:
    """y, and the sides unless no row can be censored."""
    y, (low, high), column = table.columns[roles.target], roles.limits, roles.circumstances.get("censored")
    if not (written or column or np.isfinite(roles.limits).any()):
        return y, None
    sides = np.array([written.get(line, 0) for line in table.lines.tolist()], float)
    sides = np.where(sides == 0, table.columns[column], sides) if column else sides
    plain = sides == 0
    return np.where(plain, y.clip(low, high), y), sides + plain * (1.0 * (y >= high) - (y <= low))
