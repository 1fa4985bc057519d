"""Gold that says which entity each row is."""

import numpy as np
import pandas as pd

from verl_puer.config.core import TablesConfig
from verl_puer.data.pairs import Rows
from verl_puer.data.table import key_of, plain_id
from verl_puer.errors import InputError
from verl_puer.inputs import ID, TABLE, Inputs
from verl_puer.readers.columns import cleaned
from verl_puer.readers.header import without_title
from verl_puer.readers.sources import Source, read_sheet

ENTITY_NAMES = "entity", "entity_id", "cluster_id", "cluster"


def read_entities(source: Source, inputs: Inputs, config: TablesConfig) -> Rows:
    """Return a number for each record's entity, or -1 where the file has none."""
    sheet = without_title(read_sheet(source, "entities", config.encoding)).unescaped()
    header = [name.lower() for name in sheet.header]
    entity = next((name for name in ENTITY_NAMES if name in header), None)
    if entity is None or ID not in header:
        raise InputError(f"{sheet.name} needs the header table,id,entity or id,entity.")
    if len(sheet.rows) < 2:
        raise InputError(f"{sheet.name} is empty: it has a header but no rows.")
    entities = np.full(inputs.dataset.size, "", object)
    for at, row in enumerate(sheet.rows[1:], 1):
        cells = dict(zip(header, map(str.strip, row), strict=True))
        found = _records(inputs, cells.get(TABLE), cells[ID])
        if len(found) != 1:
            where = (
                f"of the table {cells[TABLE]!r}. Correct or drop it"
                if TABLE in cells
                else "of the run. Correct it, or add a column `table`"
            )
            raise InputError(f"{sheet.name}, {sheet.place(at)}: {cells[ID]!r} is not the id of one row {where}.")
        if entities[found[0]] not in ("", cells[entity]):
            raise InputError(f"{sheet.name}, {sheet.place(at)}: {cells[ID]!r} has another entity above. Keep one.")
        entities[found[0]] = cells[entity]
    return pd.factorize(np.array([name or None for name in cleaned(entities.tolist())], object))[0]


def _records(inputs: Inputs, name: str | None, id_: str) -> list[int]:
    tables, first = inputs.tables, [0, len(inputs.tables[0])]
    named = [at for at, table in enumerate(tables) if name in (table.name, inputs.as_read[table.name].stem)]
    key = key_of(name, plain_id(id_)) if name and tables[0].sources else id_
    return [first[at] + row for at in named or range(len(tables)) if (row := tables[at].row_of(key)) is not None]
