"""Values, alignment, copies, and the store that keeps features."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import rows, table
from tests.synthetic import make
from verl_puer.data.dataset import Link
from verl_puer.features.cache import Features
from verl_puer.features.copies import are_copies, later_copies
from verl_puer.features.store import FeatureStore, TableFeatures
from verl_puer.readers.load import load_inputs


def spelled(*cells):
    return TableFeatures(table(a=cells)).text("a").tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ("1299.5", "3"),
        ("$1,299.50", "$3.00"),
        ("1.299,50 €", "3,00 €"),
        ("1 299,5", "03"),
        ("1.2995E+03", "30e-1"),
        ("USD 1299.50", "3 eur"),
    ],
)
def test_numbers_are_compared_by_value(cells):
    assert spelled(*cells, "") == ["1299.5", "3", ""]


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-03-25", "2024-04-01"),
        ("25/3/2024", "1/4/2024"),
        ("03/25/2024", "04/01/2024"),
        ("25.03.2024", "01.04.2024"),
        ("3/25/24", "4/1/24"),
        ("25-Mar-24", "April 1st, 2024"),
        ("March 25, 2024", "1 Apr 2024"),
        ("2024-03-25 00:00:00", "2024/4/1"),
    ],
)
def test_dates_are_compared_by_value(cells):
    assert spelled(*cells, "") == ["2024-03-25", "2024-04-01", ""]


def test_the_order_of_day_and_month_is_never_guessed():
    assert spelled("01/02/2024", "03/04/2024") == ["01/02/2024", "03/04/2024"]


def test_columns_are_aligned_by_their_values():
    task = make("people", 200)
    inputs = load_inputs(task.left, task.right, task.known)
    assert [read.id_column for read in inputs.as_read.values()] == ["ref", "Key"]
    assert {("dob", "Born"), ("phone", "Tel"), ("street", "Address")} <= set(inputs.task.link.alignment)


@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=10, unique=True), min_size=1, max_size=4
    )
)
def test_a_pair_that_is_asked_about_again_is_not_computed_again(requests):
    store, computed = FeatureStore(Link(table("left", a="abcd"), table("right", a="abcd"))), []

    def compute(pairs):
        computed.extend(pairs.tuples())
        return Features.of({"both": np.array(10 * pairs.left + pairs.right)})

    for pairs in requests:
        assert store.for_pairs("key", rows(pairs), compute).values[:, 0].tolist() == [10 * a + b for a, b in pairs]
    assert len(computed) == len(set(computed))


def test_copies_hold_the_same_cells_field_by_field():
    first, last = ["James", "Thomas", "JAMES", "James", ""], ["Thomas", "James", "Thomas ", "", "James"]
    people, pairs = table(first=first, last=last), rows([(0, 1), (0, 2), (3, 4)])
    assert later_copies(TableFeatures(people)).tolist() == [False, False, True, False, False]
    assert are_copies(FeatureStore(Link(people, people)), pairs).tolist() == [False, True, False]
    link = Link(people, table("other", family=last, given=first), (("first", "given"), ("last", "family")))
    assert are_copies(FeatureStore(link), pairs).tolist() == [False, True, False]
