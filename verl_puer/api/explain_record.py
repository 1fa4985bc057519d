"""Says what became of one record."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from verl_puer.api.explain import other_pairs, reasons
from verl_puer.data.pairs import LEFT, Pairs
from verl_puer.data.table import key_of
from verl_puer.entities.ids import Entities
from verl_puer.errors import InputError
from verl_puer.inputs import Inputs
from verl_puer.scoring.model import Result

CANDIDATES = 5


@dataclass(frozen=True)
class RecordExplanation:
    id: str  # with its table before it, where there are several
    record: dict[str, str]
    cluster_id: int
    members: pd.DataFrame  # the cluster's other rows: id, record
    candidates: pd.DataFrame  # the likeliest rows outside it: id, record, cluster_id, probability, reasons


def explain_record(inputs: Inputs, result: Result, entities: Entities, id_: str) -> RecordExplanation:
    link, dataset = inputs.task.link, inputs.dataset
    side, row = _find(inputs, id_)

    def shown(record: int) -> tuple[str, dict[str, str]]:
        table = link.left if record < len(link.left) else link.right
        row = record - dataset.first_record(table)
        return table.keys[row] if link.within_one_table else key_of(table.name, table.ids[row]), table.record(row)

    record = row + dataset.first_record(link.tables[side])
    members = [
        shown(other) for other in np.flatnonzero(entities.ids == entities.ids[record]).tolist() if other != record
    ]
    ends = dataset.records(link, Pairs(*result.scores.ends))
    is_outside = entities.ids[ends.left] != entities.ids[ends.right]
    places = np.flatnonzero(((ends.left == record) | (ends.right == record)) & is_outside)
    candidates = []
    for at in places[np.argsort(-result.scores.probability[places], kind="stable")[:CANDIDATES]].tolist():
        own, other = result.scores[at : at + 1], int(ends.left[at] + ends.right[at] - record)
        why = reasons(inputs.task, result, own, other_pairs(link, result, own), compared=True)
        candidates.append((*shown(other), entities.ids[other], own.probability.item(), why))
    return RecordExplanation(
        *shown(record),
        int(entities.ids[record]),
        pd.DataFrame(members, columns=["id", "record"]),
        pd.DataFrame(candidates, columns=["id", "record", "cluster_id", "probability", "reasons"]),
    )


def _find(inputs: Inputs, id_: str) -> tuple[int, int]:
    """Return the side and the row of an id, which may have its table before it."""
    found = [
        (side, row)
        for side, table in enumerate(inputs.tables, LEFT)
        for own in dict.fromkeys([id_, id_.removeprefix(f"{table.name}:")])
        if (row := table.row_of(own)) is not None
    ]
    if len(found) == 1 or (found and inputs.job != "match"):
        return found[0]
    tables = [layout.name for layout in inputs.sides[0].layouts] or ["left", "right"] * (inputs.job == "match")
    hint = f" If several have it, put its table before it, as in {key_of(tables[0], '17')}." if tables else ""
    raise InputError(f"{id_!r} is not the id of one row of this run.{hint}")
