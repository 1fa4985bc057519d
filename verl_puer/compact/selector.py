"""The compact Selector: a linear policy that picks or leaves each candidate, seeing how it stands among its rivals."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from verl_puer.compact.grpo import Lists, train_by_grpo
from verl_puer.compact.weighting import example_weights
from verl_puer.config.core import CompactConfig
from verl_puer.config.reward import RewardConfig
from verl_puer.reward import Weights
from verl_puer.roles import Floats, GrpoOutcome, Pairs
from verl_puer.data.rivals import UNIQUE_SHARE

STATE = "selector.json"
# A rival this weak is no rival at all.
WEAKEST_RIVAL = -8
FEATURES = [
    "intercept",
    "score",
    *(f"{side} rival: {name}" for side in ("left", "right") for name in ("lead", "behind by", "ahead by")),
    "second opinion",
]


@dataclass(frozen=True)
class CompactSelector:
    config: CompactConfig
    reward: RewardConfig
    seed: int = 0

    @property
    def settings(self) -> object:
        return self.config, self.reward, self.seed

    def fit(self, examples: Pairs, start_from: Path | None, out: Path) -> Path:
        """Run SFT, then GRPO. Only the reward weights carry over, since each round's Matcher has its own scale."""
        frame = examples.frame.assign(opinion=_second_opinion)
        weights = self.weights(start_from) if start_from else Weights()
        training, validation = frame[~frame["validation"]], frame[frame["validation"]]
        policy, weights, history = train_by_grpo(
            _cold_start(training), _lists(training), _lists(validation), weights, self.config, self.reward, self.seed
        )
        named = dict(zip(FEATURES, policy.tolist(), strict=True))
        state = {"policy": named, "weights": asdict(weights), "history": history}
        (out / STATE).write_text(json.dumps(state, indent=1))
        return out

    def predict(self, model: Path, items: Pairs) -> Floats:
        policy = json.loads((model / STATE).read_text())["policy"]
        return expit(np.einsum("ij,j->i", _features(items.frame, "similarity"), [policy[name] for name in FEATURES]))

    def weights(self, model: Path) -> Weights:
        return Weights(**json.loads((model / STATE).read_text())["weights"])

    def outcome(self, model: Path) -> GrpoOutcome | None:
        before, *after = (entry["f1"] for entry in json.loads((model / STATE).read_text())["history"])
        return GrpoOutcome(before, max(after)) if after else None


def _features(rows: pd.DataFrame, opinion: str = "opinion") -> Floats:
    score = np.maximum(rows["score"].to_numpy(), -12)
    columns = [np.ones(len(rows)), score]
    for side in ("left_rival", "right_rival"):
        lead = score - np.maximum(rows[side].to_numpy(), WEAKEST_RIVAL)
        columns += [2 * np.tanh(lead / 2), np.clip(lead, -6, 0), np.clip(lead, 0, 6)]
    return np.column_stack([*columns, 5 * rows[opinion].to_numpy()])


def _second_opinion(rows: pd.DataFrame) -> Floats:
    """Return the Blocker's similarity, or zeros if records have many matches: it then favours near copies."""
    known = rows[(rows["origin"] == "known") & (rows["label"] == 1)]
    leading = (known["score"] >= known[["left_rival", "right_rival"]].min(axis=1)).mean()
    return rows["similarity"].to_numpy() * (leading >= UNIQUE_SHARE)


def _cold_start(rows: pd.DataFrame) -> Floats:
    features = _features(rows)
    if rows["label"].nunique() < 2:
        # With nothing to tell apart, follow the Matcher.
        return np.eye(features.shape[1])[1]
    model = LogisticRegression(C=0.3, solver="newton-cholesky")
    with threadpool_limits(1):
        model.fit(features[:, 1:], rows["label"], sample_weight=example_weights(rows))
    return np.r_[model.intercept_, model.coef_[0]]


def _lists(rows: pd.DataFrame) -> Lists:
    members = list(rows.groupby("list").indices.values())
    return Lists(_features(rows), rows["label"].to_numpy(), rows["similarity"].to_numpy(), members)
