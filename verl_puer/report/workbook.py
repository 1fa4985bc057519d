"""The matches side by side, the entities and the unmatched rows, as a workbook in which every cell is text."""

import io
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from verl_puer.data.pairs import Pairs

# A spreadsheet is slow well before its own limit, and the CSV files hold every row.
MAX_ROWS = 100_000
# An entity of n rows has n² pairs, which say no more than its rows do.
ENTITIES, MAX_PAIRS_BESIDE_ENTITIES = "Entities", 10_000
EXCEL_CELL_CHARACTERS = 32_767


def render_workbook(
    matches: pd.DataFrame,
    pairs: Pairs,
    originals: list[pd.DataFrame],
    unmatched: list[pd.DataFrame],
    scratch: Path,
    by_entity: pd.DataFrame | None = None,
) -> bytes:
    """Return the XLSX file. `pairs` are the rows of `originals` that `matches` lists."""
    shown = matches.head(MAX_ROWS if by_entity is None else MAX_PAIRS_BESIDE_ENTITIES)
    records = [
        original.iloc[rows[: len(shown)]].add_prefix(f"{side}: ").reset_index(drop=True)
        for side, original, rows in (("left", originals[0], pairs.left), ("right", originals[-1], pairs.right))
    ]
    sheets = {"Matches": (pd.concat([shown[["probability", "source"]].astype(str), *records], axis=1), len(matches))}
    sheets |= {} if by_entity is None else {ENTITIES: (by_entity.head(MAX_ROWS), len(by_entity))}
    titles = ["Unmatched"] if len(unmatched) == 1 else ["Unmatched left", "Unmatched right"]
    sheets |= {title: (rows.head(MAX_ROWS), len(rows)) for title, rows in zip(titles, unmatched, strict=True)}
    file = io.BytesIO()
    with TemporaryDirectory(dir=scratch) as folder:
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder})
        # With a fixed date, the same result is the same file.
        book.set_properties({"created": datetime(2000, 1, 1)})
        for title, (rows, total) in sheets.items():
            _write(book, title, rows, total)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
    return file.getvalue()


def _write(book: Workbook, title: str, rows: pd.DataFrame, total: int) -> None:
    sheet, text = book.add_worksheet(title), book.add_format({"num_format": "@"})
    bold = book.add_format({"num_format": "@", "bold": True, "bottom": 1})
    first = book.add_format({"num_format": "@", "top": 1})
    lines = [list(rows.columns), *rows.to_numpy(object).tolist()]
    for at, column in enumerate(zip(*lines[:100], strict=True)):
        sheet.set_column(at, at, min(max(map(len, column)) + 3, 60), text)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(rows), len(rows.columns) - 1)
    if total > len(rows):
        lines.append([f"{total - len(rows):,} more rows are in the run's CSV files."])
    if title == ENTITIES:
        sheet.activate()
    for number, cells in enumerate(lines):
        starts_an_entity = title == ENTITIES and cells[0] != lines[number - 1][0]
        style = bold if number == 0 else first if starts_an_entity else text
        for at, cell in enumerate(cells):
            if cell:
                _write_text(sheet, number, at, cell[:EXCEL_CELL_CHARACTERS], style)


def _write_text(sheet: Any, row: int, column: int, cell: str, style: Any) -> None:
    # XlsxWriter takes such a string for its own markup, and would copy it into the file unescaped.
    if cell.startswith("<r>") and cell.endswith("</r>"):
        sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:], style)
    else:
        sheet.write_string(row, column, cell, style)
