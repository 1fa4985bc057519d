"""Settings of the self-adaptive reward, shared by both sizes of Selector."""

import math
from dataclasses import dataclass

from verl_puer.errors import ConfigError


@dataclass
class RewardConfig:
    adaptive: bool = True  # false keeps the weights where they start
    rule: str = "corrective"  # or "paper"
    alpha: float = 0.3  # how far one update moves the weights
    epsilon: float = 1e-6
    beta: float = 0.2  # weight of the similarity term
    max_ratio: float = 4.0  # the corrective rule keeps each weight within this factor of the other
    strict: bool = True  # an answer must partition the candidates; false is the paper's looser check


def check_settings(config: RewardConfig, *, prefix: str = "The reward's ") -> None:
    """Raise a ConfigError for the first setting that is out of range. The reward may not import pydantic."""
    for name, valid, wanted in (
        ("rule", config.rule in ("corrective", "paper"), "'corrective' or 'paper'"),
        ("alpha", 0 <= config.alpha <= 1, "between 0 and 1"),
        ("epsilon", 0 < config.epsilon < math.inf, "above 0"),
        ("beta", 0 <= config.beta < math.inf, "0 or more"),
        ("max_ratio", config.max_ratio >= 1, "1 or more"),
    ):
        if not valid:
            raise ConfigError(f"{prefix}{name} must be {wanted}, not {getattr(config, name)!r}.")
