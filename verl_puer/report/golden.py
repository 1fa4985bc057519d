"""One merged record for each cluster, and the row that each of its values is from."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from verl_puer.data.formats import MIN_SHARE
from verl_puer.data.pairs import Pairs, Rows, by_merit
from verl_puer.errors import ConfigError
from verl_puer.inputs import AsRead, Inputs, distinct_names
from verl_puer.readers.cells import plain_cells, plain_times

CLUSTER_ID, SEPARATOR = "cluster_id", " | "
CHOICES = "common, longest, all, newest:COLUMN or source:TABLE"
# What people type where a form wants a value. Unlike a blank, each might be meant, so it is only chosen last.
_PLACEHOLDER = (
    r"[\s!-/:-@\[-`{-~–—]*(?:n/?a|n\.a|none|null|nil|nan|unknown|unk|missing|tb[acd]|xxx+|0[0 ./-]{3,}"
    r"|not (?:known|available|applicable|given|provided|specified))?[\s!-/:-@\[-`{-~–—]*"
)
MAX_INITIAL = 2  # characters, with a full stop


@dataclass(frozen=True, eq=False)
class Golden:
    records: pd.DataFrame
    sources: pd.DataFrame  # the same shape, with a row's id in place of each value


class Merger:
    """Chooses each field's value as `choices` say. A bad choice is refused when this is made."""

    def __init__(self, inputs: Inputs, choices: Mapping[str, str]) -> None:
        self.inputs, self.columns = inputs, columns_by_field(inputs)
        self.tables = np.concatenate([table.table_names for table in inputs.tables])
        self.preferences = {self._field(name, name): self._preference(name, choice) for name, choice in choices.items()}

    def merge(self, ids: Rows) -> Golden:
        (clusters, places), names = np.unique(ids, return_inverse=True), distinct_names([CLUSTER_ID, *self.columns])[1:]
        keys = _numbered(self.inputs.dataset.keys)
        chosen = [
            self._choose(field, places, keys).reindex(range(len(clusters)), fill_value="") for field in self.columns
        ]
        records, sources = (
            pd.DataFrame({CLUSTER_ID: clusters} | {name: own[part] for name, own in zip(names, chosen, strict=True)})
            for part in ("cell", "key")
        )
        return Golden(records, sources)

    def _choose(self, field: str, cluster: Rows, keys: tuple[Rows, pd.Index]) -> pd.DataFrame:
        """Return the `cell` and its row's `key`, by cluster. Texts are worked on once, and else stand as numbers."""
        preference, lists_all = self.preferences.get(field, (None, False))
        (cell, cells), (key, key_texts) = _numbered(self._cells(field, _as_written)), keys
        spelling, spellings = pd.factorize(pd.array(self._cells(field, plain_cells), "string"))
        value, values = pd.factorize(pd.Series(spellings).str.lower().str.replace(r"\s+", " ", regex=True))
        value = value[spelling]
        length = values.str.len().to_numpy(int)[value]
        is_real = ~values.str.fullmatch(_PLACEHOLDER).to_numpy(bool)[value]
        merits = {
            "is real": is_real,
            "preferred": np.zeros(len(cell)) if preference is None else preference,
            "support": _counts(Pairs(cluster, value)),
            "is no initial": length > MAX_INITIAL,
            # Of two spellings, the slip is the rarer one in the whole table.
            "in all rows": np.bincount(value)[value],
            "length": length,
            "spelt so": _counts(Pairs(cluster, cell)),
        }
        rows = np.flatnonzero(length > 0)
        rows = rows[np.argsort(Pairs(cell, key).keys.to_numpy()[rows])]
        # Each sort keeps the order of ties, so the last one, by the first merit, counts the most.
        for merit in reversed(merits.values()):
            rows = rows[by_merit(cluster[rows], merit[rows])[0]]
        is_listed = np.diff(cluster[rows], prepend=-1) != 0
        if lists_all:
            is_listed |= is_real[rows] & ~Pairs(cluster, value)[rows].keys.duplicated()
        rows = rows[is_listed]
        chosen = pd.DataFrame({"cell": cells[cell[rows]], "key": key_texts[key[rows]]}, cluster[rows], dtype=str)
        return chosen.groupby(level=0).agg(SEPARATOR.join) if lists_all else chosen

    def _cells(self, field: str, spell: Callable[[AsRead, str], list[str]]) -> list[str]:
        columns = zip(self.inputs.as_read.values(), self.columns[field], strict=True)
        return [
            cell for read, column in columns for cell in (spell(read, column) if column else [""] * len(read.cells))
        ]

    def _field(self, setting: str, name: str) -> str:
        """A field may be named by any of its columns."""
        fields = {
            column: own
            for read in self.inputs.as_read.values()
            for layout in read.layouts
            for column, own in layout.fields.items()
        }
        fields |= {column: own for own, columns in self.columns.items() for column in columns if column}
        if name not in self.columns and name not in fields:
            raise ConfigError(f"golden.{setting}: there is no field {name!r}. There are: {', '.join(self.columns)}.")
        return name if name in self.columns else fields[name]

    def _preference(self, name: str, choice: str) -> tuple[np.ndarray | None, bool]:
        """Return how much each record's value is preferred, and whether all values are listed."""
        match choice.strip().partition(":"):
            case ("common" | "all") as kind, "", "":
                return None, kind == "all"
            case "longest", "", "":
                return np.array(list(map(len, self._cells(self._field(name, name), _as_written)))), False
            case "newest", ":", column:
                return self._times(name, column.strip()), False
            case "source", ":", tables:
                return self._ranks(name, list(map(str.strip, tables.split(",")))), False
        raise ConfigError(f"golden.{name} must be {CHOICES}, not {choice!r}.")

    def _times(self, name: str, column: str) -> np.ndarray:
        cells = pd.Series(self._cells(self._field(name, column), plain_times))
        times = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
        if times.notna().sum() < max(MIN_SHARE * cells.ne("").sum(), 1):
            unread = next(iter(cells[times.isna() & cells.ne("")]), "")
            raise ConfigError(
                f"golden.{name}: {column!r} holds {unread!r}, which is no sure date. Write dates as 2024-03-25."
            )
        return times.rank(method="dense").fillna(0).to_numpy()

    def _ranks(self, name: str, preferred: list[str]) -> np.ndarray:
        known = {table: table for table in np.unique(self.tables).tolist()}
        known = {read.stem: table for table, read in self.inputs.as_read.items() if read.stem} | known
        if self.inputs.job == "dedupe":
            raise ConfigError(f"golden.{name}: one table has no sources to prefer. Give them to `puer resolve` apart.")
        if unknown := [table for table in preferred if table not in known]:
            raise ConfigError(f"golden.{name}: there is no table {unknown[0]!r}. There are: {', '.join(known)}.")
        rank = {known[table]: len(preferred) - at for at, table in enumerate(preferred)}
        return pd.Series(self.tables).map(rank).fillna(0).to_numpy()


