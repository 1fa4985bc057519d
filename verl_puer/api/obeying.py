"""Makes a run's files obey the review's answers, with no training and no model."""

import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from verl_puer.api.fit import start_stages
from verl_puer.api.master import claim_unchanged, publish_result
from verl_puer.data.pairs import Pairs
from verl_puer.entities.clusters import cluster
from verl_puer.entities.ids import renumbered
from verl_puer.entities.versions import RowChanges
from verl_puer.errors import InputError
from verl_puer.inputs import Task
from verl_puer.scoring.model import Result
from verl_puer.scoring.updating import settled_entities
from verl_puer.store.answers import labels_from_answers, read_answers
from verl_puer.store.entities import save_entities
from verl_puer.store.folder import last_earlier
from verl_puer.store.results import save_result
from verl_puer.store.review import ReviewState
from verl_puer.store.runs import StoredRun, open_run

STAGE = "answers"


def obey_answers(run: StoredRun) -> bool:
    """Rewrite the result, and return whether that was needed.

    It is always made from the result of the last fit or update, so that undoing an answer leaves no trace. That one is
    kept under `earlier/`, and those between two answers are not.
    """
    root, state = run.root, ReviewState.in_summary(run.summary)
    if state.obeys(read_answers(root, run.inputs, warns=False)):
        return False
    with claim_unchanged(run):
        answers = read_answers(root, run.inputs, warns=False)
        inputs = run.inputs.with_answers(labels_from_answers(answers, run.inputs.task))
        follows_answers = any(stage["name"] == STAGE for stage in run.summary["stages"])
        base = _kept_result(run) if follows_answers else run
        result = _overruled(base.results[0], base.inputs.task, inputs.task)
        groups = cluster(inputs, [result.matches], result.model.decision.neighbors)
        entities = renumbered(groups, inputs.file_order, base.entities, run.entities)

        # These stages share nothing with another result, so they can be deleted when the next answer replaces them.
        stages = start_stages(inputs, root, after=[run.summary["stages"][-1]["folder"], state.obeyed])
        saved = stages.run(STAGE, partial(save_result, result, root))
        stages.run("entities", partial(save_entities, entities))
        review = ReviewState.of(state.result, answers, state.learned)
        # The models stay those of their own release.
        extra = {"algorithm": run.summary["algorithm"]}
        publish_result(inputs, run.config, stages, saved, answers, review, extra, keeps_earlier=not follows_answers)
        for stage in run.summary["stages"] if follows_answers else []:
            shutil.rmtree(root / "stages" / Path(stage["folder"]).name, ignore_errors=True)
    return True


def _kept_result(run: StoredRun) -> StoredRun:
    """Return the result that the answers started from, or the run itself if that has been deleted."""
    with suppress(InputError):
        kept = open_run(last_earlier(run.root))
        if ReviewState.in_summary(kept.summary).result == ReviewState.in_summary(run.summary).result:
            return replace(kept, inputs=kept.inputs.with_rules(run.inputs.task.rules))
    return run


def _overruled(result: Result, earlier: Task, task: Task) -> Result:
    """Decide again, with the labels of `task` in place of the `earlier` ones."""
    link, scores, decision = task.link, result.scores, result.model.decision
    if not link.within_one_table:
        return replace(result, matches=decision.matches(task, scores))
    # Rows that a split sets free must not drift into a cluster of which nothing was said.
    entity, _ = link.entities(Pairs.concat(result.matches, task.labels.matches, earlier.labels.without(task.labels)))
    inside = replace(scores, probability=scores.probability * (entity[scores.left] == entity[scores.right]))
    same_rows = RowChanges(np.arange(len(entity)), np.zeros(len(entity), bool), len(entity))
    settled = settled_entities(earlier, result, task, scores, same_rows)
    return replace(result, matches=decision.matches(task, inside, settled))
