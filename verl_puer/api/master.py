"""Gives a result its cluster ids and its files, and publishes it in the run folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from verl_puer.config.core import Config
from verl_puer.data.pairs import Rows
from verl_puer.entities.answers import Answers
from verl_puer.entities.clusters import cluster
from verl_puer.entities.ids import Entities, inherited, numbered
from verl_puer.entities.versions import follow
from verl_puer.errors import InputError
from verl_puer.inputs import Inputs
from verl_puer.readers.ids import is_numbered
from verl_puer.report.files import write_files
from verl_puer.report.summary import summarise
from verl_puer.scoring.model import Result
from verl_puer.store.answers import carry_answers, read_answers
from verl_puer.store.entities import load_entities, save_entities
from verl_puer.store.folder import ANSWERS, SUMMARY, claim, draft, publish, read_summary
from verl_puer.store.inputs import cells_digest
from verl_puer.store.results import load_result
from verl_puer.store.review import ReviewState
from verl_puer.store.runs import MasterList, StoredRun, open_master_list
from verl_puer.store.stages import Stages

logger = logging.getLogger(__name__)


def finish(
    inputs: Inputs,
    config: Config,
    stages: Stages,
    saved: Path,
    answers: Answers,
    learned: dict[str, str] | None = None,
    extra: dict[str, Any] | None = None,
) -> None:
    """Number the clusters of the result that is `saved` in a stage, and publish it. `extra` is added to its summary.

    It obeys the `answers`, and by default has `learned` from them all.
    """
    number_clusters(inputs, stages, saved)
    review = ReviewState.of(saved.relative_to(stages.root).as_posix(), answers, learned)
    publish_result(inputs, config, stages, saved, answers, review, extra or {})


def publish_result(
    inputs: Inputs,
    config: Config,
    stages: Stages,
    saved: Path,
    answers: Answers,
    review: ReviewState,
    extra: dict[str, Any],
    keeps_earlier: bool = True,
) -> None:
    """Write the files of a result whose cluster ids are in the last stage."""
    root, numbered_in = stages.root, stages.done[-1]["folder"]
    result, entities = load_result(saved, root), load_entities(root / numbered_in)
    places = {"results": [saved.relative_to(root).as_posix()], "entities": numbered_in, "stages": stages.done}
    audit = answers.audited(review.result, were_matches=True), answers.audited(review.result, were_matches=False)
    summary = summarise(inputs, config, result, entities, audit) | extra | {"review": asdict(review)} | places
    summary["counts"]["answers_since_fit"] = review.count_unlearned(answers)
    write_files(files := draft(root, "result"), inputs, config, result, entities, summary)
    if kept := publish(root, files, keeps_earlier):
        logger.warning("The folder's earlier result is kept in %s.", kept)


@contextmanager
def claim_unchanged(run: StoredRun) -> Iterator[None]:
    """Hold the folder of a loaded run, to replace its result."""
    if run.folder != run.root:
        raise InputError(f"{run.folder} is an earlier result, which is not changed. Use {run.root} instead.")
    with claim(run.root):
        if read_summary(run.root)["stages"] != run.summary["stages"]:
            raise InputError(f"{run.root} has changed since it was loaded. Load it again.")
        yield


def number_clusters(inputs: Inputs, stages: Stages, saved: Path) -> None:
    """Run the last stage, which gives ids to the clusters of the `saved` result."""
    root, earlier = stages.root, _earlier_list(stages.root)
    if earlier and "entities" in earlier.summary and earlier.summary["results"] == [saved.relative_to(root).as_posix()]:
        # The same command was run again, and changes nothing.
        stages.announce("entities", 1)
        stages.done.append(earlier.summary["stages"][-1])
    else:
        stages.depend_on(earlier and earlier.summary["stages"][-1]["folder"])
        stages.run("entities", lambda out: save_entities(_entities(inputs, load_result(saved, root), earlier), out))


def answers_for(inputs: Inputs, root: Path) -> Answers:
    """Return the folder's answers, after following their rows from its last result into these tables."""
    if (root / ANSWERS).exists() and (root / SUMMARY).exists():
        with suppress(InputError):
            earlier = open_master_list(root).inputs
            if earlier.job == inputs.job and cells_digest(earlier) != cells_digest(inputs):
                carry_answers(root, earlier, inputs, _successors(earlier, inputs))
    return read_answers(root, inputs)


def _earlier_list(root: Path) -> MasterList | None:
    if not (root / SUMMARY).exists():
        return None
    try:
        listed = open_master_list(root)
        _ = listed.entities  # read now, so that any damage shows here
    except InputError:
        logger.warning("The folder's earlier cluster ids cannot be read, so the clusters are numbered anew.")
        return None
    return listed


def _entities(inputs: Inputs, result: Result, earlier: MasterList | None) -> Entities:
    groups = cluster(inputs, [result.matches], result.model.decision.neighbors)
    if earlier is None:
        return numbered(groups, inputs.file_order)
    return inherited(groups, inputs.file_order, earlier.entities, _successors(earlier.inputs, inputs))


def _successors(earlier: Inputs, inputs: Inputs) -> Rows:
    return follow(earlier.tables, inputs.tables, numbered=any(map(is_numbered, inputs.as_read.values())))
