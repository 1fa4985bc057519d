"""Where the searching and the scoring are done, a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from threadpoolctl import ThreadpoolController

from verl_puer.data.pairs import Floats, Pairs
from verl_puer.features.store import FeatureStore
from verl_puer.progress import counted

Shared = TypeVar("Shared")
Result = TypeVar("Result")
Chunk = tuple[FeatureStore, Pairs]

MIN_CHUNK = 4000  # a smaller one is mostly Python's overhead, which threads cannot share


@dataclass(frozen=True)
class Workers:
    """Threads of this process. No result may depend on how the work is cut, so that any workers can stand in."""

    chunk_size: int = 20_000
    # Arrow counts the cores that this process may use, and heeds OMP_NUM_THREADS.
    cores: int = field(default_factory=pa.cpu_count)

    def map(
        self,
        function: Callable[[Shared, Any], Result],
        shared: Shared,
        prepare: Callable[[slice], Any],
        size: int,
        unit: str,
    ) -> list[Result]:
        """Cut `size` rows or pairs into parts, and return `function(shared, prepare(part))` for each, in order."""
        parts = self.cut(size)
        return list(counted(self._results(function, shared, prepare, parts), parts, unit))

    def over_pairs(
        self, function: Callable[[Shared, Chunk], Floats], shared: Shared, store: FeatureStore, pairs: Pairs
    ) -> Floats:
        """Return a number for each pair."""
        found = self.map(function, shared, lambda part: self.pack(store, Pairs(*pairs.ends)[part]), len(pairs), "pairs")
        return np.concatenate([np.zeros(0), *found])

    def here(self, function: Callable[[Any], Result], jobs: Sequence[Any]) -> Iterator[Result]:
        """Yield `function` of each job, in order, from this machine's cores whoever the workers are."""
        if min(self.cores, len(jobs)) < 2:
            yield from map(function, jobs)
        else:
            with ThreadPoolExecutor(self.cores) as pool:
                yield from pool.map(function, jobs)

    def cut(self, size: int) -> list[slice]:
        """Return parts of about one size, and enough for every core if they are not too small then."""
        count = max(-(-size // self.chunk_size), min(self.cores, size // MIN_CHUNK))
        return [slice(size * at // count, size * (at + 1) // count) for at in range(count)]

    def pack(self, store: FeatureStore, pairs: Pairs) -> Chunk:
        """Return what a worker needs for these pairs. Here that is the whole store, with all that it has computed."""
        return store, pairs

    def _results(
        self,
        function: Callable[[Shared, Any], Result],
        shared: Shared,
        prepare: Callable[[slice], Any],
        parts: list[slice],
    ) -> Iterator[Result]:
        return self.here(lambda part: function(shared, prepare(part)), parts)


HERE = Workers()


def workers_here(cores: int | None) -> Workers:
    """Return threads on that many cores, or on all."""
    return Workers(cores=cores) if cores else HERE


def one_thread() -> AbstractContextManager[object]:
    """Keep linear algebra to one thread. At our sizes more only spin, and the rounding would depend on their number."""
    return _libraries().limit(limits=1, user_api="blas")


_libraries = cache(ThreadpoolController)
