"""Which roles a language model plays in a run. Nothing is asked of the machine or the models for any other role."""

from verl_puer.config.core import Config
from verl_puer.config.llm import RoleConfig


def playing_roles(config: Config) -> dict[str, RoleConfig]:
    """Return the roles that are switched on, by their keys in `llm`."""
    roles = config.llm.roles() if config.roles == "llm" else {}
    switches = {"matcher": config.workflow.matcher, "selector": config.workflow.selector}
    return {name: role for name, role in roles.items() if switches.get(name, True)}


def uses_grpo(config: Config) -> bool:
    return "selector" in playing_roles(config) and config.llm.selector.fine_tune


def uses_vllm(config: Config) -> bool:
    rollouts = uses_grpo(config) and config.llm.grpo.device == "cuda"
    return rollouts or any(config.llm.engine_of(role) == "vllm" for role in playing_roles(config).values())
