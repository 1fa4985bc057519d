"""Says what became of one record."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from verl_puer.api.explain import other_pairs, reasons
from verl_puer.data.pairs import Pairs
from verl_puer.entities.ids import Entities
from verl_puer.inputs import Inputs
from verl_puer.report.listing import decided_by
from verl_puer.scoring.model import Result

CANDIDATES = 5


@dataclass(frozen=True)
class RecordExplanation:
    id: str  # with its table before it, where there are several
    record: dict[str, str]
    cluster_id: int
    members: pd.DataFrame  # the cluster's other rows: id, record
    # The likeliest pairs with rows outside it, and inside it: id, record, cluster_id, probability, grade, decided_by
    # and reasons.
    candidates: pd.DataFrame
    matches: pd.DataFrame


def explain_record(inputs: Inputs, result: Result, entities: Entities, id_: str) -> RecordExplanation:
    link, dataset, record = inputs.task.link, inputs.dataset, inputs.find(id_)

    def shown(record: int) -> tuple[str, dict[str, str]]:
        table, row = dataset.locate(record)
        return dataset.key(record), table.record(row)

    def likeliest(is_inside: bool) -> pd.DataFrame:
        places, rows = np.flatnonzero((entities.ids[others] == entities.ids[record]) == is_inside), []
        for at in places[np.argsort(-own.probability[places], kind="stable")[:CANDIDATES]].tolist():
            pair, other = own[at : at + 1], int(others[at])
            why = reasons(inputs.task, near, pair, other_pairs(link, near, pair), compared=True)
            decider = decided_by(pair, pair, inputs.task, result.model).item()
            rows.append((*shown(other), entities.ids[other], pair.probability.item(), pair.grade.item(), decider, why))
        return pd.DataFrame(
            rows, columns=["id", "record", "cluster_id", "probability", "grade", "decided_by", "reasons"]
        )

    ends = dataset.records(link, Pairs(*result.scores.ends))
    is_own = (ends.left == record) | (ends.right == record)
    own, others = result.scores[is_own], ends.left[is_own] + ends.right[is_own] - record
    near = result.around(link, own)
    members = [
        shown(other) for other in np.flatnonzero(entities.ids == entities.ids[record]).tolist() if other != record
    ]
    return RecordExplanation(
        *shown(record),
        int(entities.ids[record]),
        pd.DataFrame(members, columns=["id", "record"]),
        likeliest(is_inside=False),
        likeliest(is_inside=True),
    )
