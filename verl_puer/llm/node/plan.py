"""Fits a whole run to a node before its first stage, or refuses it."""

import math
from dataclasses import dataclass, replace

from verl_puer.config.core import Config
from verl_puer.config.grpo import GrpoConfig
from verl_puer.config.llm import LlmConfig, RoleConfig
from verl_puer.errors import ConfigError
from verl_puer.llm.engines.vllm_offline import MEMORY_SHARE
from verl_puer.llm.hub import is_downloaded
from verl_puer.llm.node import needs, strategy
from verl_puer.llm.node.hardware import GB, GIB, Node
from verl_puer.llm.node.needs import Needs
from verl_puer.llm.node.shapes import BACKBONES, Shape, shape_of
from verl_puer.llm.playing import playing_roles

_OFFLOADING = {
    "never": "with nothing offloaded",
    "between_steps": "offloaded to host memory between steps",
    "always": "offloaded to host memory throughout, which is slow",
}


@dataclass(frozen=True)
class Stage:
    """One kind of stage: how it will run, and what it needs."""

    name: str
    how: str
    needs: Needs


@dataclass(frozen=True)
class NodePlan:
    """Printing it gives the plan in words."""

    node: Node
    config: Config  # with nothing left to plan
    stages: list[Stage]
    unsized: list[str]  # models of unknown size, which are assumed to fit

    @property
    def fits(self) -> bool:
        return all(strategy.overload(stage.needs, self.node) <= 1 for stage in self.stages)

    def __str__(self) -> str:
        lines = [f"Plan for {self.node}. Its sizes are estimates."]
        for stage in self.stages:
            lines.append(f"  {stage.name:<10} {stage.how}")
            if amounts := _amounts(stage.needs):
                lines.append(f"  {'':<10} needs {amounts}")
        lines += (f"  The size of {model} is not known here, so it is assumed to fit." for model in self.unsized)
        return "\n".join(lines)


def plan_run(config: Config, node: Node) -> NodePlan:
    """Return the plan for `config` on `node`. If none fits, raise a ConfigError that names what would."""
    plan = _plan(config, node)
    if not config.llm.check_fit:
        return plan
    if not plan.fits:
        short = "\n".join(_shortfalls(plan))
        raise ConfigError(
            f"This run does not fit on {node}.\n{short}\n{_remedy(config, node)}\n"
            f"These sizes are estimates, and only {strategy.USABLE_SHARE:.0%} of the memory is counted. "
            "To start regardless, add llm.check_fit=false."
        )
    _check_idle(plan)
    return plan


def local_roles(config: Config) -> dict[str, RoleConfig]:
    """Return the roles whose models run on this node."""
    return {name: role for name, role in playing_roles(config).items() if config.llm.engine_of(role) != "server"}


def _plan(config: Config, node: Node) -> NodePlan:
    llm, roles = config.llm, local_roles(config)
    models = {name: llm.model_of(role) for name, role in roles.items()}
    known = {model: shape for model in set(models.values()) if (shape := shape_of(model))}
    shapes = {name: known[model] for name, model in models.items() if model in known}
    largest = max(shapes.values(), key=lambda shape: shape.weights, default=None)
    downloads = sum(needs.BFLOAT16 * shape.weights for model, shape in known.items() if not is_downloaded(model))

    llm = replace(llm, dtype=llm.dtype or strategy.dtype_for(llm.device, largest))
    stages = [_inference(llm, largest, node, downloads)] if roles else []
    if any(role.fine_tune for role in roles.values()):
        llm, sft = _sft(llm, {name: shape for name, shape in shapes.items() if roles[name].fine_tune}, node)
        stages.append(sft)
    if "selector" in roles and llm.selector.fine_tune:
        llm, grpo = _grpo(llm, shapes.get("selector"), node, downloads)
        stages.append(grpo)
    return NodePlan(node, replace(config, llm=llm), stages, sorted(set(models.values()) - set(known)))


