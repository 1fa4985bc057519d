"""Fits a run: from two tables and their known pairs to a finished run folder."""

import logging
import os
from collections.abc import Callable, Sequence
from hashlib import blake2b
from importlib.metadata import version
from pathlib import Path

from verl_puer.api.casting import cast, first_pass
from verl_puer.api.result import matches_of, summarise
from verl_puer.api.run import Run
from verl_puer.blocker import FusedBlocker
from verl_puer.config.core import Config
from verl_puer.config.load import load_config, to_yaml
from verl_puer.progress import stage_progress
from verl_puer.reward import check_settings
from verl_puer.roles import Roles
from verl_puer.tables.load import Inputs, load_inputs
from verl_puer.tables.sheet import Source
from verl_puer.workflow.cotraining import Workflow, stage_count
from verl_puer.workflow.fitted import Fitted
from verl_puer.workflow.folder import claim, publish
from verl_puer.workflow.prior import NoPrior, Prior
from verl_puer.workflow.stages import Stages
from verl_puer.workflow.views import save_tables

logger = logging.getLogger(__name__)


def match(
    left: Source,
    right: Source,
    *,
    known: Source,
    out: str | os.PathLike[str],
    config: str | os.PathLike[str] = "compact",
    overrides: Sequence[str] = (),
    progress: bool = False,
) -> Run:
    """Find every matching pair of `left` and `right`, and write the run to the folder `out`.

    The tables and `known` (left id, then right id) are CSV paths or DataFrames. `config` is a preset or a YAML file,
    and `overrides` are `key=value` settings. Calling it again with the same arguments continues where it stopped.
    """
    settings = load_config(config, overrides)
    inputs = prepare(left, right, known, settings)
    root = Path(out)
    with claim(root), stage_progress(count_stages(settings), shown=progress) as announce:
        stages, passes = fit(inputs, settings, cast(settings, inputs.alignment), root, announce)
        fitted = Fitted.load(passes[-1], root)
        matches = matches_of(fitted, inputs.labels, inputs.view)
        summary = summarise(inputs, settings, stages, passes, matches)
        if kept := publish(root, matches.to_csv(index=False, lineterminator="\n"), to_yaml(settings), summary):
            logger.warning("The folder's earlier result is kept in %s.", kept)
    return Run.load(root)


def prepare(left: Source, right: Source, known: Source, config: Config, *, dry_run: bool = False) -> Inputs:
    """Read the inputs, and refuse what would otherwise fail after hours of training."""
    check_settings(config.reward)
    inputs = load_inputs(left, right, known, left_id=config.tables.left_id, right_id=config.tables.right_id)
    if config.roles == "llm":
        from verl_puer.api.llm import check_llm

        # A record shows only its own table's columns, so the wider table sets the budget.
        wider = max(inputs.view.left.columns, inputs.view.right.columns, key=lambda names: len(" ".join(names)))
        check_llm(config, dry_run=dry_run, columns=list(wider))
    if not dry_run:
        FusedBlocker(config.blocker, inputs.alignment).check()
    return inputs


def fit(
    inputs: Inputs, config: Config, roles: Roles, root: Path, announce: Callable[[str], None] = lambda name: None
) -> tuple[Stages, list[Path]]:
    """Run the workflow with `roles`, after a pass of `compact` if the cascade is on. Return each pass's folder."""
    stages, view, labels = start_stages(inputs, root, announce), inputs.view, inputs.labels
    known = labels[labels["label"] == 1]
    if not config.cascade.enabled:
        return stages, [Workflow(roles, config, stages, view, labels, NoPrior(known, config.decision)).run()]
    compact = first_pass(config)
    start = NoPrior(known, compact.decision)
    first = Workflow(cast(compact, inputs.alignment), compact, stages, view, labels, start, "compact-").run()
    fitted = Fitted.load(first, root)
    stages.depend_on([config.cascade, config.seed])
    prior = Prior.choose(fitted.scores, fitted.decision, labels, config.decision, config.cascade, config.seed)
    return stages, [first, Workflow(roles, config, stages, view, labels, prior).run()]


def start_stages(inputs: Inputs, root: Path, announce: Callable[[str], None] = lambda name: None) -> Stages:
    """Run the first stage, which stores the inputs and makes every later hash depend on them."""
    stages = Stages(root, announce)
    stages.depend_on([version("verl-puer"), _digest(inputs)])
    stages.run("inputs", lambda out: _save_inputs(inputs, out))
    return stages


def count_stages(config: Config) -> int:
    """Return how many stages `fit` runs, for the progress bar."""
    passes = [first_pass(config), config] if config.cascade.enabled else [config]
    return 1 + sum(stage_count(each.workflow) for each in passes)


def _digest(inputs: Inputs) -> str:
    digest = blake2b(inputs.labels.to_numpy().tobytes())
    for table in (inputs.view.left, inputs.view.right):
        digest.update(repr((table.ids, table.columns)).encode())
    return digest.hexdigest()


def _save_inputs(inputs: Inputs, out: Path) -> Path:
    save_tables(inputs.view, out)
    inputs.labels.to_parquet(out / "labels.parquet", index=False)
    return out
