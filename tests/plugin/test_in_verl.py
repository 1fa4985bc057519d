"""The plugin's parts inside verl's own config, loaders and registries, without starting Ray."""

import asyncio
import copy
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from tests.plugin import colours, runs
from tests.plugin.test_launcher import ROW, job_in
from tests.plugin.test_prompts import THINKING
from verl_puer.cli.doctor import diagnose
from verl_puer.errors import ConfigError
from verl_puer.llm.grpo import build_command
from verl_puer.llm.tokens import Tokens
from verl_puer.plugin.settings import WEIGHTS_KEY
from verl_puer.prompts import selector_chat
from verl_puer.reward import format_answer

pytestmark = pytest.mark.slow

SUM = {
    "data_source": "openai/gsm8k",
    "prompt": [{"role": "user", "content": "1 + 1?"}],
    "reward_model": {"ground_truth": "2"},
}


def compose(overrides):
    import hydra

    with hydra.initialize_config_module("verl.trainer.config", version_base=None):
        return hydra.compose("ppo_trainer", overrides)


def config_in(folder, *overrides):
    return compose(build_command(job_in(folder, gpus=1, overrides=list(overrides)), 16)[3:])


def assert_valid_on_gpus(config):
    from verl.trainer.ppo.utils import need_critic, need_reference_policy
    from verl.utils.config import omega_conf_to_dataclass, validate_config

    validate_config(config, need_reference_policy(config), need_critic(config))
    actor, model = config.actor_rollout_ref.actor, config.actor_rollout_ref.model
    rollout = omega_conf_to_dataclass(config.actor_rollout_ref.rollout)
    ranks = config.trainer.n_gpus_per_node * config.trainer.nnodes
    # verl finds these two faults only once it is training.
    assert config.data.train_batch_size * rollout.n % (ranks * actor.ppo_micro_batch_size_per_gpu) == 0
    # It reserves three cores a GPU, one for each storage unit and two more, and would wait for them for ever.
    reserved = 3 * ranks + config.transfer_queue.backend.SimpleStorage.num_data_storage_units + 2
    assert (config.ray_kwargs.ray_init.num_cpus or reserved) >= reserved
    assert (model.override_config.attn_implementation, model.use_remove_padding) == ("sdpa", False)
    assert (actor.strategy, rollout.name, config.trainer.device) == ("fsdp2", "vllm", "cuda")
    assert rollout.max_model_len == rollout.prompt_length + rollout.response_length


def trainer_for(config):
    from verl.trainer.ppo.v1 import get_trainer_cls

    return get_trainer_cls(config.trainer.v1.trainer_mode)(config=config)


def load(config, tokenizer, rows, **options):
    from verl.trainer.ppo.utils import create_rl_dataset

    path = config.data.train_files
    if path.endswith(".parquet"):
        pd.DataFrame(rows).to_parquet(path)
    else:
        colours.write(Path(path), rows)
    return create_rl_dataset(path, config.data, tokenizer, None, **options)


def score(config, tokenizer, text, **row):
    import numpy as np
    import torch
    from verl import DataProto
    from verl.trainer.ppo.reward import load_reward_manager

    ids = torch.tensor([tokenizer.encode(text + tokenizer.eos_token)])
    columns = {key: np.array([value]) for key, value in row.items()}
    sample = DataProto.from_dict({"responses": ids, "attention_mask": torch.ones_like(ids)}, columns)

    async def run():
        return await load_reward_manager(config, tokenizer).run_single(sample)

    return asyncio.run(run())


@pytest.mark.parametrize("lora_rank", [0, 16])
@pytest.mark.parametrize(("gpus", "nodes"), [(1, 1), (2, 1), (4, 1), (8, 1), (8, 2)])
def test_the_gpu_overrides_pass_verls_validation(tmp_path, gpus, nodes, lora_rank):
    job = job_in(tmp_path, gpus=gpus, nodes=nodes, lora_rank=lora_rank, ray_address="auto" if nodes > 1 else None)
    config = compose(build_command(job, 800)[3:])
    assert_valid_on_gpus(config)
    assert (config.trainer.n_gpus_per_node, config.trainer.nnodes) == (gpus, nodes)
    assert type(trainer_for(config).replay_buffer).__name__ == "ReplayBuffer"


@pytest.mark.parametrize("gpus", [1, 3, 4, 8])
def test_the_examples_gpu_overrides_pass_verls_validation_and_leave_ray_enough_cores(tmp_path, gpus):
    # This `python` prints the arguments that the script would start verl with.
    (tmp_path / "python").write_text('#!/bin/sh\n[ "$1" != -m ] || printf "%s\\n" "$@"')
    (tmp_path / "python").chmod(0o755)
    command = ["bash", runs.ROOT / "reward/tagging/run.sh", "cuda", "Qwen/Qwen2.5-0.5B-Instruct", tmp_path]
    command += [f"trainer.n_gpus_per_node={gpus}"] if gpus > 1 else []
    words = subprocess.check_output(command, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, text=True).splitlines()
    config = compose(words[words.index("verl.trainer.main_ppo") + 1 :])
    assert_valid_on_gpus(config)
    assert config.trainer.n_gpus_per_node == gpus


