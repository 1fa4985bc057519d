"""Turns the three inputs of a run into two tables and their labels."""

from dataclasses import dataclass

import pandas as pd

from verl_puer.errors import InputError
from verl_puer.tables.align import Alignment, align
from verl_puer.tables.pairs import PairList
from verl_puer.tables.sheet import Sheet, Source, read_sheet
from verl_puer.tables.table import Table, View
from verl_puer.tables.text import fingerprints


@dataclass(frozen=True)
class Inputs:
    """What a run sees."""

    view: View
    labels: pd.DataFrame  # left, right, label
    id_columns: tuple[str, str]
    alignment: Alignment


def load_inputs(
    left: Source, right: Source, known: Source, *, left_id: str | None = None, right_id: str | None = None
) -> Inputs:
    """Read and check the inputs. An id column that is not named is found through the known pairs."""
    sheets = read_sheet(left, "left table"), read_sheet(right, "right table")
    pairs = PairList(read_sheet(known, "known pairs"))
    left_id = _id_column(sheets[0], left_id, pairs, side=0)
    right_id = _id_column(sheets[1], right_id, pairs, side=1)
    view = View(_table(sheets[0], left_id), _table(sheets[1], right_id))
    labels = _distinct(pairs.labelled(view), pairs.sheet)
    return Inputs(view, labels, (left_id, right_id), align(view, labels[labels["label"] == 1]))


def _names(sheet: Sheet) -> list[str]:
    """Return the header, with blank and repeated names told apart by their position."""
    names = [name.strip() for name in sheet.rows[0]]
    return [
        name if name and name not in names[:at] else f"{name or 'column'} ({at + 1})" for at, name in enumerate(names)
    ]


def _id_column(sheet: Sheet, chosen: str | None, pairs: PairList, side: int) -> str:
    names, setting = _names(sheet), f"tables.{('left', 'right')[side]}_id"
    if len(sheet.rows) < 2:
        raise InputError(f"{sheet.name} is empty: it has a header but no rows.")
    if chosen is not None:
        if chosen not in names:
            raise InputError(f"{sheet.name} has no column {chosen!r}. Set {setting} to one of: {', '.join(names)}.")
        return chosen

    own, other = pairs.ids(side), pairs.ids(1 - side)

    def merit(name: str) -> tuple[int, int, bool, int]:
        at = names.index(name)
        cells = {row[at].strip() for row in sheet.rows[1:]} - {""}
        # The other side's ids count only where nothing else does, so that swapped columns get their own message.
        found = len(cells & own)
        return found, 0 if found else len(cells & other), name.lower() == "id", len(cells)

    best = max(names, key=merit)
    if not any(merit(best)[:3]):
        if len(pairs.sheet.rows) == 1:
            raise InputError(f"{pairs.sheet.name} holds no pairs of these tables. List one per line, below the header.")
        raise InputError(
            f"No column of {sheet.name} holds the ids in {pairs.sheet.name}, such as "
            f"{pairs.sheet.rows[-1][side]!r}. Check the known pairs, or name the id column with {setting}=NAME."
        )
    return best


def _table(sheet: Sheet, id_column: str) -> Table:
    frame = pd.DataFrame(sheet.rows[1:], columns=_names(sheet), dtype=object)
    ids = frame.pop(id_column).tolist()
    _check_ids(ids, sheet)
    fields = frame.map(str.strip)
    fields = fields.loc[:, (fields != "").any()]
    if fields.columns.empty:
        raise InputError(f"{sheet.name} has nothing to compare: every column but {id_column!r} is missing or blank.")
    # Rows are ordered by their content, so that neither ids nor the file's order can reach a model.
    keys = fingerprints(Table(ids, fields))
    order = sorted(range(len(ids)), key=keys.__getitem__)
    return Table([ids[row] for row in order], fields.iloc[order].reset_index(drop=True))


def _check_ids(ids: list[str], sheet: Sheet) -> None:
    seen: dict[str, int] = {}
    for row, id_ in enumerate(map(str.strip, ids), 1):
        if not id_:
            raise InputError(f"{sheet.name}, {sheet.place(row)}: the id is blank. Give every row an id.")
        if (first := seen.setdefault(id_, row)) != row:
            raise InputError(
                f"{sheet.name}: the id {id_!r} is repeated, on {sheet.place(first)} and {sheet.place(row)}. "
                "Give every row its own id."
            )


def _distinct(labels: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    labels = labels.drop_duplicates().sort_values(["left", "right"], kind="stable")
    torn = labels.index[labels.duplicated(["left", "right"], keep=False)]
    if len(torn):
        raise InputError(
            f"{sheet.name}: {sheet.place(torn[0])} and {sheet.place(torn[1])} give one pair opposite labels. Keep one."
        )
    if not labels["label"].any():
        raise InputError(f"{sheet.name} holds no match: every label is 0. List some pairs that do match.")
    return labels.reset_index(drop=True)
