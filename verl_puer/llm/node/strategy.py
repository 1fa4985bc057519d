"""Chooses how GRPO trains on a node: every weight or LoRA, and what is offloaded."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from verl_puer.config.grpo import GrpoConfig
from verl_puer.errors import ConfigError
from verl_puer.llm.node import needs
from verl_puer.llm.node.hardware import GIB, Node
from verl_puer.llm.node.needs import Needs
from verl_puer.llm.node.shapes import Shape

# The rest is left to fragmentation and to the error of the estimates.
USABLE_SHARE = 0.95
# A way to train that takes more of a card than this is chosen only if no other has room to spare.
COMFORTABLE_SHARE = 0.85
LORA_RANK = 16
# Whether LoRA is used and what is offloaded, the best first. `always` runs the optimiser on the CPU and moves the
# gradients there for each micro-batch, so it comes after LoRA.
STRATEGIES = (
    (False, "never"),
    (False, "between_steps"),
    (True, "never"),
    (True, "between_steps"),
    (False, "always"),
)
# More than this, beyond the least that vLLM needs, would not speed up such short answers.
MOST_SPARE_FOR_ROLLOUT = 8 * GIB
# bfloat16 is many times slower on most CPUs, which only a model this small can afford.
MOST_WEIGHTS_FOR_CPU_BFLOAT16 = 1e7


def choose(config: GrpoConfig, shape: Shape | None, node: Node) -> GrpoConfig:
    """Fill in the settings that are left open, with the best way to train that fits, or else the nearest to fitting.

    A model of unknown shape gets the first strategy, on every GPU.
    """
    on_cpu = config.device == "cpu"
    config = replace(config, dtype=config.dtype or dtype_for(config.device, shape))
    options = list(_options(config, shape, cards=1 if on_cpu else len(node.cards) or 1))
    if not options:
        raise ConfigError(
            f"GRPO's rollout_gpus is {config.rollout_gpus}, which must divide both a number of this node's GPUs "
            "and the model's attention heads. Leave it unset."
        )
    if shape is None:
        return options[0]

    def drawbacks(option: GrpoConfig) -> tuple[float, bool, int, float]:
        needed = needs_on(node, shape, option)
        needlessly_slow = option.offload == "always" and config.lora_rank is None
        return max(1, overload(needed, node)), needlessly_slow, -(option.gpus or 1), tightness(needed, node)

    chosen = min(options, key=drawbacks)
    if on_cpu or chosen.rollout_memory or not math.isfinite(node.card_memory):
        return chosen
    least = needs.for_inference(shape, chosen.rollout_gpus or 1)
    spare = max(0, USABLE_SHARE * node.card_memory - needs.beside_rollout(shape, chosen) - least)
    share = (least + min(spare / 2, MOST_SPARE_FOR_ROLLOUT)) / node.card_memory
    return replace(chosen, rollout_memory=min(round(share, 3), USABLE_SHARE))


def needs_on(node: Node, shape: Shape, config: GrpoConfig) -> Needs:
    """Return what GRPO needs, given the share of a card that vLLM may already have been set."""
    needed = needs.for_grpo(shape, config)
    if not (config.rollout_memory and config.device == "cuda" and math.isfinite(node.card_memory)):
        return needed
    # A large share leaves too little beside it, and a small one holds the model only on a larger card.
    beside = needs.beside_rollout(shape, config) + config.rollout_memory * node.card_memory
    within = USABLE_SHARE * needs.for_inference(shape, config.rollout_gpus or 1) / config.rollout_memory
    return replace(needed, card=max(needed.card, beside, within))


def overload(needed: Needs, node: Node) -> float:
    """Return the greatest ratio of what is needed to what there is. Up to 1, it fits."""
    offered = USABLE_SHARE * node.card_memory, USABLE_SHARE * node.host_memory, node.disk
    return max(need / max(has, 1) for need, has in zip((needed.card, needed.host, needed.disk), offered, strict=True))


def tightness(needed: Needs, node: Node) -> float:
    """Return the share of a card that is needed beyond the comfortable one."""
    return max(needed.card / node.card_memory - COMFORTABLE_SHARE, 0)


def dtype_for(device: str, shape: Shape | None) -> str:
    """Return the precision to compute in: bfloat16 on GPUs, and on a CPU where it costs little."""
    small = shape is not None and shape.weights <= MOST_WEIGHTS_FOR_CPU_BFLOAT16
    return "bfloat16" if device != "cpu" or small else "float32"


def _options(config: GrpoConfig, shape: Shape | None, cards: int) -> Iterator[GrpoConfig]:
    """Yield the ways to train that agree with what the user has set, the best first."""
    # Fewer GPUs need less host memory, and may divide among copies of vLLM where all of them do not.
    counts = [config.gpus] if config.gpus else range(cards, 0, -1)
    splits = [config.rollout_gpus] if config.rollout_gpus else (1, 2, 4, 8)
    micro_batch_sizes = range(config.micro_batch_size, 0, -1)
    for gpus, (lora, offload), split, size in product(counts, STRATEGIES, splits, micro_batch_sizes):
        wanted = config.offload in (None, offload) and (config.lora_rank is None or lora == (config.lora_rank > 0))
        divides = gpus % split == 0 and (shape is None or shape.heads % split == 0)
        if wanted and divides:
            rank = (config.lora_rank or LORA_RANK) if lora else 0
            yield replace(config, gpus=gpus, lora_rank=rank, offload=offload, rollout_gpus=split, micro_batch_size=size)