def _numbered(texts: list[str]) -> tuple[Rows, pd.Index]:
    """Return each text's place among the distinct ones, which are in order."""
    return pd.factorize(pd.Series(texts, dtype="string"), sort=True)


def _counts(pairs: Pairs) -> Rows:
    """Return how often each pair of numbers occurs."""
    places, _ = pd.factorize(pairs.keys)
    return np.bincount(places)[places]


def _as_written(read: AsRead, column: str) -> list[str]:
    return list(map(str.strip, read.cells[column].tolist()))


def columns_by_field(inputs: Inputs) -> dict[str, list[str | None]]:
    """Return each field's column in each table. Two columns are one field if they are aligned with each other alone."""
    first, *rest = (read.record_columns for read in inputs.as_read.values())
    if not rest:
        return {column: [column] for column in first}
    alignment = inputs.task.link.alignment
    lefts, rights = (Counter(pair[side] for pair in alignment) for side in (0, 1))
    partners = {left: right for left, right in alignment if lefts[left] == rights[right] == 1}
    partners |= {name: name for name in first if name in rest[0] and name not in (*partners, *partners.values())}
    alone = [column for column in rest[0] if column not in partners.values()]
    columns: list[list[str | None]] = [[left, partners.get(left)] for left in first]
    columns += [[None, right] for right in alone]
    return dict(zip(distinct_names([*first, *alone]), columns, strict=True))
