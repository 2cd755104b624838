"""CSV files and workbooks as numbered rows of cells."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ferrule import MissingExtra, ToolError

TEXT_SUFFIXES = (".csv", ".tsv")
SUFFIXES = (*TEXT_SUFFIXES, ".xlsx", ".xlsm", ".xls", ".ods")
# On a tie the earlier wins: a comma is the likeliest to be part of a value.
_SEPARATORS = "\t;|,"
_composed = partial(unicodedata.normalize, "NFC")

Cell = str | float | bool | date | time | timedelta


class Row(NamedTuple):
    number: int
    cells: list[Cell]  # an empty one is ""

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass
class Grid:
    sheet: str | None
    rows: list[Row]
    separator: str | None = None

    def __post_init__(self) -> None:
        self.rows = [row for row in self.rows if row.filled]


@dataclass
class Reading:
    """The user's answers to what a file leaves open."""

    encoding: str = "utf-8"
    separator: str | None = None
    header_row: int | None = None
    date_order: str | None = None
    decimal: str | None = None
    text_columns: Sequence[str] = ()
    max_bytes: int = 50_000_000


def read_grids(path: Path, reading: Reading) -> list[Grid]:
    try:
        if (size := path.stat().st_size) > reading.max_bytes:
            raise ToolError(f"It has {size:,} bytes, and --max-bytes is {reading.max_bytes:,}.")
        return [_read_csv(path, reading)] if path.suffix.lower() in TEXT_SUFFIXES else _read_workbook(path)
    except OSError as error:
        raise ToolError(f"It can't be opened: {error}") from None


def _read_csv(path: Path, reading: Reading) -> Grid:
    try:
        text = path.read_text(reading.encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise ToolError(
            f"It isn't {reading.encoding} text. Save it as CSV UTF-8, or give --encoding (gb18030, cp1252, utf-16…)."
        ) from None
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    stated = re.match(r"sep=(.)\n", text)
    separator = reading.separator or (stated[1] if stated else max(_SEPARATORS, key=lambda mark: _fit(text, mark)))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    line = 1
    for cells in reader:
        rows.append(Row(line, list(map(_composed, map(str.strip, cells)))))
        line = reader.line_num + 1
    _check_quotes(text, separator)
    return Grid(None, rows[1:] if stated else rows, separator)


def _check_quotes(text: str, separator: str) -> None:
    """A quote that is never closed swallows the rows after it."""
    mark = re.escape(separator)
    for opening in re.finditer(rf'(?m)(?:^|{mark}) *"(?>[^"]+|"")*+("[ ]*(?={mark}|$))?', text):
        if opening[1] is None:
            line = text.count("\n", 0, opening.start()) + 1
            raise ToolError(f'Row {line} has a quote that isn\'t closed at the end of its value. Write "" for a quote.')


def _fit(text: str, separator: str) -> int:
    """How many of the first rows agree on a width above one."""
    rows = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
    widths = Counter(len(row) for row in islice(rows, 100) if row)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return widths[width] if width > 1 else 0


def _read_workbook(path: Path) -> list[Grid]:
    try:
        import python_calamine as calamine
    except ImportError:
        raise ToolError(str(MissingExtra("A workbook", "servers"))) from None

    def cell(value: Any) -> Cell:
        found: Cell = value.value if isinstance(value, calamine.CellError) else value
        return _composed(found.strip()) if isinstance(found, str) else found

    grids = []
    has_merges = path.suffix.lower() != ".ods"  # calamine can't read that format's
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            for name in (sheet.name for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet):
                sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
                values: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                rows = [Row(number, [cell(value) for value in row]) for number, row in enumerate(values, 1)]
                _fill_merged(rows, sheet.merged_cell_ranges if has_merges else [])
                grids.append(Grid(name, rows))
    except calamine.CalamineError as error:
        raise ToolError(f"It is damaged, locked with a password, or not a workbook: {error}") from None
    return grids


def _fill_merged(rows: list[Row], ranges: list[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """A label merged down several rows belongs to each. A number stays in one, so that it is summed once."""
    for (top, left), (bottom, _) in ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row.cells) and isinstance(label := rows[top].cells[left], (str, date)):
                row.cells[left] = label
