"""A table of text records, and the two tables of a run."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verl_puer.tables.graph import SIDES, keys

Record = dict[str, str]
T = TypeVar("T")


class Remembering:
    """Keeps what was derived from an immutable object for as long as that object lives."""

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        memory: dict[Hashable, Any] = vars(self).setdefault("_memory", {})
        if key not in memory:
            memory[key] = compute()
        return memory[key]

    def __getstate__(self) -> dict[str, Any]:
        # A child process gets the data, not the matrices derived from it.
        return {name: value for name, value in vars(self).items() if name != "_memory"}


@dataclass(frozen=True, eq=False)
class Table(Remembering):
    """Records addressed by row position. Ids are kept apart from the fields, since they are never evidence."""

    ids: list[str]
    fields: pd.DataFrame  # every cell is text, and a blank is ""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """Each column's cells, by name."""
        return {name: self.fields[name].tolist() for name in self.fields.columns}

    def record(self, row: int) -> Record:
        """Return the filled fields of one row."""
        return {name: cells[row] for name, cells in self.columns.items() if cells[row]}


@dataclass(frozen=True, eq=False)
class View(Remembering):
    """Both tables, as read or with one version of the Enricher's added columns."""

    left: Table
    right: Table

    def remember_pairs(
        self, key: Hashable, pairs: pd.DataFrame, compute: Callable[[pd.DataFrame], NDArray[Any]]
    ) -> NDArray[Any]:
        """Return `compute(pairs)`, which has a row per pair, computing each pair once however many rounds ask."""
        done: dict[str, Any] = self.remember(("pairs", key), dict)
        new = pairs[done["keys"].get_indexer(keys(pairs)) < 0] if done else pairs
        if len(new := new.drop_duplicates(SIDES)) or not done:
            index, values = keys(new), compute(new)
            if done:
                index, values = done["keys"].append(index), np.concatenate([done["values"], values])
            done.update(keys=index, values=values)
        return done["values"][done["keys"].get_indexer(keys(pairs))]
