import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import rows, table
from verl_puer.data.dataset import Link
from verl_puer.features.contradictions import (
    ENDING,
    GENERATION,
    GIVEN_NAME,
    KINDS,
    SWAPPED,
    contradictions,
    telling_kinds,
)
from verl_puer.features.store import FeatureStore
from verl_puer.features.text import normalise


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (("Hannah", "Okafor"), ("Lucy", "Okafor"), [GIVEN_NAME]),
        (("Daniel", "Garwick"), ("Gary", "Garwick"), [GIVEN_NAME]),
        (("Hannah", "Okafor"), ("Hanah", "Okafor"), []),
        (("Hannah", "Okafor"), ("H.", "Okafor"), []),
        (("Hannah", "Okafor"), ("", "Okafor"), []),
        (("Hannah", "Okafor"), ("Okafor", "Hannah"), [SWAPPED]),
        (("Tom", "Reyes Jr."), ("Tom", "Reyes Senior"), [GENERATION]),
        (("Tom", "Reyes Jr."), ("Tom", "Reyes Junior"), []),
        (("Tom", "Reyes Jr."), ("Tom", "Reyes"), []),
    ],
)
def test_only_a_plain_difference_contradicts(left, right, expected):
    tables = [table(name, First_Name=[one[0]], last=[one[1]]) for name, one in (("a", left), ("b", right))]
    store = FeatureStore(Link(*tables, (("First_Name", "First_Name"), ("last", "last"))))
    assert [kind for kind, has_it in contradictions(store, rows([(0, 0)]), KINDS).items() if has_it[0]] == expected


@pytest.mark.parametrize(("through_a_third_row", "telling"), [(False, True), (True, False)])
def test_names_that_other_rows_join_are_no_contradiction(through_a_third_row, telling):
    people = table(first=["Hannah", "Lucy", ""] * 4, last=[name for name in "abcd" for _ in range(3)])
    store, starts = FeatureStore(Link(people, people, (("first", "first"),))), range(0, 12, 3)
    sure = [(at, at + 1) for at in starts] + [
        (at + one, at + 2) for at in starts for one in (0, 1)
    ] * through_a_third_row
    assert (GIVEN_NAME in telling_kinds(store, rows(sure), rows([]), rows([]))) == telling
    assert GIVEN_NAME not in telling_kinds(store, rows(sure), known=rows([(0, 1)]), denied=rows([]))
    assert GIVEN_NAME in telling_kinds(store, rows(sure), rows([]), denied=rows([(0, 1), (3, 4)]))


@pytest.mark.parametrize(("other_surnames", "telling"), [(0, True), (3, False)])
def test_given_names_are_no_contradiction_where_surnames_are_replaced_too(other_surnames, telling):
    left = table("a", first=["Hannah"] * 200, last=["Okafor"] * 200)
    right = table(
        "b",
        first=["Lucy"] * 15 + ["Hannah"] * 185,
        last=["Okafor"] * (200 - other_surnames) + ["Whitby"] * other_surnames,
    )
    store = FeatureStore(Link(left, right, (("first", "first"), ("last", "last"))))
    assert (GIVEN_NAME in telling_kinds(store, rows([(at, at) for at in range(200)]), rows([]), rows([]))) == telling


def test_long_texts_from_one_template_contradict_if_their_endings_differ():
    opening = "terms and conditions apply " * 80
    texts = table(text=[opening + ending * 90 for ending in ("red kettle ", "red kettle ", "blue sofa 2 ")] + ["sofa"])
    store = FeatureStore(Link(texts, texts, (("text", "text"),)))
    assert contradictions(store, rows([(0, 1), (0, 2), (0, 3)]), KINDS)[ENDING].tolist() == [False, True, False]


@given(st.integers(1, 999), st.sampled_from([("TB", "GB"), ("kg", "g"), ("L", "ml")]))
def test_a_quantity_is_the_same_in_either_unit(amount, units):
    assert normalise(f"box {amount} {units[0]}") == normalise(f"box {amount * 1000} {units[1]}")
    assert normalise(f"box {amount} {units[0]}") != normalise(f"box {amount} {units[1]}")
