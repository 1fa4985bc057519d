"""Workbooks, Parquet, JSON Lines and data frames."""

import gzip
import json
import zipfile
from datetime import date, datetime

import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from verl_puer.errors import InputError
from verl_puer.readers import sheet as limits
from verl_puer.readers.load import read_table
from verl_puer.readers.sources import read_sheet

COLUMNS = {
    "id": ["007", "1e5"],
    "name": ["Zoë 茶", None],
    "count": [None, 12],
    "price": [12.99, 3.0],
    "day": [date(2024, 3, 25), None],
}
ROWS = [list(COLUMNS), ["007", "Zoë 茶", "", "12.99", "2024-03-25"], ["1e5", "", "12", "3", ""]]
RECORDS = [dict(zip(COLUMNS, values, strict=True)) for values in zip(*COLUMNS.values(), strict=True)]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def repeated(path):
    """A small workbook whose one long string is in 20,000 cells."""
    with xlsxwriter.Workbook(path) as book:
        sheet, text = book.add_worksheet(), "a" * 30_000
        for cell in range(20_000):
            sheet.write_string(*divmod(cell, 100), text)
    return path


def written(path, write):
    write(path)
    return path


def old_workbook(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Stock")
    for number, row in enumerate([ROWS[0], *(list(record.values()) for record in RECORDS)]):
        for at, cell in enumerate(row):
            sheet.write(number, at, cell, xlwt.easyxf(num_format_str="D/M/YY" if isinstance(cell, date) else "General"))
    book.save(path)


def packed(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def holding(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


CSV = "\n".join(map(",".join, ROWS))
TYPED = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
SOURCES = {
    "xls": lambda folder: written(folder / "t.xls", old_workbook),
    "ods": lambda folder: written(folder / "t.ods", lambda path: pd.DataFrame(COLUMNS).to_excel(path, index=False)),
    "json array": lambda folder: holding(folder / "t.json", json.dumps(TYPED, indent=2)),
    "json, wrapped": lambda folder: holding(folder / "t.json", json.dumps({"count": 2, "results": TYPED})),
    "json arrays": lambda folder: holding(folder / "t.json", json.dumps(ROWS)),
    "text called xls": lambda folder: holding(folder / "t.xls", CSV.replace(",", "\t")),
    "gz": lambda folder: holding(folder / "t.csv.gz", gzip.compress(CSV.encode())),
    "json.gz": lambda folder: holding(folder / "t.json.GZ", gzip.compress(json.dumps(TYPED).encode())),
    "zip from a Mac": lambda folder: packed(folder / "t.zip", {"a/": "", "a/t.csv": CSV, "__MACOSX/a/._t.csv": "\0"}),
    "one of a zip": lambda folder: f"{packed(folder / 't.zip', {'a.csv': 'x', 'b.json': json.dumps(TYPED)})}#b.json",
    "pandas": lambda folder: pd.DataFrame(COLUMNS),
    "pandas, indexed": lambda folder: pd.DataFrame(COLUMNS).astype({"price": "float32"}).set_index("id"),
    "polars": lambda folder: pl.DataFrame(COLUMNS).cast({"price": pl.Float32, "name": pl.Categorical}),
    "parquet": lambda folder: written(folder / "t.parquet", pd.DataFrame(COLUMNS).set_index("id").to_parquet),
    "polars parquet": lambda folder: written(folder / "t.PARQUET", pl.DataFrame(COLUMNS).write_parquet),
    "xlsx": lambda folder: written(folder / "t.xlsx", lambda path: pd.DataFrame(COLUMNS).to_excel(path, index=False)),
    "xlsx, with a title and notes": lambda folder: workbook(
        folder / "t.xlsx", Notes=[["Read me"]], Data=[["Stock"], [], ROWS[0], *(list(r.values()) for r in RECORDS)]
    ),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_text(tmp_path, kind):
    assert read_table(SOURCES[kind](tmp_path), "table").rows == ROWS


def test_json_lines_keep_numbers_as_written_and_flatten_objects(tmp_path):
    text = '{"id": 12345678901234567890, "a": {"b": [1, "x"]}}\r\n\r\n{"c": "\u2028.", "id": 1e5, "a": {"b": null}}'
    (tmp_path / "t.jsonl").write_bytes(text.encode("utf-8-sig"))
    sheet = read_sheet(tmp_path / "t.jsonl", "table")
    assert sheet.rows == [["id", "a.b", "c"], ["12345678901234567890", "1, x", ""], ["1e5", "", "\u2028."]]
    assert sheet.place(2) == "line 3"


def test_a_long_integer_beside_a_missing_one_keeps_every_digit(tmp_path):
    frame = pl.DataFrame({"id": [2**62 + 1, None], "a": ["x", "y"]})
    for source in (frame, written(tmp_path / "t.parquet", frame.write_parquet)):
        assert read_sheet(source, "table").rows[1][0] == str(2**62 + 1)


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in ["id", "at"], [123, datetime(2024, 3, 25, 9, 30)]:
        book.active.append(row)
    book.active["A2"].number_format = "00000"
    book.save(tmp_path / "t.xlsx")
    assert read_sheet(tmp_path / "t.xlsx", "table").rows[1] == ["00123", "2024-03-25 09:30:00"]


def test_of_several_tables_in_a_workbook_one_must_be_named(tmp_path):
    path = workbook(tmp_path / "t.xlsx", Old=ROWS[:2], New=ROWS)
    with pytest.raises(InputError, match=r"several sheets: Old, New.*t\.xlsx#Old"):
        read_sheet(path, "table")
    with pytest.raises(InputError, match="no sheet 'new'"):
        read_sheet(f"{path}#new", "table")
    assert read_sheet(f"{path}#New", "table").rows == ROWS


@pytest.mark.slow
def test_a_workbook_past_a_limit_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "a")
        archive.infolist()[0].file_size = limits.MAX_EXPANDED_BYTES + 1
    with pytest.raises(InputError, match="expands to over 500 MB"):
        read_sheet(tmp_path / "big.xlsx", "table")
    with pytest.raises(InputError, match="expands to over 500 MB"):
        read_sheet(repeated(tmp_path / "repeated.xlsx"), "table")
    with pytest.raises(InputError, match="Cell limit exceeded"):
        read_sheet(workbook(tmp_path / "corner.xlsx", Data=[[1], *[[]] * 10_000, {"XFD": 2}]), "table")
    with pytest.raises(InputError, match="more than 1,000 columns"):
        read_sheet(workbook(tmp_path / "far.xlsx", Data=[{"A": 1, "XFD": 2}]), "table")


def test_of_several_packed_files_one_must_be_named(tmp_path):
    with pytest.raises(InputError, match=r"holds: a.csv, b.csv. Name one of them: '.*t\.zip#a.csv'"):
        read_sheet(packed(tmp_path / "t.zip", {"a.csv": CSV, "b.csv": CSV}), "table")


def test_a_compressed_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXPANDED_BYTES", 20)
    for path in holding(tmp_path / "t.gz", gzip.compress(CSV.encode())), packed(tmp_path / "t.zip", {"t": CSV}):
        with pytest.raises(InputError, match="expands to over"):
            read_sheet(path, "table")


def test_a_table_away_from_the_corner_keeps_its_row_numbers_and_its_zeros(tmp_path):
    book = openpyxl.Workbook()
    book.active["C3"], book.active["D3"], book.active["C5"], book.active["D5"] = "id", "count", 7, 8
    book.active["C5"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    sheet = read_sheet(tmp_path / "t.xlsx", "table")
    assert sheet.rows == [["", "", "id", "count"], ["", "", "007", "8"]] and sheet.numbers == [3, 5]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xlsx", "id,name", "as a workbook"),
        ("t.parquet", "id,name", "as Parquet"),
        ("t.jsonl", '{"id": 1}\n[1]', "line 2: this is not an object"),
        ("t.jsonl", '{"id": 1', "line 1: .*one JSON object on each line"),
        ("t.jsonl", r'{"id": "\ud800"}', "line 1: half of a surrogate"),
        ("t.jsonl", "", "is empty"),
        ("t.json", '[{"id": 1},\n{"id" 2}]', "line 2: Expecting ':'"),
        ("t.json", '[{"id": 1}, 2]', "record 2: this is not an object"),
        ("t.json", '{"id": {"0": 1}, "name": {"0": "a"}}', "unclear where its records are"),
        ("t.json", "[" * 5000, "nested too deeply"),
        ("t.xls", "<html><table></table></html>", "as a workbook"),
        ("t.ods", "id,name", "as a workbook"),
        ("t.csv.gz", "id,name", "Not a gzipped file"),
        ("t.zip", "id,name", "not a zip file"),
    ],
)
def test_a_broken_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_sheet(tmp_path / name, "table")


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(JSON, max_size=3))
def test_any_json_lines_give_a_grid_of_text_or_our_own_error(tmp_path_factory, values):
    file = tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    file.write_text("\n".join(map(json.dumps, values)))
    try:
        rows = read_sheet(file, "table").rows
        assert len(set(map(len, rows))) == 1 and all(isinstance(cell, str) for row in rows for cell in row)
    except InputError as error:
        assert "fuzzed.jsonl" in str(error)
