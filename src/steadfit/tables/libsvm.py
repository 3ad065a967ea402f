"""A table in LIBSVM's form: the target, then index:value for each cell that is not zero."""

import re
from array import array
from collections.abc import Sequence

import numpy as np

from steadfit.data.kinds import categories, label_of
from steadfit.tables.dialect import below_comments
from steadfit.tables.formats import too_large
from steadfit.tables.table import MAX_CELLS, Kinds, OpenTable, Table, quoted
from steadfit.terms.layout import MAX_COLUMNS

_ROW = re.compile(r"[ \t]*[-+.\deE]+([ \t]+(qid|\d+):[-+.\deE]+)*[ \t]*(#.*)?")


def is_libsvm(text: str) -> bool:
    start = below_comments(text[:1_000_000])
    lines = [
        line for line in text[start : start + 100_000].split("\n", 20)[:20] if line.partition("#")[0].strip()
    ]
    whole = [line[:2000].rpartition(" ")[0] if len(line) > 2000 else line for line in lines[:-1] or lines]
    rows = [line.partition("#")[0] for line in whole if _ROW.fullmatch(line)]
    return any(":" in row for row in rows) and 2 * len(rows) > len(whole)


def every_libsvm_name() -> list[str]:
    """A column that the file never mentions holds zeros, so a model may ask for any."""
    return ["y", *(f"x{index}" for index in range(MAX_COLUMNS + 1))]


class LibsvmTable(OpenTable):
    def __init__(self, text: str) -> None:
        lines, counts, indices = array("q"), array("q"), array("q")
        target, values = array("d"), array("d")
        for line, content in enumerate(text.split("\n"), 1):
            if not (cells := content.partition("#")[0].split()):
                continue
            pairs = [cell.split(":") for cell in cells[1:] if not cell.startswith("qid:")]
            try:
                target.append(float(cells[0]))
                row = {int(index): float(value) for index, value in pairs}
                if len(row) < len(pairs) or min(row, default=0) < 0:
                    raise ValueError
            except ValueError:
                raise ValueError(
                    f"Line {line} is not a number followed by distinct index:value pairs: {quoted(content)}."
                ) from None
            if max(row, default=0) > MAX_COLUMNS:
                raise ValueError(f"Line {line} names column {max(row):,}; the limit is {MAX_COLUMNS:,}.")
            lines.append(line)
            counts.append(len(row))
            indices.extend(row)
            values.extend(row.values())
        self._lines, self._target = np.array(lines, np.intp), np.array(target)
        self._rows = np.repeat(np.arange(len(lines)), counts)
        self._indices, self._values = np.array(indices), np.array(values)
        span = range(self._indices.min(initial=1), self._indices.max(initial=0) + 1)
        self.names = ["y", *(f"x{index}" for index in span)]

    def read(self, names: Sequence[str], kinds: Kinds) -> Table:
        if len(self._lines) * len(names) > MAX_CELLS:
            raise ValueError(
                f"With its zeros the table has over {MAX_CELLS:,} cells, which is the limit. "
                "In Python, RobustRegressor takes it as a sparse matrix."
            )
        at_of_index = {int(name[1:]): at for at, name in enumerate(names) if name != "y"}
        self._refuse_shift(list(at_of_index))
        place = np.full(MAX_COLUMNS + 1, -1)
        place[list(at_of_index)] = list(at_of_index.values())
        wanted = place[self._indices] >= 0
        cells = np.zeros((len(names), len(self._lines)))
        cells[place[self._indices[wanted]], self._rows[wanted]] = self._values[wanted]
        if "y" in names:
            cells[names.index("y")] = self._target
        cells[too_large(cells)] = np.nan
        columns = {
            name: categories(map(label_of, column.tolist())) if kinds.get(name) == "category" else column
            for name, column in zip(names, cells, strict=True)
        }
        return Table(columns, self._lines)

    def _refuse_shift(self, wanted: list[int]) -> None:
        """LIBSVM numbers columns from 1, and scikit-learn from 0. A model may ask for the other kind."""
        if not wanted or not len(self._indices):
            return
        low, high = self._indices.min(), self._indices.max()
        if (low == 0 < min(wanted) and high < max(wanted)) or (min(wanted) == 0 < low and high > max(wanted)):
            raise ValueError(
                f"The file numbers its columns from {min(low, 1)}, but the model's are x{min(wanted)} to "
                f"x{max(wanted)}. Write it again as the fitted file was: in scikit-learn, with "
                f"dump_svmlight_file(..., zero_based={low > 0})."
            )
