"""A table with one JSON object on each line. It is written out as text, since JSON has no dates."""

import csv
import io
import json
from dataclasses import replace
from typing import Any

from steadfit.tables.delimited import DelimitedText
from steadfit.tables.formats import tidy
from steadfit.tables.layout import TextLayout, check_width, column_names
from steadfit.tables.options import ReadOptions


def is_json_lines(text: str) -> bool:
    lines = text[:100_000].replace(" ", "").split(maxsplit=10)[:10]
    return 2 * sum(line.startswith('{"') for line in lines) > len(lines)


def open_json_lines(text: str, options: ReadOptions, notes: tuple[str, ...]) -> DelimitedText:
    decoder, rows = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str), io.StringIO()
    writer, keys = csv.writer(rows, lineterminator="\n"), dict[str, Any]()
    for line, content in enumerate(text.split("\n"), 1):
        try:
            record = decoder.decode(content.strip() or "{}")
            keys.update(record.items())
        except (ValueError, AttributeError, RecursionError):
            raise ValueError(f"Line {line} is not one JSON object, as each of JSON lines must be.") from None
        check_width(len(keys))
        cells = map(record.get, keys if record else ())
        writer.writerow("" if cell is None else " ".join(str(cell).split()) for cell in cells)
    layout = TextLayout(",", column_names([*map(tidy, keys)], len(keys)))
    return DelimitedText(rows.getvalue(), replace(options, decimal=options.decimal or "point"), notes, layout)
