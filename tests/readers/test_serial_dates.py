"""A spreadsheet's serial days meet dates."""

import pandas as pd
import pytest

from tests.synthetic import duplicates, make
from verl_puer.readers.load import load_inputs, read_table
from verl_puer.readers.new_rows import NewRows

TASK = make("people", 120)


def serial(dates):
    """Excel's day 36526 is the first of January 2000."""
    days = (pd.to_datetime(dates, format="%Y-%m-%d", errors="coerce") - pd.Timestamp("2000-01-01")).dt.days + 36526
    return days.astype("Int64").astype(str).where(days.notna() & (dates.str.len() == 10), dates)


@pytest.mark.parametrize("suffix", ["", ".0", ".75"])
def test_a_column_of_serial_days_is_read_as_the_dates(caplog, suffix):
    left = TASK.left.assign(dob=serial(TASK.left["dob"]) + suffix, zip=[str(20_000 + at**2) for at in TASK.left.index])
    inputs = load_inputs(left, TASK.right, TASK.known)
    clean = load_inputs(left.assign(dob=TASK.left["dob"]), TASK.right, TASK.known)
    assert inputs.task.link.left.columns == clean.task.link.left.columns
    assert inputs.task.given.tuples() == clean.task.given.tuples()
    assert inputs.as_read["left"].cells.sort_index()["dob"].tolist() == left["dob"].tolist()
    assert caplog.text.count("serial dates") == 1 and "'dob'" in caplog.text


def test_one_column_may_mix_dates_and_serial_days_but_a_year_is_no_day():
    task = duplicates(60)
    clean = task.left.assign(dob=["1987", *task.left["dob"][1:]])
    mixed = clean.assign(dob=clean["dob"].where(clean.index % 2 == 0, serial(clean["dob"])))
    assert (mixed["dob"] != clean["dob"]).sum() > 30
    read, expected = (load_inputs(table, None, task.known).task.link.left for table in (mixed, clean))
    assert read.columns == expected.columns and "1987" in read.columns["dob"]


def test_one_stray_date_does_not_turn_postcodes_into_dates():
    codes = ["1980-01-02", *(str(20_000 + at**2) for at in TASK.left.index[1:])]
    assert sorted(
        load_inputs(TASK.left.assign(zip=codes), TASK.right, TASK.known).task.link.left.columns["zip"]
    ) == sorted(codes)


@pytest.mark.parametrize("stored_as_days", [False, True])
def test_new_rows_may_have_their_dates_in_the_other_form(stored_as_days):
    tables = [TASK.left, TASK.left.assign(dob=serial(TASK.left["dob"]))]
    inputs = load_inputs(tables[stored_as_days], TASK.right.drop(columns="Born"), TASK.known)
    stored, own = inputs.task.store.left, inputs.sides[0]
    arrivals = NewRows.read(read_table(tables[not stored_as_days], "rows"), stored, own, same_id_needed=False)
    assert len(arrivals.new) == 0
