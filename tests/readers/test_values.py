"""Values, terms, alignment and rivals."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.synthetic import make
from verl_puer.tables import Table, View
from verl_puer.features.copies import are_copies, first_copies
from verl_puer.readers.load import load_inputs
from verl_puer.data.rivals import NO_RIVAL, Cardinality, best_rival
from verl_puer.features.text import texts


def spelled(*cells):
    return texts(Table(list(cells), pd.DataFrame({"a": cells}, dtype=object)), ("a",))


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
    assert inputs.id_columns == ["ref", "Key"]
    assert {("dob", "Born"), ("phone", "Tel"), ("street", "Address")} <= set(inputs.alignment)


SCORES = st.dictionaries(st.tuples(st.integers(0, 3), st.integers(0, 3)), st.integers(-2, 2), max_size=10)


def frame(scores):
    rows = [(*pair, score) for pair, score in scores.items()]
    return pd.DataFrame(rows, columns=["left", "right", "score"], dtype=int).astype({"score": float})


@given(SCORES, SCORES)
def test_the_best_rival_is_the_best_other_pair_of_the_record(asked, field):
    expected = [
        max((score for other, score in field.items() if other[1] == pair[1] and other != pair), default=NO_RIVAL)
        for pair in asked
    ]
    assert best_rival(frame(asked), frame(field), "right").tolist() == expected


def test_known_pairs_that_often_rank_second_reveal_one_to_many():
    scores = frame({(0, 0): 2, (0, 1): 1, (1, 2): 2, (1, 3): 1, (1, 1): -2})
    assert Cardinality.estimate(scores, frame({(0, 1): 0, (1, 2): 0})).name == "one-to-many"


@given(st.lists(SCORES, min_size=1, max_size=4))
def test_each_pair_is_computed_once(requests):
    view, computed = View(None, None), []

    def compute(pairs):
        computed.extend(zip(pairs["left"], pairs["right"], strict=True))
        return np.array(10 * pairs["left"] + pairs["right"])

    for pairs in requests:
        assert view.remember_pairs("key", frame(pairs), compute).tolist() == [10 * a + b for a, b in pairs]
    assert len(computed) == len(set(computed))


@pytest.mark.parametrize(
    ("left", "right", "name"), [(0.7, 0.8, "one-to-one"), (0.7, 1.0, "one-to-many"), (0.6, 0.6, "many-to-many")]
)
def test_a_side_far_behind_the_other_is_not_unique(left, right, name):
    assert Cardinality(left, right).name == name


def test_copies_hold_the_same_cells_field_by_field():
    rows = [("James", "Thomas"), ("Thomas", "James"), ("JAMES", "Thomas "), ("James", ""), ("", "James")]
    table = Table(list("abcde"), pd.DataFrame(rows, columns=["first", "last"], dtype=object))
    pairs = pd.DataFrame({"left": [0, 0, 3], "right": [1, 2, 4]})
    assert first_copies(table).tolist() == [0, 1, 0, 3, 4]
    assert are_copies(View(table, table, single=True), pairs, None).tolist() == [False, True, False]
    other = Table(table.ids, table.fields.set_axis(["given", "family"], axis=1).iloc[:, ::-1])
    alignment = ("first", "given"), ("last", "family")
    assert are_copies(View(table, other), pairs, alignment).tolist() == [False, True, False]
