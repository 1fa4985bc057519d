"""What two rows have in common, found without copying either: their shared terms, and one's text in the other's."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from verl_puer.compiled import compiled
from verl_puer.data.pairs import Flags, Floats, Pairs, Rows
from verl_puer.features.terms import DIMENSIONS, ones_at

Weights = NDArray[np.float32]  # by term
Array = NDArray[Any]

ONES = np.ones(DIMENSIONS, np.float32)

_of_thread = threading.local()


def own_weight(terms: csr_matrix, weights: Weights) -> Floats:
    """Return, for each row, the sum of its terms' weights and the sum of their squares."""
    return _own_weight(terms.indptr, terms.indices, weights)


def shared_weight(left: csr_matrix, right: csr_matrix, pairs: Pairs, weights: Weights) -> Floats:
    """The same for the terms that both rows of a pair have. It is quickest if a left row's pairs are adjacent."""
    return _shared(*_spans(left, pairs.left), *_spans(right, pairs.right), weights, _zeros(), np.zeros(0, np.int32))[0]


def shared_terms(left: csr_matrix, right: csr_matrix, pairs: Pairs) -> csr_matrix:
    """Return the terms that both rows of each pair have, as ones."""
    lefts, rights = _spans(left, pairs.left), _spans(right, pairs.right)
    terms = np.empty(np.minimum(lefts[2] - lefts[1], rights[2] - rights[1]).sum() + 1, np.int32)
    _, starts = _shared(*lefts, *rights, ONES, _zeros(), terms)
    return ones_at(terms[: starts[-1]], starts)


def _spans(terms: csr_matrix, rows: Rows) -> tuple[Array, Array, Array]:
    """Return the terms, and where each row's start and stop. Unsigned indices spare Numba a test for negative ones."""
    return terms.indices, terms.indptr[:-1][rows].astype(np.uint64), terms.indptr[1:][rows].astype(np.uint64)


def _zeros() -> Weights:
    if not hasattr(_of_thread, "zeros"):
        _of_thread.zeros = np.zeros(DIMENSIONS, np.float32)
    return _of_thread.zeros


@compiled
def _own_weight(starts: Array, terms: Array, weights: Weights) -> Floats:
    sums = np.zeros((2, len(starts) - 1))
    for row in range(len(starts) - 1):
        total = squares = 0.0
        for term in terms[starts[row] : starts[row + 1]]:
            weight = np.float64(weights[np.uint32(term)])
            total, squares = total + weight, squares + weight * weight
        sums[0, row], sums[1, row] = total, squares
    return sums


@compiled
def _shared(
    left: Array,
    left_starts: Array,
    left_stops: Array,
    right: Array,
    right_starts: Array,
    right_stops: Array,
    weights: Weights,
    held: Weights,
    listed: Array,
) -> tuple[Floats, Array]:
    """Return each pair's sums or, if there is room in `listed`, where its shared terms start in that.

    `held` has the weights of the current left row's terms. It is all zeros before and after.
    """
    sums, starts = np.empty((2, len(left_starts))), np.zeros(len(left_starts) + 1, np.int64)
    start = stop = count = np.uint64(0)
    for pair in range(len(left_starts)):
        if left_starts[pair] != start or left_stops[pair] != stop:
            for at in range(start, stop):
                held[np.uint32(left[at])] = 0
            start, stop = left_starts[pair], left_stops[pair]
            for at in range(start, stop):
                held[np.uint32(left[at])] = weights[np.uint32(left[at])]
        total = squares = 0.0
        for at in range(right_starts[pair], right_stops[pair]):
            weight = np.float64(held[np.uint32(right[at])])
            if len(listed):
                listed[count] = right[at]
                count += np.uint64(weight != 0)
            else:
                total, squares = total + weight, squares + weight * weight
        sums[0, pair], sums[1, pair], starts[pair + 1] = total, squares, count
    for at in range(start, stop):
        held[np.uint32(left[at])] = 0
    return sums, starts


@dataclass(frozen=True, eq=False)
class Texts:
    """Texts end to end, in UTF-8."""

    data: NDArray[np.uint8]
    starts: Rows

    @classmethod
    def of(cls, texts: Sequence[str] | Array) -> Self:
        _, starts, data = pa.array(texts, pa.large_string()).buffers()
        return cls(np.frombuffer(data, np.uint8).copy(), np.frombuffer(starts, np.int64)[: len(texts) + 1].copy())

    def contain(self, rows: Rows, parts: "Texts", part_rows: Rows) -> Flags:
        """Return which of these rows hold their counterpart among `parts`."""
        texts = self.starts[:-1][rows], self.starts[1:][rows]
        found = parts.starts[:-1][part_rows], parts.starts[1:][part_rows]
        return _contain(self.data, *texts, parts.data, *found)


@compiled
def _contain(data: Array, starts: Rows, stops: Rows, part_data: Array, part_starts: Rows, part_stops: Rows) -> Flags:
    found = part_starts == part_stops
    for at in range(len(starts)):
        text, part = data[starts[at] : stops[at]], part_data[part_starts[at] : part_stops[at]]
        for start in range(len(text) - len(part) + 1 if len(part) else 0):
            # Testing both ends at once spares most of the branches that the processor would mispredict.
            if (text[np.uint64(start)] == part[0]) & (text[np.uint64(start + len(part) - 1)] == part[-1]):
                same = 1
                while same < len(part) and text[start + same] == part[same]:
                    same += 1
                if same == len(part):
                    found[at] = True
                    break
    return found
