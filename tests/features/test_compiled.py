"""The compiled loops, each against a plain way of finding the same answer."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix

from tests.conftest import table
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Candidates, Pairs, by_merit
from verl_puer.features import cache
from verl_puer.features.cache import Features, KeptPairs
from verl_puer.features.nearest import nearest_rows
from verl_puer.features.overlap import Texts, own_weight, shared_terms, shared_weight
from verl_puer.features.terms import DIMENSIONS, Tokens, hash_terms
from verl_puer.features.text import grams

WEIGHTS = np.random.default_rng(0).random(DIMENSIONS, np.float32)
texts = st.lists(st.text("ab茶é \t\u2003", max_size=12), min_size=4, max_size=4)
pairs = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=12).map(
    lambda listed: Pairs.at(*np.reshape(listed, (-1, 2)).T)
)


@given(texts)
def test_a_text_holds_the_terms_of_its_tokens(rows):
    expected = hash_terms({gram: 1.0 for token in row.split() for gram in grams(token)} for row in rows)
    assert (Tokens.of(rows).terms("grams") != expected).nnz == 0


def test_terms_keep_the_columns_that_stored_models_name():
    assert sorted(hash_terms([{"foo": 1.0}]).indices) == [156908512 % DIMENSIONS]


@given(texts, texts, pairs)
def test_shared_terms_are_the_product_of_two_rows(lefts, rights, asked):
    left, right = Tokens.of(lefts).terms("grams"), Tokens.of(rights).terms("grams")
    both = csr_matrix(left[asked.left].multiply(right[asked.right]))
    assert (shared_terms(left, right, asked) != both).nnz == 0
    expected = [both @ WEIGHTS.astype(float) ** power for power in (1, 2)]
    assert np.allclose(shared_weight(left, right, asked, WEIGHTS), expected)
    assert np.allclose(own_weight(both, WEIGHTS), expected)


def test_a_row_past_the_end_is_an_error_and_no_stray_read():
    terms = Tokens.of(["abc"]).terms("grams")
    with pytest.raises(IndexError):
        shared_weight(terms, terms, Pairs.at([0], [1]), WEIGHTS)
    with pytest.raises(IndexError):
        Texts.of(["abc"]).contain(np.array([1]), Texts.of(["a"]), np.array([0]))


@given(texts, st.lists(st.text("ab茶é", max_size=3), min_size=4, max_size=4), pairs)
def test_a_text_contains_what_python_finds_in_it(rows, parts, asked):
    found = Texts.of(rows).contain(asked.left, Texts.of(parts), asked.right)
    assert found.tolist() == [parts[right] in rows[left] for left, right in asked.tuples()]


@given(st.integers(0, 1000), st.integers(0, 300), st.sampled_from([1, 3, 40]))
def test_pairs_are_ordered_as_by_a_stable_sort(seed, size, owners):
    rng = np.random.default_rng(seed)
    owner, ties = rng.integers(-owners, owners, size), rng.integers(3, size=size)
    merit = rng.choice([np.nan, -1, 0, 0.5, 2, np.inf], size)
    order, places = by_merit(owner, merit, ties)
    assert order.tolist() == np.lexsort([ties, -merit, owner]).tolist()
    assert places.tolist() == (np.arange(size) - owner[order].searchsorted(owner[order])).tolist()


@given(st.integers(0, 1000), st.integers(1, 40))
def test_the_nearest_rows_have_the_highest_products(seed, count):
    rng = np.random.default_rng(seed)
    queries, index = (
        (rng.integers(1, 9, shape) * (rng.random(shape) < 0.2)).astype("f") for shape in ((5, 12), (12, 30))
    )
    found, products = nearest_rows(csr_matrix(queries), csr_matrix(index), count)
    exact = queries @ index
    assert products.tolist() == exact[found.ends].tolist() and len(Pairs.union(found)) == len(found)
    assert products.tolist() == [one for row in exact for one in sorted(row[row > 0], reverse=True)[:count]]


def test_a_weight_of_zero_finds_nothing():
    queries, index = csr_matrix(np.ones((1, 500), "f")), csr_matrix(np.ones((500, 2), "f"))
    index.data[:-1] = 0
    assert nearest_rows(queries, index, 2)[0].tuples() == [(0, 1)]


def test_a_pair_keeps_its_rank_in_the_list_that_has_one():
    rows, rank = table(word="abc"), np.array([np.nan, 2, 30, 9, 4])
    lists = Candidates(np.array([1, 0, 0, 2, 1]), np.array([0, 1, 2, 0, 2]), rank, rank, np.arange(5) == 3)
    best = Link(rows, rows).best_ranked(lists)
    assert (best.tuples(), best.rank.tolist()) == ([(0, 1), (0, 2), (1, 2)], [2, 30, 4])


def test_a_cache_in_use_can_be_pickled():
    used = cache.Cache()
    used.get_or_compute("key", lambda: 1)
    assert pickle.loads(pickle.dumps(used)).get_or_compute("key", lambda: 2) == 2


def test_threads_get_their_own_pairs_features_also_once_no_more_are_kept(monkeypatch):
    monkeypatch.setattr(cache, "MAX_KEPT_BYTES", 8000)
    kept, rng = KeptPairs(), np.random.default_rng(0)

    def is_right(asked):
        found = kept.get_or_compute(asked, lambda new: Features.of({"left": new.left, "right": new.right}))
        return np.array_equal(found.values.T, asked.ends)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, [Pairs(*rng.integers(30, size=(2, 20))) for _ in range(300)]))
