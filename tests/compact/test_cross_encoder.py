import pytest

import verl_puer
from tests.conftest import EXAMPLE, match, read
from verl_puer.scoring.context import RowsInUse

pytest.importorskip("sentence_transformers")


@pytest.mark.full
def test_a_cross_encoder_learns_from_the_first_pass_and_grades_alike_once_loaded(tmp_path):
    settings = "roles=cross-encoder cascade.enabled=true workflow.rounds=1 workflow.selector=false"
    settings += " workflow.cotraining=false workflow.max_negatives=300 cross_encoder.max_tokens=48"
    run = match(tmp_path, overrides=settings.split())
    # It passes the test on sure pairs, having learned them, and fails the trial on the doubtful ones.
    assert run.summary["judge"]["verdict"] == "inconsistent" and run.evaluate(gold=EXAMPLE.gold).f1 > 0.9
    run, graded = verl_puer.load(tmp_path), run.context.graded
    again = run.scorer.grader().grade(graded, run.context, RowsInUse(run.inputs.task.store))
    assert again == pytest.approx(graded.grade, abs=0.01)
    new = read(EXAMPLE.left).assign(title=lambda rows: rows["title"] + " new")
    assert len(verl_puer.load(tmp_path).predict(left=new)) > 0.8 * len(run.matches)
