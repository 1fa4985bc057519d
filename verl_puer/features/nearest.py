"""Finds the rows of an inverted index that have the highest dot products with each query."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from verl_puer.compiled import compiled
from verl_puer.data.pairs import Floats, Pairs

Array = NDArray[Any]


def nearest_rows(queries: csr_matrix, index: csr_matrix, count: int) -> tuple[Pairs, Floats]:
    """Return each query's place with its `count` nearest rows, best first, and their products.

    `index` has a row for each term. No weight is negative, and a row whose product is 0 is not found.
    """
    arrays = queries.indptr, queries.indices, queries.data, index.indptr, index.indices, index.data
    rows, products = _nearest(*arrays, index.shape[1], min(count, index.shape[1]))
    is_found = products > 0
    return Pairs.at(np.nonzero(is_found)[0], rows[is_found]), products[is_found].astype(float)


@compiled
def _nearest(
    query_starts: Array,
    terms: Array,
    query_weights: Array,
    starts: Array,
    rows: Array,
    weights: Array,
    size: int,
    count: int,
) -> tuple[Array, Array]:
    shape = len(query_starts) - 1, count
    best_rows, best = np.zeros(shape, np.uint32), np.zeros(shape, np.float32)
    products, touched = np.zeros(size, np.float32), np.zeros(size + 1, np.uint32)
    for query in range(shape[0]):
        reached = np.uint64(0)
        for at in range(query_starts[query], query_starts[query + 1]):
            weight = query_weights[at]
            for posting in range(np.uint64(starts[terms[at]]), np.uint64(starts[terms[at] + 1])):
                row, added = np.uint32(rows[posting]), weight * weights[posting]
                # The row is always noted, and only a new one is kept, which needs no branch.
                touched[reached] = row
                reached += np.uint64((products[row] == 0) & (added > 0))
                products[row] += added
        for row in touched[:reached]:
            product, products[row] = products[row], 0
            if product > best[query, count - 1]:
                place = count - 1
                while place and best[query, place - 1] < product:
                    best[query, place], best_rows[query, place] = best[query, place - 1], best_rows[query, place - 1]
                    place -= 1
                best[query, place], best_rows[query, place] = product, row
    return best_rows, best
