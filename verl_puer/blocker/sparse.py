"""The Blocker's sparse search: TF-IDF cosine on character n-grams. It needs no training."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, hstack, vstack

from verl_puer.data.pairs import LEFT, RIGHT, Flags, Floats, Pairs, Rows, places_by_merit
from verl_puer.features.copies import later_copies
from verl_puer.features.nearest import nearest_rows
from verl_puer.features.overlap import shared_weight
from verl_puer.features.store import FeatureStore, TableFeatures
from verl_puer.features.terms import DIMENSIONS
from verl_puer.features.vectors import Vocabulary, unit_rows
from verl_puer.parallel.workers import HERE, Workers
from verl_puer.progress import counted

# The search skips terms that more records than this share: they cost the most and tell the least.
MAX_POSTINGS = 2000
# In a table this large, many records have no n-gram that rare, so pairs of nearby words are indexed too.
LARGE, MAX_WORDS = 80_000, 40
# One rare word is a dozen rare n-grams, which would drown them.
PHRASE_WEIGHT = 2**0.5
# In a table of this size, the search only approximates the cosines. A query then keeps just its rarest terms, which
# list `BUDGET` records between them.
APPROXIMATE_FROM, BUDGET, BANDS_PER_DOUBLING = 25_000, 8000, 3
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
        rarity, cosines = self.vocabulary.rarity["grams"], []
        for columns in self.link.all_columns, self.link.main_columns:
            left, right = (table.terms(names, "grams") for table, names in zip(self.store.sides, columns, strict=True))
            sides = zip(self.store.sides, columns, pairs.ends, strict=True)
            squares = np.prod(
                [table.weight(names, "grams", self.vocabulary)[1][rows] for table, names, rows in sides], 0
            )
            cosines.append(shared_weight(left, right, pairs, rarity)[1] / np.maximum(np.sqrt(squares), 1e-30))
        return np.mean(cosines, axis=0)

    def search(self, neighbors: int, reverse_neighbors: int, rows: Rows | None = None) -> Pairs:
        """Return the nearest records of the left `rows`, or of all, and the right records' nearest left ones."""

        def both_ways() -> Pairs:
            found = self.nearest(LEFT, rows, SURPLUS * neighbors)
            back = None
            if rows is not None:
                back = np.unique(found.right[places_by_merit(found.left, np.zeros(len(found))) < SEARCHED_BACK])
            copies = self.store.cache.get_or_compute("copies", self._copies)
            parts = [found, copies if rows is None else copies[np.isin(copies.left, rows)]]
            # For all the rows of one table, the search back would be the same one.
            if rows is not None or not self.link.within_one_table:
                reverse = self.nearest(RIGHT, back, reverse_neighbors)
                parts.append(reverse[self.similarity(reverse) >= MIN_REVERSE_SIMILARITY])
            return Pairs.in_order(*parts)

        key = "search", self.vocabulary.digest, neighbors, reverse_neighbors, None if rows is None else rows.tobytes()
        return self.store.cache.get_or_compute(key, both_ways) if self.store.keeps_pairs else both_ways()

    def nearest(self, side: int, rows: Rows | None, count: int) -> Pairs:
        """Return, best first, the `count` nearest records in the other table for these rows of one side, or for all."""
        asked = np.arange(len(self.link.tables[side])) if rows is None else rows
        if count == 0 or not len(asked):
            return Pairs.empty()
        size = len(self.link.tables[1 - side])
        # A record finds itself in its own table.
        shared = self._index(1 - side), count + 1 if self.link.within_one_table else count

        def queries(part: slice) -> tuple[Rows, csr_matrix]:
            return asked[part], self.embed(side, asked[part], size)

        own, others = Pairs.concat(*self.workers.map(_top, shared, queries, len(asked), "rows")).ends
        if not self.store.keeps_pairs:
            self.store.sides[1 - side].cache.forget("index")
        return self.link.without_self_pairs(Pairs(own, others) if side == LEFT else Pairs(others, own))

    def ranks(self, pairs: Pairs, depth: int) -> Floats:
        """Return each pair's place, from 1, among its left record's `depth` nearest, or NaN beyond them."""
        found = self.nearest(LEFT, np.unique(pairs.left), depth)
        cosines = pd.Series(self.similarity(found).round(5))
        return pairs.look_up(found, cosines.groupby(found.left).rank("min", ascending=False).to_numpy())

    def embed(self, side: int, rows: Rows, searched: int) -> csr_matrix:
        """Return vectors whose products are `similarity`, or close to it, for the search of that many records."""
        table = self.store.sides[side]
        parts = (table.terms(names, "grams")[rows] for names in (table.all_columns, self.link.main_columns[side]))
        whole, main = (unit_rows(self.vocabulary.weigh(part, "grams")).power(2) for part in parts)
        # The main column's terms are the record's too, so merging the two nearly halves the index.
        squares = whole + main if searched >= APPROXIMATE_FROM else hstack([whole, main], format="csr")
        vectors = (squares * np.float32(0.5)).sqrt()
        if searched < LARGE:
            return vectors
        return hstack([vectors, _phrases(table, rows) * np.float32(PHRASE_WEIGHT)], format="csr")

    def _copies(self) -> Pairs:
        """Pair each row with the other side's first row of the same words.

        The search cannot see a row with thousands of copies, all of whose terms are common.
        """
        found = []
        for side, own in enumerate(table.fingerprints() for table in self.store.sides):
            words, firsts = np.unique(self.store.sides[1 - side].fingerprints(), return_index=True)
            asked = np.flatnonzero(np.isin(own, words) & ~self.store.sides[side].blank_rows())
            partners = firsts[words.searchsorted(own[asked])]
            found.append(Pairs(asked, partners) if side == LEFT else Pairs(partners, asked))
        return self.link.without_self_pairs(found[LEFT] if self.link.within_one_table else Pairs.concat(*found))

    def _index(self, side: int) -> csr_matrix:
        """Return the records of each term that is rare enough."""
        table, size = self.store.sides[side], len(self.link.tables[side])

        def build() -> csr_matrix:
            # In its own table, a row's copies would fill its list and hide the entity's other spellings.
            is_listed = ~later_copies(table) if self.link.within_one_table else np.ones(size, bool)
            parts = self.workers.cut(size)

            def listed(part: slice) -> csr_matrix:
                vectors = self.embed(side, np.arange(size)[part], size)
                return _only(vectors, np.repeat(is_listed[part], np.diff(vectors.indptr)))

            chunks = list(counted(self.workers.here(listed, parts), parts, "rows"))
            postings = np.zeros(chunks[0].shape[1], np.int32)
            for chunk in chunks:
                np.add.at(postings, chunk.indices, np.int32(1))
            is_rare = postings <= MAX_POSTINGS
            for at, chunk in enumerate(chunks):
                chunks[at] = _only(chunk, is_rare[chunk.indices])
            vectors = vstack(chunks, format="csr")
            chunks.clear()
            return vectors.T.tocsr()

        key = "index", self.vocabulary.digest, self.link.main_columns[side], self.link.within_one_table
        return table.cache.get_or_compute(key, build)


