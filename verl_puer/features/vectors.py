"""Sparse TF-IDF vectors of records, shared by the Blocker and the compact Matcher."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from hashlib import blake2b
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, vstack
from sklearn.feature_extraction import FeatureHasher
from sklearn.utils import murmurhash3_32

from verl_puer.data.pairs import Pairs
from verl_puer.features import text

# Terms are hashed, so that a record never seen in fitting needs no new columns.
DIMENSIONS = 2**21
TERMS = {"grams": text.grams, "words": text.words, "numbers": text.numbers, "values": lambda cell: [cell]}
CHUNK = 10_000
BUILD_CHUNK = 200_000


def hash_terms(rows: Iterable[dict[str, float]]) -> csr_matrix:
    """Turn each row's weights by term into a row of a matrix."""
    return FeatureHasher(DIMENSIONS, alternate_sign=False, dtype=np.float32).transform(rows)


def terms_of(rows: list[str], kind: str) -> csr_matrix:
    """Return which terms of one kind each row's text holds, as ones."""
    chunks = [_split(rows[at : at + BUILD_CHUNK], kind) for at in range(0, len(rows), BUILD_CHUNK)]
    return _as_ones(chunks[0] if len(chunks) == 1 else vstack(chunks, format="csr"))


def terms_in_any(parts: list[csr_matrix]) -> csr_matrix:
    """Return which terms each row has in any of these matrices."""
    # By halves, so that a wide table's terms are not copied once for each column.
    while len(parts) > 1:
        parts = [sum(parts[at + 1 : at + 2], parts[at]) for at in range(0, len(parts), 2)]
    return _as_ones(parts[0])


def _as_ones(matrix: csr_matrix) -> csr_matrix:
    matrix.data = _ones(1 << int(matrix.nnz).bit_length())[: matrix.nnz]
    return matrix


@cache
def _ones(size: int) -> NDArray[np.float32]:
    """Matrices of about one size share their ones, which would otherwise be half of their memory."""
    ones = np.ones(size, np.float32)
    ones.flags.writeable = False
    return ones


def _split(rows: list[str], kind: str) -> csr_matrix:
    held = text.each_distinct(lambda row: b"".join(map(_HASHED[kind], row.split())), rows)
    terms, starts = np.frombuffer(b"".join(held), np.int32).copy(), np.cumsum([0, *map(len, held)]) // 4
    matrix = csr_matrix((np.ones(len(terms), np.float32), terms, starts), shape=(len(rows), DIMENSIONS))
    matrix.sum_duplicates()
    return matrix


def _hashed(kind: str, token: str) -> bytes:
    """Return a token's terms as packed columns, the same that `hash_terms` gives them."""
    return array("i", [abs(murmurhash3_32(term)) % DIMENSIONS for term in TERMS[kind](token)]).tobytes()


# Tokens repeat far more than rows do.
_HASHED = {kind: lru_cache(2**17)(partial(_hashed, kind)) for kind in TERMS}


def scale_terms(matrix: csr_matrix, weights: NDArray[np.float32]) -> csr_matrix:
    """Multiply each column by its weight."""
    return csr_matrix((matrix.data * weights[matrix.indices], matrix.indices, matrix.indptr), shape=matrix.shape)


def unit_rows(matrix: csr_matrix) -> csr_matrix:
    """Scale each row to length 1. A blank row stays zero, so it resembles nothing."""
    lengths = np.sqrt(row_sums(matrix, matrix.data.astype(float) ** 2))
    data = (matrix.data / np.repeat(np.maximum(lengths, 1e-30), np.diff(matrix.indptr))).astype(matrix.dtype)
    return csr_matrix((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def row_dots(left: csr_matrix, right: csr_matrix) -> NDArray[np.float64]:
    """Return the dot product of each row with its counterpart."""
    return row_sums(left.multiply(right))


def row_sums(matrix: csr_matrix, values: NDArray[Any] | None = None) -> NDArray[np.float64]:
    """Return each row's sum: of its entries, or of `values` in their places."""
    return _by_row(np.add, matrix, matrix.data if values is None else values)


def row_maxima(matrix: csr_matrix) -> NDArray[np.float64]:
    """Return each row's greatest value, or 0 for an empty row."""
    return _by_row(np.maximum, matrix, matrix.data)


def _by_row(reduce: np.ufunc, matrix: csr_matrix, values: NDArray[Any]) -> NDArray[np.float64]:
    starts, result = matrix.indptr[:-1], np.zeros(matrix.shape[0])
    filled = starts < matrix.indptr[1:]
    result[filled] = reduce.reduceat(values.astype(float, copy=False), starts[filled])
    return result


def pair_dots(left: csr_matrix, right: csr_matrix, pairs: Pairs) -> NDArray[np.float64]:
    """Return the dot product of each pair's rows, a chunk at a time to bound memory."""
    a, b = pairs.ends
    chunks = [row_dots(left[a[at : at + CHUNK]], right[b[at : at + CHUNK]]) for at in range(0, len(a), CHUNK)]
    return np.concatenate([np.zeros(0), *chunks])


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """How many of a run's records hold each term."""

    counts: pd.DataFrame  # kind, term, records
    size: int

    @classmethod
    def count(cls, terms: dict[str, list[csr_matrix]], size: int) -> Self:
        """Count the rows of each kind's term matrices."""
        parts = []
        for kind, matrices in terms.items():
            records = np.zeros(DIMENSIONS, np.int64)
            for matrix in matrices:
                np.add.at(records, matrix.indices, 1)
            seen = np.flatnonzero(records)
            parts.append(pd.DataFrame({"kind": kind, "term": seen, "records": records[seen]}))
        return cls(pd.concat(parts, ignore_index=True), size)

    @classmethod
    def load(cls, folder: Path) -> Self:
        counts = pd.read_parquet(folder / "vocabulary.parquet")
        return cls(counts.drop(columns="size"), int(counts["size"].max()) if len(counts) else 0)

    def save(self, folder: Path) -> None:
        self.counts.assign(size=self.size).to_parquet(folder / "vocabulary.parquet")

    @cached_property
    def digest(self) -> str:
        """Identifies the content, so that a reloaded vocabulary finds what was computed with it."""
        return blake2b(self.counts[["term", "records"]].to_numpy().tobytes() + str(self.size).encode()).hexdigest()

    @cached_property
    def rarity(self) -> dict[str, NDArray[np.float32]]:
        """Each term's inverse document frequency, by kind. An unseen term counts as seen once."""
        weights = {}
        for kind in TERMS:
            seen = self.counts[self.counts["kind"] == kind]
            weights[kind] = np.full(DIMENSIONS, np.log(self.size + 1), np.float32)
            weights[kind][seen["term"]] = np.log((self.size + 1) / seen["records"])
        return weights

    def weigh(self, matrix: csr_matrix, kind: str) -> csr_matrix:
        """Turn a term matrix into TF-IDF."""
        return scale_terms(matrix, self.rarity[kind])
