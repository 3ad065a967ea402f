"""Finding a model's columns in a new file."""

from collections.abc import Sequence

from steadfit.data.kinds import suggestion
from steadfit.saving.model_file import Saved
from steadfit.training_set.roles import same_names


def match_columns(saved: Saved, names: Sequence[str], sought: str | None = None) -> dict[str, str]:
    """For each of the model's inputs, the file's name for it. Position decides only for want of names.

    An input that is `sought` need not be there: the file's name for the target is given in its place.
    """
    encoding = saved.model.encoding
    inputs = encoding.inputs if encoding else saved.model.names
    sought_as = {name: saved.target if name == sought else name for name in inputs}
    found = _matched(saved, list(sought_as.values()), names)
    return {name: found[wanted] for name, wanted in sought_as.items()}


def match_target(saved: Saved, names: Sequence[str]) -> str:
    if name := same_names([saved.target], names).get(saved.target):
        return name
    if _unnamed(names) and len(names) == len(saved.columns):
        return names[saved.columns.index(saved.target)]
    raise ValueError(f"The file has no column {saved.target!r}, the model's target. Name it with --target.")


def _matched(saved: Saved, inputs: list[str], names: Sequence[str]) -> dict[str, str]:
    encoding, matched = saved.model.encoding, same_names(inputs, names)
    absent = [wanted for wanted in inputs if wanted not in matched]
    if _unnamed(names) or (not matched and (not (encoding and encoding.columns) or _unnamed(saved.columns))):
        return _by_position(saved, inputs, names)
    if absent:
        others = [*map(repr, absent[1:6]), *(["…"] if absent[6:] else [])]
        more = f" (nor {', '.join(others)})" if others else ""
        used = set(matched.values())
        spare = [name for name in names if name not in used] or names
        hint = suggestion(absent[0], spare)
        raise ValueError(f"The file has no column {absent[0]!r}{more}, which the model needs. {hint}")
    return matched


def _by_position(saved: Saved, inputs: list[str], names: Sequence[str]) -> dict[str, str]:
    """The count of columns tells whether the target and the unused columns are there."""
    layouts = [saved.columns, [name for name in saved.columns if name != saved.target], inputs]
    for layout in layouts:
        if len(layout) == len(names) and set(inputs) <= set(layout):
            in_file = dict(zip(layout, names, strict=True))
            return {wanted: in_file[wanted] for wanted in inputs}
    counts = " or ".join(str(count) for count in sorted({len(layout) for layout in layouts} - {0}))
    raise ValueError(
        f"The columns have no names to match, so there must be {counts} of them, in the order of the fit; "
        f"the file has {len(names)}."
    )


def _unnamed(names: Sequence[str]) -> bool:
    return bool(names) and all(name == f"column{at}" for at, name in enumerate(names, 1))
