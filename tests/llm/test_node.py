"""The plan for a node, and what is refused before the first stage."""

import json
import math
import os
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.backbones import FAMILIES, real_config
from tests.conftest import EXAMPLE, ROOT
from tests.llm.nodes import pretend_gpus
from verl_puer.config.grpo import GrpoConfig
from verl_puer.config.load import load_config
from verl_puer.errors import ConfigError
from verl_puer.llm import grpo
from verl_puer.llm.node import hardware, shapes, software
from verl_puer.llm.node.choice import plan_here
from verl_puer.llm.node.hardware import GB, GIB, Node
from verl_puer.llm.node.plan import plan_run
from verl_puer.llm.node.shapes import Shape, shape_of
from verl_puer.planning.trial import shortened

LLM = load_config("llm")


def planned(node, *overrides, preset="llm"):
    return plan_run(load_config(preset, overrides), Node.describe(node))


@pytest.fixture(autouse=True)
def no_hub(monkeypatch):
    monkeypatch.setattr(shapes, "is_reachable", lambda name: False)
    monkeypatch.setattr("verl_puer.llm.node.plan.is_downloaded", lambda name: False)


@pytest.mark.parametrize(
    ("node", "lora_rank", "offload", "rollout_gpus", "sft_micro_batch"),
    [
        ("8x80", 0, "never", 1, 4),
        ("4x80", 0, "never", 1, 4),
        ("2x80", 16, "never", 1, 4),
        ("1x80", 16, "never", 1, 4),
        ("8x40", 0, "never", 1, 4),
        ("4x40", 16, "never", 1, 4),
        ("1x40", 16, "between_steps", 1, 4),
        ("8x24", 16, "never", 2, 1),
        ("4x24", 16, "never", 2, 1),
        ("2x24", 16, "between_steps", 2, 1),
        ("2x22.5", 16, "between_steps", 2, 1),
        ("4x80,disk=200", 16, "never", 1, 4),
        ("4x80,host=64", 16, "never", 1, 4),
    ],
)
def test_the_default_backbone_is_fitted_to_the_node(node, lora_rank, offload, rollout_gpus, sft_micro_batch):
    llm = planned(node).config.llm
    chosen = llm.grpo.lora_rank, llm.grpo.offload, llm.grpo.rollout_gpus, llm.sft.micro_batch_size
    assert chosen == (lora_rank, offload, rollout_gpus, sft_micro_batch)
    assert llm.grpo.effective_learning_rate == (5e-5 if lora_rank else 1e-6)
    # Qwen2.5-7B's weights take 14.2 GiB, and vLLM needs about 4 more.
    assert llm.grpo.rollout_memory * Node.describe(node).card_memory >= (14.2 / rollout_gpus + 3.9) * GIB


@pytest.mark.parametrize(
    ("node", "overrides", "lora_rank", "offload"),
    [
        ("1x80", ["llm.grpo.lora_rank=0"], 0, "always"),
        ("2x80", ["llm.grpo.lora_rank=0"], 0, "always"),
        ("4x80", ["llm.grpo.lora_rank=0"], 0, "never"),
        ("4x40", ["llm.grpo.lora_rank=0"], 0, "always"),
        ("1x24", ["llm.model=Qwen/Qwen3-4B-Instruct-2507"], 16, "between_steps"),
        ("8x80", ["llm.grpo.lora_rank=8"], 8, "never"),
        ("8x80", ["llm.grpo.offload=between_steps"], 0, "between_steps"),
    ],
)
def test_the_users_own_choices_stand_and_offloading_makes_room_for_them(node, overrides, lora_rank, offload):
    chosen = planned(node, *overrides).config.llm.grpo
    assert (chosen.lora_rank, chosen.offload) == (lora_rank, offload)


@pytest.mark.parametrize(
    ("node", "overrides", "message"),
    [
        ("1x24", [], r"GRPO needs at least \d+ GiB a card.\nThis backbone fits: llm.model=Qwen/Qwen3-4B"),
        ("4x80,disk=60", [], r"GRPO needs at least \d+ GB of disk.\nThis backbone fits: llm.model=Qwen/Qwen2.5-1.5B"),
        ("4x80,host=24", [], "GiB of host memory"),
        ("1x80,host=128", ["llm.grpo.lora_rank=0"], "It fits if .*lora_rank.* are left unset"),
        ("8x80", ["llm.matcher.model=some/Model-72B"], r"SFT needs at least 14\d GiB.*\n.* llm.matcher.model=Qwen"),
        ("4x40", ["llm.grpo.rollout_memory=0.1"], "It fits if .*rollout_memory are left unset"),
        ("4x40", ["llm.grpo.rollout_memory=0.93"], "It fits if .*rollout_memory are left unset"),
        ("1x4", [], "Not even .*--config compact"),
    ],
)
def test_what_cannot_fit_is_refused_with_a_way_out(node, overrides, message):
    with pytest.raises(ConfigError, match=message):
        planned(node, *overrides)
    assert not planned(node, *overrides, "llm.check_fit=false").fits


