"""Workbooks of Excel and LibreOffice."""

import io
import re
import warnings
import zipfile
from dataclasses import replace

from python_calamine import CalamineError, CalamineSheet, SheetTypeEnum, SheetVisibleEnum, load_workbook

from verl_puer.errors import InputError
from verl_puer.readers.frames import cell_text
from verl_puer.readers.sheet import Sheet, check_expanded, check_size, filled, is_blank

_ZEROS_FORMAT = re.compile(rb'formatCode="00+"')


def read_workbook(data: bytes, name: str, wanted: str) -> Sheet:
    """Read the sheet named `wanted`, or else the one visible sheet that holds a table."""
    try:
        sheets = _read_sheets(data, name, wanted)
        tables = [title for title, sheet in sheets.items() if sum(filled(row) > 1 for row in sheet.rows[:100]) > 1]
        if len(tables) > 1:
            listed = ", ".join(tables)
            raise InputError(f"{name} has tables on several sheets: {listed}. Name one: '{name}#{tables[0]}'.")
        if not sheets:
            raise InputError(f"{name} has no visible sheet. Name a hidden one: '{name}#SHEET'.")
        title = tables[0] if tables else max(sheets, key=lambda title: len(sheets[title].rows))
        return _with_leading_zeros(sheets[title], data, title) if _pads_numbers(data) else sheets[title]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {name} as a workbook ({error}). Save it again as XLSX, with no password."
        ) from error


def _read_sheets(data: bytes, name: str, wanted: str) -> dict[str, Sheet]:
    if zipfile.is_zipfile(io.BytesIO(data)):
        check_expanded(name, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
    book = load_workbook(io.BytesIO(data))
    if wanted and wanted not in book.sheet_names:
        raise InputError(f"{name} has no sheet {wanted!r}. It has: {', '.join(book.sheet_names)}.")
    visible = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    titles = [wanted] if wanted else visible
    return {title: _as_text(book.get_sheet_by_name(title, load_merged_cells=False), name) for title in titles}


def _as_text(cells: CalamineSheet, name: str) -> Sheet:
    if cells.start is None:
        return Sheet(name, [], [], "row")
    check_size(name, cells.start[1] + cells.width, cells.height)
    rows, characters = {}, 0
    for number, values in enumerate(cells.iter_rows(), 1):
        # The iterator starts at the first row, but at the first column that holds anything.
        row = [""] * cells.start[1] + list(map(cell_text, values))
        # The file stores a repeated string once.
        characters += sum(map(len, row))
        check_expanded(name, characters)
        if not is_blank(row):
            rows[number] = row
    return Sheet(name, list(rows.values()), list(rows), "row")


def _pads_numbers(data: bytes) -> bool:
    """Tell whether an XLSX file has a format such as 00000, which is how it keeps the zeros of an id or a postcode."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return False
    styles = zipfile.Path(zipfile.ZipFile(io.BytesIO(data)), "xl/styles.xml")
    return styles.exists() and bool(_ZEROS_FORMAT.search(styles.read_bytes()))


def _with_leading_zeros(sheet: Sheet, data: bytes, title: str) -> Sheet:
    """calamine gives no formats, so they take a second, slower reading."""
    import openpyxl

    rows = dict(zip(sheet.numbers, sheet.rows, strict=True))
    # It warns of styles and extensions that it would lose in saving.
    with warnings.catch_warnings(action="ignore"):
        styled = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)[title]
        # Some programs record the wrong size, which would cut rows off.
        styled.reset_dimensions()
        for number, cells in enumerate(styled.iter_rows(max_row=max(rows, default=1)), 1):
            for at, (text, cell) in enumerate(zip(rows.get(number, []), cells, strict=False)):
                if text.isdigit() and cell.data_type == "n" and set(cell.number_format) == {"0"}:
                    rows[number][at] = text.zfill(len(cell.number_format))
    return replace(sheet, rows=list(rows.values()))
