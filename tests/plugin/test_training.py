"""The longer runs of verl's real trainer."""

import itertools
import json
import random
import sys
from dataclasses import replace

import pytest

from tests.plugin import colours, runs
from verl_puer.config.reward import RewardConfig
from verl_puer.errors import StageError
from verl_puer.llm.grpo import build_command
from verl_puer.plugin.history import RewardState
from verl_puer.prompts import prompt_ids
from verl_puer.reward import Weights, parse_answer, update_weights
from verl_puer.verl_cpu import REGISTER_MODULE

pytestmark = [pytest.mark.verl, pytest.mark.full]

FAILING_PARSER = "+reward.reward_kwargs.parser=tests.plugin.parsers:fail_once"


def f1(picks, labels):
    pairs = [pair for row in zip(picks, labels, strict=True) for pair in zip(*row, strict=True)]
    return 200 * pairs.count((1, 1)) / (2 * pairs.count((1, 1)) + pairs.count((1, 0)) + pairs.count((0, 1)))


def greedy_answers(folder, chats):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor([prompt_ids(tokenizer, chat) for chat in chats])
    written = AutoModelForCausalLM.from_pretrained(folder).generate(ids, max_new_tokens=16, do_sample=False)
    texts = tokenizer.batch_decode(written[:, ids.shape[1] :], skip_special_tokens=True)
    return [parse_answer(text, 3) for text in texts]


def test_the_policy_learns(tmp_path, cold_start):
    unseen, seen = colours.split()
    job = runs.colour_job(tmp_path, cold_start, 0, max_steps=18, learning_rate=1e-3)
    # The unseen lists play no part in training, in the weight updates or in choosing the checkpoint.
    colours.write(job.validation, seen[:50])
    colours.write(job.train, seen[50:])
    result, _ = runs.finish(job)

    generator = random.Random(2)
    chats, truths = zip(*(colours.demonstration(row, generator, keep=1) for row in unseen), strict=True)
    labels = [parse_answer(truth, 3) for truth in truths]
    before, after = greedy_answers(cold_start, chats), greedy_answers(result.model, chats)
    assert before.count(None) <= 2
    start, trained = (f1([picks or [0, 0, 0] for picks in answers], labels) for answers in (before, after))
    constant = max(f1([picks] * 200, labels) for picks in itertools.product((0, 1), repeat=3))
    print(f"F1 on 200 unseen lists: start {start:.1f}, best constant answer {constant:.1f}, trained {trained:.1f}")
    assert trained >= max(start, constant) + 10


def test_two_ranks_on_two_nodes_train_a_lora_that_is_folded_in(tmp_path, cold_start):
    import torch
    from safetensors.torch import load_file

    settings = {"nodes": 2, "gpus": 1, "lora_rank": 4, "learning_rate": 3e-3, "max_steps": 2, "batch_size": 8}
    # In float32, so that the adapter's own logits can be matched exactly.
    job = runs.colour_job(tmp_path, cold_start, 40, dtype="float32", **settings)
    result, _ = runs.finish(job, program="tests.plugin.two_nodes")

    assert json.loads((tmp_path / "nodes.json").read_text()) == {"WorkerDict": 2, "RewardLoopWorker": 2}
    actor = job.checkpoints / f"global_step_{result.step}" / "actor"
    assert json.loads((actor / "fsdp_config.json").read_text()) == {"FSDP_version": 2, "world_size": 2}
    updated = result.history[1]
    assert updated.w_pos != updated.w_neg
    runs.assert_scored_with(runs.dumped(tmp_path / "train", 2), updated.w_pos, updated.w_neg)

    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    base, folded = (AutoModelForCausalLM.from_pretrained(path) for path in (cold_start, result.model))
    ids = torch.arange(1, 30)[None]
    untrained = base(ids).logits
    adapted = get_peft_model(base, LoraConfig(r=4, lora_alpha=8, target_modules="all-linear"))
    adapted.load_state_dict(load_file(actor / "huggingface" / "model.safetensors"))
    assert torch.allclose(folded(ids).logits, adapted(ids).logits, atol=1e-3)
    assert not torch.allclose(folded(ids).logits, untrained, atol=1e-2)


