"""What the launcher does before and after verl runs."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.isolation import isolated
from tests.llm.nodes import pretend_gpus
from tests.plugin import colours
from verl_puer.config.grpo import GrpoConfig
from verl_puer.config.reward import RewardConfig
from verl_puer.errors import ConfigError, InputError
from verl_puer.llm.grpo import GrpoJob, Plan, build_command, launcher, plan, train, visible_gpus
from verl_puer.llm.grpo.checkpoints import best_step, export, prune
from verl_puer.plugin import version
from verl_puer.plugin.history import RewardState, Validation
from verl_puer.plugin.local_ray import ray_environment
from verl_puer.reward import Weights

ROW = colours.split()[0][0]


def job_in(folder, **settings):
    files = [colours.write(folder / name, [ROW] * 16) for name in ("train.jsonl", "validation.jsonl")]
    return GrpoJob("Qwen/Qwen2.5-7B-Instruct", *files, folder, Weights(), RewardConfig(), GrpoConfig(**settings))


@pytest.mark.parametrize(
    ("settings", "rows", "expected"),
    [
        ({"gpus": 1}, 800, Plan(1, 16, 4, 250, 84)),
        ({"gpus": 8}, 800, Plan(8, 16, 4, 250, 84)),
        ({"gpus": 8, "nodes": 8, "ray_address": "auto"}, 800, Plan(8, 16, 2, 250, 84)),
        ({"gpus": 3}, 800, Plan(3, 15, 4, 265, 89)),
        ({"gpus": 8, "group_size": 5}, 800, Plan(8, 16, 2, 250, 84)),
        ({"gpus": 8}, 7, Plan(8, 7, 1, 5, 2)),
        ({"device": "cpu", "max_steps": 2}, 800, Plan(1, 16, 4, 2, 1)),
    ],
)
def test_batches_are_fitted_to_the_gpus_and_rows(settings, rows, expected):
    assert plan(GrpoConfig(**settings), rows) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"group_size": 1}, "group_size must be greater than or equal to 2"),
        ({"max_steps": 0}, "max_steps must be greater than 0"),
        ({"temperature": 0}, "temperature must be greater than 0"),
        ({"device": "gpu"}, "'cuda' or 'cpu'"),
        ({"nodes": 2}, "Set ray_address"),
        ({"ray_address": "auto"}, "also set gpus"),
        ({"gpus": 3, "batch_size": 2}, "cannot be shared evenly among 3 GPUs"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        plan(GrpoConfig(**settings), 800)


def test_the_users_overrides_replace_ours(tmp_path):
    theirs = ["+actor_rollout_ref.model.override_config.attn_implementation=flash_attention_2", "trainer.logger=[file]"]
    command = build_command(job_in(tmp_path, gpus=4, overrides=theirs), 800)
    assert [word for word in command if "attn_implementation" in word or "trainer.logger" in word] == theirs


def test_building_the_command_loads_neither_verl_nor_torch():
    script = "import sys, verl_puer.llm.grpo; sys.exit(bool({'verl', 'torch', 'ray'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{", "Each line must be a JSON object"),
        ("[]", "must be a JSON object"),
        (json.dumps({"record": {}}), r"lacks \['candidates', 'labels'\]"),
        (json.dumps(ROW | {"labels": [1, 0]}), "list of 2 records"),
        (json.dumps(ROW | {"labels": ["1", 0, 0]}), "0 or 1"),
        (json.dumps(ROW | {"record": "red"}), "map field names to text"),
        (json.dumps(ROW | {"similarities": [0.1]}), "3 numbers"),
        (json.dumps(ROW | {"think": "no"}), "'think' true or false"),
        (json.dumps({"prompt": "Hello"}), "list of messages"),
        (json.dumps({"prompt": [{"role": "user", "content": "Hello"}]}), "needs a 'data_source'"),
    ],
)
def test_a_bad_row_is_refused_with_its_place(tmp_path, line, message):
    job = job_in(tmp_path)
    job.validation.write_text(f"{json.dumps(ROW)}\n\n{line}\n")
    with pytest.raises(InputError, match=f"validation.jsonl, line 3: .*{message}"):
        train(job)


def test_an_empty_or_missing_file_is_refused(tmp_path):
    job = job_in(tmp_path)
    with pytest.raises(InputError, match=r"absent\.jsonl cannot be read"):
        train(replace(job, train=tmp_path / "absent.jsonl"))
    job.train.write_text("")
    with pytest.raises(InputError, match="has no rows"):
        train(job)


def test_missing_gpus_and_another_verl_are_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(ConfigError, match="0 are visible"):
        train(job_in(tmp_path))
    monkeypatch.setattr(version, "version", lambda package: "0.10.0")
    with pytest.raises(ConfigError, match=r"verl 0\.10\.0 is installed.*Install verl==0\.9\.1"):
        train(job_in(tmp_path, device="cpu"))


@pytest.mark.parametrize(("visible", "count"), [(None, 3), ("0,2", 2), ("GPU-b", 1), ("", 0), ("-1", 0)])
def test_gpus_are_counted_as_cuda_would(tmp_path, monkeypatch, visible, count):
    pretend_gpus(monkeypatch, tmp_path, 3)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert visible_gpus() == ["NVIDIA A800"] * count


def test_pruning_keeps_the_best_model_by_f1_and_the_checkpoint_to_resume(tmp_path):
    state = RewardState({}, Weights())
    for step, tp in [(0, 7), (2, 5), (4, 8), (6, 7), (8, 6)]:
        state.record(Validation(step, tp, 1, 10 - tp, 0, 1, 1), RewardConfig())
        state.save(tmp_path / f"global_step_{step}")
        (tmp_path / f"global_step_{step}/actor/huggingface").mkdir(parents=True)
        if step:
            (tmp_path / f"global_step_{step}/actor/huggingface/model.safetensors").touch()
            (tmp_path / f"global_step_{step}/actor/optim.pt").touch()
    prune(tmp_path, 6)
    left = {str(path.relative_to(tmp_path)).removeprefix("global_step_") for path in tmp_path.glob("*/actor/*")}
    kept = [f"{step}/actor/{name}" for step in (6, 8) for name in ("huggingface", "optim.pt")]
    assert left == {"4/actor/huggingface", *kept}


@pytest.mark.parametrize(("start", "kept"), [(9, 0), (8, 4), (1, 4)])
def test_the_starting_model_is_kept_only_if_it_validates_better(tmp_path, start, kept):
    state = RewardState({}, Weights())
    for step, tp in [(0, start), (2, 5), (4, 8)]:
        state.record(Validation(step, tp, 1, 10 - tp, 0, 1, 1), RewardConfig())
        model = tmp_path / (f"global_step_{step}/actor/huggingface" if step else "start")
        model.mkdir(parents=True)
        (model / "model.safetensors").write_text(f"step {step}")
        (model / "config.json").write_text("{}")
    export(tmp_path, best_step(tmp_path, state), tmp_path / "start", tmp_path / "model", bfloat16=False)
    assert (tmp_path / "model/model.safetensors").read_text() == f"step {kept}"


@pytest.mark.parametrize(("gpus", "resumed"), [(2, True), (1, False)])
def test_a_job_continues_on_the_same_number_of_gpus_and_starts_again_on_another(tmp_path, monkeypatch, gpus, resumed):
    job = replace(job_in(tmp_path, device="cpu", gpus=gpus), model="Qwen/Qwen2.5-0.5B-Instruct")
    (job.checkpoints / "global_step_3/actor").mkdir(parents=True)
    (job.checkpoints / "global_step_3/actor/fsdp_config.json").write_text('{"world_size": 2}')
    (job.checkpoints / "latest_checkpointed_iteration.txt").write_text("3")
    monkeypatch.setattr(launcher, "run_child", lambda *_, **__: sys.exit())
    with pytest.raises(SystemExit):
        train(job)
    assert (job.checkpoints / "global_step_3").exists() == resumed


def test_ray_gets_a_home_of_its_own_that_still_shows_the_users_files(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".cache").mkdir()
    (tmp_path / ".cache" / "model").write_text("weights")
    with ray_environment() as environment:
        home = Path(environment["HOME"])
        assert (home / ".cache" / "model").read_text() == "weights"
    assert not home.exists()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / ".cache", tmp_path / ".cache" / "model"]


@pytest.mark.slow
def test_rays_start_up_code_opens_no_connection_in_that_environment():
    # The hook ends the process at the first attempt, before anything is sent.
    script = """
import asyncio, os, sys, types
from ray._common.usage import usage_lib
from ray.dashboard.modules.usage_stats.usage_stats_head import UsageStatsHead

async def start(head):
    sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
    await UsageStatsHead.run(head)

def report():
    try:
        usage_lib.UsageReportClient().report_usage_data(
            usage_lib._usage_stats_report_url(), usage_lib.generate_disabled_report_data()
        )
    except ValueError:
        print("no address to report to")

head = types.SimpleNamespace(usage_stats_enabled=usage_lib.usage_stats_enabled())
head._report_disabled_usage_async = lambda: asyncio.to_thread(report)
asyncio.run(start(head))
"""
    command = [sys.executable, "-m", "verl_puer.plugin.local_ray", sys.executable, "-c", script]
    assert subprocess.check_output(isolated(command), text=True, timeout=300) == "no address to report to\n"
