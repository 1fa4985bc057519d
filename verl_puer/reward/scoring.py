"""The reward of one answer: a weighted Hamming score plus a similarity term (section 4 of the paper)."""

from collections.abc import Iterable, Mapping, Sequence, Set
from statistics import fmean
from typing import Any

from verl_puer.config.reward import RewardConfig
from verl_puer.errors import ConfigError, InputError
from verl_puer.reward.answers import Parser, parse_answer
from verl_puer.reward.weights import Weights

# Cosines computed in half precision overshoot 1 slightly.
_MAX_COSINE = 1.01


def weighted_hamming(predicted: Sequence[bool], labels: Sequence[int], weights: Weights) -> float:
    """Return the weighted share of options that are labelled correctly.

    >>> weighted_hamming([True, True], [1, 0], Weights(w_pos=3, w_neg=1))
    0.75
    """
    worth = [weights.w_pos if label else weights.w_neg for label in labels]
    earned = (w for w, pick, label in zip(worth, predicted, labels, strict=True) if bool(pick) == bool(label))
    return sum(earned) / sum(worth)


def reward(
    predicted: Sequence[bool],
    labels: Sequence[int],
    similarities: Sequence[float] | None,
    weights: Weights,
    beta: float,
) -> float:
    """Return the weighted Hamming score, plus `beta` times the mean similarity of the true positives, if any.

    >>> reward([True, False], [1, 0], [0.5, 0.1], Weights(), beta=0.2)
    1.1
    """
    score = weighted_hamming(predicted, labels, weights)
    if similarities is None:
        return score
    found = [cosine for cosine, pick, label in zip(similarities, predicted, labels, strict=True) if pick and label]
    return score + beta * fmean(found) if found else score


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: Iterable[int],
    extra_info: Mapping[str, Any] | None = None,
    *,
    w_pos: float = 1.0,
    w_neg: float = 1.0,
    beta: float = RewardConfig.beta,
    parser: Parser = parse_answer,
) -> dict[str, float]:
    """Score a model's text, with the signature of a verl reward function. The result always has the same keys.

    `ground_truth` holds a 0 or 1 for each option, and `extra_info["similarities"]` may hold a cosine for each. An
    invalid answer scores 0, and its true matches count as false negatives.

    >>> compute_score("puer", "<positive>[1, 2]</positive><negative>[]</negative>", [1, 0])
    {'score': 0.5, 'tp': 1, 'fp': 1, 'fn': 0, 'valid': 1}
    """
    labels = read_labels(ground_truth)
    similarities = read_similarities((extra_info or {}).get("similarities"), len(labels))
    weights = Weights(w_pos, w_neg)
    parsed = parser(solution_str, len(labels))
    if parsed is None:
        return {"score": 0.0, "tp": 0, "fp": 0, "fn": sum(labels), "valid": 0}
    predicted = _as_list(parsed)
    if len(predicted) != len(labels) or any(flag not in (0, 1) for flag in predicted):
        raise ConfigError(f"The answer parser must return None or {len(labels)} booleans, not {parsed!r}.")
    tp = sum(label for pick, label in zip(predicted, labels, strict=True) if pick)
    return {
        "score": reward(predicted, labels, similarities, weights, beta),
        "tp": tp,
        "fp": sum(map(bool, predicted)) - tp,
        "fn": sum(labels) - tp,
        "valid": 1,
    }


def compute_scalar_score(
    data_source: str,
    solution_str: str,
    ground_truth: Iterable[int],
    extra_info: Mapping[str, Any] | None = None,
    **settings: Any,
) -> float:
    """Return the `score` of `compute_score` alone, for callers that average it, such as `verl.trainer.main_eval`.

    >>> compute_scalar_score("puer", "<positive>[1, 2]</positive><negative>[]</negative>", [1, 0], w_pos=3)
    0.75
    """
    return compute_score(data_source, solution_str, ground_truth, extra_info, **settings)["score"]


def read_labels(values: Any) -> list[int]:
    """Return a list or array of 0 and 1 as a list, and raise an InputError for anything else."""
    labels = _as_list(values)
    if not labels or any(label not in (0, 1) for label in labels):
        raise InputError(f"The labels must be a list with a 0 or 1 for each option, not {values!r}.")
    return [int(label) for label in labels]


def read_similarities(values: Any, size: int) -> list[float] | None:
    """Return a list or array of `size` cosines as a list, and raise an InputError for anything else but None."""
    if values is None:
        return None
    cosines = _as_list(values)
    if len(cosines) != size or not all(hasattr(c, "__float__") and abs(c) <= _MAX_COSINE for c in cosines):
        raise InputError(f"The similarities must be {size} numbers from -1 to 1, one per option, not {values!r}.")
    return [float(cosine) for cosine in cosines]


def _as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, Mapping | Set) else []
