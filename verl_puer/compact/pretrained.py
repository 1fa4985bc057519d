"""The pretrained Matcher: boosted trees that know what slips, siblings and contradictions look like in any tables.

They are made by pretraining/train.py, from public training sets and from generated tables.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit

from verl_puer.compact.boosted import Trees
from verl_puer.data.pairs import Candidates, Flags, Floats, Pairs
from verl_puer.features.cache import Features
from verl_puer.features.comparisons import compare
from verl_puer.features.copies import are_copies
from verl_puer.features.pooled import Profile
from verl_puer.features.store import FeatureStore
from verl_puer.features.vectors import Vocabulary, row_sums
from verl_puer.parallel.workers import HERE, Chunk, Workers

# A record that is one line of text has trees of its own, since only its words can show a sibling.
FIELD_TREES, LINE_TREES = (Path(__file__).with_name("trees") / name for name in ("fields.txt", "line.txt"))
LOGIT = "pretrained"  # the name of its log-odds, as a feature of a run's own Matcher
# Near copies are this similar by the Blocker, this alike in each field that both have, and this sure in log-odds.
NEAR_SIMILARITY, NEAR_SPELLING, NEAR_LOGIT = 0.6, 0.85, 3.0
CUT_SPELLING = 0.7  # is enough where one value is the start of the other, as with St and Street


def plain_name(feature: str) -> str:
    """LightGBM allows no punctuation in the name of a feature."""
    return re.sub(r"\W+", "_", feature)


@cache
def _load_trees(file: Path) -> Trees:
    return Trees.parse(file.read_text(encoding="utf-8"))


@dataclass(frozen=True)
class TableStatistics:
    """All that the pretrained Matcher takes from a run: how rare its values are, and what its fields are like."""

    vocabulary: Vocabulary
    profile: Profile

    @classmethod
    def of(cls, store: FeatureStore) -> Self:
        return cls(store.vocabulary(), Profile.of(store))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Vocabulary.load(folder), Profile.load(folder))

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)
        self.profile.save(folder)

    def features(self, store: FeatureStore, pairs: Pairs) -> Features:
        """Return every comparison of each pair, and the pretrained Matcher's log-odds."""

        def compute(new: Pairs) -> Features:
            compared = compare(store, new, self.vocabulary)
            pooled = self.profile.pool(compared)
            trees = _load_trees(LINE_TREES if self.profile.is_line else FIELD_TREES)
            values = Features(list(map(plain_name, pooled.names)), pooled.values).select(trees.feature_names)
            return compared.beside(Features.of({LOGIT: trees.log_odds(values)}))

        return store.for_pairs(("comparisons", self.vocabulary.digest), Pairs(*pairs.ends), compute)

    def log_odds(self, chunk: Chunk) -> Floats:
        return self.features(*chunk).select([LOGIT])[:, 0].astype(float)

    def near_copies(self, chunk: Chunk) -> Floats:
        features = self.features(*chunk)

        def of_fields(name: str) -> Floats:
            return features.select([f"{field.name}: {name}" for field in self.profile.fields]).astype(float)

        spelling = of_fields("edit similarity")
        is_name = np.array([field.kind == "name" for field in self.profile.fields], bool)
        is_slip = is_name & (of_fields("edits") <= 1)
        is_cut_short = (of_fields("cut short") == 1) & (spelling >= CUT_SPELLING)
        differs = (spelling < NEAR_SPELLING) & ~is_slip & ~is_cut_short
        return (~differs.any(axis=1) & (features.select([LOGIT])[:, 0] > NEAR_LOGIT)).astype(float)


@dataclass(frozen=True)
class PretrainedMatcher:
    workers: Workers = HERE
    settings: object = None
    load: Callable[[Path], TableStatistics] = field(default_factory=lambda: lru_cache(1)(TableStatistics.load))

    def fit(self, store: FeatureStore, out: Path) -> Path:
        TableStatistics.of(store).save(out)
        return out

    def predict(self, model: Path, store: FeatureStore, pairs: Pairs) -> Floats:
        return expit(self.workers.over_pairs(TableStatistics.log_odds, self.load(model), store, pairs))

    def near_copies(self, model: Path, store: FeatureStore, pairs: Candidates) -> Flags:
        statistics, copies = self.load(model), are_copies(store, pairs)
        # Copies must hold words that only one record would have by chance. A lone city or first name does not.
        words = store.left.terms(store.left.all_columns, "words")[pairs.left[copies]]
        rarity = row_sums(statistics.vocabulary.weigh(words, "words"))
        is_similar = (pairs.similarity > NEAR_SIMILARITY) & ~copies
        copies[copies] = rarity >= np.log(statistics.vocabulary.size / 2)
        copies[is_similar] = self.workers.over_pairs(TableStatistics.near_copies, statistics, store, pairs[is_similar])
        return copies
