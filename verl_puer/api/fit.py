"""Fits a run: from its inputs to a finished run folder."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from verl_puer.api.casting import cast, first_pass
from verl_puer.api.cluster import workers_of
from verl_puer.api.node import plan_here
from verl_puer.api.outputs import write_result
from verl_puer.blocker import FusedBlocker
from verl_puer.config.core import Config
from verl_puer.errors import ConfigError
from verl_puer.llm.node.plan import NodePlan
from verl_puer.progress import stage_progress
from verl_puer.roles import Roles
from verl_puer.tables.load import Inputs, load_inputs
from verl_puer.tables.sheet import Source
from verl_puer.workers import HERE, Workers
from verl_puer.workflow.answers import labels_from_answers
from verl_puer.workflow.cotraining import Workflow, stage_count
from verl_puer.workflow.fitted import Fitted
from verl_puer.workflow.folder import ALGORITHM, LOGS, claim, draft, publish
from verl_puer.workflow.prior import NoPrior, Prior
from verl_puer.workflow.stages import Stages
from verl_puer.workflow.views import digest, save_inputs

logger = logging.getLogger(__name__)


def prepare(left: Source, right: Source | None, known: Source, config: Config, *, dry_run: bool = False) -> Inputs:
    """Read the inputs, and refuse what would otherwise fail after hours of training."""
    if right is None and config.decision.cardinality in ("one-to-many", "many-to-one"):
        raise ConfigError("One table has no left and right. Set decision.cardinality to one-to-one or many-to-many.")
    inputs = load_inputs(left, right, known, config.tables)
    check(inputs, config, dry_run=dry_run)
    return inputs


def check(inputs: Inputs, config: Config, *, dry_run: bool = False) -> None:
    if config.roles == "llm":
        from verl_puer.api.llm import check_llm

        # A record shows only its own table's columns, so the wider table sets the budget.
        wider = max(inputs.view.left.columns, inputs.view.right.columns, key=lambda names: len(" ".join(names)))
        check_llm(config, dry_run=dry_run, columns=list(wider))
    if not dry_run:
        FusedBlocker(config.blocker, inputs.alignment).check()


def produce(inputs: Inputs, config: Config, root: Path, *, progress: bool, node_plan: NodePlan | None = None) -> None:
    """Fit on the inputs and on any answers that the folder holds, and publish the result there.

    Language models run as `node_plan` says, which by default is made for this node.
    """
    planned = config
    if node_plan := node_plan or plan_here(config, root):
        logger.info("%s", node_plan)
        planned = node_plan.config
    with workers_of(config.ray) as workers, claim(root), ExitStack() as stack:
        if node_plan:
            (root / LOGS).mkdir(parents=True, exist_ok=True)
            (root / LOGS / "plan.txt").write_text(f"{node_plan}\n", encoding="utf-8")
        inputs = replace(inputs, answers=labels_from_answers(root, inputs))
        announce = stack.enter_context(stage_progress(count_stages(config, inputs), shown=progress))
        roles = cast(planned, inputs.alignment, workers, root / LOGS)
        stages, passes = fit(inputs, planned, roles, root, announce, workers)
        inputs.view.forget()
        # The user's own settings are saved, so that a refit on another node is planned anew.
        write_result(result := draft(root, "result"), inputs, config, stages, passes)
        if kept := publish(root, result):
            logger.warning("The folder's earlier result is kept in %s.", kept)


def fit(
    inputs: Inputs,
    config: Config,
    roles: Roles,
    root: Path,
    announce: Callable[[str], None] = lambda name: None,
    workers: Workers = HERE,
) -> tuple[Stages, list[Path]]:
    """Run the workflow with `roles`, after a pass of `compact` if the cascade is on. Return each pass's folder."""
    stages = start_stages(inputs, root, announce)
    if not config.cascade.enabled:
        return stages, [Workflow(roles, config, stages, NoPrior(inputs, config.decision)).run()]
    compact = first_pass(config)
    start = NoPrior(inputs, compact.decision)
    first = Workflow(cast(compact, inputs.alignment, workers), compact, stages, start, "compact-").run()
    fitted = Fitted.load(first, root)
    stages.depend_on([config.cascade, config.seed])
    prior = Prior.choose(fitted.scores, fitted.decision, inputs, config.decision, config.cascade, config.seed)
    return stages, [first, Workflow(roles, config, stages, prior).run()]


def start_stages(inputs: Inputs, root: Path, announce: Callable[[str], None] = lambda name: None) -> Stages:
    """Run the first stage, which stores the inputs and makes every later hash depend on them."""
    stages = Stages(root, announce)
    stages.depend_on([version("verl-puer"), ALGORITHM, digest(inputs)])
    stages.run("inputs", lambda out: save_inputs(inputs, out))
    return stages


def count_stages(config: Config, inputs: Inputs) -> int:
    """Return how many stages `fit` runs, for the progress bar."""
    passes = [first_pass(config), config] if config.cascade.enabled else [config]
    sampled = config.samples(len(inputs.view.left))
    return 1 + (len(inputs.answers) > 0) + sum(stage_count(each.workflow) + sampled for each in passes)
