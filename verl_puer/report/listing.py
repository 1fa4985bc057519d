"""Pairs as users see them: by their ids, in a DataFrame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import SIDE_NAMES, Flags, Floats, Labels, Matches, Pairs, Rows, Scores
from verl_puer.inputs import ID, TABLE, AsRead, Inputs, Rules, Task, distinct_names
from verl_puer.report.wording import key_in
from verl_puer.scoring.model import Model, Result

DECIMALS = 4


def with_ids(link: Link, pairs: Pairs, **columns: Floats | Flags | Rows | list[str]) -> pd.DataFrame:
    """Return the pairs' `left_id` and `right_id`, in `resolve` each after its table, and these further columns."""
    ids = {
        f"{side}_{name}": [cells[row] for row in rows.tolist()]
        for side, table, rows in zip(SIDE_NAMES, link.tables, pairs.ends, strict=True)
        for name, cells in ((TABLE, table.sources), (ID, table.ids))
        if cells or name == ID
    }
    return pd.DataFrame(ids | columns)


def listed_pairs(link: Link, rows: Sequence[dict[str, Any]]) -> Pairs:
    """The reverse of `with_ids`, for its rows as dictionaries."""
    ends = [
        [table.row_of(key_in(row, side)) for row in rows] for side, table in zip(SIDE_NAMES, link.tables, strict=True)
    ]
    return link.oriented(Pairs(*np.array(ends, np.int64)))


def overruled(scores: Scores | Matches, labels: Labels) -> Floats:
    """Return each pair's probability, or its label if the user gave one."""
    return np.where(scores.isin(labels), scores.isin(labels.matches), scores.probability)


def sources_of(pairs: Pairs, labels: Labels, rules: Rules) -> NDArray[np.str_]:
    """Say what made each pair a match."""
    return np.select([pairs.isin(labels), rules.requires(pairs)], ["known", "rule"], "predicted")


def decided_by(pairs: Pairs, scores: Scores, task: Task, model: Model) -> NDArray[np.str_]:
    """Say who had the last word on each pair. That is the Judge if it is trusted and gave a grade."""
    is_judged = ~np.isnan(pairs.look_up(scores, scores.grade)) & bool(model.judge and model.judge.is_trusted)
    deciders = {
        "known": pairs.isin(task.given),
        "reviewed": pairs.isin(task.answers),
        "rule": task.rules.requires(pairs) | task.rules.forbids(pairs),
        "judge": is_judged,
    }
    return np.select(list(deciders.values()), list(deciders), "models")


def grades_of(link: Link, scores: Scores) -> pd.DataFrame:
    """Return the rows of `grades.csv`, which `judge.grades` reads back."""
    graded = scores[~np.isnan(scores.grade)]
    return with_ids(link, graded, grade=graded.grade.round().astype(np.int64))


def list_matches(link: Link, pairs: Pairs, probability: Floats, source: NDArray[np.str_]) -> pd.DataFrame:
    """Return the rows of `matches.csv`, the known ones and then the likeliest, indexed by their places in `pairs`."""
    rows = with_ids(link, pairs, probability=probability.round(DECIMALS), source=source.tolist())
    order = ["is_known", "probability", *rows.columns[:-2]]
    rows = rows.assign(is_known=source == "known").sort_values(order, ascending=[at > 1 for at in range(len(order))])
    return rows.drop(columns="is_known")


def matches_of(inputs: Inputs, result: Result) -> tuple[pd.DataFrame, Pairs]:
    """Return the rows of `matches.csv`, and their pairs."""
    link, labels, matches = inputs.task.link, inputs.task.labels, result.matches
    pairs = Pairs(*matches.ends)
    if link.within_one_table:
        # The row that comes first in the file is the left one.
        place = inputs.as_read[link.left.name].cells.index.to_numpy()
        in_order = place[pairs.left] < place[pairs.right]
        pairs = Pairs(np.where(in_order, pairs.left, pairs.right), np.where(in_order, pairs.right, pairs.left))
    rows = list_matches(link, pairs, overruled(matches, labels), sources_of(matches, labels, inputs.task.rules))
    return rows.reset_index(drop=True), pairs[rows.index.to_numpy()]


def clusters_of(inputs: Inputs, ids: Rows) -> pd.DataFrame:
    """Return the rows of `clusters.csv`, indexed by their records."""
    rows = pd.concat(
        (pd.DataFrame({TABLE: table.table_names, ID: table.ids}) for table in inputs.tables),
        ignore_index=True,
    )
    rows.insert(0, "cluster_id", ids)
    rows = rows.iloc[inputs.file_order].sort_values("cluster_id", kind="stable")
    return rows.drop(columns=TABLE) if inputs.job == "dedupe" else rows


def joined(inputs: Inputs, matches: pd.DataFrame, pairs: Pairs) -> pd.DataFrame:
    """Return the rows of `matches.csv`, each with the cells of both its records."""
    records = [
        read.cells[read.record_columns].astype(str).iloc[rows].add_prefix(f"{side}_")
        for side, read, rows in zip(SIDE_NAMES, inputs.sides, pairs.ends, strict=True)
    ]
    # Stored cells have another text type than those just read, and the same result must be the same file.
    together = pd.concat([matches, *(part.reset_index(drop=True) for part in records)], axis=1)
    return together.set_axis(distinct_names(list(together.columns)), axis=1)


def with_given_types(rows: pd.DataFrame, sides: Sequence[AsRead]) -> pd.DataFrame:
    """Make the ids integers where they were given as such."""
    left, right = (read.integer_ids for read in sides)
    is_integer = {"left_id": left, "right_id": right, ID: left and right}
    if ID in rows and left != right:
        # Each table's ids keep their own type.
        is_own = rows[TABLE] == SIDE_NAMES[int(right)]
        rows = rows.assign(
            id=pd.Series(
                [int(id_) if own else id_ for id_, own in zip(rows[ID], is_own, strict=True)], rows.index, object
            )
        )
    return rows.assign(**{name: pd.to_numeric(rows[name]) for name in rows if is_integer.get(name)})
