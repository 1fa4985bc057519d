"""Pairs as users see them: by their ids, in a DataFrame."""

import numpy as np
import pandas as pd

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Flags, Floats, Labels, Matches, Pairs, Rows, Scores
from verl_puer.inputs import Inputs
from verl_puer.scoring.model import Result

DECIMALS = 4


def with_ids(link: Link, pairs: Pairs, **columns: Floats | Flags | Rows | list[str]) -> pd.DataFrame:
    """Return the pairs' `left_id` and `right_id`, and these further columns."""
    left, right = (
        [table.ids[row] for row in rows.tolist()] for table, rows in zip(link.tables, pairs.ends, strict=True)
    )
    return pd.DataFrame({"left_id": left, "right_id": right, **columns})


def overruled(scores: Scores | Matches, labels: Labels) -> Floats:
    """Return each pair's probability, or its label if the user gave one."""
    return np.where(scores.isin(labels), scores.isin(labels.matches), scores.probability)


def list_matches(link: Link, pairs: Pairs, probability: Floats, is_known: Flags) -> pd.DataFrame:
    """Return the rows of `matches.csv`, the known ones and then the likeliest, indexed by their places in `pairs`."""
    source = np.where(is_known, "known", "predicted").tolist()
    rows = with_ids(link, pairs, probability=probability.round(DECIMALS), source=source)
    return rows.sort_values(["source", "probability", "left_id", "right_id"], ascending=[True, False, True, True])


def matches_of(inputs: Inputs, result: Result) -> tuple[pd.DataFrame, Pairs]:
    """Return the rows of `matches.csv`, and their pairs."""
    link, labels, matches = inputs.task.link, inputs.task.labels, result.matches
    pairs = Pairs(*matches.ends)
    if link.within_one_table:
        # The row that comes first in the file is the left one.
        place = inputs.as_read[link.left.name].cells.index.to_numpy()
        in_order = place[pairs.left] < place[pairs.right]
        pairs = Pairs(np.where(in_order, pairs.left, pairs.right), np.where(in_order, pairs.right, pairs.left))
    rows = list_matches(link, pairs, overruled(matches, labels), matches.isin(labels))
    return rows.reset_index(drop=True), pairs[rows.index.to_numpy()]
