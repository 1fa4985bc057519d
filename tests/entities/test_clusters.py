from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import conftest
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Labels, Origin
from verl_puer.data.rivals import Cardinality
from verl_puer.entities.clusters import cluster
from verl_puer.entities.matches import MAX_FULLY_LISTED, pairs_within_entities
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import Inputs, Task
from verl_puer.scoring.decision import Decision


def groups(links, labels=(), single=True, rows=6, neighbors=20):
    tables = [conftest.table(name, word=[f"row {row}" for row in range(rows)]) for name in ("a" if single else "ab")]
    is_match = np.array([label for *_, label in labels], bool)
    said = Labels.of(conftest.rows([pair for *pair, _ in labels]), is_match, Origin.KNOWN)
    inputs = Inputs(tables, {}, [Task(FeatureStore(Link(tables[0], tables[-1])), said)])
    if single and rows <= neighbors:
        links = dict.fromkeys(combinations(range(rows), 2), 0.001) | links
    decision = Decision(0.5, Cardinality(0, 0), enforced=False, neighbors=neighbors)
    numbers = cluster(inputs, [decision.matches(inputs.task, conftest.scores(links))], neighbors)
    return sorted(rows.tolist() for rows in pd.Series(numbers).groupby(numbers).indices.values() if len(rows) > 1)


@pytest.mark.parametrize(
    ("links", "labels", "expected"),
    [
        ({(0, 1): 0.99, (2, 3): 0.99, (1, 2): 0.95}, [], [[0, 1], [2, 3]]),
        ({(0, 1): 0.99, (1, 2): 0.6}, [], [[0, 1]]),
        ({(0, 1): 0.99, (1, 2): 0.95}, [], [[0, 1, 2]]),
        ({(0, 1): 0.99, (2, 3): 0.99, (1, 2): 0.6, (0, 2): 0.6, (0, 3): 0.6}, [], [[0, 1, 2, 3]]),
        ({(0, 1): 0.99, (1, 2): 0.95}, [(0, 2, 0)], [[0, 1]]),
        ({(0, 1): 0.01, (1, 2): 0.01}, [(0, 1, 1), (1, 2, 1)], [[0, 1, 2]]),
    ],
)
def test_one_table(links, labels, expected):
    assert groups(links, labels) == expected


@pytest.mark.parametrize("denied", [(4, 0), (0, 4)])
def test_a_non_match_leaves_its_rows_other_matches_alone(denied):
    assert groups({(0, 0): 0.9, (1, 1): 0.9, denied: 0.1}, [(*denied, 0)], single=False) == [[0, 6], [1, 7]]


def test_of_two_tables_one_row_may_have_many_but_one_link_joins_no_two_pairs():
    assert groups({(0, 0): 0.9, (0, 1): 0.6, (0, 2): 0.6}, single=False) == [[0, 6, 7, 8]]
    assert groups({(0, 0): 0.99, (1, 1): 0.99, (0, 1): 0.95}, single=False) == [[0, 6], [1, 7]]


def test_many_duplicates_form_one_cluster_although_each_is_compared_with_only_k():
    links = {(hub, row): 0.99 for hub in range(4) for row in range(hub + 1, 50)}
    assert groups(links, rows=50, neighbors=4) == [list(range(50))]


def test_copies_that_are_compared_with_their_first_alone_form_one_cluster():
    assert groups({(0, row): 0.99 for row in range(1, 50)}, rows=50) == [list(range(50))]


PAIR = st.tuples(st.integers(0, 5), st.integers(0, 5)).filter(lambda pair: pair[0] < pair[1])


@given(st.dictionaries(PAIR, st.floats(0.5, 1)), PAIR)
def test_a_cluster_is_linked_throughout_and_holds_no_known_non_match(links, denied):
    links.pop(denied, None)
    for group in groups(links, [(*denied, 0)]):
        assert not set(denied) <= set(group)
        # A negligible pair counts half, against the entity.
        inside = [probability for pair, probability in links.items() if set(pair) <= set(group)]
        assert sum(inside) >= 0.5 * (len(inside) + (len(group) * (len(group) - 1) / 2 - len(inside)) / 2) - 1e-9


@pytest.mark.parametrize(("size", "listed"), [(4, 6), (MAX_FULLY_LISTED, 4950), (MAX_FULLY_LISTED + 1, 100)])
def test_the_matches_are_an_entitys_pairs_or_enough_to_connect_a_large_one(size, listed):
    table = conftest.table(word=[f"row {row}" for row in range(size + 1)])
    scores = conftest.scores({(0, row): 0.99 for row in range(1, size)} | {(0, size): 0.1})
    matches = pairs_within_entities(
        Task(FeatureStore(Link(table, table)), Labels.empty()), scores, cutoff=0.5, neighbors=1
    )
    assert len(matches) == listed and set(np.r_[matches.ends].tolist()) == set(range(size))
