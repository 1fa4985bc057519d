"""Reads tables that come after a run in the way that its own were read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from verl_puer.config.core import TablesConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import SIDE_NAMES, Labels
from verl_puer.data.table import Table
from verl_puer.errors import InputError
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import AsRead, Inputs, Layout, Task
from verl_puer.readers.cells import as_table, cells_of, in_content_order, named_like, stacked
from verl_puer.readers.ids import ROW_NUMBER, row_ids
from verl_puer.readers.load import notes_on, read_table
from verl_puer.readers.memory import check_memory
from verl_puer.readers.sheet import Sheet
from verl_puer.readers.sources import Source, stem_of
from verl_puer.readers.stacking import Sources

ADDED_LATER = "added after training"


def read_like(sheets: Sequence[Sheet], stored: Table, read: AsRead) -> AsRead:
    """Return the cells of one sheet, or of one for each of `read`'s layouts."""
    own = Layout("", read.id_column, {column: column for column in read.cells.columns.drop(read.id_column)})
    tables, integer_ids = [], []
    for sheet, layout in zip(sheets, read.layouts or [own], strict=True):
        needed = [column for column, field in layout.fields.items() if field in stored.columns]
        numbered = layout.id_column == ROW_NUMBER
        sheet = named_like(sheet, needed if numbered else [layout.id_column, *needed], list(layout.fields))
        first = min(map(int, stored.ids)) if numbered and not read.layouts else 1
        tables.append(cells_of(sheet, layout.id_column, row_ids(sheet, layout.id_column, first)))
        integer_ids.append(sheet.holds_integers(layout.id_column))
    cells = stacked(read.layouts, tables) if read.layouts else tables[0]
    if read.layouts:
        cells = cells.reindex(columns=read.cells.columns, fill_value="")
    ignored = {column: ADDED_LATER for column in cells if column not in read.cells} | read.ignored
    return replace(read, cells=cells, ignored=ignored, integer_ids=all(integer_ids))


def reread_tables(sources: Sources, inputs: Inputs, config: TablesConfig) -> Inputs:
    """Return the run's tables as they are now, linked as they were, with no known pairs yet."""
    reads = list(inputs.as_read.values())
    if layouts := reads[0].layouts:
        names = stems = [layout.name for layout in layouts]
        roles, expected = [f"table {name}" for name in names], [list(layout.fields) for layout in layouts]
        headers = [config.left_header] * len(names)
    else:
        names, stems = list(SIDE_NAMES) if len(reads) > 1 else ["table"], [read.stem for read in reads]
        roles = [f"{name} table" for name in names] if len(reads) > 1 else names
        expected = [list(table.columns) for table in inputs.tables]
        headers = [config.left_header, config.right_header][: len(names)]
    ordered = _in_order(sources, names, stems)
    sheets = {
        role: read_table(source, role, config.encoding, header, columns)
        for role, source, header, columns in zip(roles, ordered, headers, expected, strict=True)
    }
    parts = []
    for at, stored in enumerate(inputs.tables):
        read = read_like(list(sheets.values()) if layouts else [sheets[roles[at]]], stored, reads[at])
        parts.append((as_table(stored.name, read, stored.formats), read))
    check_memory([table for table, _ in parts], config)
    sides, as_read = [], {}
    for table, read in parts:
        features, as_read[table.name] = in_content_order(table, read)
        sides.append(features)
    tables = [side.table for side in sides]
    store = FeatureStore(Link(tables[0], tables[-1], inputs.task.link.alignment), sides)
    return Inputs(tables, as_read, [Task(store, Labels.empty())], notes_on(sheets))


def _in_order(sources: Sources, names: list[str], stems: list[str]) -> list[Source]:
    """Tables are taken by their names where those are the run's, so that a slip in their order does no harm."""
    if isinstance(sources, Mapping):
        if set(sources) != set(names):
            raise InputError(f"The run's tables are called {', '.join(names)}. Give each of them, and no other.")
        return [sources[name] for name in names]
    if len(sources) != len(names):
        raise InputError(
            f"The run has {len(names)} table{'s' * (len(names) > 1)}, and {len(sources)} were given. Give each as it "
            "is now, whole. To add or drop a table, run `puer resolve` with the same --out, which also keeps the ids."
        )
    by_stem = {stem_of(source): source for source in sources}
    return [by_stem[stem] for stem in stems] if sorted(by_stem) == sorted(stems) else list(sources)
