"""The Blocker's sparse search: TF-IDF cosine on character n-grams. It needs no training."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, diags, hstack, vstack
from sparse_dot_topn import sp_matmul_topn
from threadpoolctl import threadpool_info

from verl_puer.data.pairs import LEFT, RIGHT, Floats, Pairs, Rows, places_by_merit
from verl_puer.features.copies import later_copies
from verl_puer.features.store import Features, FeatureStore
from verl_puer.features.text import words
from verl_puer.features.vectors import Vocabulary, hash_terms, pair_dots, unit_rows
from verl_puer.parallel.workers import HERE, Workers

# The search skips terms that more records than this share: they cost the most and tell the least.
MAX_POSTINGS = 2000
# In a table this large, many records have no n-gram that rare, so pairs of nearby words are indexed too.
LARGE, MAX_WORDS = 80_000, 40
# One rare word is a dozen rare n-grams, which would drown them.
PHRASE_WEIGHT = 2
# There a query also keeps only its rarest terms, which list this many records between them.
BUDGET, BANDS_PER_DOUBLING = 8000, 3
# Below this, a right record's nearest left records are unrelated. Most right records of a large table have only those.
MIN_REVERSE_SIMILARITY = 0.15
# The search returns this many times K, since what follows reorders it.
SURPLUS = 2
# When only some left rows are searched, this many of each one's nearest are searched back, for its rivals.
SEARCHED_BACK = 2


class SparseSearch:
    """The mean of two cosines: of the most telling column, and of the whole record.

    Its pairs are records' lists: within one table, a pair is there once for each record that found the other.
    """

    def __init__(self, store: FeatureStore, vocabulary: Vocabulary, workers: Workers = HERE) -> None:
        self.store, self.link, self.vocabulary, self.workers = store, store.link, vocabulary, workers

    def similarity(self, pairs: Pairs) -> Floats:
        def compute(new: Pairs) -> Features:
            (left_places, lefts), (right_places, rights) = map(pd.factorize, new.ends)
            cosines = pair_dots(self.embed(LEFT, lefts), self.embed(RIGHT, rights), Pairs(left_places, right_places))
            return Features.of({"cosine": cosines}, np.float64)

        key = "sparse", self.vocabulary.digest
        return self.store.for_pairs(key, pairs, compute).values[:, 0].astype(float) if len(pairs) else np.zeros(0)

    def search(self, neighbors: int, reverse_neighbors: int, rows: Rows | None = None) -> Pairs:
        """Return the nearest records of the left `rows`, or of all, and the right records' nearest left ones."""

        def both_ways() -> Pairs:
            found = self.nearest(LEFT, rows, SURPLUS * neighbors)
            back = None
            if rows is not None:
                back = np.unique(found.right[places_by_merit(found.left, np.zeros(len(found))) < SEARCHED_BACK])
            found = Pairs.union(found, self._copies(rows))
            if self.link.within_one_table and rows is None:
                return found  # the search back would be the same one
            return Pairs.union(found, self.nearest(RIGHT, back, reverse_neighbors, MIN_REVERSE_SIMILARITY))

        key = "search", self.vocabulary.digest, neighbors, reverse_neighbors, None if rows is None else rows.tobytes()
        return self.store.cache.get_or_compute(key, both_ways)

    def nearest(self, side: int, rows: Rows | None, count: int, floor: float = 0) -> Pairs:
        """Return, best first, the `count` nearest records in the other table for these rows of one side, or for all."""
        asked = np.arange(len(self.link.tables[side])) if rows is None else rows
        if count == 0 or not len(asked):
            return Pairs.empty()
        phrases, parts = len(self.link.tables[1 - side]) >= LARGE, self.workers.cut(len(asked))
        index = self._index(1 - side, phrases)
        # A record finds itself in its own table. Skipping terms lowers every cosine, the more so the larger the table.
        shared = index, count + 1 if self.link.within_one_table else count, 0 if phrases else floor
        queries = (self.embed(side, asked[part], phrases) for part in parts)
        found = self.workers.map(_top, shared, (_rarest(chunk, index) if phrases else chunk for chunk in queries))
        own = np.concatenate([np.repeat(asked[part], counts) for part, (counts, _) in zip(parts, found, strict=True)])
        others = np.concatenate([columns for _, columns in found], dtype=np.int64)
        return self.link.without_self_pairs(Pairs(own, others) if side == LEFT else Pairs(others, own))

    def ranks(self, pairs: Pairs, depth: int) -> Floats:
        """Return each pair's place, from 1, among its left record's `depth` nearest, or NaN beyond them."""
        found = self.nearest(LEFT, np.unique(pairs.left), depth)
        cosines = pd.Series(self.similarity(found).round(5))
        return pairs.look_up(found, cosines.groupby(found.left).rank("min", ascending=False).to_numpy())

    def embed(self, side: int, rows: Rows, phrases: bool = False) -> csr_matrix:
        table = self.store.sides[side]
        parts = (table.terms(names, "grams")[rows] for names in (table.all_columns, self.link.main_columns[side]))
        vectors = [unit_rows(self.vocabulary.weigh(part, "grams")) for part in parts]
        if phrases:
            columns = list(map(table.text, table.all_columns))
            held = hash_terms(_phrases([cells[row] for cells in columns]) for row in rows.tolist())
            vectors.append(unit_rows(held) * np.float32(PHRASE_WEIGHT))
        return csr_matrix(hstack(vectors, format="csr") * np.float32(0.5**0.5))

    def _copies(self, rows: Rows | None) -> Pairs:
        """Pair each row with the other side's first row of the same words.

        The search cannot see a row with thousands of copies, all of whose terms are common.
        """
        found = []
        for side, own in enumerate(table.fingerprints() for table in self.store.sides):
            words, firsts = np.unique(self.store.sides[1 - side].fingerprints(), return_index=True)
            asked = np.flatnonzero(np.isin(own, words) & ~self.store.sides[side].blank_rows())
            partners = firsts[words.searchsorted(own[asked])]
            found.append(Pairs(asked, partners) if side == LEFT else Pairs(partners, asked))
        pairs = self.link.without_self_pairs(found[LEFT] if self.link.within_one_table else Pairs.concat(*found))
        return pairs if rows is None else pairs[np.isin(pairs.left, rows)]

    def _index(self, side: int, phrases: bool) -> csr_matrix:
        """Return the records of each term that is rare enough."""
        table, size = self.store.sides[side], len(self.link.tables[side])

        def build() -> csr_matrix:
            # In its own table, a row's copies would fill its list and hide the entity's other spellings.
            is_listed = ~later_copies(table) if self.link.within_one_table else np.ones(size, bool)
            listed = diags(is_listed, dtype=np.float32, format="csr")
            chunks = [listed[part, part] @ self.embed(side, np.arange(size)[part], phrases) for part in HERE.cut(size)]
            common = sum(np.bincount(chunk.indices, minlength=chunk.shape[1]) for chunk in chunks) > MAX_POSTINGS
            for at, chunk in enumerate(chunks):
                chunk.data[np.asarray(common)[chunk.indices]] = 0
                chunk.eliminate_zeros()
                chunks[at] = chunk.copy()
            return vstack(chunks, format="csr").T.tocsr()

        key = "index", self.vocabulary.digest, self.link.main_columns[side], self.link.within_one_table
        return table.cache.get_or_compute(key, build)


