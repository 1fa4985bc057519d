"""Matches new rows with a run's saved models."""

from collections import defaultdict

import numpy as np
import pandas as pd

from verl_puer.report.summary import in_order, overruled
from verl_puer.errors import InputError
from verl_puer.tables import View
from verl_puer.readers.new_rows import NewRows
from verl_puer.data.pairs import SIDES, keys, no_pairs, union, without_rows
from verl_puer.readers.load import Inputs, read_table
from verl_puer.readers.sources import Source
from verl_puer.scoring.scorer import Judge


def predict(
    judge: Judge, inputs: Inputs, left: Source | None, right: Source | None, encoding: str | None
) -> pd.DataFrame:
    """Return the matches between these tables, as in `matches.csv`. A side that is left out is the run's own."""
    view, fitted = inputs.view, judge.passes[-1].fitted
    if left is None and right is None:
        raise InputError("Give the new rows, as --left, --right or both.")
    if view.single and left is not None and right is not None:
        raise InputError("This run deduplicated one table. Give its new rows as --left alone.")
    sources = (right if left is None else left, None) if view.single else (left, right)
    given = {
        side: NewRows.read(
            read_table(source, f"new {SIDES[side]} rows", encoding, expected=view.tables[side].columns),
            view.tables[side],
            inputs.id_columns[side],
            single=view.single,
        )
        for side, source in enumerate(sources)
        if source is not None
    }
    replaced = [given[side].replaced if side in given else np.zeros(0, np.int64) for side in (0, 1)]
    replaced = [replaced[0]] * 2 if view.single else replaced

    def asked(pairs: pd.DataFrame) -> pd.DataFrame:
        for side, arrivals in given.items():
            wanted = np.isin(pairs[SIDES[side]].to_numpy(), arrivals.places)
            pairs = pairs if wanted.all() else pairs[wanted]
        return pairs

    held, found = without_rows(fitted.matches, replaced), []
    if all(len(arrivals.new) < len(arrivals.table) for arrivals in given.values()):
        found.append(overruled(asked(held), inputs.labels))
    new_left, new_right = (given[side].new if side in given else view.tables[side] for side in (0, 1))
    new = View(new_left, new_right)
    candidates = _candidates(judge, view, new, [side for side in given if len(given[side].new)])
    if len(pairs := without_rows(candidates, replaced)):
        pairs = asked(judge.without(replaced).judge(pairs, new))
        found.append(pairs[fitted.decision.accept(pairs, held, view)].assign(known=False))
    matches = pd.concat(found or [no_pairs().assign(probability=0.0, known=False)], join="inner", ignore_index=True)
    return _as_given(matches, view, given, fitted.decision.cardinality.unique_sides * fitted.decision.enforced)


def _candidates(judge: Judge, view: View, new: View, sides: list[int]) -> pd.DataFrame:
    """Return the nearest stored rows of each new row, and the nearest new rows of the other side."""
    first, found = judge.passes[0], []
    for side, among_new in ((side, among_new) for side in sides for among_new in range(len(sides))):
        is_new = [at == side or bool(among_new) for at in (0, 1)]
        left, right = ((new if is_new[at] else view).tables[at] for at in (0, 1))
        pairs = first.roles.blocker.nearest(first.fitted.models["blocker"], View(left, right), side)
        found.append(
            pairs.assign(**{SIDES[at]: pairs[SIDES[at]] + len(view.tables[at]) for at in (0, 1) if is_new[at]})
        )
    return found[0] if len(found) == 1 else union(no_pairs().assign(similarity=0.0), *found)


def _as_given(matches: pd.DataFrame, view: View, given: dict[int, NewRows], unique: list[str]) -> pd.DataFrame:
    """Name each row by the id that it was given with."""
    if view.single:
        # Two given rows that were both in the run would be listed from either end.
        matches = matches[~keys(view.oriented(matches)).duplicated()]
    for side, arrivals in given.items():
        rows = defaultdict(list)
        for row, place in enumerate(arrivals.places.tolist()):
            rows[place].append(row)
        named = [(at, row) for at, place in enumerate(matches[SIDES[side]].tolist()) for row in rows[place]]
        places, own = np.array(named, np.int64).reshape(-1, 2).T
        matches = matches.iloc[places].assign(**{SIDES[side]: own})
    for name in unique:
        # Copies of one stored row share its answer, but only one of them can have its partner.
        matches = matches[matches["known"] | ~matches.duplicated(name)]
    left, right = (given[side].table if side in given else view.tables[side] for side in (0, 1))
    return in_order(matches, View(left, right))[0]
