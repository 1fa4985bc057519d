"""Texts as rows of a sparse matrix, with a column for each term."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, Self

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as arrow
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from verl_puer.features import text

# Terms are hashed, so that a record never seen in fitting needs no new columns.
DIMENSIONS = 2**21
TERMS = {"grams": text.grams, "words": text.words, "numbers": text.numbers, "values": lambda cell: [cell]}


@dataclass(frozen=True, eq=False)
class Tokens:
    """Texts as what their spaces part. Tokens repeat far more than texts do, so each is worked on once."""

    distinct: pa.Array
    numbers: NDArray[np.int32]  # of each text's tokens, end to end
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, texts: Sequence[str] | NDArray[np.object_]) -> Self:
        split = arrow.utf8_split_whitespace(pa.array(texts, pa.large_string()))
        numbered = split.values.dictionary_encode()
        return cls(numbered.dictionary, numbered.indices.to_numpy(), split.offsets.to_numpy().astype(np.int64))

    def in_order(self, kind: str) -> csr_matrix:
        """Return each text's terms of one kind as it has them, repeats too."""
        split = TERMS[kind]
        found = _hashed(split(token) if token else () for token in self.distinct.to_pylist())[self.numbers]
        return ones_at(found.indices, found.indptr[self.starts])

    def terms(self, kind: str) -> csr_matrix:
        """Return which terms of one kind each text holds, as ones."""
        return _each_once(self.in_order(kind))


def hash_terms(rows: Iterable[dict[str, float]]) -> csr_matrix:
    """Turn each row's weights by term into a row of a matrix."""
    rows = list(rows)
    matrix = _hashed(rows)
    matrix.data = np.fromiter(chain.from_iterable(map(dict.values, rows)), np.float32)
    matrix.sum_duplicates()
    return matrix


def terms_in_any(parts: list[csr_matrix]) -> csr_matrix:
    """Return which terms each row has in any of these matrices."""
    # By halves, so that a wide table's terms are not copied once for each column.
    while len(parts) > 1:
        parts = [*(a.maximum(b) for a, b in zip(parts[::2], parts[1::2], strict=False)), *parts[len(parts) // 2 * 2 :]]
    return parts[0]


def compacted(terms: csr_matrix) -> csr_matrix:
    """Return a matrix of ones that is to be kept. Those of about one size share their ones."""
    terms.data = _shared_ones(1 << int(terms.nnz).bit_length())[: terms.nnz]
    return terms


@cache
def _shared_ones(size: int) -> NDArray[np.int8]:
    ones = np.ones(size, np.int8)
    ones.flags.writeable = False
    return ones


def _hashed(rows: Iterable[Iterable[str]]) -> csr_matrix:
    hashes, starts = array("i"), [0]
    for terms in rows:
        hashes.extend(map(mmh3.hash, terms))
        starts.append(len(hashes))
    return ones_at(np.abs(np.frombuffer(hashes, np.int32)) % DIMENSIONS, np.array(starts))


def ones_at(terms: NDArray[Any], starts: NDArray[Any]) -> csr_matrix:
    return csr_matrix((np.ones(len(terms), np.int8), terms, starts), shape=(len(starts) - 1, DIMENSIONS))


def _each_once(matrix: csr_matrix) -> csr_matrix:
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix
