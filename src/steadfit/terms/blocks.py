"""How the encoding describes its matrix to tuning."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Block:
    """Columns that share a penalty of their own."""

    kind: Literal["levels", "curve"]
    """One column for each level of a category or of a product of categories; or the wiggly columns of a
    spline, whose ridge penalty is its roughness, so that they must never be standardised."""
    span: slice
    """Among the matrix's columns, the intercept not counted."""
