"""Levels of a category that differ only in how they were typed."""

from collections import Counter
from collections.abc import Sequence

from steadfit.data.kinds import categories, spelling_key
from steadfit.tables.table import Table, quoted


def unify_spellings(table: Table, name: str, known: Sequence[str] = ()) -> None:
    """Give OSLO and Oslo. the spelling of Oslo: a model's `known` level, or else the commonest."""
    column = table.columns[name]
    counts = Counter(column.tolist())
    counts.pop(None, None)
    usual: dict[str, str] = {}
    for label in [*known, *sorted(counts, key=lambda label: (-counts[label], label))]:
        usual.setdefault(spelling_key(label), label)
    exact = set(known)
    changes = {label: usual[spelling_key(label)] for label in counts if label not in exact}
    if changes := {old: new for old, new in changes.items() if old != new}:
        table.columns[name] = categories(changes.get(label, label) for label in column)
        old, new = next(iter(changes.items()))
        more = f", and likewise {len(changes) - 1:,} more spellings" if len(changes) > 1 else ""
        table.notes.append(f"In column {name!r}, {quoted(old)} was read as {quoted(new)}{more}.")
