"""Which roles a language model plays in a run. Nothing is asked of the machine or the models for any other role."""

from verl_puer.config.core import Config
from verl_puer.config.llm import RoleConfig


def playing_roles(config: Config) -> dict[str, RoleConfig]:
    """Return the roles that are switched on, by their keys in `llm`."""
    return {name: role for name, role in config.llm.roles().items() if config.llm_plays(name)}


def uses_grpo(config: Config) -> bool:
    return "selector" in playing_roles(config) and config.llm.selector.fine_tune


def uses_vllm(config: Config) -> bool:
    rollouts = uses_grpo(config) and config.llm.grpo.device == "cuda"
    return rollouts or any(config.llm.engine_of(role) == "vllm" for role in playing_roles(config).values())
