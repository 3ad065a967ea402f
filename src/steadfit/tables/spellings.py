"""Levels of a category that differ only in how they were typed."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from steadfit.data.kinds import categories, is_number, label_of
from steadfit.tables.table import Table, quoted


def unify_spellings(table: Table, name: str, known: Sequence[str] = ()) -> None:
    """Give OSLO and Oslo. the spelling of Oslo: a model's `known` level, or else the commonest."""
    column = table.columns[name]
    counts = Counter(column.tolist())
    counts.pop(None, None)
    usual: dict[str, str] = {}
    for label in [*known, *sorted(counts, key=lambda label: (-counts[label], label))]:
        usual.setdefault(_key(label), label)
    exact = set(known)
    changes = {label: usual[_key(label)] for label in counts if label not in exact}
    if changes := {old: new for old, new in changes.items() if old != new}:
        table.columns[name] = categories(changes.get(label, label) for label in column)
        old, new = next(iter(changes.items()))
        more = f", and likewise {len(changes) - 1:,} more spellings" if len(changes) > 1 else ""
        table.notes.append(f"In column {name!r}, {quoted(old)} was read as {quoted(new)}{more}.")


def _key(label: str) -> str:
    if is_number(label):
        # 4 and 4.0 are one level; 01 and 1, or 1.1 and 1.10, may be two codes.
        return (label_of(float(label)) or label) if label.endswith(".0") else label
    folded = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
    # In a short code the case may be the point, as in the genotypes Aa and aa.
    return folded if len(folded) > 2 or folded == "no" else label
