"""Turns the inputs of a run into its tables and labels."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache

from verl_puer.config.core import TablesConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import SIDE_NAMES, AnyPairs, Labels, Pairs
from verl_puer.data.table import Table
from verl_puer.errors import ConfigError, InputError
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import AsRead, Inputs, Task
from verl_puer.readers.alignment import align, likely_matches
from verl_puer.readers.cells import cells_of, in_content_order
from verl_puer.readers.columns import cleaned, why_ignored
from verl_puer.readers.header import with_header
from verl_puer.readers.ids import find_ids
from verl_puer.readers.known import check_likeness, distinct_labels
from verl_puer.readers.memory import check_memory
from verl_puer.readers.pair_columns import TableNames
from verl_puer.readers.pair_list import PairList
from verl_puer.readers.serial_dates import serial_columns, with_dates
from verl_puer.readers.sheet import Sheet
from verl_puer.readers.sources import Source, read_sheet, stem_of
from verl_puer.readers.totals import without_totals

logger = logging.getLogger(__name__)


def load_inputs(left: Source, right: Source | None, known: Source | None, config: TablesConfig | None = None) -> Inputs:
    """Read and check the inputs. With no `right`, the left table is linked to itself."""
    config = config or TablesConfig()
    sources = {"table": left} if right is None else {"left table": left, "right table": right}
    lines = zip(sources.items(), (config.left_header, config.right_header), strict=False)
    sheets = [read_table(source, role, config.encoding, line) for (role, source), line in lines]
    check_names(sheets, config)
    if config.ids:
        raise ConfigError("tables.ids is for `puer resolve`. Here, set tables.left_id and tables.right_id.")
    names = [TableNames(stem_of(source), sheet.header) for source, sheet in zip(sources.values(), sheets, strict=True)]
    listed = None if known is None else PairList.read(known, "known pairs", [names[0], names[-1]], config.encoding)
    id_columns, ids = find_ids(sheets, (config.left_id, config.right_id), listed)
    parts = [
        _table(SIDE_NAMES[at], sheet, names[at].stem, id_columns[at], ids[at], config)
        for at, sheet in enumerate(sheets)
    ]
    check_memory([table for table, _ in parts], config)
    in_file_order = Link(parts[0][0], parts[-1][0])
    listed = listed and listed.settled(in_file_order)
    labels = listed.labelled(in_file_order) if listed else Labels.empty()

    @cache
    def matches() -> Pairs:
        return labels.matches if listed else likely_matches(FeatureStore(in_file_order))

    sides, as_read = [], {}
    for side, (table, read) in enumerate(parts):
        dated = serial_columns(in_file_order, matches, side)
        notes = [f"read the numbers in {name!r} as a spreadsheet's serial dates" for name in dated]
        _warn(sheets[side].name, notes)
        sheets[side], table = replace(sheets[side], notes=(*sheets[side].notes, *notes)), with_dates(table, dated)
        features, as_read[table.name] = in_content_order(table, read)
        sides.append(features)

    tables = [side.table for side in sides]
    task = labelled_task(FeatureStore(Link(tables[0], tables[-1]), sides), listed, config.check_known, config.align)
    return Inputs(tables, as_read, [task], notes_on(dict(zip(sources, sheets, strict=True)), listed, task.link))


def notes_on(sheets: dict[str, Sheet], listed: PairList | None = None, link: Link | None = None) -> list[str]:
    """Return what the user should know of how these sheets, and the known pairs of `link`, were read."""
    if listed and link:
        sheets = sheets | {"known pairs": listed.sheet.noting(listed.describe(_said(listed, listed.labelled(link))))}
    return [f"The {role}: {note}." for role, sheet in sheets.items() for note in sheet.notes]


def read_table(
    source: Source, name: str, encoding: str | None = None, header: int | None = None, expected: Collection[str] = ()
) -> Sheet:
    """Return a table's header and its records. See `with_header` for the last two arguments."""
    sheet = without_totals(with_header(read_sheet(source, name, encoding).unescaped(), header, expected))
    if len(sheet.rows) < 2:
        raise InputError(f"{sheet.name} is empty: it has a header but no rows.")
    _warn(sheet.name, sheet.notes)
    return sheet


def read_pairs(source: Source, inputs: Inputs, config: TablesConfig) -> Pairs:
    """Return a list of pairs of a run's rows, in its order and as it writes them."""
    listed = read_pair_list(source, "pairs", inputs, config)
    return _said(listed, listed.locate(inputs.task.link))


def read_labelled(source: Source, inputs: Inputs, config: TablesConfig) -> Labels:
    """Return a list of pairs that each have a label."""
    link, listed = inputs.task.link, read_pair_list(source, "labelled pairs", inputs, config)
    return link.without_self_pairs(link.oriented(_said(listed, listed.labelled(link, required=True))))


def read_gold(source: Source, inputs: Inputs, config: TablesConfig) -> Pairs:
    """Return each true match of a gold list once."""
    link, listed = inputs.task.link, read_pair_list(source, "gold pairs", inputs, config)
    return link.distinct(_said(listed, listed.labelled(link)).matches)


def read_pair_list(source: Source, name: str, inputs: Inputs, config: TablesConfig) -> PairList:
    as_read = [inputs.as_read[table.name] for table in inputs.task.link.tables]
    names = [TableNames(read.stem, list(read.cells.columns), [own.name for own in read.layouts]) for read in as_read]
    return PairList.read(source, name, names, config.encoding).settled(inputs.task.link)


def _said(listed: PairList, pairs: AnyPairs) -> AnyPairs:
    _warn(listed.sheet.name, listed.sheet.notes)
    logger.info("%s: %s.", listed.sheet.name, listed.describe(pairs))
    return pairs


def labelled_task(store: FeatureStore, listed: PairList | None, checks: bool, named: Sequence[str] | None) -> Task:
    """Return the link with its known pairs, and with its columns aligned as `named` or as found."""
    link = store.link
    given = distinct_labels(link, listed) if listed else Labels.empty()
    if listed and checks:
        check_likeness(store, listed)
    aligned = replace(link, alignment=align(store, given.matches, named))
    return Task(FeatureStore(aligned, store.sides), given)


def _warn(name: str, notes: Iterable[str]) -> None:
    for note in notes:
        logger.warning("%s: %s.", name, note)


def check_names(sheets: list[Sheet], config: TablesConfig) -> None:
    names = dict.fromkeys(name for sheet in sheets for name in sheet.header)
    for setting, listed in ("ignore", config.ignore), ("keep", config.keep):
        if unknown := [name for name in listed if name not in names]:
            raise ConfigError(f"tables.{setting}: there is no column {unknown[0]!r}. There are: {', '.join(names)}.")


def _table(
    name: str, sheet: Sheet, stem: str, id_name: str, ids: list[str], config: TablesConfig
) -> tuple[Table, AsRead]:
    original = cells_of(sheet, id_name, ids)
    columns = {name: cleaned(original[name].tolist()) for name in original.columns if name != id_name}
    ignored = {name: why for name, cells in columns.items() if (why := why_ignored(name, cells, config))}
    if len(ignored) == len(columns):
        causes = "".join(f" {name!r} is ignored ({why})." for name, why in list(ignored.items())[:5])
        raise InputError(
            f"{sheet.name} has nothing to compare beside its ids.{causes} Add a column that tells rows apart."
        )
    table = Table.of(name, ids, {column: cells for column, cells in columns.items() if column not in ignored})
    return table, AsRead(stem, id_name, ignored, original, integer_ids=sheet.holds_integers(id_name))