def _phrases(cells: list[str]) -> dict[str, float]:
    """Pair each word with the next two, in either order, since "Smith, Ann" is "Ann B. Smith"."""
    found = words(" ".join(cells))[:MAX_WORDS]
    return {
        f"{a} {b}" if a < b else f"{b} {a}": 1.0 for gap in (1, 2) for a, b in zip(found, found[gap:], strict=False)
    }


def _rarest(queries: csr_matrix, index: csr_matrix) -> csr_matrix:
    """Cut each query down to its budget, by bands of rarity, which spares a sort."""
    postings = index.indptr[queries.indices + 1] - index.indptr[queries.indices]
    bands = (BANDS_PER_DOUBLING * np.log2(postings + 1, dtype=np.float32)).astype(np.int64)
    count = int(BANDS_PER_DOUBLING * np.log2(MAX_POSTINGS + 2)) + 1
    cells = np.repeat(np.arange(queries.shape[0]) * count, np.diff(queries.indptr)) + bands
    costs = np.bincount(cells, postings, queries.shape[0] * count).reshape(-1, count)
    queries.data[((costs.cumsum(axis=1) - costs).ravel()[cells] > BUDGET) | (postings == 0)] = 0
    queries.eliminate_zeros()
    return queries


def _top(shared: tuple[csr_matrix, int, float], queries: csr_matrix) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return how many records were found for each query, and which."""
    index, count, floor = shared
    # A cluster hands its arrays over read-only, which the search refuses.
    queries, index = (part if part.data.flags.writeable else part.copy() for part in (queries, index))
    # Threads cost more than they save on a small job.
    large = queries.shape[0] * index.shape[1] > 10**9
    threads = max(pool["num_threads"] for pool in threadpool_info()) if large else 1
    found = sp_matmul_topn(queries, index, top_n=count, threshold=floor, sort=True, n_threads=threads)
    return np.diff(found.indptr), found.indices
