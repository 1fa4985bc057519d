"""One run of verl's real trainer, killed between a checkpoint and its validation, and then resumed."""

import json
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.plugin import runs
from verl_puer.plugin.history import RewardState
from verl_puer.reward import Weights, parse_answer

pytestmark = [pytest.mark.verl, pytest.mark.slow]

START = Weights(0.8, 1.0)
STEPS = 4
VALIDATION_TEMPERATURE = "actor_rollout_ref.rollout.val_kwargs.temperature"


@pytest.fixture(scope="module")
def run(tmp_path_factory, cold_start):
    folder = tmp_path_factory.mktemp("updater")
    # Until the kill, validation answers are gibberish. Chance would otherwise often make the starting model the best.
    overrides = ["+reward.reward_kwargs.parser=tests.plugin.parsers:hold", f"{VALIDATION_TEMPERATURE}=100"]
    job = runs.colour_job(folder, cold_start, 40, overrides, max_steps=STEPS, weight_updates=STEPS, batch_size=8)
    job = replace(job, weights=START)
    held, checkpoints = folder / "held", str(job.checkpoints)
    with runs.started(job, CHECKPOINTS=checkpoints, HOLD=str(held)) as process:
        deadline = time.monotonic() + runs.PATIENCE
        while not held.exists():
            assert process.poll() is None and time.monotonic() < deadline, (job.out / "verl.log").read_text()[-5000:]
            time.sleep(0.2)
    at_kill = RewardState.load(job.checkpoints / "global_step_2")
    # The update that the kill prevented must happen even if the user wants no validation before training.
    job.grpo.overrides.append("trainer.val_before_train=false")
    # Sampled validation answers make both kinds of error, and a different number each time.
    job.grpo.overrides.append(f"{VALIDATION_TEMPERATURE}=1.2")
    result, progress = runs.finish(job, CHECKPOINTS=checkpoints)
    return SimpleNamespace(folder=folder, job=job, at_kill=at_kill, result=result, progress=progress)


def errors(run, step):
    """Count a validation's errors afresh, from the text of its answers."""
    answers = runs.dumped(run.folder / "validation", step)
    assert len(answers) == 40
    pairs = [
        pair
        for answer in answers
        for pair in zip(parse_answer(answer["output"], 3) or [0, 0, 0], answer["gts"], strict=True)
    ]
    return pairs.count((1, 0)), pairs.count((0, 1))


def implied_weights(run):
    """Return the weights after each step, by the corrective rule written out."""
    weights = [(START.w_pos, START.w_neg)]
    for step in range(1, STEPS + 1):
        (fp, fn), (w_pos, w_neg) = errors(run, step), weights[-1]
        assert fp + fn > 0
        w_pos = 0.7 * w_pos + 0.3 * (fn + 1e-6) / (fp + fn + 1e-6)
        w_neg = 0.7 * w_neg + 0.3 * (fp + 1e-6) / (fp + fn + 1e-6)
        weights.append((max(w_pos, w_neg / 4), max(w_neg, w_pos / 4)))
    return weights


def test_the_weights_move_as_the_formula_says(run):
    assert any(entry.fp and entry.fn for entry in run.result.history[1:])
    for entry, expected in zip(run.result.history, implied_weights(run), strict=True):
        assert (entry.fp, entry.fn) == errors(run, entry.step)
        assert (entry.w_pos, entry.w_neg) == pytest.approx(expected, abs=1e-12)


def test_the_reward_workers_score_each_step_with_the_latest_weights(run):
    weights = implied_weights(run)
    # The kill came before verl dumped the answers of step 2.
    for step in (1, 3, 4):
        answers = runs.dumped(run.folder / "train", step)
        assert len(answers) == 8 * 8
        runs.assert_scored_with(answers, *weights[step - 1])


def test_a_killed_and_resumed_run_updates_once_per_step(run):
    assert [entry.step for entry in run.at_kill.history] == [0, 1]
    assert [entry.step for entry in run.result.history] == [0, 1, 2, 3, 4]
    assert run.result.history[:2] == run.at_kill.history
    assert (run.result.weights.w_pos, run.result.weights.w_neg) == pytest.approx(implied_weights(run)[-1], abs=1e-12)
    assert RewardState.load(run.job.out).weights == run.result.weights
    assert run.progress[:2] == [(2, STEPS), (3, STEPS)]


def test_the_log_has_the_weights_and_what_drives_them(run):
    logged = runs.logged((run.job.out / "verl.log").read_text())[3]
    entry = run.result.history[3]
    for key in ("w_pos", "w_neg", "precision", "recall", "f1", "invalid_share"):
        assert logged[f"puer/{key}"] == pytest.approx(getattr(entry, key))
    groups = {}
    for answer in runs.dumped(run.folder / "train", 3):
        groups.setdefault(answer["uid"].partition("_")[0], set()).add(answer["score"])
    assert logged["puer/no_variance_share"] == pytest.approx(sum(len(scores) == 1 for scores in groups.values()) / 8)


def test_every_sampled_token_is_counted_once(run):
    answers = STEPS * 8 * 8 + (STEPS + 1) * 40
    # Every prompt of the colour task has 28 tokens.
    assert run.result.tokens_read == 28 * answers
    assert answers < run.result.tokens_written <= 16 * answers


def test_the_model_keeps_updates_too_small_for_bfloat16(run, cold_start):
    from transformers import AutoModelForCausalLM

    before, after = (AutoModelForCausalLM.from_pretrained(path).state_dict() for path in (cold_start, run.result.model))
    change = (after["model.layers.0.mlp.up_proj.weight"] - before["model.layers.0.mlp.up_proj.weight"]).abs()
    assert (change > 0).float().mean() > 0.9
    assert change.max() < 1e-5
    assert json.loads((run.result.model / "tokenizer_config.json").read_text())["eos_token"] == "<|im_end|>"


def test_only_the_last_checkpoint_and_the_best_model_are_kept(run):
    kept = {path.name for path in run.job.checkpoints.glob("global_step_*")}
    assert kept == {f"global_step_{STEPS}", f"global_step_{run.result.step}"}
