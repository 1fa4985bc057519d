"""Gives a result its cluster ids and its files, and publishes it in the run folder."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from verl_puer.config.core import Config
from verl_puer.data.pairs import Rows
from verl_puer.entities.clusters import cluster
from verl_puer.entities.ids import Entities, inherited, numbered
from verl_puer.entities.versions import RowChanges
from verl_puer.errors import InputError
from verl_puer.inputs import Inputs
from verl_puer.readers.ids import ROW_NUMBER
from verl_puer.report.files import write_files
from verl_puer.scoring.model import Result
from verl_puer.store.entities import load_entities, save_entities
from verl_puer.store.folder import SUMMARY, draft, publish
from verl_puer.store.results import load_result
from verl_puer.store.runs import MasterList, open_master_list
from verl_puer.store.stages import Stages

logger = logging.getLogger(__name__)


def finish(inputs: Inputs, config: Config, stages: Stages, saved: Path, extra: dict[str, Any] | None = None) -> None:
    """Publish the result that is `saved` in a stage. `extra` is added to its summary."""
    root, result = stages.root, load_result(saved, stages.root)
    results, earlier = [saved.relative_to(root).as_posix()], _earlier_list(root)
    if earlier and earlier.summary.get("results") == results and "entities" in earlier.summary:
        # The same command was run again, and changes nothing.
        stages.announce("entities")
        stages.done.append(earlier.summary["stages"][-1])
    else:
        stages.depend_on(earlier and earlier.summary["stages"][-1]["folder"])
        stages.run("entities", lambda out: save_entities(_entities(inputs, result, earlier), out))
    places = {"results": results, "entities": stages.done[-1]["folder"], "stages": stages.done}
    entities = load_entities(root / stages.done[-1]["folder"])
    write_files(files := draft(root, "result"), inputs, config, result, entities, (extra or {}) | places)
    if kept := publish(root, files):
        logger.warning("The folder's earlier result is kept in %s.", kept)


def row_changes(earlier: Inputs, now: Inputs) -> list[RowChanges]:
    """Return, for each table, what has become of its rows."""
    versions = zip(earlier.tables, now.tables, now.as_read.values(), strict=True)
    return [RowChanges.between(old, new, numbered=ROW_NUMBER in read.id_columns) for old, new, read in versions]


def _earlier_list(root: Path) -> MasterList | None:
    if not (root / SUMMARY).exists():
        return None
    try:
        listed = open_master_list(root)
        return listed if len(listed.entities.ids) else None
    except InputError:
        logger.warning("The folder's earlier cluster ids cannot be read, so the clusters are numbered anew.")
        return None


def _entities(inputs: Inputs, result: Result, earlier: MasterList | None) -> Entities:
    decision, firsts = result.model.decision, list(map(inputs.dataset.first_record, inputs.tables))
    if inputs.task.link.within_one_table and not decision.enforced_sides:
        groups, _ = inputs.task.link.entities(result.matches)
    else:
        groups = cluster(inputs, [result.matches], decision.neighbors)
    if earlier is None or earlier.inputs.job != inputs.job:
        return numbered(groups, inputs.file_order)
    by_table = zip(row_changes(earlier.inputs, inputs), firsts, strict=True)
    successors: Rows = np.concatenate(
        [np.where(own.successors < 0, -1, own.successors + first) for own, first in by_table]
    )
    return inherited(groups, inputs.file_order, earlier.entities, successors)
