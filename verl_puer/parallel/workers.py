"""Where the searching and the scoring are done, a chunk at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from verl_puer.data.pairs import Floats
from verl_puer.tables import View

Shared = TypeVar("Shared")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """Works in this process. A result must never depend on how the work is cut, so that a cluster can stand in."""

    chunk_size: int = 50_000

    def map(self, function: Callable[[Shared, Any], Result], shared: Shared, chunks: Iterable[Any]) -> list[Result]:
        """Return `function(shared, chunk)` for each chunk, in order."""
        return [function(shared, chunk) for chunk in chunks]

    def over_pairs(
        self,
        function: Callable[[Shared, tuple[View, pd.DataFrame]], Floats],
        shared: Shared,
        view: View,
        pairs: pd.DataFrame,
    ) -> Floats:
        """Return a number for each pair."""
        chunks = (self.pack(view, pairs.iloc[part]) for part in self.cut(len(pairs)))
        return np.concatenate([np.zeros(0), *self.map(function, shared, chunks)])

    def cut(self, size: int) -> list[slice]:
        return [slice(at, at + self.chunk_size) for at in range(0, size, self.chunk_size)]

    def pack(self, view: View, pairs: pd.DataFrame) -> tuple[View, pd.DataFrame]:
        """Return what a worker needs for these pairs. Here that is the whole view, with all that it remembers."""
        return view, pairs


HERE = Workers()
