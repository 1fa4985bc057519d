"""The workflow's rules, one at a time."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from tests.conftest import rows, scores, table
from verl_puer.config.core import WorkflowConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Candidates, Labels, Origin, Pairs, Scored
from verl_puer.data.rivals import Cardinality
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import Task
from verl_puer.scoring import estimates
from verl_puer.scoring.calibration import Calibration
from verl_puer.scoring.decision import best_cutoff
from verl_puer.training.inferred import Guess, Inferred
from verl_puer.training.pointers import Window, windows
from verl_puer.training.pseudo_labels import Negatives, PseudoLabeller
from verl_puer.training.scope import Scope

PROBABILITIES = st.lists(st.floats(0.01, 0.999), min_size=1, max_size=30).map(np.array)


@given(st.integers(2, 100), st.integers(0, 30), st.integers(1, 8))
def test_the_pointers_move_inwards_and_never_meet(neighbors, step, rounds):
    schedule = windows(neighbors, step, rounds)
    assert schedule[0] == Window(1, neighbors) and len(schedule) == rounds
    assert all(window.start < window.end for window in schedule)
    assert [window.start for window in schedule] == sorted(window.start for window in schedule)


@pytest.mark.parametrize(
    ("cardinality", "hard", "expected"),
    [
        (Cardinality(1, 1), True, {(0, 1), (0, 2), (1, 0), (1, 2)}),
        (Cardinality(0.4, 1), True, {(0, 2), (1, 0), (1, 2)}),
        (Cardinality(1, 1), False, {(0, 2), (1, 2)}),
    ],
)
def test_rivals_are_negatives_only_on_a_unique_side(cardinality, hard, expected):
    pairs, ranks = Pairs.at([0, 0, 0, 1, 1, 1], [0, 1, 2] * 2), np.array([1.0, 2, 3] * 2)
    candidates = Candidates(*pairs.ends, np.zeros(6), ranks, np.zeros(6, bool))
    task = Task(
        FeatureStore(Link(table("a", word="ab"), table("b", word="abc"))), Labels.of(pairs[:1], True, Origin.KNOWN)
    )
    nothing, scope, config = Inferred(Labels.empty()), Scope(None, calibrates=True), WorkflowConfig(hard_negatives=hard)

    def negatives(near_copies):
        labeller = PseudoLabeller(
            task, scope, config, 0, 3, lambda pairs: pairs.isin(rows(near_copies)), Guess(nothing), None
        )
        return set(labeller.propose_negatives(candidates, nothing, Window(1, 3), cardinality).tuples())

    assert negatives(near_copies=[]) == expected
    assert negatives(near_copies=[(0, 2)]) == expected - {(0, 2)}


@pytest.mark.parametrize(("sample", "confirmed"), [(None, [(1, 1), (2, 2)]), (np.array([0, 1]), [(1, 1)])])
def test_after_sampling_only_the_pairs_of_whole_lists_are_confirmed(sample, confirmed):
    link, evidence = Link(table("a", word="abc"), table("b", word="abc")), scores({(at, at): 0.99 for at in range(3)})
    task, evidence = (
        Task(FeatureStore(link), Labels.of(evidence[:1], True, Origin.KNOWN)),
        replace(evidence, rank=np.ones(3)),
    )
    labeller = PseudoLabeller(
        task, Scope(None, False), WorkflowConfig(), 0, 3, None, Guess(Inferred(Labels.empty())), sample
    )
    assert sorted(labeller.confirm(evidence, Window(1, 3), Cardinality(1, 1)).matches.tuples()) == confirmed


def test_the_checker_drops_negatives_that_the_matcher_takes_for_matches():
    candidates = Candidates.unranked(Pairs.at(range(7), range(7)), np.zeros(7))
    checked = Scored(**Candidates.columns(candidates), matcher_logit=np.array([-1.0, 1, 2, 9, 9, 5, 6]))
    negatives = Negatives.concat(
        Negatives.of(candidates[:2], Origin.WINDOW, is_sure=False),
        Negatives.of(candidates[2:4], Origin.RIVAL, is_sure=False),
        Negatives.of(candidates[4:5], Origin.RIVAL, is_sure=True),
    )
    assert negatives.agreed_by(checked, matches=candidates[5:]).left.tolist() == [0, 2, 4]


def test_calibration_recovers_a_shift_from_matches_alone():
    rng = np.random.default_rng(0)
    evidence = rng.uniform(-10, 6, 40_000)
    matches = evidence[rng.random(len(evidence)) < expit(evidence + 3)]
    found = Calibration.fit(evidence, rng.choice(matches, 2000))
    assert (found.slope, found.shift) == pytest.approx((1, 3), abs=0.4)


def test_easy_known_pairs_make_the_calibration_no_stricter_than_none():
    evidence = np.random.default_rng(0).uniform(-10, 12, 5000)
    easy, none = Calibration.fit(evidence, np.sort(evidence)[-50:]), Calibration.fit(evidence, evidence[:0])
    assert easy.shift >= none.shift - 0.05


@given(PROBABILITIES)
def test_no_cutoff_has_a_better_expected_f1(probability):
    def expected_f1(cutoff):
        return 2 * probability[probability >= cutoff].sum() / ((probability >= cutoff).sum() + probability.sum())

    best = expected_f1(best_cutoff(probability))
    assert all(expected_f1(cutoff) <= best + 1e-9 for cutoff in probability if cutoff >= 0.25)


@given(PROBABILITIES, st.floats(0.5, 0.99))
def test_the_cutoff_for_a_precision_reaches_it(probability, wanted):
    accepted = probability[probability >= estimates.cutoff_for_precision(probability, wanted)]
    interval = estimates.estimate_precision(accepted)
    assert interval.low <= interval.estimate <= interval.high and interval.estimate >= wanted - 1e-4


@pytest.mark.parametrize("recall", [0.3, 0.8, 0.97])
def test_the_recall_interval_holds_the_truth_nine_times_in_ten(recall):
    intervals = [estimates.estimate_recall(found, 50) for found in np.random.default_rng(0).binomial(50, recall, 400)]
    assert np.mean([one.low <= recall <= one.high for one in intervals]) >= 0.9
    assert max(one.high - one.low for one in intervals) < 0.3
