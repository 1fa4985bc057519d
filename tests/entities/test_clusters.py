import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import conftest
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Labels, Origin
from verl_puer.entities.clusters import cluster
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import Inputs, Task


def groups(links, labels=(), single=True, rows=6, neighbors=20):
    tables = [conftest.table(name, word=[f"row {row}" for row in range(rows)]) for name in ("a" if single else "ab")]
    is_match = np.array([label for *_, label in labels], bool)
    said = Labels.of(conftest.rows([pair for *pair, _ in labels]), is_match, Origin.KNOWN)
    inputs = Inputs(tables, {}, [Task(FeatureStore(Link(tables[0], tables[-1])), said)])
    numbers = cluster(inputs, [conftest.scores(links)], neighbors)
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


def test_of_two_tables_one_row_may_have_many_but_one_link_joins_no_two_pairs():
    assert groups({(0, 0): 0.9, (0, 1): 0.6, (0, 2): 0.6}, single=False) == [[0, 6, 7, 8]]
    assert groups({(0, 0): 0.99, (1, 1): 0.99, (0, 1): 0.95}, single=False) == [[0, 6], [1, 7]]


def test_many_duplicates_form_one_cluster_although_each_is_compared_with_only_k():
    links = {(hub, row): 0.99 for hub in range(4) for row in range(hub + 1, 50)}
    assert groups(links, rows=50, neighbors=4) == [list(range(50))]


PAIR = st.tuples(st.integers(0, 5), st.integers(0, 5)).filter(lambda pair: pair[0] < pair[1])


@given(st.dictionaries(PAIR, st.floats(0.5, 1)), PAIR)
def test_a_cluster_is_linked_throughout_and_holds_no_known_non_match(links, denied):
    links.pop(denied, None)
    for group in groups(links, [(*denied, 0)]):
        assert not set(denied) <= set(group)
        assert 2 * sum(set(pair) <= set(group) for pair in links) >= len(group) * (len(group) - 1) / 2
