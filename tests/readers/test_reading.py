"""Files as people save them, and files that must be refused."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import ids
from verl_puer.config.core import TablesConfig
from verl_puer.errors import InputError
from verl_puer.readers.load import load_inputs, read_table
from verl_puer.readers.sources import read_sheet

LEFT = 'id,name,price\n007,"Café ""Zoë"", Köln",12.5\n1e5,Tea house,3\nNA,Bakery,\n'
RIGHT = "sku,title\n12345678901234567890,Cafe Zoe Koln\n007,Teahouse\nx,Butcher\n"
KNOWN = "a,b\n007,12345678901234567890\n1e5,007\n"


@pytest.fixture
def load(tmp_path):
    def read(left=LEFT, right=RIGHT, known=KNOWN, **options):
        for name, content in {"left": left, "right": right, "known": known}.items():
            (tmp_path / f"{name}.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_inputs(*(tmp_path / f"{name}.csv" for name in ("left", "right", "known")), TablesConfig(**options))

    return read


def records(table):
    return {id_: table.record(row) for row, id_ in enumerate(table.ids)}


def labels(inputs):
    link, given = inputs.task.link, inputs.task.given
    return dict.fromkeys(ids(link, given), 0) | dict.fromkeys(ids(link, given.matches), 1)


def delimited(text, delimiter):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(csv.reader(io.StringIO(text)))
    return out.getvalue()


@pytest.mark.parametrize(
    "left",
    [
        LEFT,
        *(delimited(LEFT, delimiter) for delimiter in ";\t|"),
        *(LEFT.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        LEFT.replace("\n", "\r"),
        "Shops, as exported\n\n".replace(",", "") + LEFT,
        "Shops,,\n,,\n" + LEFT.replace("\n", "\n\n") + ",,\n",
        LEFT.replace("\n", ",\n"),
        LEFT.replace("Bakery,", "Bakery"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(load, left):
    assert records(load(left).task.link.left) == {
        "007": {"name": 'Café "Zoë", Köln', "price": "12.5"},
        "1e5": {"name": "Tea house", "price": "3"},
        "NA": {"name": "Bakery"},
    }


@pytest.mark.parametrize(
    "known", [KNOWN, KNOWN.partition("\n")[2], KNOWN.replace(",", " ; "), KNOWN + "1e5,007\n", KNOWN.encode("utf-16")]
)
def test_known_pairs_read_the_same_however_they_were_typed(load, known):
    inputs = load(known=known)
    assert labels(inputs) == {("007", "12345678901234567890"): 1, ("1e5", "007"): 1}
    assert [read.id_column for read in inputs.as_read.values()] == ["id", "sku"]


@pytest.mark.parametrize("known", ["a,b,note,label\n1e5,007,sure,1\nNA,x,,0\n", "Label,a,b\n1,1e5,007\n0,NA,x\n"])
def test_zeros_in_a_label_column_are_non_matches(load, known):
    assert labels(load(known=known)) == {("1e5", "007"): 1, ("NA", "x"): 0}


def test_a_frames_integers_stay_integers_beside_a_missing_value():
    assert read_sheet(pd.DataFrame({"id": [7, None], "a": ["x", "y"]}), "table").rows[1:] == [["7", "x"], ["", "y"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"left": ""}, "left.csv is empty"),
        ({"left": "id,name\n"}, "left.csv is empty"),
        ({"left": b"\0\1\2\0\0\0\xff"}, "not a text file"),
        ({"left": LEFT + "007,Again,1\n"}, "'007' is repeated, on line 2 and line 5"),
        ({"left": LEFT + ",Nameless,1\n"}, "line 5: the id is blank"),
        ({"left": LEFT + "9,Tea, coffee,1\n"}, "line 5: 4 cells, but the table has 3 columns"),
        ({"left": LEFT + '9,"Open quote,1\n'}, "line 5: .*quotation marks"),
        ({"left": "id,name\n007,\n1e5,\n"}, "nothing to compare"),
        ({"known": KNOWN + "404,x\n"}, "line 4: the id '404' is not in the left table"),
        ({"known": "a,b\n7,x\n1e5,007\n"}, "It has '007', so leading zeros were lost"),
        ({"left": "id," + "a," * 1000 + "b\n007,1,2\n"}, "more than 1,000 columns"),
        ({"left": "id" + ",a" * 999 + "\n1" * 100_001}, "more than 100,000,000 cells"),
        ({"left": LEFT + "9," + "a" * (10**7 + 1)}, "line 5: .*Shorten the cell"),
        ({"known": "a,b\nx,NA\n"}, "look swapped"),
        ({"known": "a,b\n"}, "holds no pairs"),
        ({"known": "a\n007\n"}, "has one column"),
        ({"known": "a,b,label\n1e5,007,0\n"}, "holds no match"),
        ({"known": "a,b,label\n1e5,007,1\n1e5,007,0\n"}, "line 2 and line 3 give one pair opposite labels"),
        ({"known": "a,b,label\n1e5,007,maybe\n"}, "line 2: the label 'maybe' is unclear"),
        ({"left_id": "key"}, "no column 'key'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(load, change, message):
    with pytest.raises(InputError, match=message):
        load(**change)


@pytest.mark.parametrize("delimiter", ";\t|")
def test_commas_in_every_cell_do_not_hide_the_delimiter(tmp_path, delimiter):
    rows = [["name", "address"], *([f"Lee, Ann {at}", f"{at} Mill Road, Bath, UK"] for at in range(30))]
    (tmp_path / "t.csv").write_text("\n".join(map(delimiter.join, rows)))
    assert read_sheet(tmp_path / "t.csv", "table").rows == rows


CELL = st.text(st.characters(exclude_categories=["Cs", "Cc"], include_characters='\n",;|'), max_size=8).map(str.strip)


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_any_quoted_cells_come_back_as_written(tmp_path_factory, cells, delimiter):
    rows = [["id", "a", "b"], *([str(number), *pair] for number, pair in enumerate(cells))]
    file = tmp_path_factory.getbasetemp() / "written.csv"
    with file.open("w", newline="", encoding="utf-8") as out:
        csv.writer(out, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(rows)
    assert read_sheet(file, "table").rows == rows


@given(st.binary(max_size=40) | st.text('ab,;"\n\r ', max_size=30).map(str.encode))
def test_any_bytes_give_a_grid_or_our_own_error(tmp_path_factory, content):
    file = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    file.write_bytes(content)
    try:
        assert len({len(row) for row in read_table(file, "table").rows}) == 1
    except InputError as error:
        assert "fuzzed.csv" in str(error)


@given(st.lists(st.sampled_from(["007", "1e5", "NA", "x", "1", "0", "²", ",", ",", ";", "\n", "\n", '"', "label"])))
def test_any_file_of_pairs_gives_labels_or_our_own_error(tmp_path_factory, pieces):
    file = tmp_path_factory.getbasetemp() / "pairs.csv"
    file.write_text("".join(pieces), encoding="utf-8")
    left, right = (pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False) for text in (LEFT, RIGHT))
    try:
        assert load_inputs(left, right, file).task.given.is_match.any()
    except InputError as error:
        assert "pairs.csv" in str(error) or "table" in str(error)