@pytest.mark.slow
@given(st.integers(1, 8), st.integers(8, 150), st.integers(16, 600), st.integers(10, 600))
def test_a_plan_fits_or_the_backbone_that_it_names_does(cards, memory, host, disk):
    node = Node.describe(f"{cards}x{memory},host={host},disk={disk}")
    try:
        plan = plan_run(LLM, node)
    except ConfigError as refusal:
        if not (named := re.search(r"This backbone fits: (\S+)", str(refusal))):
            assert "Not even" in str(refusal)
            return
        plan = plan_run(load_config("llm", [named[1]]), node)
    for needs in (stage.needs for stage in plan.stages):
        assert needs.card < memory * GIB and needs.host < host * GIB and needs.disk <= disk * GB
    chosen = plan.config.llm.grpo
    assert grpo.plan(chosen, rows=320).gpus <= cards and 0 < chosen.rollout_memory <= 0.95
    assert plan_run(plan.config, node).config == plan.config, "planning again changed the plan"


@pytest.mark.parametrize(("node", "gpus"), [("3x24", 2), ("4x80,host=40", 1), ("3x80", 3)])
def test_grpo_leaves_gpus_out_only_if_it_cannot_use_them_all(node, gpus):
    assert planned(node).config.llm.grpo.gpus == gpus


@pytest.mark.parametrize(("node", "split"), [("8x40", 8), ("4x40", 3), ("1x80", 2)])
def test_a_split_that_vllm_would_refuse_is_refused_first(node, split):
    with pytest.raises(ConfigError, match=f"rollout_gpus is {split}"):
        planned(node, f"llm.grpo.rollout_gpus={split}")


def test_a_broken_driver_is_quoted(tmp_path, monkeypatch):
    pretend_gpus(monkeypatch, tmp_path, 1)
    assert hardware.driver_fault() == ""
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Driver/library version mismatch'\nexit 18")
    assert (hardware.visible_cards(), hardware.driver_fault()) == ((), "Driver/library version mismatch")


def test_only_what_runs_is_planned():
    assert [stage.name for stage in planned("1x24", "workflow.selector=false").stages] == ["Inference", "SFT"]
    assert "The size of some/model is not known" in str(planned("4x80", "llm.model=some/model"))
    assert plan_here(load_config("compact"), ROOT) is None


def test_a_trial_keeps_all_that_decides_memory():
    whole = planned("4x24", preset="paper").config
    trial = shortened(whole)
    assert replace(trial.llm.grpo, max_steps=None) == whole.llm.grpo and trial.llm.inference == whole.llm.inference
    assert replace(trial.llm.sft, overrides={}) == whole.llm.sft and trial.llm.model == whole.llm.model
    assert grpo.plan(trial.llm.grpo, trial.llm.selector.max_lists) == grpo.Plan(4, 16, 4, 1, 1)


@pytest.mark.parametrize("text", ["4x40", "4 × 40 GB", "4X40GiB", " 4*40g "])
def test_a_node_is_read_as_people_write_it(text):
    node = Node.describe(f"{text}, host=256GB, disk = 500, driver=570.86.10")
    assert (len(node.cards), node.card_memory, node.host_memory, node.disk) == (4, 40 * GIB, 256 * GIB, 500 * GB)
    assert str(node) == "4 × GPU of 40 GiB, 256 GiB of host memory, 500 GB of free disk, driver 570"


@pytest.mark.parametrize("text", ["", "4", "0x40", "4x0", "4xA100", "4x40,ram=64", "4x40,disk=1TB", "4x40,"])
def test_a_node_that_cannot_be_read_is_refused(text):
    with pytest.raises(ConfigError, match="as in 4x40"):
        Node.describe(text)


def test_this_node_is_measured_and_a_run_that_continues_is_planned_alike(tmp_path, monkeypatch):
    pretend_gpus(monkeypatch, tmp_path, 4, mebibytes=40960)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,3")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    node = Node.measure(tmp_path / "runs/new")
    assert ([card.index for card in node.cards], node.card_memory, node.driver) == (["1", "3"], 40 * GIB, 580)
    assert node.disk == 1000 and GIB < node.host_memory < math.inf
    (tmp_path / "work").mkdir()
    (tmp_path / "work/checkpoint").write_bytes(b"1" * 234)
    assert Node.measure(tmp_path).disk == 1234


