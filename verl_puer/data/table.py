"""A table of text records, and the two tables of a run."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from verl_puer.tables import formats
from verl_puer.data.formulas import unescape
from verl_puer.data.pairs import SIDES, keys, look_up, mirrored, union

Record = dict[str, str]
T = TypeVar("T")

# Past this many, pairs are computed again each time, so that memory does not grow with the tables.
MAX_REMEMBERED_PAIRS = 1_000_000
# A float holds 15 digits exactly.
_WHOLE_FLOAT = re.compile(r"-?[0-9]{1,15}(?=[.,]0{1,2}$)")


def plain_id(id_: str) -> str:
    """Undo what other programs do to an id: the `.0` of a float, and the apostrophe before a formula."""
    id_ = id_.strip()
    return whole[0] if (whole := _WHOLE_FLOAT.match(id_)) else unescape(id_)


class Remembering:
    """Keeps what was derived from an immutable object for as long as that object lives."""

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        memory: dict[Hashable, Any] = vars(self).setdefault("_memory", {})
        if key not in memory:
            memory[key] = compute()
        return memory[key]

    def remember_last(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Like `remember`, but a new key replaces the one before."""
        last: dict[Hashable, Any] = self.remember("last", dict)
        if key not in last:
            last.clear()
            last[key] = compute()
        return last[key]

    def __getstate__(self) -> dict[str, Any]:
        # A child process gets the data, not the matrices derived from it.
        return {name: value for name, value in vars(self).items() if name != "_memory"}


@dataclass(frozen=True, eq=False)
class Table(Remembering):
    """Records addressed by row position. Ids are kept apart from the fields, since they are never evidence."""

    ids: list[str]
    fields: pd.DataFrame  # every cell is text, and a blank is ""
    formats: dict[str, str] = field(default_factory=dict)  # by column; one that is left out is detected

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """Each column's cells, by name."""
        return dict(zip(self.fields.columns, self.fields.to_numpy(object).T.tolist(), strict=True))

    def record(self, row: int) -> Record:
        """Return the filled fields of one row."""
        return {name: cells[row] for name, cells in self.columns.items() if cells[row]}

    def row_of(self, id_: str) -> int | None:
        """Return the row that has this id, or else the only one that has it in another spelling."""
        rows = self.remember("rows", lambda: {own.strip(): row for row, own in enumerate(self.ids)})
        if (row := rows.get(id_.strip())) is not None:
            return row
        return self.remember("rows by plain id", self._rows_by_plain_id).get(plain_id(id_))

    def _rows_by_plain_id(self) -> dict[str, int | None]:
        rows: dict[str, int | None] = {}
        for row, id_ in enumerate(map(plain_id, self.ids)):
            rows[id_] = None if id_ in rows else row
        return rows

    def format(self, name: str) -> str:
        if name not in self.formats:
            self.formats[name] = formats.detect(self.columns[name])
        return self.formats[name]

    def values(self, name: str) -> list[str | None]:
        """Return each cell's number or date in one spelling, or None."""
        return self.remember(("values", name), lambda: formats.values(self.columns[name], self.format(name)))

    def numbers(self, name: str) -> NDArray[np.float64] | None:
        """Return a column of numbers as floats, with NaN for a blank, or None for any other column."""
        if self.format(name) not in formats.NUMBERS:
            return None
        return self.remember(("numbers", name), lambda: np.array(self.values(name), float))

    def filled(self, name: str) -> NDArray[np.bool_]:
        return self.remember(("filled", name), lambda: np.array(list(map(bool, self.columns[name])), bool))

    def like(self, ids: list[str], columns: dict[str, list[str]]) -> "Table":
        """Return other rows with the same columns, which are read as this table's are."""
        cells = np.array([columns[name] for name in self.columns], object).T
        fields = pd.DataFrame(cells, columns=self.fields.columns, dtype=object, copy=False)
        return Table(ids, fields, {name: self.format(name) for name in self.columns})

    def take(self, rows: Sequence[int], more: "Table | None" = None) -> "Table":
        """Return these rows. Positions past the end count on into `more`."""
        size, after = len(self), more or self

        def pick(own: list[str], further: list[str]) -> list[str]:
            return [own[row] if row < size else further[row - size] for row in rows]

        columns = {name: pick(cells, after.columns[name]) for name, cells in self.columns.items()}
        return self.like(pick(self.ids, after.ids), columns)