def _inference(llm: LlmConfig, shape: Shape | None, node: Node, downloads: float) -> Stage:
    split = llm.inference.tensor_parallel
    copies = llm.cpu_processes if llm.device == "cpu" else max(len(node.cards) // split, 1)
    how = f"{copies} × the model in {llm.dtype}" + f", each on {split} GPUs" * (split > 1)
    if shape is None:
        return Stage("Inference", how, Needs())
    if llm.device == "cpu":
        return Stage("Inference", how, Needs(host=copies * needs.FLOAT32 * shape.weights, disk=downloads))
    # vLLM keeps within its share of a card.
    card = needs.for_inference(shape, split) * strategy.USABLE_SHARE / _vllm_share(llm)
    return Stage("Inference", how, Needs(card=card, disk=downloads))


def _sft(llm: LlmConfig, shapes: dict[str, Shape], node: Node) -> tuple[LlmConfig, Stage]:
    lengths = {
        "enrichment": llm.enrichment.max_prompt_tokens,
        "matcher": llm.matcher.max_prompt_tokens,
        "selector": llm.grpo.max_prompt_tokens + llm.selector_answer_tokens,
    }

    def needed(size: int) -> Needs:
        each = [needs.for_sft(shape, llm.sft.lora_rank, size * lengths[name]) for name, shape in shapes.items()]
        return Needs(card=max(each, default=0)) if llm.device == "cuda" else Needs()

    sizes = range(llm.sft.micro_batch_size, 0, -1)
    size = next((size for size in sizes if not strategy.tightness(needed(size), node)), 1)
    ranks = len(node.cards) if llm.device == "cuda" else llm.cpu_processes
    how = f"LoRA of rank {llm.sft.lora_rank} on {_ranks(ranks, llm.device)}, in micro-batches of up to {size}"
    return replace(llm, sft=replace(llm.sft, micro_batch_size=size)), Stage("SFT", how, needed(size))


def _grpo(llm: LlmConfig, shape: Shape | None, node: Node, downloads: float) -> tuple[LlmConfig, Stage]:
    thinking = replace(llm.grpo, max_answer_tokens=llm.selector_answer_tokens)
    chosen = strategy.choose(thinking, shape, replace(node, disk=node.disk - downloads))
    needed = (
        strategy.needs_on(node, shape, replace(chosen, rollout_memory=thinking.rollout_memory)) if shape else Needs()
    )
    planned = replace(chosen, max_answer_tokens=llm.grpo.max_answer_tokens)
    return replace(llm, grpo=planned), Stage("GRPO", _in_words(chosen), replace(needed, disk=needed.disk + downloads))


def _in_words(grpo: GrpoConfig) -> str:
    trained = f"LoRA of rank {grpo.lora_rank}" if grpo.lora_rank else "a full fine-tune"
    ranks = _ranks((grpo.gpus or 1) * grpo.nodes, grpo.device)
    offloading = _OFFLOADING[grpo.offload or "never"]
    how = f"{trained} on {ranks}, {offloading}, in micro-batches of up to {grpo.micro_batch_size}"
    if grpo.device == "cuda" and grpo.rollout_memory:
        how += f"; each vLLM gets {grpo.rollout_memory:.0%} of {_ranks(grpo.rollout_gpus or 1, grpo.device)}"
    return how


def _ranks(count: int, device: str) -> str:
    one, several = ("GPU", "GPUs") if device == "cuda" else ("process", "processes")
    return f"{count} {one if count == 1 else several}"


def _amounts(needed: Needs) -> str:
    amounts = (
        (needed.card / GIB, "GiB a card"),
        (needed.host / GIB, "GiB of host memory"),
        (needed.disk / GB, "GB of disk"),
    )
    return ", ".join(f"{math.ceil(amount):,} {unit}" for amount, unit in amounts if amount)


def _shortfalls(plan: NodePlan) -> list[str]:
    lines: list[str] = []
    for stage in plan.stages:
        parts = Needs(card=stage.needs.card), Needs(host=stage.needs.host), Needs(disk=stage.needs.disk)
        short = [part for part in parts if strategy.overload(part, plan.node) > 1]
        lines += (f"  {stage.name} needs at least {_amounts(part)}." for part in short)
    return lines


def _remedy(config: Config, node: Node) -> str:
    llm = config.llm
    left_open = replace(llm.grpo, gpus=None, lora_rank=None, offload=None, rollout_gpus=None, rollout_memory=None)
    if llm.grpo.ray_address is None and _plan(replace(config, llm=replace(llm, grpo=left_open)), node).fits:
        return "It fits if llm.grpo.gpus, lora_rank, offload, rollout_gpus and rollout_memory are left unset."
    own = [name for name, role in local_roles(config).items() if role.model]
    for model in BACKBONES:
        roles = {name: replace(getattr(llm, name), model=model) for name in own}
        if _plan(replace(config, llm=replace(llm, model=model, **roles)), node).fits:
            settings = " ".join(f"llm.{key}={model}" for key in ("model", *(f"{name}.model" for name in own)))
            return f"This backbone fits: {settings}"
    return f"Not even {list(BACKBONES)[-1]} fits. Use --config compact, which runs no language model."


def _check_idle(plan: NodePlan) -> None:
    """vLLM asks for its share of the whole card, and would refuse to start."""
    llm = plan.config.llm
    by_vllm = any(llm.engine_of(role) == "vllm" for role in local_roles(plan.config).values())
    peak = max((stage.needs.card for stage in plan.stages), default=0)
    for card in plan.node.cards if llm.device == "cuda" else ():
        if card.used and card.memory - card.used < max(peak, _vllm_share(llm) * card.memory if by_vllm else 0):
            raise ConfigError(
                f"Another program holds {card.used / GIB:.0f} GiB of GPU {card.index}, which leaves too little. "
                "Stop it, or name only the free GPUs in CUDA_VISIBLE_DEVICES."
            )


def _vllm_share(llm: LlmConfig) -> float:
    return float(llm.inference.overrides.get("gpu_memory_utilization", MEMORY_SHARE))
