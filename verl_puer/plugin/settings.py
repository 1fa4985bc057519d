"""The plugin's settings in verl's config, and the checks on the rest of that config. Needs neither verl nor torch."""

from dataclasses import dataclass, fields
from functools import partial
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from verl_puer.config.reward import RewardConfig
from verl_puer.errors import ConfigError
from verl_puer.reward import Parser, Weights, check_settings, parse_answer

REGISTER_MODULE = "verl_puer.plugin.register"
MANAGER = "puer"
TRAINER = "puer_sync"
DATA_SOURCE = "puer"
# The trainer puts the current weights on every sample under this key, so reward workers hold no state.
WEIGHTS_KEY = "puer_weights"


@dataclass
class PluginSettings(RewardConfig):
    """The keys of `reward.reward_kwargs`."""

    w_pos: float = 1.0  # where the weights start
    w_neg: float = 1.0
    parser: str | None = None  # "package.module:function", for another task's answers
    data_sources: list[str] | None = None  # the rows that get this reward; see `covers`

    @classmethod
    def read(cls, config: Any) -> Self:
        """Return the settings in verl's whole config, or raise a ConfigError."""
        try:
            merged: Any = OmegaConf.merge(OmegaConf.structured(cls), config.reward.get("reward_kwargs") or {})
        except OmegaConfBaseException as error:
            reason, keys = str(error).splitlines()[0], ", ".join(field.name for field in fields(cls))
            raise ConfigError(f"reward.reward_kwargs.{error.key}: {reason}. The settings are {keys}.") from None
        settings: Any = OmegaConf.to_object(merged)
        check_settings(settings)
        if settings.data_sources is None and config.reward.custom_reward_function.path:
            settings.data_sources = [DATA_SOURCE]
        return settings

    @property
    def start(self) -> Weights:
        """The weights before any update."""
        return Weights(self.w_pos, self.w_neg)

    def covers(self, data_source: str, ground_truth: object) -> bool:
        """Tell whether a row gets this reward.

        None of verl's own scorers takes a list as its ground truth, so by default a list marks a row as ours. A
        custom reward function might take one, so beside it the default is the data source `puer`.
        """
        if self.data_sources is not None:
            return data_source in self.data_sources
        return data_source == DATA_SOURCE or isinstance(ground_truth, list | tuple | np.ndarray)

    def load_parser(self) -> Parser:
        """Return the function that reads answers."""
        if self.parser is None:
            return partial(parse_answer, strict=self.strict)
        try:
            return resolve_name(self.parser)
        except (ImportError, AttributeError, ValueError) as error:
            raise ConfigError(
                f"reward.reward_kwargs.parser={self.parser} cannot be imported ({error}). "
                "Name it as package.module:function, and install that package on every node."
            ) from None


def check_group_size(config: Any) -> None:
    """Refuse GRPO with one answer per prompt, where verl would use the raw reward as the advantage."""
    if config.algorithm.adv_estimator.startswith(("grpo", "rloo")) and config.actor_rollout_ref.rollout.n < 2:
        raise ConfigError(
            "GRPO compares several answers to one prompt, but actor_rollout_ref.rollout.n is "
            f"{config.actor_rollout_ref.rollout.n}. Set it to 2 or more, such as 8."
        )


def check_trainer_config(config: Any, settings: PluginSettings) -> None:
    """Refuse a config with which the updater would run and do nothing."""
    if config.reward.reward_manager.name != MANAGER:
        raise ConfigError(f"The {TRAINER} trainer needs its reward manager. Add reward.reward_manager.name={MANAGER}.")
    if settings.adaptive and config.trainer.test_freq <= 0 and not config.trainer.val_only:
        raise ConfigError(
            "The reward weights are updated after each validation, but trainer.test_freq turns validation off. "
            "Set it to a number of steps, or add +reward.reward_kwargs.adaptive=false."
        )
    check_group_size(config)
    settings.load_parser()
