"""The sparse view's search: TF-IDF cosine on character n-grams. It needs no training."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, hstack
from sparse_dot_topn import sp_matmul_topn

from verl_puer.roles import Floats
from verl_puer.tables import Table, View
from verl_puer.tables.align import Alignment, main_columns
from verl_puer.tables.vectors import Vocabulary, pair_dots, term_matrix, unit_rows

# The search skips n-grams that more records than this share: they cost the most and tell the least.
MAX_POSTINGS = 2000
# Below this, a right record's nearest left records are strangers. Most right records of a large table have only those.
MIN_REVERSE_SIMILARITY = 0.15
# The search returns this many times K, since what follows reorders it.
SURPLUS = 2


class SparseView:
    """The mean of two cosines: of the most telling column, and of the whole record."""

    def __init__(self, view: View, vocabulary: Vocabulary, alignment: Alignment) -> None:
        def embed(table: Table, side: int) -> csr_matrix:
            parts = tuple(table.columns), main_columns(view, alignment)[side]
            vectors = [unit_rows(vocabulary.weigh(term_matrix(table, part, "grams"), "grams")) for part in parts]
            return csr_matrix(hstack(vectors, format="csr") * np.float32(0.5**0.5))

        self.view = view
        self.key = ("sparse", vocabulary.digest, alignment)
        self.left, self.right = view.remember(self.key, lambda: (embed(view.left, 0), embed(view.right, 1)))

    def similarity(self, pairs: pd.DataFrame) -> Floats:
        return self.view.remember_pairs(self.key, pairs, lambda new: pair_dots(self.left, self.right, new))

    def search(self, neighbors: int, reverse_neighbors: int) -> pd.DataFrame:
        """Return each record's nearest records in the other table, as `left` and `right`."""

        def both_ways() -> pd.DataFrame:
            left, right = _nearest(self.left, self.right, SURPLUS * neighbors, 0)
            back_right, back_left = _nearest(self.right, self.left, reverse_neighbors, MIN_REVERSE_SIMILARITY)
            pairs = pd.DataFrame({"left": np.r_[left, back_left], "right": np.r_[right, back_right]}, dtype=np.int64)
            return pairs.drop_duplicates(ignore_index=True)

        return self.view.remember((self.key, neighbors, reverse_neighbors), both_ways)

    def ranks(self, pairs: pd.DataFrame) -> NDArray[np.int64]:
        """Return each pair's place, from 1, among all pairs of its left record. This is slow for many pairs."""
        cosines = (self.right @ self.left[pairs["left"]].T).tocoo()
        ahead = cosines.data > self.similarity(pairs)[cosines.col] + 1e-5
        return 1 + np.bincount(cosines.col[ahead], minlength=len(pairs))


def _nearest(queries: csr_matrix, records: csr_matrix, count: int, floor: float) -> tuple[Floats, Floats]:
    if count == 0:
        return np.zeros(0), np.zeros(0)
    index = records.T.tocsr()
    postings = np.diff(index.indptr)
    index.data[np.repeat(postings > MAX_POSTINGS, postings)] = 0
    index.eliminate_zeros()
    found = sp_matmul_topn(queries, index, top_n=count, threshold=floor).tocoo()
    return found.row, found.col
