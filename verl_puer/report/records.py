"""Pairs of records, as the pages show them."""

from collections.abc import Iterable
from typing import Any

from verl_puer.data.dataset import Link
from verl_puer.data.table import Table
from verl_puer.errors import InputError
from verl_puer.report.wording import key_in


def layout(link: Link) -> list[dict[str, list[str]]]:
    """Return the lines of a card: the columns of each side that are shown together."""
    lines: list[dict[str, list[str]]] = []
    for left, right in link.alignment:
        line = next((line for line in lines if left in line["left"] or right in line["right"]), None)
        if line is None:
            line = {"left": [], "right": []}
            lines.append(line)
        for side, name in ("left", left), ("right", right):
            if name not in line[side]:
                line[side].append(name)
    for side, table in zip(("left", "right"), link.tables, strict=True):
        shown = {name for line in lines for name in line[side]}
        lines += [{"left": [], "right": [], side: [name]} for name in table.columns if name not in shown]
    return lines


def cards(link: Link, pairs: Iterable[dict[str, Any]], characters: int = 2000) -> list[dict[str, Any]]:
    """Add both records, as `left` and `right`, to pairs that have a `left_id` and a `right_id`, which become keys."""

    def record(table: Table, id_: str) -> list[list[str]]:
        if (row := table.row_of(id_)) is None:
            raise InputError(f"The id {id_!r} is not in the run's tables.")
        cells = table.record(row).items()
        return [[name, cell[:characters] + "…" * (len(cell) > characters)] for name, cell in cells]

    def card(pair: dict[str, Any]) -> dict[str, Any]:
        left, right = key_in(pair, "left"), key_in(pair, "right")
        return pair | {
            "left_id": left,
            "right_id": right,
            "left": record(link.left, left),
            "right": record(link.right, right),
        }

    return list(map(card, pairs))
