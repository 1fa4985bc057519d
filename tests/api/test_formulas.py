"""Our CSV files hold no formula, and are read back unchanged."""

import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import pairs, read
from verl_puer.data.csv_files import to_csv
from verl_puer.data.formulas import escape
from verl_puer.readers.load import read_table
from verl_puer.readers.sources import read_sheet


@pytest.mark.parametrize(
    "cell", ["=1+1", "-2+3", "+Plus", "@SUM(A1)", "\t=1", " =A1", "-1+cmd|' /C calc'!A0", "\uff1d1"]
)
def test_a_formula_is_written_as_text(cell):
    assert escape(cell) == f"'{cell}"


@pytest.mark.parametrize(
    "cell", ["-5", "-1,5", "+1e-3", "-$4.50", "-7%", "-", "+44 20 7946 0000", "+1 (555) 010-4477 x12", "a=b", "'tis"]
)
def test_numbers_phone_numbers_and_words_are_untouched(cell):
    assert escape(cell) == cell


@given(st.lists(st.text("='+-@1a\r\n\t,", max_size=5), min_size=1, max_size=4))
def test_any_cells_are_read_back_unchanged(tmp_path_factory, cells):
    file = tmp_path_factory.getbasetemp() / "escaped.csv"
    rows = [[f"row {at}", cell] for at, cell in enumerate(cells)]
    file.write_bytes(to_csv(pd.DataFrame(rows, columns=["id", "=name"])))
    assert read_sheet(file, "table").unescaped().rows == [["id", "=name"], *rows]


def test_a_users_own_apostrophe_is_kept_beside_a_bare_formula(tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n=1,a\n'=1,b\n")
    assert read_table(tmp_path / "t.csv", "table").rows[1:] == [["=1", "a"], ["'=1", "b"]]


def test_no_file_holds_a_formula_and_each_is_read_back(puer, hostile_run, tmp_path):
    folder, matches = hostile_run.folder, hostile_run.folder / "matches.csv"
    hostile_run.inputs.as_read["left"].cells.to_parquet(left := tmp_path / "left.parquet")
    for out in "found.csv", "found.parquet":
        assert puer("predict", folder, "--left", left, "--out", tmp_path / out).status == 0
    assert puer("score", folder, "--pairs", matches, "--out", tmp_path / "scores.csv").status == 0
    for file in [*folder.glob("*.csv"), *tmp_path.glob("*.csv")]:
        with file.open(encoding="utf-8", newline="") as lines:
            starts = {cell[:2] for row in csv.reader(lines) for cell in row}
        assert not any(start.startswith("=") for start in starts)
        # There, each id follows its table's name.
        assert "'=" in starts or file.name == "golden_sources.csv"
    assert pd.read_parquet(tmp_path / "found.parquet").equals(hostile_run.matches)
    assert hostile_run.matches["left_id"].str.startswith("=").sum() > 100
    assert pairs(read(tmp_path / "scores.csv")) == pairs(read(matches))
    assert hostile_run.evaluate(gold=matches).f1 == hostile_run.evaluate(gold=read(matches).iloc[:, :2]).f1 == 1
    unmatched = read_table(folder / "unmatched_left.csv", "table").rows[1:]
    assert all(row in hostile_run.inputs.as_read["left"].cells.to_numpy().tolist() for row in unmatched)
