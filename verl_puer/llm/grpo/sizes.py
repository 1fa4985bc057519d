"""Fitting the batches and steps of a run to its rows and GPUs."""

import math
from dataclasses import dataclass

from verl_puer.config.grpo import GrpoConfig
from verl_puer.errors import ConfigError
from verl_puer.llm.node.hardware import visible_cards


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
    config = config.checked()
    gpus = config.gpus or (1 if config.device == "cpu" else len(visible_gpus()) or 1)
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


def visible_gpus() -> list[str]:
    """Return the names of the NVIDIA GPUs that this process may use, without loading torch."""
    return [card.name for card in visible_cards()]