@dataclass(frozen=True, eq=False)
class View(Remembering):
    """Both tables, as read or with one version of the Enricher's added columns.

    In a deduplication, one table is on both sides. No row then pairs with itself, and a pair and its mirror image are
    one pair: both are kept, so that each record has its whole list, but they are judged and reported once.
    """

    left: Table
    right: Table
    single: bool = False

    @property
    def tables(self) -> tuple[Table, Table]:
        return self.left, self.right

    def forget(self) -> None:
        """Free all that was derived from the tables."""
        for holder in (self, *self.tables):
            vars(holder).pop("_memory", None)

    def without_self(self, pairs: pd.DataFrame) -> pd.DataFrame:
        return pairs[pairs["left"] != pairs["right"]] if self.single else pairs

    def both_ways(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Add the mirror images that a deduplication lacks."""
        return self.without_self(union(pairs, mirrored(pairs))) if self.single else pairs

    def oriented(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Write a pair and its mirror image alike."""
        if not self.single:
            return pairs
        left, right = pairs["left"].to_numpy(), pairs["right"].to_numpy()
        return pairs.assign(left=np.minimum(left, right), right=np.maximum(left, right))

    def once(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Drop the self pairs and mirror images of a deduplication."""
        return self.without_self(union(self.oriented(pairs))) if self.single else pairs

    def symmetric(self, pairs: pd.DataFrame, column: str) -> pd.DataFrame:
        """Give a pair and its mirror image the mean of their values."""
        if not self.single:
            return pairs
        own, other = pairs[column].to_numpy(), look_up(mirrored(pairs), pairs, column)
        return pairs.assign(**{column: (np.fmin(own, other) + np.fmax(own, other)) / 2})

    def entities(self, matches: pd.DataFrame) -> list[NDArray[np.int64]]:
        """Number each side's rows so that those connected by `matches` share a number."""
        offset = 0 if self.single else len(self.left)
        size = offset + len(self.right)
        edges = coo_matrix((np.ones(len(matches)), (matches["left"], matches["right"] + offset)), shape=(size, size))
        numbers = connected_components(edges, directed=False)[1].astype(np.int64)
        return [numbers[: len(self.left)], numbers[offset:]]

    def gather(self, pairs: pd.DataFrame, more: "View | None" = None) -> tuple["View", pd.DataFrame]:
        """Return a view of only the rows in `pairs`, and the pairs in its positions. See `Table.take` for `more`."""
        tables, places = [], {}
        for side, table, further in zip(SIDES, self.tables, (more or self).tables, strict=True):
            rows, places[side] = np.unique(pairs[side].to_numpy(), return_inverse=True)
            tables.append(table.take(rows.tolist(), further))
        return View(tables[0], tables[1]), pairs.assign(**places)

    def remember_pairs(
        self, key: Hashable, pairs: pd.DataFrame, compute: Callable[[pd.DataFrame], NDArray[Any]]
    ) -> NDArray[Any]:
        """Return `compute(pairs)`, which has a row per pair, computing each pair once however many rounds ask."""
        done: dict[str, Any] = self.remember(("pairs", key), dict)
        if len(done.get("keys", ())) + len(pairs) > MAX_REMEMBERED_PAIRS:
            return compute(pairs)
        asked = keys(pairs)
        is_new = ~asked.duplicated() & (done["keys"].get_indexer(asked) < 0 if done else True)
        if is_new.any() or not done:
            index, values = asked[is_new], compute(pairs if is_new.all() else pairs[is_new])
            if done:
                index, values = done["keys"].append(index), np.concatenate([done["values"], values])
            done.update(keys=index, values=values)
        return done["values"][done["keys"].get_indexer(asked)]
