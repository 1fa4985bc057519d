"""Tables, and the links along which their records are matched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from verl_puer.data.pairs import AnyCandidates, AnyPairs, Flags, Pairs, Rows, by_merit
from verl_puer.data.table import Columns, Record, Table, key_of

# Pairs of (left column, right column), the most telling first.
Alignment = tuple[tuple[str, str], ...]
NewTables = Sequence[Table | None]  # by side: rows whose positions follow those of the link's table


@dataclass(frozen=True, eq=False)
class Link:
    """Two tables whose records are matched with each other. A table that is linked to itself is deduplicated."""

    left: Table
    right: Table
    alignment: Alignment = ()

    @property
    def tables(self) -> tuple[Table, Table]:
        return self.left, self.right

    @property
    def within_one_table(self) -> bool:
        return self.left.name == self.right.name

    @property
    def all_columns(self) -> tuple[Columns, Columns]:
        return tuple(self.left.columns), tuple(self.right.columns)

    @property
    def main_columns(self) -> tuple[Columns, Columns]:
        """Each side's most telling column, or all of its columns where none is aligned."""
        return ((self.alignment[0][0],), (self.alignment[0][1],)) if self.alignment else self.all_columns

    @property
    def dataset(self) -> "Dataset":
        """The dataset of this link alone."""
        return Dataset([self.left] if self.within_one_table else [self.left, self.right], [self])

    def records(self, left: int, right: int) -> tuple[Record, Record]:
        return self.left.record(left), self.right.record(right)

    def oriented(self, pairs: AnyPairs) -> AnyPairs:
        """Write each pair as `Pairs` has it, whichever end came first."""
        if not self.within_one_table:
            return pairs
        return replace(pairs, left=np.minimum(*pairs.ends), right=np.maximum(*pairs.ends))

    def without_self_pairs(self, pairs: AnyPairs) -> AnyPairs:
        return pairs[pairs.left != pairs.right] if self.within_one_table else pairs

    def distinct(self, pairs: AnyPairs) -> AnyPairs:
        """Return each pair of two different records once."""
        return pairs.union(self.oriented(self.without_self_pairs(pairs)))

    def best_ranked(self, lists: AnyCandidates) -> AnyCandidates:
        """Return each pair of the records' lists once, as the list that ranks it best has it."""
        if not self.within_one_table:
            return lists
        lists = self.oriented(self.without_self_pairs(lists))
        # Order by pair, and then by a rank that is worst for a grown list, and next worst if it is missing.
        worst = 2**32
        rank = np.nan_to_num(lists.rank, nan=worst - 1).astype(np.int64) + worst * lists.grown
        order, _ = by_merit(lists.left, -lists.right.astype(float), ties=rank)
        return lists[order[np.diff(lists.keys[order], prepend=-1) != 0]]

    def directed(self, pairs: AnyPairs) -> AnyPairs:
        """Return each pair as every left record that is in it sees it. Within one table, that is twice."""
        if not self.within_one_table:
            return pairs
        return pairs.concat(pairs, replace(pairs, left=pairs.right, right=pairs.left))

    def has_left_row(self, pairs: Pairs, rows: Rows) -> Flags:
        """Return which pairs are in the lists of these left rows."""
        return pairs.shares_a_row_with(rows, rows) if self.within_one_table else np.isin(pairs.left, rows)

    def entities(self, matches: Pairs) -> tuple[Rows, Rows]:
        """Number each side's rows so that those connected by `matches` share a number."""
        dataset = self.dataset
        edges = coo_matrix((np.ones(len(matches)), dataset.records(self, matches).ends), shape=(dataset.size,) * 2)
        numbers = connected_components(edges, directed=False)[1].astype(np.int64)
        return numbers[: len(self.left)], numbers[dataset.first_record(self.right) :]

    def gather(self, pairs: AnyPairs, new: NewTables = (None, None)) -> tuple["Link", AnyPairs]:
        """Return a link of only the rows in `pairs`, and the pairs in its positions."""
        left_rows, right_rows = map(np.unique, self.directed(Pairs(*pairs.ends)).ends)
        left = self.left.take(left_rows.tolist(), new[0])
        right = left if self.within_one_table else self.right.take(right_rows.tolist(), new[1])
        moved = replace(pairs, left=left_rows.searchsorted(pairs.left), right=right_rows.searchsorted(pairs.right))
        return Link(left, right, self.alignment), moved


@dataclass(frozen=True, eq=False)
class Dataset:
    """Records are numbered through all the tables, in order.

    Linking two tables is the link (a, b), and deduplicating one is (a, a). Both at once is both links. Rivals and
    cardinality belong to a link, so a match in one table never competes with a match in another.
    """

    tables: Sequence[Table]
    links: Sequence[Link]

    @property
    def size(self) -> int:
        return sum(map(len, self.tables))

    def place(self, table: Table) -> int:
        return [own.name for own in self.tables].index(table.name)

    def first_record(self, table: Table) -> int:
        return list(accumulate(map(len, self.tables), initial=0))[self.place(table)]

    def locate(self, record: int) -> tuple[Table, int]:
        """Return a record's table, and its row in that."""
        for table in self.tables:
            if record < len(table):
                return table, record
            record -= len(table)
        raise IndexError(record)

    @property
    def keys(self) -> list[str]:
        """Each record's id, with its table before it where there are several."""
        if len(self.tables) == 1:
            return self.tables[0].keys
        return [key_of(table.name, id_) for table in self.tables for id_ in table.keys]

    def key(self, record: int) -> str:
        """Return a record's id, with its table before it where there are several."""
        table, row = self.locate(record)
        return self.key_in(table, table.keys[row])

    def key_in(self, table: Table, id_: str) -> str:
        return key_of(table.name, id_) if len(self.tables) > 1 else id_.strip()

    def record_of(self, key: str) -> int | None:
        """The reverse of `key`."""
        name, id_ = key.partition(":")[::2] if len(self.tables) > 1 else (self.tables[0].name, key)
        table = next((own for own in self.tables if own.name == name), None)
        return None if table is None or (row := table.row_of(id_)) is None else self.first_record(table) + row

    def can_pair(self, one: int, other: int) -> bool:
        """Tell whether two records are a pair of a dataset with one link."""
        return one != other if len(self.tables) == 1 else min(one, other) < len(self.tables[0]) <= max(one, other)

    def pairs_of(self, link: Link, records: Sequence[tuple[int, int]]) -> Pairs:
        """The reverse of `records`, for pairs of record numbers in either order."""
        left, right = np.sort(np.array(records, np.int64).reshape(-1, 2)).T
        return Pairs(left - self.first_record(link.left), right - self.first_record(link.right))

    def records(self, link: Link, pairs: AnyPairs) -> AnyPairs:
        """Return a link's pairs with record numbers in place of rows."""
        left, right = map(self.first_record, link.tables)
        return replace(pairs, left=pairs.left + left, right=pairs.right + right)
