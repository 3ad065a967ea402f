"""Terms: products of columns, their logarithms, roots, powers and curves."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from steadfit.arrays import Floats
from steadfit.data.checks import LARGEST
from steadfit.settings import DomainError
from steadfit.terms.spline import Spline

_FUNCTIONS: dict[str, np.ufunc] = {"log": np.log, "sqrt": np.sqrt}


@dataclass(frozen=True)
class Factor:
    """function(column)^power. A category is a factor too, with a column for each level."""

    column: str
    function: Literal["", "log", "sqrt"] = ""
    power: float = 1.0
    bent: bool = False
    """Makes it the part of a curve along those values that is not straight."""
    spline: Spline | None = field(default=None, compare=False)
    centre: float = field(default=0.0, compare=False)
    """What products subtract from its values."""

    @property
    def name(self) -> str:
        name = f"{self.function}({self.column})" if self.function else self.column
        name += f"^{self.power:g}" * (self.power != 1)
        return f"curve({name})" if self.bent else name

    @property
    def plain(self) -> bool:
        return self == Factor(self.column)

    def along(self, cells: Floats) -> Floats:
        """NaN outside the domain."""
        cells = np.asarray(cells, np.float64)
        with np.errstate(all="ignore"):
            values = (_FUNCTIONS[self.function](cells) if self.function else cells) ** self.power
        return np.where(np.abs(values) <= LARGEST, values, np.nan)

    def checked(self, cells: Floats, first_row: int) -> Floats:
        values = self.along(cells)
        if (outside := np.isnan(values)).any():
            row = int(outside.argmax())
            raise DomainError(self.complaint(cells[row]), first_row + row)
        return values

    def complaint(self, cell: float) -> str:
        return f"{self.name} cannot be computed: column {self.column!r} is {cell:g}"


Term = tuple[Factor, ...]
