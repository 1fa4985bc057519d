"""Gives a result its cluster ids and its files, and publishes it in the run folder."""

import logging
from pathlib import Path
from typing import Any

from verl_puer.config.core import Config
from verl_puer.entities.clusters import cluster
from verl_puer.entities.ids import Entities, inherited, numbered
from verl_puer.entities.versions import follow
from verl_puer.errors import InputError
from verl_puer.inputs import Inputs
from verl_puer.readers.ids import is_numbered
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
    results = [saved.relative_to(root).as_posix()]
    entities = number_clusters(inputs, stages, saved)
    places = {"results": results, "entities": stages.done[-1]["folder"], "stages": stages.done}
    write_files(files := draft(root, "result"), inputs, config, result, entities, (extra or {}) | places)
    if kept := publish(root, files):
        logger.warning("The folder's earlier result is kept in %s.", kept)


def number_clusters(inputs: Inputs, stages: Stages, saved: Path) -> Entities:
    """Run the last stage, which gives ids to the clusters of the `saved` result."""
    root, earlier = stages.root, _earlier_list(stages.root)
    if earlier and "entities" in earlier.summary and earlier.summary["results"] == [saved.relative_to(root).as_posix()]:
        # The same command was run again, and changes nothing.
        stages.announce("entities")
        stages.done.append(earlier.summary["stages"][-1])
    else:
        stages.depend_on(earlier and earlier.summary["stages"][-1]["folder"])
        stages.run("entities", lambda out: save_entities(_entities(inputs, load_result(saved, root), earlier), out))
    return load_entities(root / stages.done[-1]["folder"])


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
    are_numbered = any(map(is_numbered, inputs.as_read.values()))
    successors = follow(earlier.inputs.tables, inputs.tables, numbered=are_numbered)
    return inherited(groups, inputs.file_order, earlier.entities, successors)
