"""Brings a link's scores up to date with its tables, by scoring only the pairs that a change touches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import LEFT, RIGHT, AnyPairs, Candidates, Pairs, Rows, Scored, Scores
from verl_puer.data.rivals import Rivals
from verl_puer.entities.versions import RowChanges
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import Task
from verl_puer.scoring.calibration import distance_from
from verl_puer.scoring.context import Context, Records
from verl_puer.scoring.model import Result
from verl_puer.scoring.reading import Reader
from verl_puer.scoring.scorer import Scorer, calibrate

# A rival whose log-odds move by less changes no answer.
NEGLIGIBLE_MOVE = 0.05


def moved(link: Link, pairs: AnyPairs, positions: Sequence[Rows]) -> AnyPairs:
    """Return the pairs at their rows' new `positions`, which are by table, without those of a row that has none."""
    pairs = replace(pairs, left=positions[0][pairs.left], right=positions[-1][pairs.right])
    return link.oriented(pairs[(pairs.left >= 0) & (pairs.right >= 0)])


def updated_scores(
    scorer: Scorer, earlier: FeatureStore, scores: Scores, task: Task, changes: Sequence[RowChanges], records: Records
) -> Scores:
    """Return the scores of the task's tables, given the `scores` of their `earlier` version."""
    link, trained, unchanged = task.link, scorer.model.trained, [own.unchanged for own in changes]
    reader, kept = Reader(scorer.roles, trained, records), moved(link, scores, unchanged)
    new = reader.match(_candidates(scorer, earlier, task, changes).without(kept))
    scored = Scored.concat(kept, new)

    # The Selector's answer rests on each record's best rival, so a stored pair is read again if that has changed.
    is_kept = (unchanged[0][scores.left] >= 0) & (unchanged[-1][scores.right] >= 0)
    before = np.sort(Rivals(earlier.link, scores, scores.matcher_logit).of(scores[is_kept]), axis=0)
    after = np.sort(Rivals(link, scored, scored.matcher_logit).of(kept), axis=0)
    is_stale = np.r_[(np.abs(after - before) > NEGLIGIBLE_MOVE).any(axis=0), np.ones(len(new), bool)]
    evidence = reader.select(scored, Context.in_fitting(link), wanted=is_stale)[is_stale]

    current = kept[~is_stale[: len(kept)]]
    if not len(evidence):
        return current
    stale = calibrate(evidence, scorer.model.calibration, trained.selector_weight)
    context = Context(link, Scores.concat(current, replace(stale, grade=stale.look_up(kept, kept.grade))))
    changed, cutoff = scorer.conclude(evidence, context, records), scorer.model.decision.cutoff
    # The Judge has had its chance on the pairs that were doubtful before, so unchanged tables cost nothing.
    was_distance = changed.look_up(kept, distance_from(cutoff, kept.probability))
    was_as_doubtful = was_distance <= distance_from(cutoff, changed.probability) + NEGLIGIBLE_MOVE
    is_open = ~was_as_doubtful & ~changed.isin(task.labels)
    return Scores.concat(current, scorer.ask_judge(changed, is_open, task.rules, context, records))


def settled_entities(earlier: Task, result: Result, task: Task, scores: Scores, changes: RowChanges) -> Rows:
    """Number one table's rows so that an earlier entity shares a number, unless something that joined it is gone."""
    entity, _ = earlier.link.entities(result.matches)
    was_certain = Pairs.concat(earlier.labels.matches, earlier.rules.required(result.scores))
    now = task.link.oriented(Pairs(*(changes.successors[rows] for rows in was_certain.ends)))
    withdrawn = was_certain[~now.isin(Pairs.concat(task.labels.matches, task.rules.required(scores)))]
    is_whole = ~np.isin(entity, np.r_[entity[changes.unchanged < 0], entity[withdrawn.left]])
    settled = -1 - np.arange(changes.size)
    settled[changes.unchanged[is_whole]] = entity[is_whole]
    return settled


def _candidates(scorer: Scorer, earlier: FeatureStore, task: Task, changes: Sequence[RowChanges]) -> Candidates:
    """Return the changed rows' nearest rows, old and new alike, and the labelled pairs."""
    blocker, model, store = scorer.roles.blocker, scorer.model.trained.folders["blocker"], task.store
    rows, found = changes[LEFT].changed_rows, [Candidates.empty()]
    if store.link.within_one_table:
        # Copies are compared with their first alone, so they need a new partner if that one has gone.
        gone = earlier.left.fingerprints()[changes[LEFT].unchanged < 0]
        rows = np.union1d(rows, np.flatnonzero(np.isin(store.left.fingerprints(), gone)))
    if len(rows):
        # A fit cuts one table's lists short since it searches from both rows of a pair, which an update does not.
        depth = None if store.link.within_one_table else scorer.model.decision.depth
        near = blocker.retrieve(model, store, rows, depth)
        found.append(near[store.link.has_left_row(near, rows)])
    if not store.link.within_one_table and len(rows := changes[RIGHT].changed_rows):
        found.append(blocker.nearest(model, store, RIGHT, rows))
    labelled = Pairs(*task.labels.ends)
    return Candidates.union(*found, Candidates.unranked(labelled, blocker.predict(model, store, labelled)))
