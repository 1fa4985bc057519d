import pytest

import verl_puer
from tests.conftest import EXAMPLE, match, read

pytest.importorskip("sentence_transformers")


@pytest.mark.full
def test_a_cross_encoder_learns_from_the_first_pass_and_rereads_new_rows(tmp_path):
    settings = "roles=cross-encoder cascade.enabled=true workflow.rounds=1 workflow.selector=false"
    settings += " workflow.cotraining=false workflow.max_negatives=300 cross_encoder.max_tokens=48"
    run = match(tmp_path, overrides=settings.split())
    assert run.summary["decisions"]["trust"] > 0.3 and run.evaluate(gold=EXAMPLE.gold).f1 > 0.9
    new = read(EXAMPLE.left).assign(title=lambda rows: rows["title"] + " new")
    assert len(verl_puer.load(tmp_path).predict(left=new)) > 0.8 * len(run.matches)
