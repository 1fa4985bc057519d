"""The self-adaptive reward of the paper's section 4, for any task that picks a subset of n options.

It needs only the standard library.
"""

from verl_puer.config.reward import check_settings
from verl_puer.reward.answers import Parser, format_answer, parse_answer
from verl_puer.reward.scoring import (
    compute_scalar_score,
    compute_score,
    read_labels,
    read_similarities,
    reward,
    weighted_hamming,
)
from verl_puer.reward.weights import Weights, update_weights

__all__ = [
    "Parser",
    "Weights",
    "check_settings",
    "compute_scalar_score",
    "compute_score",
    "format_answer",
    "parse_answer",
    "read_labels",
    "read_similarities",
    "reward",
    "update_weights",
    "weighted_hamming",
]
