"""Fits the columns of any number of tables into shared fields."""

from collections.abc import Sequence

import numpy as np

from verl_puer.data.dataset import Alignment, Link
from verl_puer.data.pairs import Pairs
from verl_puer.data.table import Table
from verl_puer.errors import ConfigError
from verl_puer.features.store import FeatureStore, TableFeatures
from verl_puer.readers.alignment import align
from verl_puer.readers.columns import name_words

Fields = dict[str, str]  # by column

# A table is aligned with this many rows of those before it, so that time does not grow with the square of their number.
REFERENCE_ROWS = 20_000


def shared_fields(tables: Sequence[Table], named: Sequence[str] | None) -> list[Fields]:
    """Return each table's fields. Columns of one name share a field, and so do those `named` or else found alike."""
    synonyms, found = _synonyms(tables, named or []), list[Fields]()
    for at, table in enumerate(tables):
        by_name = {_plain(column): field for fields in found for column, field in fields.items()}
        own = _placed_by_name(table, found, by_name)
        new = [column for column in table.columns if column not in own]
        if named is not None:
            pairs = [(by_name[_plain(a)], b) for a, b in synonyms if _plain(a) in by_name and b in table.columns]
        elif new and found:
            pairs = _alike(_reference(tables[:at], found), table, own)
        else:
            pairs = []
        found = _joined([*found, {column: own.get(column, column) for column in table.columns}], pairs)
    return found


def _placed_by_name(table: Table, found: Sequence[Fields], by_plain_name: Fields) -> Fields:
    """Of two columns with like names, such as `Price ($)` and `Price (€)`, just one takes the field `price`."""
    by_name = {column: field for fields in found for column, field in fields.items()}
    own, taken = {column: by_name[column] for column in table.columns if column in by_name}, set[str]()
    for column in sorted(table.columns, key=own.__contains__, reverse=True):
        if (name := _plain(column)) in by_plain_name and name not in taken:
            own.setdefault(column, by_plain_name[name])
            taken.add(name)
    return own


def _plain(name: str) -> str:
    return "".join(name_words(name)) or name


def _synonyms(tables: Sequence[Table], named: Sequence[str]) -> list[tuple[str, str]]:
    columns, synonyms = dict.fromkeys(column for table in tables for column in table.columns), list[tuple[str, str]]()
    for text in named:
        names = [text] if text in columns else list(map(str.strip, text.split("=")))
        if unknown := [name for name in names if name not in columns]:
            raise ConfigError(f"tables.align: there is no column {unknown[0]!r}. There are: {', '.join(columns)}.")
        synonyms += [(a, b) for a in names for b in names if a != b]
    return synonyms


def _reference(tables: Sequence[Table], found: Sequence[Fields]) -> Table:
    """Return some rows of these tables as one, whose columns are their fields."""
    columns: dict[str, list[str]] = {field: [] for fields in found for field in fields.values()}
    for table, fields in zip(tables, found, strict=True):
        if len(table) > (most := REFERENCE_ROWS // len(tables) + 1):
            table = table.take(TableFeatures(table).fingerprints().argsort(kind="stable")[:most].tolist())
        for field, cells in columns.items():
            parts = [table.columns[column] for column in fields if fields[column] == field]
            cells += joined_cells(parts, len(table))
    return Table.of("earlier", [""] * len(next(iter(columns.values()))), columns)


def joined_cells(columns: Sequence[Sequence[str]], size: int) -> list[str]:
    """Return the cells of a field that these columns make up, as a first and a last name make up a name."""
    return [" ".join(filter(None, cells)) for cells in zip([""] * size, *columns, strict=True)]


def _alike(reference: Table, table: Table, by_name: Fields) -> list[tuple[str, str]]:
    """Pair fields with the columns that no name has placed.

    Several share a partner only if together they are nearer to its length, as a street and a town are to an address.
    """
    aligned: Alignment = align(FeatureStore(Link(reference, table)), Pairs.empty(), None)
    pairs = [(field, column) for column, field in by_name.items()]

    def length_gap(group: list[tuple[str, str]]) -> float:
        sides = zip((reference, table), zip(*group, strict=True), strict=True)
        left, right = (sum(_mean_length(own.columns[name]) for name in set(names)) for own, names in sides)
        return abs(np.log(left / right))

    for field, column in aligned:
        group = [pair for pair in pairs if field == pair[0] or column == pair[1]]
        if column not in by_name and (not group or length_gap([*group, (field, column)]) < length_gap(group)):
            pairs.append((field, column))
    return pairs[len(by_name) :]


def _mean_length(cells: list[str]) -> float:
    return (sum(map(len, cells)) + 1) / (sum(map(bool, cells)) + 1)


def _joined(found: list[Fields], pairs: list[tuple[str, str]]) -> list[Fields]:
    """Make each pair of an earlier field and a column of the last table one field."""
    renamed: dict[str, str] = {}
    for field, column in pairs:
        names = [renamed.get(name, name) for name in (field, found[-1][column])]
        # A field keeps its name, unless it is one of several that the column holds.
        is_a_part = sum(column == other for _, other in pairs) > 1
        kept = column if is_a_part else names[0]
        renamed |= {old: kept for old, new in renamed.items() if new in names} | dict.fromkeys(names, kept)
    return [{column: renamed.get(field, field) for column, field in fields.items()} for fields in found]
