"""Turns the inputs of a run into its tables and labels."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from verl_puer.config.core import TablesConfig
from verl_puer.errors import ConfigError, InputError
from verl_puer.tables.align import Alignment, align
from verl_puer.tables.columns import cleaned, why_ignored
from verl_puer.tables.graph import SIDES, no_pairs, union
from verl_puer.tables.grid import Sheet
from verl_puer.tables.ids import id_column, row_ids
from verl_puer.tables.pairs import PairList
from verl_puer.tables.sheet import Source, read_sheet
from verl_puer.tables.table import Table, View
from verl_puer.tables.text import fingerprints


@dataclass(frozen=True)
class Inputs:
    """What a run sees. A deduplication has one entry in each list, and a match has two."""

    view: View
    given: pd.DataFrame  # the known pairs: left, right, label
    alignment: Alignment
    id_columns: list[str]
    ignored: list[dict[str, str]]  # why, by column
    originals: list[pd.DataFrame]  # every cell as read, in the table's order, indexed by its place in the file
    answers: pd.DataFrame = field(default_factory=lambda: no_pairs().assign(label=0))  # from a review

    @cached_property
    def known(self) -> pd.DataFrame:
        """The known pairs that match."""
        return self.given[self.given["label"] == 1]

    @cached_property
    def labels(self) -> pd.DataFrame:
        """All that the user has said."""
        return self.view.both_ways(union(self.given, self.answers))


def load_inputs(left: Source, right: Source | None, known: Source, config: TablesConfig | None = None) -> Inputs:
    """Read and check the inputs. With no `right`, the left table is to be deduplicated."""
    config, single = config or TablesConfig(), right is None
    sources = {"table": left} if right is None else {"left table": left, "right table": right}
    sheets = [read_table(source, name) for name, source in sources.items()]
    pairs = PairList.read(known, "known pairs")
    _check_names(sheets, config)
    chosen = config.left_id, config.right_id
    columns = [id_column(sheet, chosen[at], pairs, (0, 1) if single else (at,)) for at, sheet in enumerate(sheets)]
    parts = [_table(*each, config) for each in zip(sheets, columns, row_ids(sheets, columns, pairs), strict=True)]
    tables, ignored, originals = map(list, zip(*parts, strict=True))
    view = View(tables[0], tables[-1], single)
    given = _distinct(view.without_self(view.oriented(pairs.labelled(view))), pairs.sheet)
    return Inputs(view, given, align(view, given[given["label"] == 1], config.align), columns, ignored, originals)


def read_table(source: Source, name: str) -> Sheet:
    sheet = read_sheet(source, name)
    if len(sheet.rows) < 2:
        raise InputError(f"{sheet.name} is empty: it has a header but no rows.")
    return sheet


def _check_names(sheets: list[Sheet], config: TablesConfig) -> None:
    names = dict.fromkeys(name for sheet in sheets for name in sheet.header)
    for setting, listed in ("ignore", config.ignore), ("keep", config.keep):
        if unknown := [name for name in listed if name not in names]:
            raise ConfigError(f"tables.{setting}: there is no column {unknown[0]!r}. There are: {', '.join(names)}.")


def _table(
    sheet: Sheet, id_name: str, ids: list[str], config: TablesConfig
) -> tuple[Table, dict[str, str], pd.DataFrame]:
    original = pd.DataFrame(sheet.rows[1:], columns=sheet.header, dtype=object)
    columns = {name: cleaned(original[name].tolist()) for name in original.columns if name != id_name}
    ignored = {name: why for name, cells in columns.items() if (why := why_ignored(name, cells, config))}
    if len(ignored) == len(columns):
        causes = "".join(f" {name!r} is ignored ({why})." for name, why in list(ignored.items())[:5])
        raise InputError(
            f"{sheet.name} has nothing to compare beside its ids.{causes} Add a column that tells rows apart."
        )
    table = Table(ids, pd.DataFrame({name: columns[name] for name in columns if name not in ignored}, dtype=object))
    # Rows are ordered by their content, so that neither ids nor the file's order can reach a model.
    order = fingerprints(table).argsort(kind="stable")
    if id_name not in original:
        original.insert(0, id_name, ids)
    return table.take(order.tolist()), ignored, original.iloc[order]


def _distinct(labels: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    labels = labels.drop_duplicates().sort_values(SIDES, kind="stable")
    torn = labels.index[labels.duplicated(SIDES, keep=False)]
    if len(torn):
        raise InputError(
            f"{sheet.name}: {sheet.place(torn[0])} and {sheet.place(torn[1])} give one pair opposite labels. Keep one."
        )
    if not labels["label"].any():
        raise InputError(f"{sheet.name} holds no match of two different rows. List some pairs that do match.")
    return labels.reset_index(drop=True)
