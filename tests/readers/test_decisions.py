"""What is decided about the columns of a table, and how to decide otherwise."""

import pandas as pd
import pytest

from tests.conftest import ids, pairs
from tests.synthetic import make
from verl_puer.config.load import load_config
from verl_puer.errors import ConfigError, InputError
from verl_puer.readers.ids import ROW_NUMBER
from verl_puer.readers.load import load_inputs

TASK = make("people", 200)


def load(left=TASK.left, right=TASK.right, known=TASK.known, *settings):
    return load_inputs(left, right, known, load_config("compact", settings).tables)


def numbered(first):
    """The known pairs as row numbers."""
    tables = TASK.left["ref"], TASK.right["Key"]
    return pd.DataFrame(
        {at: pd.Index(ids).get_indexer(TASK.known.iloc[:, at]) + first for at, ids in enumerate(tables)}
    )


@pytest.mark.parametrize("first", [0, 1, 2])
def test_with_no_id_column_rows_are_numbered_as_the_known_pairs_number_them(first):
    left = TASK.left.drop(columns="ref").assign(age=[20 + row % 60 for row in range(len(TASK.left))])
    inputs = load(left, TASK.right.drop(columns="Key"), numbered(first))
    assert [read.id_column for read in inputs.as_read.values()] == [ROW_NUMBER, ROW_NUMBER]
    assert inputs.task.link.left.record(inputs.task.link.left.row_of(str(first)))["dob"] == TASK.left["dob"][0]
    assert ids(inputs.task.link, inputs.task.given) == pairs(numbered(first).astype(str))


def test_numbers_that_pair_unlike_rows_are_not_taken_for_row_numbers():
    with pytest.raises(InputError, match="as row numbers they pair unlike rows"):
        load(TASK.left.drop(columns="ref"), TASK.right, numbered(1).assign(**{"x": 0})[[1, 0]].clip(1, 140))


def test_columns_that_are_no_evidence_are_ignored_and_listed():
    left = TASK.left.assign(blank="", missing="N/A", source="crm", line=range(len(TASK.left)))
    ignored = load(left, TASK.right, TASK.known, "tables.ignore=Full name,town").as_read.values()
    assert [read.ignored for read in ignored] == [
        {"town": "tables.ignore", "blank": "empty", "missing": "empty", "source": "constant", "line": "row numbers"},
        {"Full name": "tables.ignore"},
    ]
    assert "source" in load(left, TASK.right, TASK.known, "tables.keep=source").task.link.left.columns


def test_two_phone_columns_are_both_compared_with_the_one():
    phones, odd = TASK.left["phone"], TASK.left.index % 2 == 1
    others = [f"444{row * 7919 % 10**7:07}" for row in TASK.left.index]
    left = TASK.left.drop(columns="phone").assign(home=phones.where(odd, others), work=phones.where(~odd, others))
    alignment = set(load(left).task.link.alignment)
    assert {("home", "Tel"), ("work", "Tel"), ("first", "Full name"), ("last", "Full name")} <= alignment


def test_the_alignment_can_be_set():
    inputs = load(
        TASK.left.rename(columns={"last": "a=b"}), TASK.right, TASK.known, "tables.align=[a=b=Full name, dob=Born]"
    )
    assert set(inputs.task.link.alignment) == {("a=b", "Full name"), ("dob", "Born")}


@pytest.mark.parametrize(
    ("setting", "message"),
    [("tables.align=dob=born", "cannot read 'dob=born'"), ("tables.ignore=no", "no column 'no'")],
)
def test_a_setting_that_names_no_column_lists_them(setting, message):
    with pytest.raises(ConfigError, match=f"{message}.*Born"):
        load(TASK.left, TASK.right, TASK.known, setting)
