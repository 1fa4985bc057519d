"""The core types: pairs, links and rivals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import rows, scores, table
from verl_puer.data.dataset import Dataset, Link
from verl_puer.data.pairs import Labels, Origin, Pairs, Scores
from verl_puer.data.rivals import NO_RIVAL, Cardinality, Rivals

A, B = table("a", word="abcd"), table("b", word="efgh")
PAIR = st.tuples(st.integers(0, 3), st.integers(0, 3))
SCORES = st.dictionaries(PAIR, st.integers(-2, 2), max_size=10)


def values(scored):
    return np.array(list(scored.values()), float)


@given(st.lists(PAIR), st.lists(PAIR))
def test_a_union_keeps_each_pair_as_its_first_part_has_it(first, second):
    both = Labels.union(Labels.of(rows(first), True, Origin.KNOWN), Labels.of(rows(second), False, Origin.WINDOW))
    assert both.tuples() == list(dict.fromkeys(first + second))
    assert both.is_match.tolist() == [pair in first for pair in both.tuples()]
    assert both.without(rows(first)).tuples() == list(dict.fromkeys(pair for pair in second if pair not in first))


def test_typed_pairs_survive_a_data_frame():
    for original in scores({(0, 1): 0.25, (2, 3): 0.5}), Scores.empty():
        assert Scores.from_frame(original.to_frame()).to_frame().equals(original.to_frame())


@given(st.lists(PAIR))
def test_within_one_table_a_pair_is_held_once_and_is_in_two_lists(listed):
    link = Link(A, A)
    distinct = link.distinct(rows(listed))
    assert sorted(distinct.tuples()) == sorted({(min(pair), max(pair)) for pair in listed if pair[0] != pair[1]})
    assert sorted(link.directed(distinct).tuples()) == sorted(
        {p for a, b in listed if a != b for p in ((a, b), (b, a))}
    )
    assert Link(A, B).distinct(rows(listed)).tuples() == list(dict.fromkeys(listed))


@given(st.lists(PAIR, min_size=1), st.sampled_from([Link(A, A), Link(A, B)]))
def test_gathered_rows_are_the_same_records(listed, link):
    small, moved = link.gather(rows(listed))
    assert [small.records(*pair) for pair in moved.tuples()] == [link.records(*pair) for pair in listed]
    assert small.within_one_table == link.within_one_table


def test_records_are_numbered_through_all_tables():
    dataset = Dataset([A, B], [Link(A, B), Link(B, B)])
    assert [dataset.records(link, Pairs.at([1], [2])).tuples() for link in dataset.links] == [[(1, 6)], [(5, 6)]]


@given(SCORES, SCORES)
def test_the_best_rival_is_the_best_other_pair_of_the_record(asked, field):
    expected = [
        max((score for other, score in field.items() if other[1] == pair[1] and other != pair), default=NO_RIVAL)
        for pair in asked
    ]
    assert Rivals(Link(A, B), rows(field), values(field)).of(rows(asked))[1].tolist() == expected


@given(SCORES)
def test_within_one_table_a_rival_holds_the_record_at_either_end(field):
    field = {pair: score for pair, score in field.items() if pair[0] < pair[1]}
    for side, found in enumerate(Rivals(Link(A, A), rows(field), values(field)).of(rows(field))):
        assert found.tolist() == [
            max((score for other, score in field.items() if pair[side] in other and other != pair), default=NO_RIVAL)
            for pair in field
        ]


def test_known_pairs_that_often_rank_second_reveal_one_to_many():
    field = {(0, 0): 2, (0, 1): 1, (1, 2): 2, (1, 3): 1, (1, 1): -2}
    assert Cardinality.estimate(Link(A, B), rows(field), values(field), rows([(0, 1), (1, 2)])).name == "one-to-many"


@pytest.mark.parametrize(
    ("left", "right", "name"), [(0.7, 0.8, "one-to-one"), (0.7, 1.0, "one-to-many"), (0.6, 0.6, "many-to-many")]
)
def test_a_side_far_behind_the_other_is_not_unique(left, right, name):
    assert Cardinality(left, right).name == name
