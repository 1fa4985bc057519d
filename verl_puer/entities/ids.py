"""Cluster ids that last from one result to the next."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from verl_puer.data.pairs import Rows


@dataclass(frozen=True, eq=False)
class Entities:
    ids: Rows  # of each record's cluster
    next_id: int  # no lower one is given out again
    changes: pd.DataFrame | None = None  # the rows of `changes.csv`; None for a folder's first result


def numbered(groups: Rows, file_order: Rows) -> Entities:
    """Number the groups from 1, in the order of their first records. `file_order` lists the records as the files do."""
    ids = np.empty_like(groups)
    ids[file_order] = pd.factorize(groups[file_order])[0] + 1
    return Entities(ids, int(ids.max()) + 1)


def inherited(groups: Rows, file_order: Rows, earlier: Entities, successors: Rows) -> Entities:
    """Give each earlier id to the group that has the most of its records, and new ids to the other groups.

    `successors` says which record each earlier one is now, or -1 if it is gone.
    """
    group, stays = numbered(groups, file_order).ids, successors >= 0
    overlaps = pd.DataFrame({"old": earlier.ids[stays], "group": group[successors[stays]]}).value_counts()
    overlaps = overlaps.reset_index(name="rows").sort_values(["rows", "old", "group"], ascending=[False, True, True])
    id_by_group, taken = np.zeros(group.max() + 1, np.int64), set[int]()
    for old, own in overlaps[["old", "group"]].to_numpy().tolist():
        if old not in taken and not id_by_group[own]:
            id_by_group[own] = old
            taken.add(old)
    fresh = np.flatnonzero(id_by_group[1:] == 0) + 1
    id_by_group[fresh] = earlier.next_id + np.arange(len(fresh))
    overlaps["new"] = id_by_group[overlaps["group"]]
    ids = id_by_group[group]
    return Entities(ids, earlier.next_id + len(fresh), _changes(earlier, ids, overlaps))


def renumbered(groups: Rows, file_order: Rows, base: Entities, latest: Entities) -> Entities:
    """Number a new grouping of the same records by a `base` numbering, so that a cluster that is back has its id back.

    Any other cluster keeps an id that it has been given since, in the `latest` numbering. Changes are from the base.
    """
    same = np.arange(len(groups))
    since = inherited(groups, file_order, latest, same)
    ids = inherited(groups, file_order, replace(base, next_id=since.next_id), same).ids
    ids = np.where((ids >= base.next_id) & (since.ids >= base.next_id), since.ids, ids)
    overlaps = pd.DataFrame({"old": base.ids, "new": ids}).value_counts().reset_index(name="rows")
    return Entities(ids, max(latest.next_id, int(ids.max()) + 1), _changes(base, ids, overlaps))


def _changes(earlier: Entities, ids: Rows, overlaps: pd.DataFrame) -> pd.DataFrame:
    """`overlaps` says how many `rows` of each `old` id have each `new` one."""

    def without_overlap(change: str, own: Rows, overlapping: pd.Series) -> pd.DataFrame:
        alone, rows = np.unique(own[~np.isin(own, overlapping)], return_counts=True)
        return pd.DataFrame({"cluster_id": alone, "change": change, "rows": rows})

    moves = overlaps[overlaps["old"] != overlaps["new"]]
    kinds = np.select([~moves["old"].isin(ids), moves["new"] >= earlier.next_id], ["merged", "split"], "moved")
    moved = pd.DataFrame(
        {"cluster_id": moves["old"], "change": kinds, "to_cluster_id": moves["new"], "rows": moves["rows"]}
    )
    parts = (
        moved,
        without_overlap("created", ids, overlaps["new"]),
        without_overlap("retired", earlier.ids, overlaps["old"]),
    )
    changes = pd.concat(parts).astype({"cluster_id": int, "change": str, "to_cluster_id": "Int64", "rows": int})
    return changes.sort_values(["cluster_id", "to_cluster_id"], ignore_index=True)
