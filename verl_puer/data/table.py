"""A table of text records."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from verl_puer.data.formats import detect
from verl_puer.data.formulas import unescape

Record = dict[str, str]
Columns = tuple[str, ...]

# A float holds 15 digits exactly.
_WHOLE_FLOAT = re.compile(r"-?[0-9]{1,15}(?=[.,]0{1,2}$)")


def plain_id(id_: str) -> str:
    """Undo what other programs do to an id: the `.0` of a float, and the apostrophe before a formula."""
    id_ = id_.strip()
    return whole[0] if (whole := _WHOLE_FLOAT.match(id_)) else unescape(id_)


def key_of(source: str, id_: str) -> str:
    return f"{source}:{id_.strip()}"


@dataclass(frozen=True, eq=False)
class Table:
    """Records addressed by row position. Ids are kept apart from the fields, since they are never evidence."""

    name: str  # a part of a table, or an enriched version of it, keeps its name
    ids: list[str]
    columns: dict[str, list[str]]  # every cell is text, and a blank is ""
    formats: dict[str, str]  # by column
    sources: list[str] = field(default_factory=list)  # in `resolve`, the name of the table that each row is from

    @classmethod
    def of(cls, name: str, ids: list[str], columns: dict[str, list[str]]) -> Self:
        """Make a table whose columns' formats are detected."""
        return cls(name, ids, columns, {column: detect(cells) for column, cells in columns.items()})

    def __len__(self) -> int:
        return len(self.ids)

    def record(self, row: int) -> Record:
        """Return the filled fields of one row."""
        return {name: cells[row] for name, cells in self.columns.items() if cells[row]}

    @property
    def table_names(self) -> list[str]:
        """The name of the table that each row is from."""
        return self.sources or [self.name] * len(self)

    @cached_property
    def keys(self) -> list[str]:
        """Each row's id, or in `resolve` its table and its id, as in `crm:17`."""
        return list(map(key_of, self.sources, self.ids)) if self.sources else self.ids

    def row_of(self, id_: str) -> int | None:
        """Return the row that has this key, or else the only one that has this id in any spelling."""
        row = self._rows_by_id.get(id_.strip())
        return self._rows_by_plain_id.get(plain_id(id_)) if row is None else row

    def take(self, rows: Sequence[int], more: "Table | None" = None) -> Self:
        """Return these rows. Positions past the end count on into `more`."""
        size, after = len(self), more or self

        def pick(own: list[str], further: list[str]) -> list[str]:
            return [own[row] if row < size else further[row - size] for row in rows]

        columns = {name: pick(cells, after.columns[name]) for name, cells in self.columns.items()}
        sources = pick(self.sources, after.sources) if self.sources else []
        return replace(self, ids=pick(self.ids, after.ids), columns=columns, sources=sources)

    @cached_property
    def _rows_by_id(self) -> dict[str, int]:
        return {id_.strip(): row for row, id_ in enumerate(self.keys)}

    @cached_property
    def _rows_by_plain_id(self) -> dict[str, int | None]:
        rows: dict[str, int | None] = {}
        plain = list(map(plain_id, self.ids))
        for row, id_ in (*enumerate(plain), *enumerate(map(key_of, self.sources, plain))):
            rows[id_] = None if id_ in rows else row
        return rows
