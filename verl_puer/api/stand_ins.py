"""What stands in a role that nobody plays, so that co-training needs no switches."""

from pathlib import Path

import numpy as np
from scipy.special import expit

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Candidates, Flags, Floats, Lists, Pairs
from verl_puer.features.copies import are_copies
from verl_puer.features.store import FeatureStore, Views
from verl_puer.reward import Weights


class _Untrained:
    settings = None

    def fit(self, views: Views, examples: Pairs, start_from: Path | None, out: Path) -> Path:
        return out


class IdentityEnricher:
    """Leaves the records as they are."""

    settings = None

    def fit(self, link: Link, known: Pairs, out: Path) -> Path:
        return out

    def predict(self, model: Path, link: Link, pairs: Pairs) -> list[Link]:
        return [link]


class NoMatcher(_Untrained):
    """Passes on the Blocker's similarity."""

    def predict(self, model: Path, store: FeatureStore, candidates: Candidates) -> Floats:
        return candidates.similarity.clip(0.01, 0.99)


class NoPretrained:
    """Knows nothing, but that exact copies are copies."""

    settings = "absent"

    def fit(self, store: FeatureStore, out: Path) -> Path:
        return out

    def predict(self, model: Path, store: FeatureStore, pairs: Pairs) -> Floats:
        return np.full(len(pairs), 0.5)

    def near_copies(self, model: Path, store: FeatureStore, pairs: Candidates) -> Flags:
        return are_copies(store, pairs)


class NoSelector(_Untrained):
    """Passes on the Matcher's probability."""

    def predict(self, model: Path, views: Views, lists: Lists) -> Floats:
        return expit(lists.matcher_logit)

    def weights(self, model: Path) -> Weights:
        return Weights()

    def outcome(self, model: Path) -> None:
        return None
