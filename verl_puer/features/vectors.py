"""Sparse TF-IDF vectors of records, shared by the Blocker and the compact Matcher."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from io import BytesIO
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from verl_puer.features.terms import DIMENSIONS, TERMS

CHUNK = 20_000
FILE = "vocabulary.parquet"

_IN_USE: "WeakValueDictionary[bytes, Vocabulary]" = WeakValueDictionary()  # by the hash of the file


def scale_terms(matrix: csr_matrix, weights: NDArray[np.float32]) -> csr_matrix:
    """Multiply each column by its weight."""
    return csr_matrix((matrix.data * weights[matrix.indices], matrix.indices, matrix.indptr), shape=matrix.shape)


def unit_rows(matrix: csr_matrix) -> csr_matrix:
    """Scale each row to length 1. A blank row stays zero, so it resembles nothing."""
    lengths = np.sqrt(row_sums(matrix, matrix.data.astype(float) ** 2))
    data = (matrix.data / np.repeat(np.maximum(lengths, 1e-30), np.diff(matrix.indptr))).astype(np.float32)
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


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """How many of a run's records hold each term."""

    counts: pd.DataFrame  # kind, term, records
    size: int

    @classmethod
    def count(cls, terms: dict[str, Iterable[NDArray[np.int32]]], size: int) -> Self:
        """Count each kind's terms, in which each record has listed its own once."""
        parts = []
        for kind, lists in terms.items():
            records = np.zeros(DIMENSIONS, np.int32)
            for listed in lists:
                np.add.at(records, listed, np.int32(1))
            seen = np.flatnonzero(records)
            parts.append(pd.DataFrame({"kind": kind, "term": seen, "records": records[seen].astype(np.int64)}))
        return cls(pd.concat(parts, ignore_index=True), size)

    @classmethod
    def load(cls, folder: Path) -> "Vocabulary":
        """Every model of a run holds the same file, so they share one vocabulary."""
        content = (folder / FILE).read_bytes()
        if (vocabulary := _IN_USE.get(key := blake2b(content).digest())) is None:
            counts = pd.read_parquet(BytesIO(content))
            size = int(counts["size"].max()) if len(counts) else 0
            vocabulary = _IN_USE[key] = cls(counts.drop(columns="size"), size)
        return vocabulary

    def save(self, folder: Path) -> None:
        (folder / FILE).write_bytes(self._content)

    @cached_property
    def _content(self) -> bytes:
        content = self.counts.assign(size=self.size).to_parquet()
        _IN_USE[blake2b(content).digest()] = self
        return content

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
