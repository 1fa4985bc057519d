"""The reward's two weights, and how validation errors move them (Figure 1 of the paper, lines 9 to 11)."""

import math
from dataclasses import dataclass

from verl_puer.config.reward import RewardConfig, check_settings
from verl_puer.errors import ConfigError


@dataclass(frozen=True)
class Weights:
    """What a true match and a true non-match are worth when labelled correctly. Only their ratio affects a reward."""

    w_pos: float = 1.0
    w_neg: float = 1.0

    def __post_init__(self) -> None:
        if not (0 < self.w_pos < math.inf and 0 < self.w_neg < math.inf):
            raise ConfigError(f"The reward weights must be above 0, but w_pos={self.w_pos} and w_neg={self.w_neg}.")


def update_weights(
    weights: Weights,
    fp: float,
    fn: float,
    *,
    rule: str = RewardConfig.rule,
    alpha: float = RewardConfig.alpha,
    epsilon: float = RewardConfig.epsilon,
    max_ratio: float = RewardConfig.max_ratio,
) -> Weights:
    """Move each weight by `alpha` towards one kind of error's share of all errors.

    A missed match costs `w_pos`, so the `corrective` rule has `w_pos` follow the false negatives and `w_neg` the false
    positives. It then lifts the smaller weight to within `max_ratio` of the larger, and changes nothing after a
    validation without errors. The `paper` rule is the other way round and unbounded, so it feeds the commoner error.

    >>> update_weights(Weights(), fp=3, fn=1, alpha=0.5, epsilon=1e-30)
    Weights(w_pos=0.625, w_neg=0.875)
    >>> update_weights(Weights(), fp=3, fn=1, alpha=0.5, epsilon=1e-30, rule="paper")
    Weights(w_pos=0.875, w_neg=0.625)
    """
    check_settings(RewardConfig(rule=rule, alpha=alpha, epsilon=epsilon, max_ratio=max_ratio))

    def towards(weight: float, errors: float) -> float:
        return (1 - alpha) * weight + alpha * (errors + epsilon) / (fp + fn + epsilon)

    if rule == "paper":
        return Weights(towards(weights.w_pos, fp), towards(weights.w_neg, fn))
    if fp == fn == 0:
        return weights
    w_pos, w_neg = towards(weights.w_pos, fn), towards(weights.w_neg, fp)
    return Weights(max(w_pos, w_neg / max_ratio), max(w_neg, w_pos / max_ratio))
