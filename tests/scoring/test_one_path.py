"""Fitting and the later commands share one scoring path, so scoring a pair again gives what fitting gave it."""

import numpy as np
import pytest

import verl_puer
from tests.conftest import match, pairs
from tests.synthetic import duplicates, make
from verl_puer.inputs import Rules
from verl_puer.scoring.context import Context, RowsInUse

SETTINGS = ["workflow.rounds=1"]


def link(out):
    task = make("people", 200)
    return match(out, task.left, task.right, task.known, SETTINGS)


def dedupe(out):
    task = duplicates(120)
    return verl_puer.dedupe(task.left, known=task.known, out=out, overrides=SETTINGS)


def reviewed(out):
    run, gold = link(out), pairs(make("people", 200).gold)
    for pair in pairs(run.questions(6)):
        run.answer(*pair, "yes" if pair in gold else "no")
    run = run.refit()
    assert (run.result.scores.calibrated != run.result.scores.probability).sum() > 50
    return run


def cascade(out):
    task = make("companies", 300)
    run = match(out, task.left, task.right, task.known, [*SETTINGS, "cascade.enabled=true"])
    assert len(run.context.graded) > 10
    return run


def judged(out, data):
    folder = data / "abt-buy"
    files = (folder / f"{name}.csv" for name in ("tableA", "tableB", "known-0"))
    run = match(out, *files, [f"judge.grades={folder / 'model-labelled.csv'}", "judge.max_pairs=150"])
    assert run.summary["judge"]["changed_by_grade"] > 10 and run.summary["judge"]["changed_by_learning"]
    return run


@pytest.mark.parametrize(
    "fitted", [link, dedupe, *(pytest.param(own, marks=pytest.mark.slow) for own in (reviewed, cascade, judged))]
)
def test_rescoring_equals_fitting(tmp_path, request, fitted):
    run = judged(tmp_path, request.getfixturevalue("data")) if fitted is judged else fitted(tmp_path)
    stored, records = run.result.scores, RowsInUse(run.inputs.task.store)
    # In fitting, the Judge leaves labelled pairs alone, since their labels decide.
    asked = stored.without(run.inputs.task.labels)
    again = run.scorer.score(asked, run.context, records)
    assert len(asked) > 2000 and np.array_equal(again.matcher_logit, asked.matcher_logit)
    assert np.array_equal(again.selector_logit, asked.selector_logit, equal_nan=True)
    assert again.probability == pytest.approx(asked.probability, abs=1e-9)

    # One pair alone, which the run has never stored and the Blocker has not proposed.
    for at in np.argsort(np.abs(asked.before_judge - 0.5))[:5]:
        pair = asked[at : at + 1]
        alone = run.scorer.score_unblocked(pair, context := Context(run.link, stored.without(pair)), records)
        alone = run.scorer.ask_judge(alone, ~np.isnan(pair.grade), Rules(), context, records)
        assert alone.probability == pytest.approx(pair.probability, abs=1e-9)
