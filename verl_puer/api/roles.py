"""Chooses who plays each role."""

from dataclasses import replace
from pathlib import Path

from verl_puer.blocker import FusedBlocker
from verl_puer.compact import CompactCorrector, CompactMatcher, CompactSelector
from verl_puer.config.core import Config
from verl_puer.roles import Roles
from verl_puer.readers.alignment import Alignment
from verl_puer.parallel.workers import HERE, Workers
from verl_puer.api.stand_ins import IdentityEnricher, NoMatcher, NoSelector


def build_roles(config: Config, alignment: Alignment, workers: Workers = HERE, logs: Path | None = None) -> Roles:
    """Return the roles that `config` names."""
    blocker = FusedBlocker(config.blocker, alignment, config.seed, workers)
    if config.roles == "llm":
        from verl_puer.api.llm_roles import llm_roles

        return without_ablated(llm_roles(config, blocker, logs=logs), config)
    matcher, selector = (
        CompactMatcher(alignment, config.seed, workers),
        CompactSelector(config.compact, config.reward, config.seed),
    )
    return without_ablated(Roles(IdentityEnricher(), blocker, matcher, selector, CompactCorrector(alignment)), config)


def without_ablated(roles: Roles, config: Config) -> Roles:
    return replace(
        roles,
        matcher=roles.matcher if config.workflow.matcher else NoMatcher(),
        selector=roles.selector if config.workflow.selector else NoSelector(),
    )


def first_pass(config: Config) -> Config:
    """Return the settings of the pass that scores every candidate: in a cascade, those of `compact`."""
    if not config.cascade.enabled:
        return config
    compact = Config(seed=config.seed, compact=config.compact)
    compact.blocker = replace(config.blocker, encoder=None)
    compact.decision.cardinality = config.decision.cardinality
    return compact