@pytest.mark.parametrize(
    ("gpus", "message"),
    [
        ({"used": {2: 30_000}}, "Another program holds 29 GiB of GPU 2.*CUDA_VISIBLE_DEVICES"),
        ({"capability": "7.5"}, "too old to train in bfloat16"),
        ({"mebibytes": 16_384}, "does not fit on 4 × NVIDIA A800 of 16 GiB"),
    ],
)
def test_unfit_cards_are_refused(tmp_path, monkeypatch, gpus, message):
    pretend_gpus(monkeypatch, tmp_path, 4, **gpus)
    monkeypatch.setattr(hardware, "host_memory", lambda: 512 * GIB)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000 * GB))
    with pytest.raises(ConfigError, match=message):
        plan_here(LLM, tmp_path)


def test_an_old_accelerate_is_refused_for_several_ranks_only(monkeypatch):
    monkeypatch.setattr(software, "version", lambda package: "1.11.0")
    grpo.check_machine(GrpoConfig(device="cpu"))
    with pytest.raises(ConfigError, match=r"accelerate 1\.11\.0.*pip install 'accelerate==1\.13"):
        grpo.check_machine(GrpoConfig(device="cpu", gpus=2))


def test_a_missing_compiler_or_header_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", sys.executable)
    monkeypatch.setattr(software.sysconfig, "get_path", lambda name: tmp_path)
    with pytest.raises(ConfigError, match=r"Python\.h is missing"):
        software.check_compiler()
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match="needs a C compiler"):
        software.check_compiler()


@pytest.mark.parametrize(
    ("profile", "python", "glibc", "message"),
    [
        ("base", (3, 10), "2.36", "3.11 or newer"),
        ("base", (3, 14), "2.17", None),
        ("cpu", (3, 13), "2.36", "verl needs Python 3.11 or 3.12"),
        ("gpu", (3, 12), "2.28", "glibc 2.31"),
        ("gpu", (3, 12), "2.31", None),
    ],
)
def test_setup_refuses_a_system_that_has_no_wheels(profile, python, glibc, message):
    fault = runpy.run_path(str(ROOT / "recipes/check_system.py"))["fault"](profile, python, ("glibc", glibc))
    assert fault is None if message is None else message in fault


def test_a_shape_comes_from_a_folder_or_else_from_the_name(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(shapes.BACKBONES["Qwen/Qwen2.5-0.5B-Instruct"]))
    assert shape_of(str(tmp_path)).weights == pytest.approx(0.49e9, rel=0.01)
    assert shape_of("some/Model-13b-chat").weights == 13e9 and shape_of("some/model") is None


@pytest.mark.slow
@pytest.mark.parametrize(("family", "published"), [("qwen2", 7.61e9), ("qwen3", 4.02e9), ("llama", 8.03e9)])
def test_a_backbones_weights_are_counted_as_transformers_counts_them(family, published):
    import torch
    from transformers import AutoModelForCausalLM

    config = real_config(family)
    with torch.device("meta"):
        weights = AutoModelForCausalLM.from_config(config).num_parameters()
    assert shape_of(FAMILIES[family]) == Shape.from_config(config.to_dict())
    assert shape_of(FAMILIES[family]).weights == pytest.approx(weights, rel=1e-3) == pytest.approx(published, rel=2e-3)


def test_a_dry_run_refuses_a_described_node_as_a_real_run_would(puer, tmp_path):
    def match(*options):
        return puer("match", EXAMPLE.left, EXAMPLE.right, "--known", EXAMPLE.known, "--out", tmp_path / "run", *options)

    for options, message in (
        (["--node", "4x40"], "--node describes a machine for --dry-run"),
        (["--node", "4x40", "--dry-run"], "Add --config llm"),
    ):
        refused = match(*options)
        assert refused.status == 2 and message in refused.err
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gpus", "options", "message"),
    [
        ({"count": 4, "driver": "550.54.15"}, [], "driver is 550.*580 or newer"),
        ({"count": 1, "mebibytes": 16_384}, [], "does not fit on 1 × NVIDIA A800 of 16 GiB"),
        ({"count": 1, "mebibytes": 16_384}, ["--trial"], "does not fit"),
        ({"count": 0}, ["--trial"], "Without a GPU, add --config tiny"),
        ({"count": 0}, ["--trial", "--dry-run"], "Keep one of the two"),
    ],
)
def test_a_recipe_refuses_before_it_installs_or_downloads(tmp_path, monkeypatch, gpus, options, message):
    pretend_gpus(monkeypatch, tmp_path, **gpus)
    (tmp_path / "venv").symlink_to(sys.prefix)
    environment = os.environ | {"PUER_VENV": str(tmp_path / "venv"), "PUER_DATA_DIR": str(tmp_path / "absent")}
    command = ["bash", ROOT / "recipes/run_ag.sh", *options]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and re.search(message, done.stderr), done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["nvidia-smi", "venv"]
