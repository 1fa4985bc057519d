import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, rel_entr

from tests.conftest import table
from verl_puer.compact import grpo
from verl_puer.compact.classifier import Classifier
from verl_puer.compact.words import Rates, Words
from verl_puer.config.core import CompactConfig
from verl_puer.config.reward import RewardConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Pairs
from verl_puer.features.cache import Features
from verl_puer.features.comparisons import compare
from verl_puer.features.store import FeatureStore
from verl_puer.reward import Weights, update_weights


def paired(*pairs):
    """Return a store in which row n of each table makes pair n, and those pairs."""
    left, right = (table(side, title=cells) for side, cells in zip("ab", zip(*pairs, strict=True), strict=True))
    return FeatureStore(Link(left, right, (("title", "title"),))), Pairs.at(range(len(pairs)), range(len(pairs)))


def frame(features):
    return pd.DataFrame(features.values, columns=features.names)


def test_blanks_never_agree_and_codes_ignore_punctuation():
    store, pairs = paired(("", ""), ("phone KX-TG6700", "kxtg 6700 phone"), ("phone KX-TG6700", "phone KX-TG6701"))
    features = frame(compare(store, pairs, store.vocabulary()))
    assert not (features.iloc[0] > 0).any()
    assert features["record: left codes found"].tolist()[1:] == [1, 0]
    assert features["record: codes nearly equal"][2] > 0.8


def test_in_one_line_of_text_the_name_counts_more_than_the_boilerplate():
    shop = "free delivery on all orders from the corner shop"
    store, pairs = paired(
        (f"trail runner max 90 {shop}", "trail runner max 90"),
        (f"trail runner max 90 {shop}", f"road racer max 95 {shop}"),
    )
    same, sibling = (row for _, row in frame(compare(store, pairs, store.vocabulary())).iterrows())
    for row, gain in (same, 1), (sibling, -1):
        assert gain * (row["order: head words cosine"] - row["record: words cosine"]) > 0.2
    assert sibling["order: tail words cosine"] == pytest.approx(1)
    assert same["order: neighbours conflict"] == 0 < sibling["order: neighbours conflict"]


def test_a_word_that_matches_always_share_speaks_against_a_pair_without_it():
    taught = [(f"app{n} upgrade new", f"app{n} upgrade") for n in range(20)]
    store, pairs = paired(*taught, ("tool upgrade", "tool"), ("tool new", "tool"))
    rates = Rates(Words.of(store, pairs[:20]).count(np.ones(20, bool)))
    learned = Words.of(store, pairs[20:]).features([rates], np.zeros(2, int), store.vocabulary())
    surprise = frame(learned)["left surprise"]
    assert surprise[0] > 3 * surprise[1]


@given(st.integers(0, 10**6))
def test_the_gradient_is_that_of_the_clipped_objective_with_its_kl_term(seed):
    rng = np.random.default_rng(seed)
    features, picks, reference = rng.normal(size=(4, 3)), rng.random((8, 4)) < 0.5, rng.normal(size=3)
    policy = reference + rng.normal(size=3) * 0.2
    group = grpo.Group(
        features, picks, grpo.advantages(rng.random(8)), grpo.log_probability(reference, features, picks)
    )

    def objective(at):
        ratio = np.exp(grpo.log_probability(at, features, picks) - group.sampled_log_probability)
        p, q = expit(features @ at), expit(features @ reference)
        kl = (rel_entr(p, q) + rel_entr(1 - p, 1 - q)).sum()
        return np.minimum(ratio * group.advantages, ratio.clip(0.8, 1.2) * group.advantages).mean() - 0.3 * kl

    numeric = [(objective(policy + step) - objective(policy - step)) / 2e-6 for step in np.eye(3) * 1e-6]
    assert grpo.gradient(policy, reference, group, 0.2, 0.3) == pytest.approx(numeric, abs=1e-5)


def test_grpo_mends_a_timid_policy_and_moves_the_weights_by_the_formula():
    rng = np.random.default_rng(0)
    labels = (rng.random(600) < 0.3).astype(int)
    features = np.c_[np.ones(600), 2 * labels - 1 + rng.normal(size=600) / 2]
    lists = grpo.FeatureLists(features, labels, np.full(600, 0.5), list(np.arange(600).reshape(-1, 6)))
    timid = np.array([-2.0, 1.0])
    policy, weights, history = grpo.train_by_grpo(
        timid, lists, lists, Weights(), CompactConfig(learning_rate=0.2), RewardConfig(), seed=0
    )
    assert (features @ timid > 0)[labels == 1].mean() < 0.1 and (features @ policy > 0)[labels == 1].mean() > 0.8
    expected = Weights()
    assert history[0]["f1"] < 0.2, "the first validation is of the timid policy, and moves no weight"
    for entry in history[1:]:
        expected = update_weights(expected, entry["fp"], entry["fn"])
    assert weights == expected != Weights()


def test_a_classifier_selects_its_features_by_name():
    a, b, c = np.random.default_rng(0).random((3, 400))
    classifier = Classifier.fit(Features.of({"a": a, "b": b, "c": c}), a > 0.5, np.ones(400), seed=0)
    expected = classifier.log_odds(Features.of({"a": a, "b": b, "c": c}))
    assert classifier.trees and ((expected > 0) == (a > 0.5)).mean() > 0.95
    assert (classifier.log_odds(Features.of({"new": 9 * a, "c": c, "b": b, "a": a})) == expected).all()
    with pytest.raises(ValueError, match="'b'"):
        classifier.log_odds(Features.of({"a": a, "c": c}))
