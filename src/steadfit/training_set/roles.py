"""Which column is the target, which hold weights, and which may predict."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from steadfit.arrays import Floats
from steadfit.data.kinds import suggestion
from steadfit.tables.cells import folded
from steadfit.tables.pieces import TableFiles
from steadfit.tables.table import Kinds, Table
from steadfit.terms.encoding import Encoding
from steadfit.terms.parser import Formula

OPTIONS = {
    "exposure": "--exposure",
    "groups": "--group",
    "second_groups": "--group",
    "time": "--time",
    "censored": "--censored",
}


@dataclass(frozen=True)
class Roles:
    target: str
    predictors: tuple[str, ...]
    weights: str | None = None
    categorical: tuple[str, ...] = ()
    chosen: bool = False
    """Whether the user named the predictors, in which case none is left out."""
    fill: bool = True
    """Whether a row with a missing predictor is used, or skipped."""
    formula: Formula | None = None
    circumstances: dict[str, str] = field(default_factory=dict)
    """The column for each of the arguments in `OPTIONS` that has one."""
    limits: tuple[float, float] = (-math.inf, math.inf)
    """A target at or beyond one of these is censored there."""
    narrowed: Callable[[Encoding], Encoding] | None = None
    """Leaves out the columns that the model does not take."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.predictors, *self.outcome, *self.circumstances.values()]))

    @property
    def outcome(self) -> list[str]:
        return [self.target, *([self.weights] if self.weights else [])]

    def needed(self, encoding: Encoding) -> list[str]:
        """The columns in which a gap costs the row."""
        return self.outcome if self.fill else [*encoding.inputs, *self.outcome]

    @property
    def in_terms(self) -> Collection[str]:
        return self.formula.named if self.formula else ()

    def is_named(self, predictor: str) -> bool:
        return self.chosen or predictor in self.in_terms

    def weights_in(self, table: Table) -> Floats | None:
        return table.columns[self.weights] if self.weights else None

    @property
    def kinds(self) -> Kinds:
        exposure, *groups = map(self.circumstances.get, ("exposure", "groups", "second_groups"))
        numbers: Kinds = dict.fromkeys(
            filter(None, [*self.outcome, exposure, self.circumstances.get("censored")]), "number"
        )
        labels = [*self.categorical, *(group for group in groups if group and group not in self.predictors)]
        return {**dict.fromkeys(labels, "category"), **numbers}


def assign_roles(
    table: TableFiles,
    target: str | None = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    weights: str | None = None,
    circumstances: Mapping[str, str] | None = None,
    fill: bool = True,
    formula: Formula | None = None,
) -> Roles:
    """Columns are given by name or by number from 1; lists may be separated by commas.

    The file's own index gets no role unless it is named. The columns of `circumstances` predict only if they
    are also among the features or in the formula. Columns that the formula does not use are not read.
    """
    names, index = table.names, table.index
    if len(names) < 2:
        raise ValueError(
            f"Only one column was found ({names[0][:60]!r}), but a fit needs a target and a predictor. "
            "If there are more, give --separator."
        )
    ignored = find_columns(ignore, names, "--ignore")
    weight = None if weights is None else find_column(weights, names, "--weights")
    beside = {key: find_column(name, names, OPTIONS[key]) for key, name in (circumstances or {}).items()}
    if target is None:
        taken = {*ignored, *index, weight, *beside.values()}
        untaken = (name for name in (table.default_target, *reversed(names)) if name not in taken)
        target = next(untaken, table.default_target)
    else:
        target = find_column(target, names, "--target")
    chosen = find_columns(features, names, "--features")
    labels = find_columns(categorical, names, "--categorical")
    lists = {"--features": chosen, "--ignore": ignored, "--categorical": labels}
    singles = {"--weights": [weight]} | {OPTIONS[key]: [name] for key, name in beside.items()}
    for option, named in (lists | singles).items():
        if target in named:
            raise ValueError(
                f"{target!r} is the target, so it cannot be in {option}. Choose another with --target."
            )
    in_terms = formula.named if formula else ()
    apart = {weight, *index, *(name for name in beside.values() if name not in in_terms)}
    unused = {target, *ignored, *([] if chosen else apart - set(labels))}
    predictors = tuple(name for name in chosen or names if name not in unused)
    if weight in predictors:
        raise ValueError(f"{weight!r} holds the weights, so it cannot be in --features.")
    if not predictors:
        hint = f" To use the index, give --features {index[0]!r}." if index else ""
        raise ValueError(f"No column is left to predict from.{hint}")
    if formula:
        used = {factor.column for term in formula.terms(predictors) for factor in term}
        predictors = tuple(name for name in predictors if name in used or name in in_terms)
    return Roles(target, predictors, weight, tuple(labels), bool(chosen), fill, formula, beside)


def same_names(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Each wanted name as the file spells it, if only case and spacing differ and there is no doubt."""
    alike = defaultdict(list)
    for name in names:
        alike[folded(name)].append(name)
    choices = {name: alike[folded(name)] for name in wanted}
    return {
        name: name if name in found else found[0]
        for name, found in choices.items()
        if name in found or len(found) == 1
    }


def same_name(wanted: str, names: Sequence[str]) -> str | None:
    return wanted if wanted in names else same_names([wanted], names).get(wanted)


def find_column(wanted: str, names: Sequence[str], option: str) -> str:
    is_position = wanted.strip().isdecimal()
    if (wanted in names or not is_position) and (name := same_name(wanted, names)):
        return name
    if not is_position:
        raise ValueError(f"{option}: there is no column named {wanted!r}. {suggestion(wanted, names)}")
    if not 1 <= (place := int(wanted)) <= len(names):
        raise ValueError(f"{option}: there is no column {place}; they are numbered from 1 to {len(names)}.")
    return names[place - 1]


def find_columns(lists: Sequence[str], names: Sequence[str], option: str) -> list[str]:
    wanted = [part for text in lists for part in ([text] if same_name(text, names) else text.split(","))]
    return list(dict.fromkeys(find_column(part, names, option) for part in wanted if part.strip()))
