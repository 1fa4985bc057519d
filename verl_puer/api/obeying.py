"""Makes a run's files obey the review's answers, with no training and no model."""

import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from verl_puer.api.fit import start_stages
from verl_puer.api.master import claim_unchanged, publish_result
from verl_puer.entities.clusters import cluster
from verl_puer.entities.ids import Entities, changes_since, inherited
from verl_puer.entities.versions import RowChanges
from verl_puer.errors import InputError
from verl_puer.scoring.updating import settled_entities
from verl_puer.store.answers import labels_from_answers, read_answers
from verl_puer.store.entities import save_entities
from verl_puer.store.folder import last_earlier
from verl_puer.store.results import save_result
from verl_puer.store.review import ReviewState
from verl_puer.store.runs import StoredRun, open_master_list

STAGE = "answers"


def obey_answers(run: StoredRun) -> bool:
    """Rewrite the result, and return whether that was needed.

    The result of the last fit or update is kept under `earlier/`. Those between two answers are not.
    """
    root, state, [result] = run.root, ReviewState.in_summary(run.summary), run.results
    if state.obeys(read_answers(root, run.inputs, warns=False)):
        return False
    with claim_unchanged(run):
        answers = read_answers(root, run.inputs, warns=False)
        inputs = run.inputs.with_answers(labels_from_answers(answers, run.inputs.task))
        task, size, settled = inputs.task, inputs.dataset.size, None
        if task.link.within_one_table:
            same_rows = RowChanges(np.arange(size), np.zeros(size, bool), size)
            settled = settled_entities(run.inputs.task, result, task, result.scores, same_rows)
        result = replace(result, matches=result.model.decision.matches(task, result.scores, settled))
        groups = cluster(inputs, [result.matches], result.model.decision.neighbors)
        entities = inherited(groups, inputs.file_order, run.entities, np.arange(size))
        follows_answers = any(stage["name"] == STAGE for stage in run.summary["stages"])
        if follows_answers:
            entities = _since_the_kept_result(entities, run)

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


def _since_the_kept_result(entities: Entities, run: StoredRun) -> Entities:
    """Let `changes.csv` cover all the answers since then, and not only the last."""
    with suppress(InputError):
        kept = open_master_list(last_earlier(run.root))
        if [table.ids for table in kept.inputs.tables] == [table.ids for table in run.inputs.tables]:
            return replace(entities, changes=changes_since(kept.entities, entities.ids))
    return entities
