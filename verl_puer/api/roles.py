"""Chooses who plays each role."""

from dataclasses import replace
from pathlib import Path

from verl_puer.api.stand_ins import IdentityEnricher, NoMatcher, NoPretrained, NoSelector
from verl_puer.blocker import FusedBlocker
from verl_puer.compact import CompactCorrector, CompactMatcher, CompactSelector, PretrainedMatcher
from verl_puer.compact.cross_encoder import CrossEncoderMatcher
from verl_puer.config.core import Config
from verl_puer.parallel.workers import Workers, workers_here
from verl_puer.roles import Roles


def build_roles(config: Config, workers: Workers | None = None, logs: Path | None = None) -> Roles:
    """Return the roles that `config` names. Local inference engines write their output in `logs`."""
    workers = workers or workers_here(config.cores)
    blocker = FusedBlocker(config.blocker, config.seed, workers)
    if config.roles == "llm":
        from verl_puer.api.llm_roles import llm_roles

        return without_ablated(llm_roles(config, blocker, logs=logs), config)
    matcher, selector = (
        CompactMatcher(config.seed, workers, config.workflow.pretrained),
        CompactSelector(config.compact, config.reward, config.seed, workers),
    )
    roles = Roles(IdentityEnricher(), blocker, matcher, selector, CompactCorrector(), PretrainedMatcher(workers))
    if config.roles == "cross-encoder":
        roles = replace(roles, matcher=CrossEncoderMatcher(config.cross_encoder, config.seed))
    return without_ablated(roles, config)


def without_ablated(roles: Roles, config: Config) -> Roles:
    return replace(
        roles,
        matcher=roles.matcher if config.workflow.matcher else NoMatcher(),
        pretrained=roles.pretrained if config.workflow.pretrained else NoPretrained(),
        selector=roles.selector if config.workflow.selector else NoSelector(),
    )
