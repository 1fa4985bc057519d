"""The PUER reward with fixed weights, as a file for verl's `reward.custom_reward_function.path`."""

from verl_puer.reward import compute_scalar_score, compute_score

__all__ = ["compute_scalar_score", "compute_score"]
