"""Plans an LLM run for this node, or for one that is only described."""

from dataclasses import replace
from pathlib import Path

from verl_puer.config.core import Config
from verl_puer.errors import ConfigError
from verl_puer.llm.node.hardware import PAPER_NODE, Node, check_cards, check_driver, visible_cards
from verl_puer.llm.node.plan import NodePlan, local_roles, plan_run
from verl_puer.llm.playing import uses_grpo


def needs_gpus(config: Config) -> bool:
    return bool(local_roles(config)) and config.llm.device == "cuda"


def plan_here(config: Config, folder: Path) -> NodePlan | None:
    """Return the plan for a run in `folder`, or None if no language model runs here. Refuse one that cannot fit."""
    if not local_roles(config):
        return None
    node = Node.measure(folder)
    if not needs_gpus(config):
        return plan_run(config, replace(node, cards=()))
    check_cards(node)
    return plan_run(config, node)


def plan_ahead(config: Config, folder: Path, described: str | None) -> NodePlan | None:
    """Return a dry run's plan: for the node described, or else this one, or the paper's if this one lacks the GPUs."""
    if described is None and (not needs_gpus(config) or visible_cards()):
        return plan_here(config, folder)
    node = Node.describe(described or PAPER_NODE)
    if not needs_gpus(config):
        raise ConfigError("--node describes GPUs, which this configuration does not use. Add --config llm.")
    for key, count in (
        ("grpo.gpus", config.llm.grpo.gpus if uses_grpo(config) else 0),
        ("inference.tensor_parallel", config.llm.inference.tensor_parallel),
    ):
        if described and (count or 0) > len(node.cards):
            raise ConfigError(f"llm.{key} is {count}, and the node has only {len(node.cards)} GPU(s).")
    check_driver(node, measured=False)
    return plan_run(config, node)
