"""The files beside `matches.csv`, and an enforced cardinality."""

import openpyxl
import pandas as pd
import pytest

from tests.conftest import EXAMPLE, HOSTILE, match, pairs, read
from tests.synthetic import make
from verl_puer.data.pairs import Pairs
from verl_puer.errors import InputError
from verl_puer.report import workbook


def sheets(path):
    return {sheet.title: list(sheet.iter_rows()) for sheet in openpyxl.load_workbook(path)}


def test_every_row_is_matched_or_listed_as_it_was_read(example_run):
    for side, path in ("left", EXAMPLE.left), ("right", EXAMPLE.right):
        table = read(path)
        expected = table[~table.iloc[:, 0].isin(example_run.matches[f"{side}_id"])].reset_index(drop=True)
        assert len(expected) and read(example_run.folder / f"unmatched_{side}.csv").equals(expected)


def test_clusters_hold_every_row_once_and_the_known_pairs_together(example_run):
    clusters = read(example_run.folder / "clusters.csv").set_index(["table", "id"])["cluster_id"]
    assert clusters.index.is_unique and len(clusters) == len(read(EXAMPLE.left)) + len(read(EXAMPLE.right))
    assert all(clusters["left", a] == clusters["right", b] for a, b in pairs(read(EXAMPLE.known)))
    assert clusters.nunique() == example_run.summary["counts"]["clusters"] < len(clusters) - 200


def test_the_workbook_has_both_records_and_every_cell_is_text(hostile_run):
    book = sheets(hostile_run.folder / "matches.xlsx")
    cells = [cell for rows in book.values() for row in rows for cell in row if cell.value is not None]
    assert {(cell.data_type, cell.number_format) for cell in cells} == {("s", "@")}
    assert {*HOSTILE[:4], "Чайник 茶壶"} <= {cell.value for cell in cells}
    header, *rows = ([cell.value for cell in row] for row in book["Matches"])
    assert pairs(pd.DataFrame(rows, columns=header)[["left: id", "right: sku"]]) == pairs(hostile_run.matches)
    assert len(book["Unmatched left"]) == 1 + len(read(hostile_run.folder / "unmatched_left.csv"))


def test_an_unknown_id_is_an_error_and_no_other_row(example_run):
    with pytest.raises(InputError, match="'nobody' is not the id"):
        example_run.ids_of_pair("nobody", example_run.link.right.ids[0])


def test_a_sheet_that_is_cut_short_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_ROWS", 2)
    table, matches = pd.DataFrame({"id": list("abcde")}), pd.DataFrame({"probability": [1], "source": ["known"]})
    content = workbook.render_workbook(matches, Pairs.at([0], [1]), [table], [table])
    (tmp_path / "book.xlsx").write_bytes(content)
    assert sheets(tmp_path / "book.xlsx")["Unmatched"][-1][0].value.startswith("3 more rows")


@pytest.mark.parametrize(("cardinality", "unique"), [("one-to-one", [True, True]), ("one-to-many", [False, True])])
def test_a_cardinality_is_enforced_in_the_matches_and_on_new_rows(tmp_path, cardinality, unique):
    task = make("companies", 300)
    left = pd.concat([task.left, task.left.assign(ref=task.left["ref"] + "b")])
    right = pd.concat([task.right, task.right.assign(Key=task.right["Key"] + "b")])
    run = match(tmp_path, left, right, task.known, [f"cardinality={cardinality}", "cutoff=0.05", "workflow.rounds=1"])
    assert [run.matches[name].is_unique for name in ("left_id", "right_id")] == unique
    assert pairs(task.known) < pairs(run.matches)
    rivals = task.known.assign(left=task.known["left"] + "b")
    assert not run.score(rivals)["match"].any()
    new = run.predict(task.left.assign(ref=task.left["ref"] + "c", legal_name=task.left["legal_name"] + " x"))
    assert not set(new["right_id"]) & set(run.matches["right_id"])


def test_the_summary_says_that_rows_were_numbered(puer, tmp_path):
    left, known = read(EXAMPLE.left), read(EXAMPLE.known)
    known.iloc[:, 0] = (pd.Index(left.pop("id")).get_indexer(known.iloc[:, 0]) + 1).astype(str)
    left.assign(shop="ours").to_excel(tmp_path / "left.xlsx", index=False)
    known.to_json(tmp_path / "known.jsonl", orient="records", lines=True)
    files = tmp_path / "left.xlsx", EXAMPLE.right, "--known", tmp_path / "known.jsonl"
    printed = puer("match", *files, "--out", tmp_path / "run", "workflow.rounds=1").out
    assert "row numbers, counted from 1 (no id column) and sku" in printed and "left shop (constant)" in printed
    assert pairs(known) < pairs(read(tmp_path / "run/matches.csv"))
