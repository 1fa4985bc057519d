"""Fitting the batches and steps of a run to its rows and GPUs."""

import math
from dataclasses import dataclass

from verl_puer.config.grpo import DTYPES, OFFLOADS, GrpoConfig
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
    check_config(config)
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


def check_config(config: GrpoConfig) -> None:
    """Raise a ConfigError for the first setting that cannot work."""
    if config.device not in ("cuda", "cpu"):
        raise ConfigError(f"GRPO's device must be 'cuda' or 'cpu', not {config.device!r}.")
    counts = ("gpus", "nodes", "batch_size", "micro_batch_size", "epochs", "max_steps", "weight_updates")
    least = dict.fromkeys((*counts, "max_prompt_tokens", "max_answer_tokens", "rollout_gpus"), 1)
    for name, bound in (least | {"group_size": 2, "lora_rank": 0, "kl_coefficient": 0}).items():
        if (value := getattr(config, name)) is not None and value < bound:
            raise ConfigError(f"GRPO's {name} must be at least {bound}, not {value}.")
    for name in ("learning_rate", "temperature", "rollout_memory"):
        if (value := getattr(config, name)) is not None and not value > 0:
            raise ConfigError(f"GRPO's {name} must be above 0, not {value}.")
    for name, choices in ("offload", OFFLOADS), ("dtype", DTYPES):
        if (value := getattr(config, name)) not in (None, *choices):
            raise ConfigError(f"GRPO's {name} must be one of {', '.join(choices)}, not {value!r}.")
    if (config.rollout_memory or 0) > 1:
        raise ConfigError(f"GRPO's rollout_memory is a share of a card, up to 1, not {config.rollout_memory}.")
    if config.dtype == "float32" and config.device == "cuda":
        raise ConfigError("GRPO's dtype can be float32 only on the CPU.")
    if config.offload == "always" and config.lora_rank:
        raise ConfigError("GRPO's offload=always is for a full fine-tune. With LoRA, use between_steps.")
    if config.gpus and config.gpus % (config.rollout_gpus or 1):
        raise ConfigError(f"GRPO's rollout_gpus must divide its {config.gpus} GPUs, unlike {config.rollout_gpus}.")
    if config.nodes > 1 and config.ray_address is None:
        raise ConfigError("GRPO on several nodes needs a running Ray cluster. Set ray_address to its head node.")
    if config.ray_address is not None and config.gpus is None:
        raise ConfigError("With GRPO's ray_address, also set gpus to the number that each node of the cluster has.")


def visible_gpus() -> list[str]:
    """Return the names of the NVIDIA GPUs that this process may use, without loading torch."""
    return [card.name for card in visible_cards()]