def test_the_tagging_example_trains_beside_another_data_source(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(runs.ROOT / "reward" / "tagging")
    import make_data
    from ticket_tags import TAGS, parse_tags

    # The model learns the two answer formats, with random tags and sums.
    generator, examples = random.Random(0), []
    for _ in range(300):
        tags = ", ".join(tag for tag in TAGS if generator.random() < 0.3) or "none"
        examples.append((make_data.ticket(generator)["prompt"], f"Tags: {tags}"))
        examples.append((make_data.addition(generator)["prompt"], f"#### {generator.randint(3, 7)}"))
    tokenizer = colours.build_tokenizer(examples, [chat[0]["content"] for chat, _ in examples[:2]])
    model, out = colours.build_model(tmp_path / "model", tokenizer, [(100, examples)]), tmp_path / "out"
    overrides = [
        "trainer.total_training_steps=4",
        "trainer.test_freq=2",
        f"trainer.rollout_data_dir={out}/train",
        f"trainer.validation_data_dir={out}/validation",
    ]
    status, output = runs.run_plain(["bash", runs.ROOT / "reward/tagging/run.sh", "cpu", model, out, *overrides])
    assert status == 0, output[-5000:]

    history, weights = RewardState.load(out / "global_step_4").history, Weights()
    assert [entry.step for entry in history] == [0, 2, 4]
    for entry in history[1:]:
        tickets = [answer for answer in runs.dumped(out / "validation", entry.step) if isinstance(answer["gts"], list)]
        assert len(tickets) == 24
        pairs = [p for t in tickets for p in zip(parse_tags(t["output"], 4) or [0] * 4, t["gts"], strict=True)]
        weights = update_weights(weights, fp=pairs.count((1, 0)), fn=pairs.count((0, 1)))
        assert (entry.fp, entry.fn, entry.w_pos) == (pairs.count((1, 0)), pairs.count((0, 1)), weights.w_pos)
    answers = runs.dumped(out / "train", 3) + runs.dumped(out / "train", 4)
    tickets = [answer for answer in answers if isinstance(answer["gts"], list)]
    runs.assert_scored_with(tickets, history[1].w_pos, history[1].w_neg, parser=parse_tags)
    sums = {(a["output"] == f"#### {a['gts']}", a["score"]) for a in answers if isinstance(a["gts"], str)}
    assert {(True, 1), (False, 0)} <= sums and (True, 0) not in sums
    assert all(runs.logged(output)[step]["actor/grad_norm"] > 0 for step in (2, 3))


def test_one_failed_reward_stops_the_run(tmp_path, cold_start):
    job = runs.colour_job(tmp_path, cold_start, 8, [FAILING_PARSER], max_steps=2, batch_size=4, kl_coefficient=0)
    with pytest.raises(StageError, match="At step 1, answers to 1 of 8 prompts could not be generated or scored"):
        runs.finish(job, CHECKPOINTS=str(job.checkpoints))
    assert "this parser has a bug" in (job.out / "verl.log").read_text()


def test_verls_own_trainer_uses_fixed_weights_and_stops_after_a_failed_reward(tmp_path, cold_start):
    overrides = [FAILING_PARSER, "trainer.v1.trainer_mode=sync", "trainer.test_freq=-1", "trainer.save_freq=1"]
    job = runs.colour_job(tmp_path, cold_start, 8, overrides, max_steps=5, batch_size=4, kl_coefficient=0)
    job = replace(job, weights=Weights(3, 1), reward=RewardConfig(adaptive=False))
    command = [sys.executable, "-m", "verl_puer.plugin.local_ray", *build_command(job, rows=300)]
    status, output = runs.run_plain(
        command, CHECKPOINTS=str(job.checkpoints), VERL_USE_EXTERNAL_MODULES=REGISTER_MODULE
    )
    runs.assert_scored_with(runs.dumped(tmp_path / "train", 1), 3, 1)
    assert status != 0
    assert "The PUER reward failed" in output and "this parser has a bug" in output
    assert not (tmp_path / "train" / "3.jsonl").exists()
