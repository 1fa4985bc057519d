"""Brings a run up to date with its tables, with no training."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from verl_puer.api.fit import start_stages
from verl_puer.api.master import claim_unchanged, finish
from verl_puer.api.settings import checked_against
from verl_puer.config.core import Config
from verl_puer.config.load import load_config
from verl_puer.entities.versions import RowChanges
from verl_puer.errors import ConfigError, InputError
from verl_puer.inputs import Inputs, Task
from verl_puer.readers.ids import is_numbered
from verl_puer.readers.rereading import reread_tables
from verl_puer.readers.stacking import Sources
from verl_puer.scoring.context import RowsInUse, WholeTables
from verl_puer.scoring.model import Result
from verl_puer.scoring.scorer import Scorer
from verl_puer.scoring.updating import moved, settled_entities, updated_scores
from verl_puer.store.answers import carry_answers, labels_from_answers, named_pairs, read_answers
from verl_puer.store.results import save_result
from verl_puer.store.review import ReviewState
from verl_puer.store.runs import StoredRun

# These need no training, so an update may change them.
CHANGEABLE = (
    "rules.",
    "golden.",
    "tables.duplicate_free=",
    "tables.encoding=",
    "tables.left_header=",
    "tables.right_header=",
)
MAX_DELETED_SHARE = 0.5

logger = logging.getLogger(__name__)


def update(
    run: StoredRun, current: Result, scorer: Scorer, tables: Sources, overrides: Sequence[str], force: bool
) -> None:
    """`current` is the run's result whose models `scorer` applies."""
    config, root = _settings(run, overrides), run.root
    read = reread_tables(tables, run.inputs, config.tables)
    versions = zip(run.inputs.tables, read.tables, read.as_read.values(), strict=True)
    changes = [RowChanges.between(old, new, numbered=is_numbered(own)) for old, new, own in versions]
    counts = {name: sum(own.counts()[name] for own in changes) for name in ("added", "edited", "deleted")}
    if not force:
        _check_deletions(run.inputs, changes)
    inputs = checked_against(_with_known_pairs(run.inputs, read, changes), config)
    with claim_unchanged(run):
        firsts = map(inputs.dataset.first_record, inputs.tables)
        records_now = [
            np.where(own.successors < 0, -1, own.successors + at) for own, at in zip(changes, firsts, strict=True)
        ]
        carry_answers(root, run.inputs, inputs, np.concatenate(records_now))
        answers = read_answers(root, inputs)
        inputs = inputs.with_answers(labels_from_answers(answers, inputs.task))
        stages, store = start_stages(inputs, root), inputs.task.store
        # The search has prepared every row for the compact roles, but an LLM enriches only those that it reads.
        records = RowsInUse(store) if config.roles == "llm" else WholeTables(store, [store])

        def rescore(out: Path) -> Path:
            scores = updated_scores(scorer, run.inputs.task.store, current.scores, inputs.task, changes, records)
            settled = None
            if inputs.task.link.within_one_table:
                settled = settled_entities(run.inputs.task, run.results[0], inputs.task, scores, changes[0])
            matches = current.model.decision.matches(inputs.task, scores, settled)
            return save_result(replace(current, scores=scores, matches=matches), root, out)

        stages.depend_on([run.summary["stages"][-1]["folder"], config.rules, config.tables.duplicate_free])
        learned = ReviewState.in_summary(run.summary).learned
        finish(inputs, config, stages, stages.run("update", rescore), answers, learned, {"update": counts})


def _settings(run: StoredRun, overrides: Sequence[str]) -> Config:
    if fixed := [setting for setting in overrides if not setting.startswith(CHANGEABLE)]:
        raise ConfigError(
            f"{fixed[0]}: an update trains nothing, so it takes only settings such as rules.never and golden.FIELD. "
            f"For the others, run `puer {run.inputs.job}` with the same --out, which also keeps the ids."
        )
    return load_config(run.config, overrides)


def _check_deletions(earlier: Inputs, changes: list[RowChanges]) -> None:
    """Giving only the new rows is an easy slip, and would retire nearly every id for good."""
    for table, own in zip(earlier.tables, changes, strict=True):
        sources = np.array(table.table_names)
        for name in np.unique(sources).tolist():
            if (is_gone := own.successors[sources == name] < 0).mean() > MAX_DELETED_SHARE:
                called = "the table" if earlier.job == "dedupe" else f"the table {name}"
                raise InputError(
                    f"{is_gone.sum():,} of the {len(is_gone):,} rows of {called} are gone. An update takes each table "
                    "whole, old rows included, in the run's order. If they really are deleted, add --force."
                )


def _with_known_pairs(earlier: Inputs, read: Inputs, changes: list[RowChanges]) -> Inputs:
    """Return the new tables with the known pairs whose rows are still there."""
    link, given = read.task.link, earlier.task.given
    kept, notes = moved(link, given, [own.successors for own in changes]), []
    if len(lost := given[(changes[0].successors[given.left] < 0) | (changes[-1].successors[given.right] < 0)]):
        named = ", ".join(named_pairs(earlier.task, lost[:5])) + ", and more" * (len(lost) > 5)
        notes.append(f"{len(lost):,} of the known pairs had a row that is now deleted, and are set aside: {named}.")
        logger.warning("%s", notes[0])
    return replace(read, tasks=[Task(read.task.store, kept[np.argsort(kept.keys)])], notes=read.notes + notes)
