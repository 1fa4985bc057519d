"""Running verl's trainer on a job."""

import re
from collections.abc import Callable
from importlib.util import find_spec

from verl_puer.config.grpo import GrpoConfig
from verl_puer.errors import ConfigError, StageError
from verl_puer.llm.grpo.checkpoints import best_step, export, prune
from verl_puer.llm.grpo.command import build_command, worker_environment
from verl_puer.llm.grpo.job import GrpoJob, GrpoResult
from verl_puer.llm.grpo.sizes import count_steps, visible_gpus
from verl_puer.plugin.history import RewardState
from verl_puer.plugin.local_ray import ray_environment
from verl_puer.plugin.resuming import checkpoint_folder, latest_checkpoint
from verl_puer.plugin.rows import read_rows
from verl_puer.plugin.version import check_verl_version
from verl_puer.processes import run_child

_STEP_LINE = re.compile(r"\bstep:(\d+) - ")
# Ray would start an idle worker for each core, and verl's actors can use none of them.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


def train(job: GrpoJob, on_step: Callable[[int, int], None] | None = None) -> GrpoResult:
    """Train, or finish an interrupted run, and return the checkpoint with the best validation F1.

    `on_step` gets each finished step and the number of steps. The model goes to `out/model`, the weights and the
    validation history to `out/puer_state.json`, and verl's output to `out/verl.log`.
    """
    rows = len(read_rows(job.train))
    read_rows(job.validation)
    command, steps = build_command(job, rows), count_steps(job.grpo, rows)
    check_machine(job.grpo)

    def on_line(line: str) -> None:
        if found := _STEP_LINE.search(line):
            prune(job.checkpoints, int(found[1]))
            if on_step:
                on_step(int(found[1]), steps)

    log = job.out / "verl.log"
    with ray_environment(cluster=job.grpo.ray_address is not None) as environment:
        run_child(command, log=log, env=environment | worker_environment(job.grpo) | _NO_SPARE_WORKERS, on_line=on_line)

    last = latest_checkpoint(job.checkpoints)
    state = RewardState.load(last) if last else None
    if state is None or (step := best_step(job.checkpoints, state)) is None:
        raise StageError(f"verl left no validated model in {job.checkpoints}. Check GRPO's overrides, and {log}.")
    # Ray may not have forwarded the line of the last step.
    prune(job.checkpoints, state.history[-1].step)
    model = job.out / "model"
    export(checkpoint_folder(job.checkpoints, step), job.model, model)
    state.save(job.out)
    return GrpoResult(model, step, state.weights, state.history, state.tokens_read, state.tokens_written)


def check_machine(config: GrpoConfig) -> None:
    """Raise a ConfigError if this machine lacks the packages or the GPUs to train so."""
    check_verl_version()
    if config.device == "cpu" or config.ray_address:
        return
    if (found := len(visible_gpus())) < (config.gpus or 1):
        raise ConfigError(
            f"GRPO needs {config.gpus or 'at least 1'} GPU(s), and {found} are visible. "
            "Lower its gpus setting, or set its device to cpu for a very small model."
        )
    if find_spec("vllm") is None:
        raise ConfigError("GRPO on GPUs needs vLLM. Install verl-puer with its 'gpu' extra.")
