import math
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reward.test_answers import repeatable
from verl_puer.errors import ConfigError, InputError
from verl_puer.reward import Weights, compute_score, format_answer, reward, weighted_hamming

weights = st.builds(Weights, st.floats(0.01, 10), st.floats(0.01, 10))
options = st.lists(st.tuples(st.booleans(), st.integers(0, 1), st.floats(0, 1)), min_size=1, max_size=12)


@repeatable
@given(options, weights)
def test_the_hamming_score_is_one_only_for_the_truth_and_complements_sum_to_one(options, weights):
    picks, labels, _ = zip(*options, strict=True)
    score = weighted_hamming(picks, labels, weights)
    assert (score == 1) == (picks == labels)
    assert score + weighted_hamming([not pick for pick in picks], labels, weights) == pytest.approx(1)


@repeatable
@given(options, weights, st.floats(0.1, 10), st.randoms(use_true_random=False))
def test_neither_the_order_of_options_nor_the_scale_of_the_weights_matters(options, weights, scale, generator):
    shuffled = generator.sample(options, len(options))
    scaled = Weights(scale * weights.w_pos, scale * weights.w_neg)
    expected = reward(*zip(*options, strict=True), weights, 0.2)
    assert reward(*zip(*shuffled, strict=True), scaled, 0.2) == pytest.approx(expected)


@repeatable
@given(options, weights)
def test_the_counts_and_score_agree_with_the_picks(options, weights):
    picks, labels, cosines = zip(*options, strict=True)
    result = compute_score("any", format_answer(picks), labels, {"similarities": cosines}, **vars(weights))
    pairs = list(zip(picks, labels, strict=True))
    assert (result["tp"], result["fp"], result["fn"]) == tuple(map(pairs.count, [(1, 1), (1, 0), (0, 1)]))
    assert 0 <= result["score"] - weighted_hamming(picks, labels, weights) <= 0.2 + 1e-9


def test_a_worked_example():
    text = format_answer([True, True, False, True])
    result = compute_score("any", text, [1, 1, 1, 0], {"similarities": [0.9, 0.7, 0.1, 0.3]}, w_pos=2, w_neg=1)
    assert result["score"] == pytest.approx(4 / 7 + 0.2 * 0.8)


def test_the_similarity_term_is_zero_without_a_true_positive():
    assert reward([False, True], [1, 0], [0.9, 0.9], Weights(), beta=0.2) == 0


def test_an_invalid_answer_scores_zero_and_misses_its_matches():
    invalid = compute_score("any", "The first.", [1, 1, 0])
    assert invalid == {"score": 0, "tp": 0, "fp": 0, "fn": 2, "valid": 0}
    assert invalid.keys() == compute_score("any", format_answer([True]), [1]).keys()


def test_arrays_from_a_parquet_file_are_accepted():
    extra = {"similarities": np.array([0.5, 0.1], dtype=np.float32)}
    assert compute_score("any", format_answer([True, False]), np.array([1, 0]), extra)["score"] == pytest.approx(1.1)


@pytest.mark.parametrize("labels", [[], "10", [2, 0], None, 1, {0: 1}, [math.nan]])
def test_bad_labels_are_refused(labels):
    with pytest.raises(InputError, match="0 or 1 for each option"):
        compute_score("any", "", labels)


@pytest.mark.parametrize("cosines", [[0.5], [math.nan, 0], [12, 0], ["0.5", 0], [None, 0], 0.5])
def test_bad_similarities_are_refused(cosines):
    with pytest.raises(InputError, match="2 numbers from -1 to 1"):
        compute_score("any", "", [1, 0], {"similarities": cosines})


@pytest.mark.parametrize("returned", [[True], [1, 2], {0, 1}, True])
def test_a_parser_that_returns_anything_but_flags_is_refused(returned):
    with pytest.raises(ConfigError, match="None or 2 booleans"):
        compute_score("any", "", [1, 0], parser=lambda text, size: returned)


def test_the_entry_file_offers_the_reward():
    entry = runpy.run_path(str(Path(__file__).parents[2] / "reward" / "puer_reward.py"))
    assert entry["compute_score"] is compute_score


def test_the_reward_needs_only_the_standard_library():
    # -S hides every installed package.
    command = [sys.executable, "-S", "-c", "import verl_puer.reward"]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 0
