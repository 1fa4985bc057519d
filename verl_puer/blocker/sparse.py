"""The sparse view: TF-IDF cosine on character n-grams."""

import numpy as np
import pandas as pd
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
        return pair_dots(self.left, self.right, pairs)

    def search(self, neighbors: int, reverse_neighbors: int) -> pd.DataFrame:
        """Return each record's nearest records in the other table, as `left`, `right` and `similarity`."""

        def both_ways() -> pd.DataFrame:
            # Twice as many as needed, since the exact cosine reorders what the pruned search finds.
            left, right = _nearest(self.left, self.right, 2 * neighbors, 0)
            back_right, back_left = _nearest(self.right, self.left, reverse_neighbors, MIN_REVERSE_SIMILARITY)
            pairs = pd.DataFrame({"left": np.r_[left, back_left], "right": np.r_[right, back_right]}, dtype=np.int64)
            pairs = pairs.drop_duplicates(ignore_index=True)
            return pairs.assign(similarity=self.similarity(pairs))

        return self.view.remember((self.key, neighbors, reverse_neighbors), both_ways)


def _nearest(queries: csr_matrix, records: csr_matrix, count: int, floor: float) -> tuple[Floats, Floats]:
    if count == 0:
        return np.zeros(0), np.zeros(0)
    index = records.T.tocsr()
    postings = np.diff(index.indptr)
    index.data[np.repeat(postings > MAX_POSTINGS, postings)] = 0
    index.eliminate_zeros()
    found = sp_matmul_topn(queries, index, top_n=count, threshold=floor).tocoo()
    return found.row, found.col
