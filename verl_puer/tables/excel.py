"""Reading XLSX workbooks."""

import io
import warnings
import zipfile
from typing import Any

from verl_puer.errors import InputError
from verl_puer.tables.grid import Sheet, check_size, filled, is_blank
from verl_puer.tables.typed import cell_text

MAX_EXPANDED_BYTES = 500_000_000
BLANK_BYTES = 10

Rows = dict[int, list[str]]


def read_workbook(data: bytes, name: str, wanted: str) -> Sheet:
    """Read the sheet named `wanted`, or else the one sheet that holds a table."""
    try:
        sheets = _read(data, name, wanted)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(
            f"Cannot read {name} as a workbook ({error}). Save it again as XLSX, with no password."
        ) from error
    tables = [title for title, rows in sheets.items() if sum(filled(row) > 1 for row in rows.values()) > 1]
    if len(tables) > 1:
        raise InputError(f"{name} has tables on several sheets: {', '.join(tables)}. Name one: '{name}#{tables[0]}'.")
    rows = sheets[tables[0]] if tables else max(sheets.values(), key=len, default={})
    width = max(map(len, rows.values()), default=0)
    return Sheet.below_title(name, [row + [""] * (width - len(row)) for row in rows.values()], list(rows), "row", "")


def _read(data: bytes, name: str, wanted: str) -> dict[str, Rows]:
    from openpyxl import load_workbook

    _check_expanded(name, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
    with warnings.catch_warnings():
        # It warns of styles and extensions that it would lose in saving.
        warnings.simplefilter("ignore")
        sheets = load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False).worksheets
        chosen = [sheet for sheet in sheets if (sheet.title == wanted if wanted else sheet.sheet_state == "visible")]
        if wanted and not chosen:
            raise InputError(f"{name} has no sheet {wanted!r}. It has: {', '.join(sheet.title for sheet in sheets)}.")
        return _rows(chosen, name)


def _rows(sheets: list[Any], name: str) -> dict[str, Rows]:
    found, size = {sheet.title: Rows() for sheet in sheets}, 0
    for sheet in sheets:
        # Some programs record the wrong size, which would cut rows off.
        sheet.reset_dimensions()
        width = 0
        for number, cells in enumerate(sheet.iter_rows(), 1):
            last = max((at for at, cell in enumerate(cells, 1) if cell.value is not None), default=0)
            row, width = [_shown(cell) for cell in cells[:last]], max(width, last)
            check_size(name, width, number)
            # The file stores a repeated string once, and a far cell stands for all the blanks before it.
            size += sum(map(len, row)) + BLANK_BYTES * max(len(cells), 10)
            _check_expanded(name, size)
            if not is_blank(row):
                found[sheet.title][number] = row
    return found


def _check_expanded(name: str, size: int) -> None:
    if size > MAX_EXPANDED_BYTES:
        raise InputError(f"{name} expands to over {MAX_EXPANDED_BYTES // 10**6} MB. Save the table as CSV or Parquet.")


def _shown(cell: Any) -> str:
    """A format such as 00000 is how a spreadsheet keeps the zeros of an id or a postcode."""
    text = cell_text(cell.value)
    padded = cell.data_type == "n" and text.isdigit() and set(cell.number_format) == {"0"}
    return text.zfill(len(cell.number_format)) if padded else text
