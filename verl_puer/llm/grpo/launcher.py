"""Running verl's trainer on a job."""

import logging
import math
import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec

from verl_puer.config.grpo import GrpoConfig
from verl_puer.errors import ConfigError, StageError
from verl_puer.llm.grpo.checkpoints import best_step, export, has_model, prune, ranks_of
from verl_puer.llm.grpo.command import build_command, worker_environment
from verl_puer.llm.grpo.job import GrpoJob, GrpoResult
from verl_puer.llm.grpo.sizes import count_steps, visible_gpus
from verl_puer.llm.node import strategy
from verl_puer.llm.node.hardware import Node
from verl_puer.llm.node.shapes import shape_of
from verl_puer.llm.node.software import check_accelerate
from verl_puer.plugin.history import RewardState
from verl_puer.plugin.local_ray import ray_environment
from verl_puer.plugin.resuming import latest_checkpoint
from verl_puer.plugin.rows import read_rows
from verl_puer.plugin.version import check_verl_version
from verl_puer.processes import run_child

_STEP_LINE = re.compile(r"\bstep:(\d+) - ")
# Ray would start an idle worker for each core, and verl's actors can use none of them.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}

logger = logging.getLogger(__name__)


def train(job: GrpoJob, on_step: Callable[[int, int], None] | None = None) -> GrpoResult:
    """Train, or finish an interrupted run, and return the model with the best validation F1, perhaps the first.

    Settings that are left open are planned for this node.
    `on_step` gets each finished step and the number of steps. The model goes to `out/model`, the weights and the
    validation history to `out/puer_state.json`, and verl's output to `out/verl.log`.
    """
    rows = len(read_rows(job.train))
    read_rows(job.validation)
    job = replace(job, grpo=job.grpo.checked())
    check_machine(job.grpo)
    job = _planned(job)
    command, steps = build_command(job, rows), count_steps(job.grpo, rows)
    _drop_other_sharding(job)

    def on_line(line: str) -> None:
        if found := _STEP_LINE.search(line):
            prune(job.checkpoints, int(found[1]))
            if on_step:
                on_step(int(found[1]), steps)

    log = job.out / "verl.log"
    with ray_environment(cluster=job.grpo.ray_address is not None) as environment:
        environment |= worker_environment(job.grpo) | _NO_SPARE_WORKERS | _stand_in_gpus(job.grpo)
        run_child(command, log=log, env=environment, on_line=on_line)

    last = latest_checkpoint(job.checkpoints)
    state = RewardState.load(last) if last else None
    if state is None or not any(has_model(job.checkpoints, entry.step) for entry in state.history):
        raise StageError(f"verl left no validated model in {job.checkpoints}. Check GRPO's overrides, and {log}.")
    # Ray may not have forwarded the line of the last step.
    prune(job.checkpoints, state.history[-1].step)
    model, step = job.out / "model", best_step(job.checkpoints, state)
    export(job.checkpoints, step, job.model, model, bfloat16=job.final and job.grpo.in_bfloat16)
    state.save(job.out)
    return GrpoResult(model, step, state.weights, state.history, state.tokens_read, state.tokens_written)


def check_machine(config: GrpoConfig) -> None:
    """Raise a ConfigError if this machine lacks the packages or the GPUs to train so."""
    check_verl_version()
    found = len(visible_gpus()) if config.device == "cuda" else 0
    if (config.gpus or found or 1) * config.nodes > 1:
        check_accelerate()
    if config.device == "cpu" or config.ray_address:
        return
    if found < (config.gpus or 1):
        raise ConfigError(
            f"GRPO needs {config.gpus or 'at least 1'} GPU(s), and {found} are visible. "
            "Lower its gpus setting, or set its device to cpu for a very small model."
        )
    if find_spec("vllm") is None:
        raise ConfigError("GRPO on GPUs needs vLLM. Install verl-puer with its 'gpu' extra.")


def _planned(job: GrpoJob) -> GrpoJob:
    # Only a whole run is planned by its disk, since a job that continues could not tell what it has written there.
    node = replace(Node.measure(job.out), disk=math.inf)
    return replace(job, grpo=strategy.choose(job.grpo, shape_of(str(job.model)), node))


def _stand_in_gpus(config: GrpoConfig) -> dict[str, str]:
    """Ray counts CPU ranks as GPUs, and wants as many in CUDA_VISIBLE_DEVICES. CUDA finds none under these numbers."""
    if config.device != "cpu":
        return {}
    return {"CUDA_VISIBLE_DEVICES": ",".join(str(-1 - rank) for rank in range(config.gpus or 1))}


def _drop_other_sharding(job: GrpoJob) -> None:
    """verl cannot resume on another number of GPUs."""
    last = latest_checkpoint(job.checkpoints)
    if last and (ranks := ranks_of(last)) != (job.grpo.gpus or 1) * job.grpo.nodes:
        logger.warning("The unfinished GRPO was sharded for %d GPUs, so it starts again.", ranks)
        shutil.rmtree(job.checkpoints)
