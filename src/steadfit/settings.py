"""What losses, penalties and links share: named parameters that can be checked, compared and searched."""

import math
import re
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Self, TypeVar


class DomainError(ValueError):
    """Its arguments are what is wrong, and the row, so that a caller can name the row's line instead."""

    def __str__(self) -> str:
        return f"{self.args[0]} in row {self.args[1]} (counting from 0)."


@dataclass
class Setting:
    """As in scikit-learn, parameters are stored as given and checked when a fit begins."""

    @property
    def name(self) -> str:
        return snake_case(type(self).__name__)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            if name not in self.get_params():
                raise ValueError(f"{type(self).__name__} has no parameter {name!r}.")
            setattr(self, name, value)
        return self

    def check(self) -> None:
        """Raise a ValueError that names any invalid parameter."""


Kind = TypeVar("Kind", bound=Setting)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def resolve(argument: str, given: object, base: type[Kind], known: tuple[type[Kind], ...]) -> Kind:
    """A checked copy of a setting that was given by name or as an object."""
    by_name = {snake_case(kind.__name__): kind for kind in known}
    if isinstance(given, str) and given in by_name:
        return by_name[given]()
    if not isinstance(given, base):
        raise ValueError(
            f"{argument} must be a {base.__name__} or one of {', '.join(by_name)}; got {given!r}."
        )
    given.check()
    return replace(given)


def check_number(
    argument: str,
    given: Any,
    low: float = 0.0,
    high: float = math.inf,
    *,
    closed: bool = False,
    words: tuple[str, ...] = (),
) -> None:
    """Accept a finite number between `low` and `high` (the ends too if `closed`), or one of `words`."""
    if isinstance(given, str) and given in words:
        return
    number = float(given) if isinstance(given, Real) and not isinstance(given, bool) else math.nan
    if math.isfinite(number) and (low <= number <= high if closed else low < number < high):
        return
    if high == math.inf:
        wanted = f"of at least {low:g}" if closed else f"above {low:g}"
    else:
        wanted = f"from {low:g} to {high:g}" if closed else f"strictly between {low:g} and {high:g}"
    alternatives = "".join(f" or {word!r}" for word in words)
    raise ValueError(f"{argument} must be a finite number {wanted}{alternatives}; got {given!r}.")
