"""The trees and the regression, against the libraries that define them."""

import lightgbm
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from verl_puer.compact.boosted import BLOCK, Trees
from verl_puer.compact.classifier import TREE_SETTINGS, _fit_line
from verl_puer.compact.pretrained import FIELD_TREES, LINE_TREES


def features(rng, rows, width):
    values = rng.normal(0.5, 1, (rows, width)).round(1).astype(np.float32)
    return np.where(rng.random(values.shape) < 0.2, np.nan, values)


@pytest.mark.parametrize("file", [FIELD_TREES, LINE_TREES], ids=["fields", "line"])
def test_the_pretrained_trees_give_lightgbms_own_log_odds(file):
    booster, trees = lightgbm.Booster(model_file=file), Trees.parse(file.read_text())
    values = features(np.random.default_rng(0), 2 * BLOCK + 3, booster.num_feature())
    assert trees.feature_names == booster.feature_name()
    assert np.array_equal(trees.log_odds(values), booster.predict(values, raw_score=True))


@pytest.mark.parametrize("trained_on", ["blanks", "no blanks", "only blanks tell", "constants"])
def test_so_do_a_runs_own_trees(trained_on):
    rng = np.random.default_rng(0)
    values, asked = features(rng, 500, 4), features(rng, 500, 4)
    labels = np.isnan(values[:, 0]) if trained_on == "only blanks tell" else np.nansum(values, axis=1) > 1.5
    values = {"no blanks": np.nan_to_num(values), "constants": np.ones_like(values)}.get(trained_on, values)
    booster = lightgbm.train(TREE_SETTINGS, lightgbm.Dataset(values, labels), 10)
    assert np.array_equal(
        Trees.parse(booster.model_to_string()).log_odds(asked), booster.predict(asked, raw_score=True)
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("noise", [0, 2])
def test_the_regression_finds_scikit_learns_line_although_columns_repeat(seed, noise):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=(400, 5)).astype(np.float32)[:, [0, 1, 1, 2, 3, 4, 1]], rng.uniform(0.2, 3, 400)
    labels = values @ rng.normal(size=7) + noise * rng.normal(size=400) > 1
    expected = LogisticRegression(C=0.3, tol=1e-9).fit(values.astype(float), labels, weights)
    found = _fit_line(values.T, labels, weights, 0.3)
    assert found == pytest.approx([*expected.intercept_, *expected.coef_[0]], abs=0.005)