def _phrases(table: TableFeatures, rows: Rows) -> csr_matrix:
    """Pair each word with the next two, in either order, since "Smith, Ann" is "Ann B. Smith"."""

    def words_of(name: str) -> csr_matrix:
        words = table.cache.get_or_compute(("words in order", name), lambda: table.tokens(name).in_order("words"))
        return words[table.values(name).of_row[rows]]

    lines = hstack(list(map(words_of, table.all_columns)), format="csr")
    owners, words = np.repeat(np.arange(len(rows)), np.diff(lines.indptr)), lines.indices % DIMENSIONS
    is_early = np.arange(len(words)) - lines.indptr[owners] < MAX_WORDS
    owners, words = owners[is_early], words[is_early].astype(np.int64)
    firsts = [np.flatnonzero(owners[gap:] == owners[:-gap]) for gap in (1, 2)]
    first, second = np.concatenate(firsts), np.r_[firsts[0] + 1, firsts[1] + 2]
    both = Pairs(np.minimum(words[first], words[second]), np.maximum(words[first], words[second]))
    terms = pd.util.hash_array(both.keys.to_numpy()) % DIMENSIONS
    return unit_rows(csr_matrix((np.ones(len(terms), bool), (owners[first], terms)), (len(rows), DIMENSIONS)))


def _rarest(queries: csr_matrix, index: csr_matrix) -> csr_matrix:
    """Cut each query down to its budget, by bands of rarity, which spares a sort."""
    postings = index.indptr[queries.indices + 1] - index.indptr[queries.indices]
    bands = (BANDS_PER_DOUBLING * np.log2(postings + 1, dtype=np.float32)).astype(np.int64)
    count = int(BANDS_PER_DOUBLING * np.log2(MAX_POSTINGS + 2)) + 1
    cells = np.repeat(np.arange(queries.shape[0]) * count, np.diff(queries.indptr)) + bands
    costs = np.bincount(cells, postings, queries.shape[0] * count).reshape(-1, count)
    return _only(queries, (costs.cumsum(axis=1) - costs <= BUDGET).ravel()[cells])


def _only(vectors: csr_matrix, is_kept: Flags) -> csr_matrix:
    kept = np.flatnonzero(is_kept)
    return csr_matrix((vectors.data[kept], vectors.indices[kept], kept.searchsorted(vectors.indptr)), vectors.shape)


def _top(shared: tuple[csr_matrix, int], chunk: tuple[Rows, csr_matrix]) -> Pairs:
    (index, count), (rows, queries) = shared, chunk
    found, _ = nearest_rows(_rarest(queries, index) if index.shape[1] >= APPROXIMATE_FROM else queries, index, count)
    return Pairs(rows[found.left], found.right)