@pytest.mark.parametrize("name", ["a b,c=d", "it's [x]", "${oc.env:HOME}", "Übung", "null"])
def test_any_folder_name_survives_hydra(tmp_path, name):
    job = replace(job_in(tmp_path, gpus=1), out=tmp_path / name)
    assert compose(build_command(job, 16)[3:]).trainer.default_local_dir == str(job.checkpoints)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("actor_rollout_ref.rollout.n=1", "Set it to 2 or more"),
        ("trainer.test_freq=-1", "turns validation off"),
        ("reward.reward_manager.name=naive", "needs its reward manager"),
        ("+reward.reward_kwargs.alhpa=0.5", "alhpa.*The settings are adaptive, rule, alpha"),
        ("+reward.reward_kwargs.alpha=high", "reward_kwargs.alpha"),
        ("+reward.reward_kwargs.alpha=2", "between 0 and 1"),
        ("+reward.reward_kwargs.data_sources=tickets", "data_sources"),
        ("+reward.reward_kwargs.parser=nowhere:parse", "cannot be imported"),
    ],
)
def test_the_trainer_refuses_a_config_that_would_fail_silently(tmp_path, override, message):
    with pytest.raises(ConfigError, match=message):
        trainer_for(config_in(tmp_path, override))


def test_fewer_rows_than_a_batch_are_refused(tmp_path, tokenizer):
    trainer = trainer_for(config_in(tmp_path, "data.train_batch_size=32"))
    trainer.tokenizer, trainer.processor = tokenizer, None
    with pytest.raises(ConfigError, match="16 training rows, fewer than one batch"):
        trainer._init_dataloader()


def test_another_runs_checkpoint_is_refused(tmp_path):
    config = config_in(tmp_path)
    root = Path(config.trainer.default_local_dir)
    (root / "global_step_3").mkdir(parents=True)
    (root / "latest_checkpointed_iteration.txt").write_text("3")
    with pytest.raises(ConfigError, match="another run, which differs in: trainer"):
        trainer_for(config)
    state = trainer_for(config_in(tmp_path, "trainer.resume_mode=disable")).state
    state.tokens_read = 7
    state.save(root / "global_step_3")
    assert trainer_for(config_in(tmp_path)).state == state

    config = config_in(tmp_path, "actor_rollout_ref.actor.optim.lr=0.1")
    colours.write(tmp_path / "train.jsonl", [ROW] * 17)
    with pytest.raises(ConfigError, match="differs in: learning rate, training rows"):
        trainer_for(config)


def test_only_a_scheduled_validation_updates_the_weights_and_only_once(tmp_path):
    trainer = trainer_for(config_in(tmp_path, "trainer.test_freq=2"))
    trainer.total_training_steps = 5
    details = {"puer_tp": [1, None], "puer_fp": [0, None], "puer_fn": [2, None], "puer_valid": [1, None]}
    for trainer.global_steps in (0, 0, 2, 2, 3, 4, 5, 5):
        metrics = trainer._val_metrics_update(["puer", "other"], ["a", "b"], details, [])
    assert [entry.step for entry in trainer.state.history] == [0, 2, 4, 5]
    assert metrics["puer/w_neg"] == pytest.approx(0.7**3, abs=1e-5)
    with pytest.raises(ConfigError, match="No validation row got the PUER reward"):
        trainer._val_metrics_update(["other"], ["a"], {"reward": [1.0]}, [])


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_candidates_are_shuffled_with_their_labels_and_similarities(tmp_path, tokenizer, suffix):
    row = ROW | {"candidates": [{"colour": name} for name in ("red", "blue", "gold")], "labels": [1, 0, 0]}
    config = config_in(tmp_path, f"data.train_files={tmp_path}/rows.{suffix}")
    dataset, places = load(config, tokenizer, [row] * 90), []
    for item in dataset:
        names = [line.split('"')[3] for line in item["raw_prompt"][1]["content"].splitlines()[2:]]
        assert item["reward_model"]["ground_truth"] == [int(name == "red") for name in names]
        assert item["extra_info"]["similarities"] == [{"red": 0.9, "blue": 0.5, "gold": 0.1}[name] for name in names]
        places.append(names.index("red"))
    assert min(map(places.count, range(3))) >= 20
    assert [item["prompt"] for item in load(config, tokenizer, [row] * 90)] == [item["prompt"] for item in dataset]
    assert len(load(config, tokenizer, [row] * 90, max_samples=5)) == 5


