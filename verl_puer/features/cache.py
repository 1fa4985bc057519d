"""Keeps what has been computed, for threads that work on one store together."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from verl_puer.compiled import compiled
from verl_puer.data.pairs import Floats, Pairs, Rows

Value = TypeVar("Value")

# Further pairs are computed again each time, so that memory does not grow with the tables.
MAX_KEPT_BYTES = 150_000_000


@dataclass(frozen=True, eq=False)
class Features:
    """Named comparisons, with a row for each pair. One with a blank is missing (NaN), never agreement.

    They are made and read a column at a time, so that is how they lie in memory.
    """

    names: list[str]
    values: NDArray[np.floating[Any]]

    @classmethod
    def of(cls, named: dict[str, Floats], dtype: type = np.float32) -> Self:
        return cls(list(named), np.array(list(named.values()), dtype).T)

    def __getitem__(self, rows: Rows) -> "Features":
        return Features(self.names, self.values.T.take(rows, axis=1).T)

    def beside(self, other: "Features") -> "Features":
        return Features(self.names + other.names, np.concatenate([self.values.T, other.values.T]).T)

    def select(self, names: list[str]) -> NDArray[np.floating[Any]]:
        """Return these columns, so that a feature which is added or moved cannot change a saved model's answers."""
        return self.values if names == self.names else self.values.T[list(map(self.names.index, names))].T


def weighted_sum(columns: NDArray[np.floating[Any]], weights: Sequence[float]) -> Floats:
    """Sum every row in one order. BLAS would round a row by its place in the batch."""
    return _weighted_sum(columns, np.array(weights, float))


@compiled
def _weighted_sum(columns: NDArray[np.floating[Any]], weights: Floats) -> Floats:
    sums = np.zeros(columns.shape[1])
    for at in range(len(columns)):
        for row in range(len(sums)):
            sums[row] += weights[at] * columns[at, row]
    return sums


class Cache:
    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, Lock] = {}

    def get_or_compute(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """A thread that needs what another is computing waits for it."""
        with self._locks.setdefault(key, Lock()):
            if key not in self._values:
                self._values[key] = compute()
            return self._values[key]

    def forget(self, *kinds: str) -> None:
        """Drop the values whose keys are tuples that start with one of `kinds`."""
        self._values = {
            key: value for key, value in self._values.items() if not (isinstance(key, tuple) and key[0] in kinds)
        }

    def clear(self) -> None:
        self._values, self._locks = {}, {}

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        """A copy starts empty, since locks cannot be pickled."""
        return type(self), ()


class KeptPairs:
    """One kind of features, of the pairs that have been asked about."""

    def __init__(self) -> None:
        self._lock = Lock()
        # The pairs' keys in order, their rows, and the features. No key is as high as the last.
        self._state = np.array([np.iinfo(np.int64).max]), np.array([0]), Features([], np.zeros((0, 0)))

    def get_or_compute(self, pairs: Pairs, compute: Callable[[Pairs], Features]) -> Features:
        asked, (keys, rows, kept) = pairs.keys.to_numpy(), self._state
        places = keys.searchsorted(asked)
        is_new = keys[places] != asked
        if is_new.all():
            return self._keep(asked, compute(pairs))
        found = kept[rows[places]]
        if is_new.any():
            found.values[is_new] = self._keep(asked[is_new], compute(pairs[is_new])).values
        return found

    def _keep(self, asked: NDArray[np.int64], new: Features) -> Features:
        with self._lock:
            keys, rows, kept = self._state
            first, last = len(keys) - 1, len(keys) - 1 + len(asked)
            most = MAX_KEPT_BYTES // (new.values.itemsize * len(new.names) + keys.itemsize + rows.itemsize)
            if last > most or not len(asked):
                return new
            if last > len(kept.values):
                values = np.empty((min(2 * last, most), len(new.names)), new.values.dtype, "F")
                values[:first, : len(kept.names)] = kept.values[:first]
                kept = Features(new.names, values)
            kept.values[first:last] = new.values
            order = np.argsort(asked)
            places = keys.searchsorted(asked[order])
            self._state = np.insert(keys, places, asked[order]), np.insert(rows, places, first + order), kept
        return new
