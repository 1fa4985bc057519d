"""The CSV files and the workbook, read back by other programs."""

import csv
import io

import openpyxl
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from verl_puer.data.csv_files import to_csv
from verl_puer.data.formulas import escape
from verl_puer.report.xlsx import Sheet, to_xlsx

PIECES = [*"a1 ,\"'\n\r\t=-+@<&\x01\u00a0\uff1d茶😀", "_x0041_", "_x0041", "</t>", "]]>"]
cells = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
grids = st.integers(1, 3).flatmap(
    lambda width: st.lists(st.lists(cells, min_size=width, max_size=width), min_size=1, max_size=4)
)


@given(grids)
def test_a_csv_file_reads_back_with_only_its_formulas_escaped(grid):
    content = to_csv(pd.DataFrame(grid[1:], columns=grid[0], dtype=object)).decode()
    assert list(csv.reader(io.StringIO(content, newline=""))) == [list(map(escape, row)) for row in grid]


def test_numbers_and_blanks_are_written_as_pandas_writes_them():
    rows = pd.DataFrame({"p": [1, 0.0001, None], "n": [-1, 2, 10**15], "id": pd.array([None, 2, 3], "Int64")})
    rows = rows.assign(flag=[True, False, True], text=["a", None, "b"], mixed=pd.Series([1, "x", -2], dtype=object))
    assert to_csv(rows).decode() == rows.to_csv(index=False, lineterminator="\n")


@settings(max_examples=40)
@given(grids)
def test_a_workbook_reads_back_cell_for_cell(grid):
    # A first column and a header keep the reader from trimming blank edges.
    rows = pd.DataFrame([["row", *row] for row in grid], dtype=object).rename(columns=str)
    book = CalamineWorkbook.from_filelike(io.BytesIO(to_xlsx([Sheet("A & B", rows)])))
    assert book.get_sheet_by_name("A & B").to_python() == [list(rows.columns), *rows.to_numpy().tolist()]


def test_a_wide_sheet_has_its_filter_its_frozen_header_and_its_lines():
    rows = pd.DataFrame("x", range(2), [f"c{at}" for at in range(28)])
    sheets = [Sheet("Empty", rows[:0]), Sheet("Wide", rows, "more", starts_a_group=[False, True])]
    sheet = openpyxl.load_workbook(io.BytesIO(to_xlsx(sheets, shown=1))).active
    assert (sheet.title, sheet.auto_filter.ref, sheet.freeze_panes) == ("Wide", "A1:AB3", "A2")
    assert (sheet["AB1"].value, sheet["AB1"].font.b, sheet["A4"].value) == ("c27", True, "more")
    assert [bool(sheet[cell].border.top and sheet[cell].border.top.style) for cell in ("B2", "B3")] == [False, True]
