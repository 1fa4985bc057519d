"""Turns the inputs of a run into its tables and labels."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import pandas as pd

from verl_puer.config.core import TablesConfig
from verl_puer.errors import ConfigError, InputError
from verl_puer.readers.alignment import Alignment, align
from verl_puer.readers.columns import cleaned, why_ignored
from verl_puer.data.formulas import unescaped
from verl_puer.data.pairs import no_pairs, union
from verl_puer.readers.sheet import Sheet
from verl_puer.readers.header import with_header
from verl_puer.readers.ids import id_column, row_ids
from verl_puer.readers.known import check_likeness, distinct_labels
from verl_puer.readers.pair_columns import TableNames
from verl_puer.readers.pair_list import PairList
from verl_puer.readers.serial_dates import mixes_dates_and_days, serial_columns, with_dates
from verl_puer.readers.sources import Source, read_sheet, stem_of
from verl_puer.data.table import Table, View
from verl_puer.features.text import fingerprints
from verl_puer.readers.totals import without_totals

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    """What a run sees. A deduplication has one entry in each list, and a match has two."""

    view: View
    given: pd.DataFrame  # the known pairs: left, right, label
    alignment: Alignment
    id_columns: list[str]
    ignored: list[dict[str, str]]  # why, by column
    originals: list[pd.DataFrame]  # every cell as read, in the table's order, indexed by its place in the file
    stems: list[str]  # of the tables' files
    notes: list[str]  # what the user should know of how the inputs were read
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
    headers = config.left_header, config.right_header
    sheets = [
        read_table(source, role, config.encoding, line)
        for (role, source), line in zip(sources.items(), headers, strict=False)
    ]
    _check_names(sheets, config)
    stems = list(map(stem_of, sources.values()))
    pairs = PairList.read(known, "known pairs", _names(stems, [sheet.header for sheet in sheets]), config.encoding)
    _warn(pairs.sheet)
    chosen = config.left_id, config.right_id
    columns = [id_column(sheet, chosen[at], pairs, (0, 1) if single else (at,)) for at, sheet in enumerate(sheets)]
    parts = [_table(*each, config) for each in zip(sheets, columns, row_ids(sheets, columns, pairs), strict=True)]
    tables, ignored, originals = map(list, zip(*parts, strict=True))

    as_read = View(tables[0], tables[-1], single)
    pairs = pairs.settled(as_read)
    matches = pairs.labelled(as_read).query("label == 1")
    for side, table in enumerate(tables):
        dated = [name for name, cells in table.columns.items() if mixes_dates_and_days(cells)]
        dated = list(dict.fromkeys(dated + ([] if single else serial_columns(as_read, matches, side))))
        for name in dated:
            sheets[side] = sheets[side].noting(note := f"read the numbers in {name!r} as a spreadsheet's serial dates")
            logger.warning("%s: %s.", sheets[side].name, note)
        # Rows are ordered by their content, so that neither ids nor the file's order can reach a model.
        table = with_dates(table, dated)
        order = fingerprints(table).argsort(kind="stable")
        tables[side], originals[side] = table.take(order.tolist()), originals[side].iloc[order]

    view = View(tables[0], tables[-1], single)
    labelled = pairs.labelled(view)
    given = distinct_labels(labelled, view, pairs.sheet)
    if config.check_known:
        check_likeness(pairs, view.without_self(labelled.query("label == 1")), view)
    logger.info("%s: %s.", pairs.sheet.name, taken := pairs.describe(labelled))
    read = dict(zip([*sources, "known pairs"], [*sheets, pairs.sheet.noting(taken)], strict=True))
    notes = [f"The {role}: {note}." for role, sheet in read.items() for note in sheet.notes]
    alignment = align(view, given[given["label"] == 1], config.align)
    return Inputs(view, given, alignment, columns, ignored, originals, stems, notes)


def read_table(
    source: Source, name: str, encoding: str | None = None, header: int | None = None, expected: Collection[str] = ()
) -> Sheet:
    """Return a table's header and its records. See `with_header` for the last two arguments."""
    sheet = without_totals(with_header(unescaped(read_sheet(source, name, encoding)), header, expected))
    if len(sheet.rows) < 2:
        raise InputError(f"{sheet.name} is empty: it has a header but no rows.")
    _warn(sheet)
    return sheet


def read_pairs(
    source: Source,
    name: str,
    inputs: Inputs,
    encoding: str | None = None,
    labels: Literal["optional", "required", "ignored"] = "optional",
) -> pd.DataFrame:
    """Return a list of pairs of a run's rows, in its order."""
    names = _names(inputs.stems, [list(original.columns) for original in inputs.originals])
    listed = PairList.read(source, name, names, encoding).settled(inputs.view)
    _warn(listed.sheet)
    view = inputs.view
    pairs = listed.locate(view) if labels == "ignored" else listed.labelled(view, required=labels == "required")
    logger.info("%s: %s.", listed.sheet.name, listed.describe(pairs))
    return pairs


def read_gold(source: Source, inputs: Inputs, encoding: str | None = None) -> pd.DataFrame:
    """Return each true match of a gold list once, as row positions."""
    return inputs.view.once(union(read_pairs(source, "gold pairs", inputs, encoding).query("label == 1")))


def _names(stems: list[str], headers: list[list[str]]) -> list[TableNames]:
    """One table is on both sides, so that its names tell neither."""
    return [TableNames(stems[at], headers[at]) for at in (0, -1)]


def _warn(sheet: Sheet) -> None:
    for note in sheet.notes:
        logger.warning("%s: %s.", sheet.name, note)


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
    if id_name not in original:
        original.insert(0, id_name, ids)
    return table, ignored, original
