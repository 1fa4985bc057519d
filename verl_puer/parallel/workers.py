"""Where the searching and the scoring are done, a chunk at a time."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from verl_puer.data.pairs import Floats, Pairs
from verl_puer.features.store import FeatureStore

Shared = TypeVar("Shared")
Result = TypeVar("Result")
Chunk = tuple[FeatureStore, Pairs]


def usable_cores() -> int:
    import os

    return int(os.environ.get("CORES", 1))


@dataclass(frozen=True)
class Workers:
    """Threads of this process. No result may depend on how the work is cut, so that any workers can stand in."""

    chunk_size: int = 20_000
    cores: int = field(default_factory=usable_cores)

    def map(self, function: Callable[[Shared, Any], Result], shared: Shared, chunks: Sequence[Any]) -> list[Result]:
        """Return `function(shared, chunk)` for each chunk, in order."""
        if min(self.cores, len(chunks)) < 2:
            return [function(shared, chunk) for chunk in chunks]
        with ThreadPoolExecutor(self.cores) as pool:
            return list(pool.map(partial(function, shared), chunks))

    @property
    def here(self) -> "Workers":
        """The workers for what cannot be sent to another machine."""
        return Workers(self.chunk_size, self.cores)

    def over_pairs(
        self, function: Callable[[Shared, Chunk], Floats], shared: Shared, store: FeatureStore, pairs: Pairs
    ) -> Floats:
        """Return a number for each pair."""
        chunks = [self.pack(store, Pairs(*pairs.ends)[part]) for part in self.cut(len(pairs))]
        return np.concatenate([np.zeros(0), *self.map(function, shared, chunks)])

    def cut(self, size: int) -> list[slice]:
        return [slice(at, at + self.chunk_size) for at in range(0, size, self.chunk_size)]

    def pack(self, store: FeatureStore, pairs: Pairs) -> Chunk:
        """Return what a worker needs for these pairs. Here that is the whole store, with all that it has computed."""
        return store, pairs


HERE = Workers()


def one_thread() -> AbstractContextManager[object]:
    """Keep linear algebra to one thread. At our sizes more only spin, and the rounding would depend on their number."""
    return _libraries().limit(limits=1, user_api="blas")


_libraries = cache(ThreadpoolController)
