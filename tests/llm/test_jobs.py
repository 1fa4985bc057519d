"""Deduplication, new rows and explanations with the LLM roles, answered by a script that knows the truth."""

import re
from functools import cache

import pytest

import verl_puer
from tests.conftest import pairs
from tests.llm.scripted import ScriptedEngine
from tests.synthetic import duplicates, make
from verl_puer.api import fit, llm_roles
from verl_puer.cli.recipe import results_by_model
from verl_puer.llm.counting import CountingBackend, CountingTokenizer

pytestmark = pytest.mark.slow

SETTINGS = ["blocker.encoder=null", "llm.enrichment.attributes=[kind]", "workflow.rounds=1"]


@pytest.fixture
def oracle(monkeypatch):
    """Cast an engine that says yes when two records have one birthday, however it is written."""

    def same(*records):
        first, second = (sorted(re.findall(r"\d+", one.get("dob", one.get("Born", "")))) for one in records)
        return float(first == second != [])

    answer = '{"1":{"kind":"person"},"2":{"kind":"person"}}'
    engine, roles = ScriptedEngine(same, lambda request: answer), llm_roles.llm_roles

    def scripted(config, blocker, logs):
        trainer = CountingBackend(config.llm, cache(lambda _: CountingTokenizer()))
        parts = {"trainer": trainer, "reinforce": trainer.reinforce, "open_tokenizer": trainer.tokenizer}
        return roles(config, blocker, engine=engine, **parts)

    monkeypatch.setattr(llm_roles, "llm_roles", scripted)
    monkeypatch.setattr(fit, "plan_here", lambda config, folder: None)
    monkeypatch.setattr(llm_roles, "check_llm", lambda *arguments, **options: None)
    return engine


@pytest.mark.parametrize("preset", ["llm", "paper"])
def test_the_llm_reads_new_rows_and_a_moved_run_explains_and_refits(oracle, tmp_path, preset):
    task = make("people", 300)
    new = task.left[~task.left["ref"].isin(task.known["left"])][::3]
    options = {"known": task.known, "out": tmp_path / "run", "config": preset, "overrides": SETTINGS}
    verl_puer.match(task.left.drop(new.index), task.right, **options)
    run = verl_puer.load((tmp_path / "run").rename(tmp_path / "moved"), trust=True)
    oracle.models.clear()
    found, gold = pairs(run.predict(new)), pairs(task.gold[task.gold["left"].isin(new["ref"])])
    assert oracle.models and len(found & gold) > 0.7 * len(gold) and len(found - gold) < 0.2 * len(gold)
    why = run.explain(*run.matches.query("source == 'predicted'").iloc[0, :2])
    assert why.match and why.fields.set_index("right_column")["contribution"].max() > 0
    asked = tuple(run.questions(1).iloc[0, :2])
    run.answer(*asked, "yes")
    assert asked in pairs(run.refit().matches)


def test_the_cascade_deduplicates(oracle, tmp_path):
    task = duplicates(200)
    run = verl_puer.dedupe(task.left, known=task.known, out=tmp_path, config="llm", overrides=SETTINGS)
    assert run.summary["decisions"]["trust"] > 0 and run.evaluate(gold=task.gold).f1 > 0.85
    assert len(set(map(frozenset, pairs(run.matches)))) == len(run.matches)

    results = results_by_model(run, "llm")
    assert list(results) == ["compact, before the LLM", "llm, Qwen/Qwen2.5-7B-Instruct"]
    alone = verl_puer.dedupe(task.left, known=task.known, out=tmp_path / "compact")
    assert results["compact, before the LLM"].matches.equals(alone.matches) and not run.matches.equals(alone.matches)


def test_the_remedy_for_a_failed_grpo_keeps_the_stages_before_it(oracle, tmp_path):
    task = make("people", 120)

    def stages(*overrides):
        options = {"config": "llm", "overrides": [*SETTINGS, "workflow.rounds=2", *overrides]}
        run = verl_puer.match(task.left, task.right, known=task.known, out=tmp_path, **options)
        return {stage["name"]: stage["folder"] for stage in run.summary["stages"]}

    first = stages()
    assert stages("llm.grpo.gpus=2", "llm.grpo.offload=between_steps", "llm.grpo.rollout_memory=0.3") == first
    for remedy in ("llm.grpo.lora_rank=16", "llm.grpo.overrides=[trainer.balance_batch=false]"):
        changed = [name for name, folder in stages(remedy).items() if folder != first[name]]
        assert changed == list(first)[list(first).index("round1-selector") :]
