import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reward.test_answers import repeatable
from tests.reward.test_scoring import weights
from verl_puer.errors import ConfigError
from verl_puer.reward import Weights, update_weights

counts = st.integers(0, 10_000)


@repeatable
@given(weights, counts, counts, st.floats(0, 1))
def test_the_papers_rule_is_figure_1(weights, fp, fn, alpha):
    updated = update_weights(weights, fp, fn, rule="paper", alpha=alpha, epsilon=0.01)
    assert updated.w_pos == pytest.approx((1 - alpha) * weights.w_pos + alpha * (fp + 0.01) / (fp + fn + 0.01))
    assert updated.w_neg == pytest.approx((1 - alpha) * weights.w_neg + alpha * (fn + 0.01) / (fp + fn + 0.01))


@repeatable
@given(weights, counts, st.integers(1, 10_000), st.floats(0, 1), st.floats(1, 10))
def test_the_corrective_rule_bounds_the_ratio(weights, fp, fn, alpha, bound):
    updated = update_weights(weights, fp, fn, alpha=alpha, max_ratio=bound)
    assert max(updated.w_pos / updated.w_neg, updated.w_neg / updated.w_pos) <= bound * (1 + 1e-9)


@repeatable
@given(counts, counts)
def test_the_corrective_rule_makes_the_commoner_error_dearer(fp, fn):
    updated = update_weights(Weights(), fp, fn)
    assert (updated.w_pos > updated.w_neg, updated.w_pos < updated.w_neg) == (fn > fp, fn < fp)


def test_a_validation_without_errors_leaves_the_corrective_weights_alone():
    assert update_weights(Weights(0.8, 0.3), 0, 0) == Weights(0.8, 0.3)


def best_response(weights):
    """Return the expected TP, FP and FN of the policy that earns most, on 1,000 synthetic candidates.

    It knows each candidate's chance of being a match, and most have little.
    """
    chances = [((rank + 0.5) / 1000) ** 4 for rank in range(1000)]
    picked = [chance for chance in chances if chance * weights.w_pos > (1 - chance) * weights.w_neg]
    return sum(picked), len(picked) - sum(picked), sum(chances) - sum(picked)


def trajectory(rule):
    weights, f1 = Weights(), []
    for _ in range(40):
        tp, fp, fn = best_response(weights)
        f1.append(2 * tp / (2 * tp + fp + fn))
        weights = update_weights(weights, fp, fn, rule=rule)
    return f1


def test_the_literal_rule_runs_away_where_the_corrective_one_settles():
    literal, corrective = trajectory("paper"), trajectory("corrective")
    assert literal[0] == corrective[0] > 0.6
    assert literal[-1] == 0
    assert corrective[-1] > corrective[0]
    assert max(corrective[-10:]) - min(corrective[-10:]) < 0.001


@pytest.mark.parametrize("setting", [{"rule": "literal"}, {"alpha": 1.5}, {"epsilon": 0}, {"max_ratio": 0.5}])
def test_a_setting_out_of_range_is_named(setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        update_weights(Weights(), 1, 1, **setting)


@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf])
def test_weights_must_be_positive_numbers(value):
    with pytest.raises(ConfigError, match="above 0"):
        Weights(w_neg=value)
