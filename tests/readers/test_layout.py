"""Headers, titles and totals: no row is lost or invented without a word."""

import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.synthetic import make
from verl_puer.config.core import TablesConfig
from verl_puer.readers.load import load_inputs, read_table

HEADER = ["nr", "wer", "seit", "betrag"]
PEOPLE = ["Ada Berg", "Bo Berg", "Cy Dahl", "Ada Dahl", "Eli Falk", "Bo Falk", "Gus Holm", "Ida Holm"]
RECORDS = [[f"K{10 + at}", name, f"200{at}-01-15", f"{10 + at}.50"] for at, name in enumerate(PEOPLE)]
NUMBERED = ["column 1", "column 2", "column 3", "column 4"]


@pytest.fixture(params=["csv", "xlsx"])
def read(request, tmp_path):
    def saved(rows, **options):
        frame, path = pd.DataFrame(dict(enumerate(row)) for row in rows), tmp_path / f"table.{request.param}"
        (frame.to_csv if request.param == "csv" else frame.to_excel)(path, index=False, header=False)
        return read_table(path, "table", **options)

    return saved


@pytest.mark.parametrize(
    ("above", "header", "note"),
    [
        ([HEADER], HEADER, None),
        ([["", *HEADER[1:]]], ["", *HEADER[1:]], None),
        ([["0", "1", "2", "3"]], ["0", "1", "2", "3"], "for the header"),
        ([["id", "name", "2023", "2024"]], ["id", "name", "2023", "2024"], None),
        ([], NUMBERED, "has no header"),
        ([["Kunden"]], NUMBERED, "skipped .* 1 .'Kunden'. as a title"),
        ([["Kunden"], HEADER], HEADER, "as a title"),
        ([["Stand:", "2024-05-01"], ["Von:", "Ulla"], HEADER], HEADER, "1 to .* 3 .*for the header"),
        ([["Kunde", "", "Konto", ""], HEADER], HEADER, "for the header"),
        ([["nr", "Kunde", "Konto", ""], ["", *HEADER[1:]]], HEADER, "for the header"),
        ([HEADER, ["Text", "Name", "Datum", "Euro"]], HEADER, "for the header"),
        ([["Nr", "2019", "2020", "2021"]], ["Nr", "2019", "2020", "2021"], None),
        ([["", *HEADER[1:]], ["nr", "", "", ""]], HEADER, "for the header"),
        ([HEADER, ["", "", "", "(EUR)"]], HEADER, "for the header"),
    ],
)
def test_the_header_is_found_above_all_the_records(read, caplog, above, header, note):
    sheet = read([*above, *RECORDS])
    assert sheet.rows == [header, *RECORDS] and sheet.numbers[1] == len(above) + 1
    assert re.search(note, caplog.text) if note else not caplog.text


@pytest.mark.parametrize(
    "first",
    [
        ["K09", "Zed", "unknown", "9.50"],
        ["K09", "Zed", "unknown", "none"],
        ["K09", "", "", ""],
        ["new", "Ada Holm", "", ""],
    ],
)
def test_an_odd_first_record_is_no_part_of_the_header(read, first):
    assert read([HEADER, first, *RECORDS]).rows == [HEADER, first, *RECORDS]


@pytest.mark.parametrize("columns", [[0, 1], [1], [1, 2], [2, 3]])
def test_a_narrow_table_with_no_header_keeps_its_first_record(read, columns):
    records = [[row[at] for at in columns] for row in RECORDS]
    assert read(records).rows[1:] == records


def test_a_first_row_that_may_be_either_is_named_and_can_be_set(read, caplog):
    words = [["fig", "red"], ["oak", "tan"], ["elm", "blue"], ["ash", "grey"], ["yew", "pink"]]
    assert read(words).rows == words and "('fig, red') for the header, although" in caplog.text
    assert read(words, header=0).rows[1:] == words and read(words, header=2).rows == words[1:]


