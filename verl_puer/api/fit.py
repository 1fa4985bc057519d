"""Fits a run: from its inputs to a finished run folder."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from verl_puer.api import judge
from verl_puer.api.master import answers_for, finish
from verl_puer.api.roles import build_roles
from verl_puer.api.settings import checked_against
from verl_puer.blocker import FusedBlocker
from verl_puer.config.core import Config
from verl_puer.errors import ConfigError
from verl_puer.inputs import Inputs
from verl_puer.llm.node.choice import plan_here
from verl_puer.llm.node.plan import NodePlan
from verl_puer.parallel.ray import workers_of
from verl_puer.progress import Announce, Progress, stage_progress
from verl_puer.readers.load import load_inputs
from verl_puer.readers.sources import Source
from verl_puer.readers.stacking import load_stacked
from verl_puer.roles import Roles
from verl_puer.scoring.model import Result
from verl_puer.store.answers import labels_from_answers
from verl_puer.store.folder import ALGORITHM, LOGS, claim
from verl_puer.store.inputs import digest, save_inputs
from verl_puer.store.stages import Stages
from verl_puer.training.fitting import count_stages, fit_link

INPUTS = "inputs"  # the first stage

logger = logging.getLogger(__name__)


def prepare(
    left: Source, right: Source | None, known: Source | None, config: Config, *, dry_run: bool = False
) -> Inputs:
    """Read the inputs, and refuse what would otherwise fail after hours of training."""
    _check_job(config, one_table=right is None, known=known)
    return _checked(load_inputs(left, right, known, config.tables), config, dry_run)


def prepare_stacked(
    tables: Mapping[str, Source], known: Source | None, config: Config, *, dry_run: bool = False
) -> Inputs:
    """The same for the tables of `resolve`."""
    _check_job(config, one_table=True, known=known)
    return _checked(load_stacked(tables, known, config.tables), config, dry_run)


def _checked(inputs: Inputs, config: Config, dry_run: bool) -> Inputs:
    check(inputs, config, dry_run=dry_run)
    judge.check_judge(inputs, config, dry_run=dry_run)
    return checked_against(inputs, config)


def _check_job(config: Config, *, one_table: bool, known: Source | None) -> None:
    if one_table and config.decision.cardinality in ("one-to-many", "many-to-one"):
        raise ConfigError("One table has no left and right. Set decision.cardinality to one-to-one or many-to-many.")
    if known is None and (config.roles == "llm" or config.cascade.enabled or not config.workflow.pretrained):
        raise ConfigError(
            "Language models, the cascade and workflow.pretrained=false need known pairs. Give some with --known."
        )


def check(inputs: Inputs, config: Config, *, dry_run: bool = False) -> None:
    if config.roles == "llm":
        from verl_puer.api.llm_roles import check_llm

        # A record shows only its own table's columns, so the wider table sets the budget.
        wider = max((table.columns for table in inputs.tables), key=lambda names: len(" ".join(names)))
        check_llm(config, dry_run=dry_run, columns=list(wider))
    if not dry_run:
        FusedBlocker(config.blocker).check()
        if config.roles == "cross-encoder" and not find_spec("sentence_transformers"):
            raise ConfigError(
                "A cross-encoder needs the 'dense' extra. Run `pip install \".[dense]\"` in the checkout."
            )


def produce(
    inputs: Inputs,
    config: Config,
    root: Path,
    *,
    progress: Progress,
    node_plan: NodePlan | None = None,
    earlier: Result | None = None,
) -> None:
    """Fit on the inputs and on any answers that the folder holds, and publish the result there.

    Language models run as `node_plan` says, which by default is made for this node. A judge is not asked
    again if there is an `earlier` result on these inputs.
    """
    planned = config
    if node_plan := node_plan or plan_here(config, root):
        logger.info("%s", node_plan)
        planned = node_plan.config
    with workers_of(config.ray, config.cores) as workers, claim(root), ExitStack() as stack:
        if node_plan:
            (root / LOGS).mkdir(parents=True, exist_ok=True)
            (root / LOGS / "plan.txt").write_text(f"{node_plan}\n", encoding="utf-8")
        answers = answers_for(inputs, root)
        inputs = inputs.with_answers(labels_from_answers(answers, inputs.task))
        total = 2 + count_stages(inputs.task, config) + len(judge.STAGES) * config.judge.enabled
        announce = stack.enter_context(stage_progress(total, shown=progress))
        stages, [saved] = fit(inputs, planned, partial(build_roles, workers=workers, logs=root / LOGS), root, announce)
        if config.judge.enabled:
            saved = judge.add_judge(saved, inputs, config, stages, earlier)
        inputs.task.store.clear()
        # The user's own settings are written, so that a refit on another node is planned anew.
        finish(inputs, config, stages, saved, answers)


def fit(
    inputs: Inputs,
    config: Config,
    roles_for: Callable[[Config], Roles],
    root: Path,
    announce: Announce = lambda name, stages: None,
) -> tuple[Stages, list[Path]]:
    """Fit each link, and return the folder of each one's result."""
    stages, in_rounds = start_stages(inputs, root, announce), [task.in_rounds for task in inputs.tasks]
    if in_rounds != list(inputs.tasks):
        # The next stages do not see the answers, so they are those of a run that has none.
        stages.depend_only_on(_identity(replace(inputs, tasks=in_rounds)), INPUTS)
    prefixes = [f"link{number}-" for number in range(1, len(inputs.tasks) + 1)] if len(inputs.tasks) > 1 else [""]
    tasks = zip(inputs.tasks, prefixes, strict=True)
    return stages, [fit_link(task, config, roles_for, stages, prefix) for task, prefix in tasks]


def start_stages(
    inputs: Inputs, root: Path, announce: Announce = lambda name, stages: None, after: object = None
) -> Stages:
    """Run the first stage, which stores the inputs and makes every later hash depend on them, and on `after`."""
    stages = Stages(root, announce)
    stages.depend_on(_identity(inputs, after))
    stages.run(INPUTS, lambda out: save_inputs(inputs, out))
    return stages


def _identity(inputs: Inputs, after: object = None) -> list[object]:
    return [version("verl-puer"), ALGORITHM, digest(inputs), after]
