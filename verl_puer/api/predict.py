"""Matches new rows with a run's saved models."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import LEFT, RIGHT, SIDES, AnyPairs, Candidates, Matches, Pairs
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import Rules, Task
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
        scores = scorer.ask_judge(scores, candidates.isin(_asked(candidates, given)), rules, context, records)
        scores = _asked(replace(scores, left=candidates.left, right=candidates.right), given).without(ruled)
        scores = scores[~rules.forbids(scores)]
        accepted = scores[scorer.model.decision.accept(link, scores, Pairs.concat(held, ruled))]
        matches = Matches.concat(matches, accepted.as_matches())
    return _asked(matches, given)


def added_rows(link: Link, given: Given) -> list[NewRows | None]:
    """Return the rows that are given for each side. Within one table, they follow the stored ones on both sides."""
    return [given.get(LEFT if link.within_one_table else side) for side in SIDES]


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
