"""The compact Selector: a linear policy that picks or leaves each candidate, seeing how it stands among its rivals."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit

from verl_puer.compact.grpo import FeatureLists, train_by_grpo
from verl_puer.compact.logistic import fit_logistic
from verl_puer.compact.weighting import example_weights
from verl_puer.config.core import CompactConfig
from verl_puer.config.reward import RewardConfig
from verl_puer.data.pairs import Floats, Lists, TrainingLists
from verl_puer.data.rivals import UNIQUE_SHARE
from verl_puer.features.cache import Features, weighted_sum
from verl_puer.features.store import Views
from verl_puer.parallel.workers import HERE, Workers, one_thread
from verl_puer.reward import Weights
from verl_puer.roles import GrpoOutcome

STATE = "selector.json"
# In log-odds: a lower score is as bad as this, a weaker rival is none at all, and a longer lead tells no more.
LOWEST_SCORE, WEAKEST_RIVAL, LONGEST_LEAD = -12, -8, 6
CLOSE_LEAD = 2  # the scale on which a near tie matters
SIMILARITY_SCALE = 5  # brings a cosine to about the range of the others, so that one penalty suits all
PENALTY = 0.3  # the inverse strength


@dataclass(frozen=True)
class CompactSelector:
    config: CompactConfig
    reward: RewardConfig
    seed: int = 0
    workers: Workers = HERE

    @property
    def settings(self) -> object:
        return self.config, self.reward, self.seed

    def fit(self, views: Views, lists: TrainingLists, start_from: Path | None, out: Path) -> Path:
        """Run SFT, then GRPO. Only the reward weights carry over, since each round's Matcher has its own scale."""
        features = _features(lists, lists.similarity if _similarity_helps(lists) else np.zeros(len(lists)))
        values = np.ascontiguousarray(features.values)
        training, validation = (
            FeatureLists(values[rows], lists.is_match[rows], lists.similarity[rows], lists[rows].members())
            for rows in (~lists.held_out, lists.held_out)
        )
        start = _cold_start(training, example_weights(lists[~lists.held_out]))
        weights = self.weights(start_from) if start_from else Weights()
        policy, weights, history = train_by_grpo(
            start, training, validation, weights, self.config, self.reward, self.seed
        )
        named = dict(zip(features.names, policy.tolist(), strict=True))
        state = {"policy": named, "weights": asdict(weights), "history": history}
        (out / STATE).write_text(json.dumps(state, indent=1))
        return out

    def predict(self, model: Path, views: Views, lists: Lists) -> Floats:
        policy = json.loads((model / STATE).read_text())["policy"]

        def chances(part: slice) -> Floats:
            features = _features(lists[part], lists.similarity[part]).select(list(policy))
            return expit(weighted_sum(features.T, list(policy.values())))

        return np.concatenate([np.zeros(0), *self.workers.here(chances, self.workers.cut(len(lists)))])

    def weights(self, model: Path) -> Weights:
        return Weights(**json.loads((model / STATE).read_text())["weights"])

    def outcome(self, model: Path) -> GrpoOutcome | None:
        before, *after = (entry["f1"] for entry in json.loads((model / STATE).read_text())["history"])
        return GrpoOutcome(before, max(after)) if after else None


def _features(lists: Lists, similarity: Floats) -> Features:
    score = np.maximum(lists.matcher_logit, LOWEST_SCORE)
    named = {"intercept": np.ones(len(lists)), "score": score}
    for side, rival in ("left", lists.left_rival), ("right", lists.right_rival):
        lead = score - np.maximum(rival, WEAKEST_RIVAL)
        named[f"{side} rival: lead"] = CLOSE_LEAD * np.tanh(lead / CLOSE_LEAD)
        named[f"{side} rival: behind by"] = np.clip(lead, -LONGEST_LEAD, 0)
        named[f"{side} rival: ahead by"] = np.clip(lead, 0, LONGEST_LEAD)
    return Features.of(named | {"similarity": SIMILARITY_SCALE * similarity}, np.float64)


def _similarity_helps(lists: TrainingLists) -> bool:
    """The Blocker's similarity is a second opinion, unless records have many matches: it then favours near copies."""
    known = lists[lists.is_known_match] if lists.is_known_match.any() else lists.matches
    leading = known.matcher_logit >= np.minimum(known.left_rival, known.right_rival)
    return len(known) > 0 and leading.mean() >= UNIQUE_SHARE


def _cold_start(lists: FeatureLists, weights: Floats) -> Floats:
    if len(np.unique(lists.labels)) < 2:
        # With nothing to tell apart, follow the Matcher's score, which comes after the intercept.
        return np.eye(lists.features.shape[1])[1]
    with one_thread():
        return fit_logistic(lists.features[:, 1:], lists.labels, weights, PENALTY)
