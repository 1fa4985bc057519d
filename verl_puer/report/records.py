"""Pairs of records, as the pages show them."""

from collections.abc import Iterable
from typing import Any

from verl_puer.errors import InputError
from verl_puer.tables import Table, View
from verl_puer.readers.load import Inputs


def layout(inputs: Inputs) -> list[dict[str, list[str]]]:
    """Return the lines of a card: the columns of each side that are shown together."""
    lines: list[dict[str, list[str]]] = []
    for left, right in inputs.alignment:
        line = next((line for line in lines if left in line["left"] or right in line["right"]), None)
        if line is None:
            line = {"left": [], "right": []}
            lines.append(line)
        line["left"] += [left] * (left not in line["left"])
        line["right"] += [right] * (right not in line["right"])
    for side, table in zip(("left", "right"), inputs.view.tables, strict=True):
        shown = {name for line in lines for name in line[side]}
        lines += [{"left": [], "right": [], side: [name]} for name in table.columns if name not in shown]
    return lines


def cards(view: View, pairs: Iterable[dict[str, Any]], characters: int = 2000) -> list[dict[str, Any]]:
    """Add both records, as `left` and `right`, to pairs that have a `left_id` and a `right_id`."""

    def record(table: Table, id_: str) -> list[list[str]]:
        if (row := table.row_of(id_)) is None:
            raise InputError(f"The id {id_!r} is not in the run's tables.")
        cells = table.record(row).items()
        return [[name, cell[:characters] + "…" * (len(cell) > characters)] for name, cell in cells]

    return [
        pair | {"left": record(view.left, pair["left_id"]), "right": record(view.right, pair["right_id"])}
        for pair in pairs
    ]
