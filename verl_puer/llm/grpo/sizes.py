"""Fitting the batches and steps of a run to its rows and GPUs."""

import math
import os
import shutil
import subprocess
from dataclasses import dataclass

from verl_puer.config.grpo import GrpoConfig
from verl_puer.errors import ConfigError

# What a dry run plans for on a machine without GPUs.
_PAPER_GPUS = 4


@dataclass(frozen=True)
class Plan:
    """The sizes of a run."""

    gpus: int  # per node
    batch_size: int
    micro_batch_size: int
    steps: int
    steps_per_update: int


def plan(config: GrpoConfig, rows: int) -> Plan:
    """Return the largest batches within the configured ones that share out evenly among the GPUs."""
    check_config(config)
    gpus = config.gpus or (1 if config.device == "cpu" else len(visible_gpus()) or _PAPER_GPUS)
    ranks, most = gpus * config.nodes, min(config.batch_size, rows)
    batch_size = next((size for size in range(most, 0, -1) if size * config.group_size % ranks == 0), None)
    if batch_size is None:
        raise ConfigError(
            f"A batch of at most {most} lists, with {config.group_size} answers each, cannot be shared evenly among "
            f"{ranks} GPUs. Change batch_size, group_size or gpus in the GRPO settings."
        )
    answers = batch_size * config.group_size // ranks
    micro_batch_size = next(size for size in range(config.micro_batch_size, 0, -1) if answers % size == 0)
    steps = config.epochs * (rows // batch_size)
    steps = min(steps, config.max_steps or steps)
    return Plan(gpus, batch_size, micro_batch_size, steps, math.ceil(steps / config.weight_updates))


def count_steps(config: GrpoConfig, rows: int) -> int:
    """Return the number of training steps for that many training rows."""
    return plan(config, rows).steps


def check_config(config: GrpoConfig) -> None:
    """Raise a ConfigError for the first setting that cannot work."""
    if config.device not in ("cuda", "cpu"):
        raise ConfigError(f"GRPO's device must be 'cuda' or 'cpu', not {config.device!r}.")
    counts = ("gpus", "nodes", "batch_size", "micro_batch_size", "epochs", "max_steps", "weight_updates")
    least = dict.fromkeys((*counts, "max_prompt_tokens", "max_answer_tokens"), 1)
    for name, bound in (least | {"group_size": 2, "lora_rank": 0, "kl_coefficient": 0}).items():
        if (value := getattr(config, name)) is not None and value < bound:
            raise ConfigError(f"GRPO's {name} must be at least {bound}, not {value}.")
    for name in ("learning_rate", "temperature"):
        if not getattr(config, name) > 0:
            raise ConfigError(f"GRPO's {name} must be above 0, not {getattr(config, name)}.")
    if config.nodes > 1 and config.ray_address is None:
        raise ConfigError("GRPO on several nodes needs a running Ray cluster. Set ray_address to its head node.")
    if config.ray_address is not None and config.gpus is None:
        raise ConfigError("With GRPO's ray_address, also set gpus to the number that each node of the cluster has.")


def visible_gpus() -> list[str]:
    """Return the names of the NVIDIA GPUs that this process may use, without loading torch."""
    if shutil.which("nvidia-smi") is None:
        return []
    query = ["nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True, check=False)
    cards = [line.split(", ", 2) for line in listing.stdout.splitlines()] if listing.returncode == 0 else []
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return [name for _, _, name in cards]
    wanted = [entry.strip() for entry in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if entry.strip()]
    return [name for index, uuid, name in cards if any(entry == index or uuid.startswith(entry) for entry in wanted)]
