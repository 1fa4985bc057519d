"""GRPO with the self-adaptive reward (Figure 1 of the paper), for a policy that is linear in its log-odds.

An answer picks each candidate independently, so the gradients are a few lines of NumPy and torch is not needed.
"""

from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from verl_puer.config.core import CompactConfig
from verl_puer.config.reward import RewardConfig
from verl_puer.data.pairs import Floats
from verl_puer.metrics import PairMetrics
from verl_puer.reward import Weights, reward, update_weights

# Each batch of answers is used this many times, and clipping bounds how far the later ones go.
UPDATES_PER_BATCH = 2


@dataclass(frozen=True)
class FeatureLists:
    """Candidates, one per row, and the rows of each list."""

    features: Floats
    labels: NDArray[np.bool_]
    similarities: Floats
    members: list[NDArray[np.int64]]


@dataclass(frozen=True)
class Group:
    """The G answers sampled for one list."""

    features: Floats
    picks: NDArray[np.bool_]  # answers × candidates
    advantages: Floats
    sampled_log_probability: Floats


def log_probability(policy: Floats, features: Floats, picks: NDArray[np.bool_]) -> Floats:
    """Return each answer's log-probability."""
    return log_expit(np.where(picks, 1, -1) * (features @ policy)).sum(axis=1)


def advantages(rewards: Floats) -> Floats:
    """Standardise a group's rewards. A group whose answers all earn the same teaches nothing."""
    return (rewards - rewards.mean()) / (rewards.std() + 1e-6)


def gradient(policy: Floats, reference: Floats, group: Group, clip: float, kl_coefficient: float) -> Floats:
    """Return the gradient of one list's objective: the clipped surrogate, less the exact KL to the reference."""
    log_odds = group.features @ policy
    chance = expit(log_odds)
    ratio = np.exp(log_probability(policy, group.features, group.picks) - group.sampled_log_probability)
    unclipped = np.where(group.advantages > 0, ratio < 1 + clip, ratio > 1 - clip)
    surrogate = (unclipped * ratio * group.advantages) @ (group.picks - chance) / len(ratio)
    kl = chance * (1 - chance) * (log_odds - group.features @ reference)
    return (surrogate - kl_coefficient * kl) @ group.features


def train_by_grpo(
    reference: Floats,
    training: FeatureLists,
    validation: FeatureLists,
    weights: Weights,
    config: CompactConfig,
    settings: RewardConfig,
    seed: int,
) -> tuple[Floats, Weights, list[dict[str, float]]]:
    """Return the policy with the best validation F1, the final reward weights, and each validation's figures.

    The first validation is that of `reference`.
    """
    rng = np.random.default_rng(seed)

    def sample(policy: Floats, rows: NDArray[np.int64]) -> Group:
        features = training.features[rows]
        picks = rng.random((config.group_size, len(rows))) < expit(features @ policy)
        labels, similarities = training.labels[rows].tolist(), training.similarities[rows].tolist()
        rewards = [reward(answer, labels, similarities, weights, settings.beta) for answer in picks.tolist()]
        return Group(features, picks, advantages(np.array(rewards)), log_probability(policy, features, picks))

    def validate(policy: Floats) -> dict[str, float]:
        scores = PairMetrics.from_flags(validation.features @ policy > 0, validation.labels)
        return {"fp": scores.predicted - scores.correct, "fn": scores.actual - scores.correct, "f1": scores.f1}

    history = [validate(reference) | asdict(weights)]
    policy, best, best_f1 = reference, reference, history[0]["f1"]
    for _ in range(config.iterations):
        for _ in range(config.steps):
            batch = rng.integers(len(training.members), size=config.batch_size)
            groups = [sample(policy, training.members[at]) for at in batch]
            for _ in range(UPDATES_PER_BATCH):
                slopes = [gradient(policy, reference, group, config.clip, config.kl_coefficient) for group in groups]
                policy = policy + config.learning_rate * np.mean(slopes, axis=0)
        figures = validate(policy)
        if settings.adaptive:
            weights = update_weights(
                weights,
                figures["fp"],
                figures["fn"],
                rule=settings.rule,
                alpha=settings.alpha,
                epsilon=settings.epsilon,
                max_ratio=settings.max_ratio,
            )
        history.append(figures | asdict(weights))
        # The reward moves with the weights, so only F1 can compare checkpoints.
        if figures["f1"] >= best_f1:
            best, best_f1 = policy, figures["f1"]
    return best, weights, history