@pytest.mark.parametrize(
    "below",
    [
        [["Total", "", "", "112"]],
        [["", "Grand total", "", "99.00"]],
        [["", "", "", "112.00"]],
        [["Yhteensä", "", "", "112"]],
        [["合计", "8", "", "112"], ["Printed on 3 May"]],
        [HEADER],
        [["END"]],
        [["Total", "8 customers", "", "112"]],
    ],
)
def test_totals_and_footers_are_skipped_with_a_word(read, caplog, below):
    assert read([HEADER, *RECORDS, *below]).rows == [HEADER, *RECORDS]
    assert "skipped" in caplog.text and " 10 (" in caplog.text


def test_subtotals_are_skipped_in_a_data_frame_too():
    frame = pd.DataFrame([*RECORDS[:4], ["Subtotal", None, None, 48], *RECORDS[4:]], columns=HEADER)
    assert read_table(frame, "table").rows == [HEADER, *RECORDS]


@pytest.mark.parametrize("last", [["K18", "Total", "", "112"], ["K18", "", "", ""], ["extra", "Total Oil", "", "5"]])
def test_a_record_that_resembles_totals_stays(read, last):
    assert read([HEADER, *RECORDS, last]).rows[-1] == last


@pytest.mark.parametrize(
    "odd",
    [["Total Recall", "", "1990"], ["Sum Ting", "", "77"], ["Tom Price", "Cape Town", ""], ["Zed", "Rome", "TBD"]],
)
@pytest.mark.parametrize("place", [0, 3, 8])
def test_an_odd_record_stays_anywhere_in_a_table_without_ids(read, odd, place):
    records = [[name, f"Town {name[-4:]}", str(1950 + at)] for at, name in enumerate(PEOPLE)]
    rows = [["name", "city", "year"], *records[:place], odd, *records[place:]]
    assert read(rows).rows == rows


@pytest.mark.parametrize("remark", ["(8 rows)", "Source: the register"])
def test_a_closing_remark_is_skipped_and_words_that_all_values_share_can_name_a_column(read, remark):
    rows = [["School District", "County"], *([f"{name} School District", name[-4:]] for name in PEOPLE)]
    assert read([*rows, [remark]]).rows == rows


def test_row_numbers_count_a_skipped_subtotal():
    task = make("companies", 60)
    left = task.left.drop(columns="ref").assign(staff="")
    left = pd.concat([left[:30], pd.DataFrame([["Subtotal", "", "360"]], columns=left.columns), left[30:]])
    left["staff"] = [*map(str, range(100, 100 + len(left)))]
    numbers = {id_: str(1 + at + (at >= 30)) for at, id_ in enumerate(task.left["ref"])}
    table = load_inputs(left, task.right, task.known.replace({"left": numbers})).task.link.left
    names = [table.record(table.row_of(number))["legal_name"] for number in numbers.values()]
    assert names == list(task.left["legal_name"])


def test_a_company_called_total_stays_in_a_table_without_ids(read):
    rows = [["company", "staff"], ["Acme", "12"], ["Bolt", "70"], ["Cork", "31"], ["Dune", "8"], ["Total", "95"]]
    assert read(rows).rows == rows


CELLS = st.sampled_from(["", "Total", "id", "name", "K10", "K11", "7", "14", "Ada Berg", "2001-01-15"])


@given(st.lists(st.lists(CELLS, min_size=3, max_size=3).filter(any), min_size=2, max_size=9))
def test_the_rows_are_all_there_or_a_note_says_why(tmp_path_factory, rows):
    file = tmp_path_factory.getbasetemp() / "layout.csv"
    file.write_text("\n".join(map(",".join, [*rows, ["K20", "Bo Dahl", "3"], ["K21", "Cy Falk", "4"]])))
    sheet = read_table(file, "table")
    assert all(rows[line - 1] == row for line, row in zip(sheet.numbers[1:-2], sheet.rows[1:], strict=False))
    assert len(sheet.rows) == len(rows) + 2 or sheet.notes


def test_a_table_that_pandas_saved_with_its_index_keeps_every_row(tmp_path):
    task = make("companies", 60)
    task.left.set_index("ref").rename_axis(None)[["legal_name"]].to_csv(tmp_path / "left.csv")
    inputs = load_inputs(tmp_path / "left.csv", task.right, task.known, TablesConfig())
    assert sorted(inputs.task.link.left.ids) == sorted(task.left["ref"])
    assert list(inputs.task.link.left.columns) == ["legal_name"]
