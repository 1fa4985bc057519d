"""Matches new rows with a run's saved models."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import LEFT, RIGHT, SIDES, AnyPairs, Candidates, Matches, Pairs, Rows
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import ID, TABLE, AsRead, Inputs, Rules, Task
from verl_puer.readers.new_rows import NewRows
from verl_puer.report.listing import list_matches, overruled, sources_of
from verl_puer.scoring.context import Context, RowsInUse
from verl_puer.scoring.scorer import Scorer

Given = dict[int, NewRows]  # by side; one that is left out is the run's own table


def predict(
    scorer: Scorer, context: Context, task: Task, stored_matches: Matches, given: Given, rules: Rules
) -> Matches:
    """Return the matches of the given rows, whose positions go on past the stored ones. `rules` cover those too."""
    link, none = task.link, np.zeros(0, np.int64)
    added = added_rows(link, given)
    replaced = [rows.replaced if rows else none for rows in added]

    def current(pairs: AnyPairs) -> AnyPairs:
        return pairs[~pairs.shares_a_row_with(*replaced)]

    held, candidates = current(stored_matches), current(_candidates(scorer, task.store, given))
    matches = link.directed(replace(held, probability=overruled(held, task.labels)))
    ruled = _asked(link.directed(current(rules.required(link.oriented(candidates)))), given)
    is_new = [rows >= len(table) for rows, table in zip(ruled.ends, link.tables, strict=True)]
    ruled = ruled[is_new[LEFT] & ~is_new[RIGHT] if link.within_one_table else is_new[LEFT] | is_new[RIGHT]]
    matches = Matches.concat(matches, Matches(*ruled.ends, np.ones(len(ruled))))
    if len(candidates):
        if any(map(len, replaced)):
            context = Context(link, current(context.stored))
        records = RowsInUse(task.store, [rows.new if rows else None for rows in added])
        scores = scorer.score(link.oriented(candidates), context, records)
        scores = _asked(replace(scores, left=candidates.left, right=candidates.right), given).without(ruled)
        scores = scores[~rules.forbids(scores)]
        accepted = scores[scorer.model.decision.accept(link, scores, Pairs.concat(held, ruled))]
        matches = Matches.concat(matches, accepted.as_matches())
    return _asked(matches, given)


def added_rows(link: Link, given: Given) -> list[NewRows | None]:
    """Return the rows that are given for each side. Within one table, they follow the stored ones on both sides."""
    return [given.get(LEFT if link.within_one_table else side) for side in SIDES]


def with_new_cells(inputs: Inputs, given: Given) -> list[AsRead]:
    """Return each side's cells as read, with those of its new rows after them."""

    def longer(read: AsRead, rows: NewRows | None) -> AsRead:
        if rows is None:
            return read
        new = rows.as_read.cells[rows.places >= len(read.cells)].reindex(columns=read.cells.columns, fill_value="")
        return replace(read, cells=pd.concat([read.cells, new]), layouts=[*read.layouts, *rows.as_read.layouts])

    link = inputs.task.link
    left, right = map(longer, inputs.sides, added_rows(link, given))
    return [left, left if link.within_one_table else right]


def assigned_clusters(inputs: Inputs, ids: Rows, matches: Matches, given: Given, rules: Rules) -> pd.DataFrame:
    """Return the cluster of each given row: its own if it is stored, or else that of its likeliest allowed match."""
    link, parts = inputs.task.link, []
    stored = [ids[inputs.dataset.first_record(table) :][: len(table)] for table in link.tables]
    for side, rows in given.items():
        own, other = stored[side], stored[1 - side]
        found = matches[(matches.ends[side] >= len(own)) & (matches.ends[1 - side] < len(other))]
        votes = pd.DataFrame(
            {"row": found.ends[side], "cluster": other[found.ends[1 - side]], "weight": found.probability}
        )
        votes = votes.groupby(["row", "cluster"], as_index=False).sum()
        crossed = votes.merge(pd.DataFrame({"cluster": other, "member": range(len(other))}))
        ends = crossed["row"], crossed["member"]
        barred = crossed[rules.forbids(Pairs.at(ends[side], ends[1 - side]))]
        votes = votes[~Pairs.at(votes["row"], votes["cluster"]).isin(Pairs.at(barred["row"], barred["cluster"]))]
        best = votes.sort_values(["weight", "cluster"], ascending=[False, True]).drop_duplicates("row")
        by_place = pd.Series(np.r_[own, best["cluster"]], np.r_[np.arange(len(own)), best["row"]], "Int64")
        table = rows.table.sources or link.tables[side].name
        parts.append(
            pd.DataFrame({"cluster_id": by_place.reindex(rows.places).array, TABLE: table, ID: rows.table.ids})
        )
    clusters = pd.concat(parts, ignore_index=True)
    return clusters.drop(columns=TABLE) if inputs.job == "dedupe" else clusters


def _candidates(scorer: Scorer, stored: FeatureStore, given: Given) -> Candidates:
    """Return the nearest stored rows of each new row, and the nearest new rows of the other side."""
    new = {side: rows.new for side, rows in given.items() if len(rows.new)}
    searches = [(side, {side: new[side]}) for side in new]
    searches += [(side, new) for side in new] if len(new) > 1 else []
    found = [Candidates.empty()]
    for side, tables in searches:
        left, right = (tables.get(at, stored.link.tables[at]) for at in SIDES)
        store = FeatureStore(Link(left, right, stored.link.alignment), stored.sides)
        pairs = scorer.roles.blocker.nearest(scorer.model.trained.folders["blocker"], store, side)
        first = [len(stored.link.tables[at]) if at in tables else 0 for at in SIDES]
        found.append(replace(pairs, left=pairs.left + first[LEFT], right=pairs.right + first[RIGHT]))
    return Candidates.union(*found)


def _asked(pairs: AnyPairs, given: Given) -> AnyPairs:
    """Keep the pairs whose rows are among the given ones."""
    for side, rows in given.items():
        pairs = pairs[np.isin(pairs.ends[side], rows.places)]
    return pairs


def as_given(matches: Matches, task: Task, given: Given, rules: Rules, unique_sides: list[int]) -> pd.DataFrame:
    """Name each row by the id that it was given with."""
    # Two given rows of one table that were both in the run would be listed from either end.
    matches = matches[~task.link.oriented(matches).keys.duplicated()]
    places, ends = np.arange(len(matches)), list(matches.ends)
    for side, rows in given.items():
        rows_at = defaultdict(list)
        for row, place in enumerate(rows.places.tolist()):
            rows_at[place].append(row)
        named = [(at, row) for at, place in enumerate(ends[side].tolist()) for row in rows_at[place]]
        repeats, own = np.array(named, np.int64).reshape(-1, 2).T
        places, ends = places[repeats], [own if at == side else ends[at][repeats] for at in SIDES]
    pairs, source = Pairs(*ends), sources_of(task.link.oriented(matches), task.labels, rules)[places]
    for side in unique_sides:
        # Copies of one stored row share its answer, but only one of them can have its partner.
        kept = (source != "predicted") | ~pd.Index(pairs.ends[side]).duplicated()
        pairs, places, source = pairs[kept], places[kept], source[kept]
    left, right = (given[side].table if side in given else task.link.tables[side] for side in SIDES)
    return list_matches(Link(left, right), pairs, matches.probability[places], source).reset_index(drop=True)