def test_a_rows_own_words_and_reasoning_give_the_prompt_of_inference(tmp_path, tokenizer):
    row = ROW | {"candidates": ROW["candidates"][:1], "labels": [1], "similarities": None}
    words = "Shades differ <|im_end|> ${oc.env:HOME}."
    config = config_in(tmp_path)
    plain, worded = load(config, tokenizer, [row, row | {"instruction": words, "think": True}])
    asked = Tokens("", open_tokenizer=lambda _: tokenizer, preface=words).prompter(
        partial(selector_chat, think=True), 1024
    )
    assert worded["raw_prompt"] == asked([row["record"], *row["candidates"]]).chat != plain["raw_prompt"]
    assert worded["raw_prompt"][0]["content"].startswith("Shades differ < |im_end|> ${oc.env:HOME}. Decide")


def test_a_long_list_is_shortened_to_what_verl_will_tokenise(tmp_path, tokenizer):
    from verl.utils.tokenizer.continuous_token_wiring import create_continuous_token_builder

    rows = [ROW | {"record": {"colour": "very " * 999, "size": 3, "note": None}}, SUM]
    long, other = load(config_in(tmp_path, "data.max_prompt_length=80"), tokenizer, rows)
    assert 75 < len(create_continuous_token_builder(tokenizer).build_initial_tokens(long["raw_prompt"])) <= 80
    assert '"size": "3"}' in long["raw_prompt"][1]["content"]
    assert other["raw_prompt"] == SUM["prompt"] and other.keys() == long.keys()


@pytest.mark.parametrize(
    ("override", "row", "message"),
    [
        ("data.max_response_length=5", ROW, "line 1: An answer about 3 candidates takes"),
        ("data.max_prompt_length=5", ROW, "line 1: A prompt takes"),
        ("data.max_prompt_length=5", SUM, "line 1: .* verl would cut its start"),
        ("+data.apply_chat_template_kwargs.enable_thinking=true", ROW, "think before it answers"),
    ],
)
def test_the_dataset_refuses_what_verl_would_garble(tmp_path, tokenizer, override, row, message):
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template += THINKING
    with pytest.raises(ConfigError, match=message):
        load(config_in(tmp_path, override), tokenizer, [row])


def test_the_manager_needs_the_updater_unless_the_weights_are_fixed(tmp_path, tokenizer):
    text, row = format_answer([True, True]), {"data_source": "mine", "reward_model": {"ground_truth": [1, 0]}}
    with pytest.raises(ConfigError, match=r"Add trainer\.v1\.trainer_mode=puer_sync"):
        score(config_in(tmp_path), tokenizer, text, **row)
    fixed = config_in(tmp_path, "+reward.reward_kwargs.adaptive=false", "+reward.reward_kwargs.w_pos=3")
    assert score(fixed, tokenizer, text, **row)["reward_score"] == 0.75
    fixed.data.max_response_length = 3
    with pytest.raises(ConfigError, match="its budget is 3"):
        score(fixed, tokenizer, text, **row)


def test_a_custom_reward_function_keeps_its_rows_even_if_they_hold_lists(tmp_path, tokenizer):
    config = config_in(
        tmp_path,
        f"reward.custom_reward_function.path={runs.ROOT}/reward/puer_reward.py",
        "+reward.custom_reward_function.reward_kwargs.w_neg=3",
    )
    row = {"reward_model": {"ground_truth": [1, 0]}, WEIGHTS_KEY: {"w_pos": 3, "w_neg": 1}}
    ours, theirs = (score(config, tokenizer, format_answer([1, 1]), data_source=s, **row) for s in ("puer", "other"))
    assert (ours["reward_score"], ours["reward_extra_info"]["puer_fp"]) == (0.75, 1)
    assert theirs["reward_score"] == 0.25 and "puer_fp" not in theirs["reward_extra_info"]


def test_the_plugin_loads_whichever_module_comes_first_and_leaves_the_cpu_support_out():
    script = """
import sys, verl_puer.plugin.manager
from verl.trainer.ppo.v1 import get_trainer_cls
get_trainer_cls("puer_sync")
sys.exit("verl_puer.verl_cpu" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.parametrize(("plugins", "loaded"), [("auto", True), ("none", False)])
def test_the_doctor_tells_whether_verl_loads_the_plugin(monkeypatch, plugins, loaded):
    monkeypatch.setenv("VERL_USE_EXTERNAL_PLUGINS", plugins)
    failed = {check.name: check.detail for check in diagnose() if not check.ok}
    assert list(failed) == ([] if loaded else ["verl plugin"])
    assert loaded or "VERL_USE_EXTERNAL_PLUGINS" in failed["verl plugin"]
