"""What `steadfit fit` was asked for and what comes of it, whether the table is read whole or streamed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from steadfit.model import linear
from steadfit.model.fitted import FittedModel
from steadfit.model.settings import Settings, silently
from steadfit.report.account import Account
from steadfit.settings import DomainError
from steadfit.tables import Headed, ReadOptions
from steadfit.terms.parser import Formula
from steadfit.training_set.roles import Roles, assign_roles, find_columns

Progress = Callable[[str], None]
RowTexts = Callable[[], Iterator[str]]
"""Gives the CSV for `--rows`, in parts."""


@dataclass(frozen=True)
class Job:
    file: str
    reading: ReadOptions
    parameters: dict[str, Any]
    """Of the estimator: RobustKernelRegressor if a kernel is among them, otherwise RobustRegressor."""
    target: str | None
    features: list[str]
    ignore: list[str]
    categorical: list[str]
    weights: str | None
    scheduler: str | None
    circumstances: dict[str, str]
    """The column for each of the arguments `exposure`, `groups` and `time` that was given."""
    increasing: list[str]
    decreasing: list[str]

    def roles(self, table: Headed) -> Roles:
        asked = self.target, self.features, self.ignore, self.weights, self.categorical
        try:
            formula = Formula.of(self.parameters["terms"]) if "terms" in self.parameters else None
            named = formula.named if formula else ()
            roles = assign_roles(
                table.names, table.default_target, *asked, table.index, self.circumstances, named
            )
            return roles.under("missing" not in self.parameters, formula)
        except ValueError as error:
            # A name may be absent because of the code page or the sheet that was taken.
            raise ValueError(" ".join([str(error), *table.notes])) from None

    def directed(self, names: Sequence[str]) -> "Job":
        """With `--increasing` and `--decreasing` among the parameters, as the table spells their columns."""
        up = find_columns(self.increasing, names, "--increasing")
        down = find_columns(self.decreasing, names, "--decreasing")
        if both := [name for name in up if name in down]:
            raise ValueError(f"{both[0]!r} cannot be in both --increasing and --decreasing.")
        signs = dict.fromkeys(up, 1) | dict.fromkeys(down, -1)
        return replace(self, parameters={**self.parameters, "monotonic_cst": signs}) if signs else self

    def check(self) -> None:
        """Raise for invalid parameters, before any file is read."""
        self.fitter(silently)

    def fitter(self, progress: Progress) -> Callable[[Any, Any, Any], FittedModel]:
        """A function of X, y and weights."""
        asked = {**self.parameters, "exposed": "exposure" in self.circumstances, "progress": progress}
        if "kernel" in asked:
            from steadfit.model import kernel

            return partial(kernel.fit, settings=kernel.KernelSettings.of(**asked))
        return partial(linear.fit, settings=Settings.of(**asked))

    def outcome(self, model: FittedModel, roles: Roles, account: Account, rows: RowTexts) -> "Outcome":
        model.parameters, model.exposure = self.parameters, roles.circumstances.get("exposure")
        model.target = roles.target
        return Outcome(model, account, rows)


class Outcome(NamedTuple):
    model: FittedModel
    account: Account
    rows: RowTexts


@contextmanager
def naming_lines(account: Account) -> Iterator[None]:
    try:
        yield
    except DomainError as error:
        raise ValueError(f"Line {account.locate(error.args[1])}: {error.args[0]}.") from None
