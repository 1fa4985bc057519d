"""The whole LLM pipeline on a CPU, through the real LLaMA-Factory and the real verl."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle, pairwise
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from omegaconf import OmegaConf
from safetensors.torch import load_file

import verl_puer
from tests.isolation import isolated
from verl_puer.config.load import PRESETS, load_config
from verl_puer.llm.engines import Model, Request
from verl_puer.llm.engines.hugging_face import TransformersEngine
from verl_puer.llm.hub import download
from verl_puer.llm.tokens import Tokens
from verl_puer.plugin.history import RewardState
from verl_puer.prompts import preface, selector_chat
from verl_puer.reward import Weights, parse_answer
from verl_puer.store.inputs import load_views
from verl_puer.store.results import load_result
from verl_puer.store.stages import check_weights

pytestmark = [pytest.mark.slow, pytest.mark.verl]

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(sys.executable).parent


def start(out, *options, config="tiny"):
    """Run the recipe on Amazon-Google where the data is, and else `puer match` on the bundled example."""
    if Path(os.environ.get("PUER_DATA_DIR", ROOT), "amazon-google").is_dir():
        command = ["bash", ROOT / "recipes/run_ag.sh"]
    else:
        left, right, known = (ROOT / f"examples/products/{name}.csv" for name in ("left", "right", "known"))
        command = [PROGRAMS / "puer", "match", left, right, "--known", known]
    # Old weights are kept, so that the rounds can be compared.
    command += ["--config", config, "--out", out, *options, "workflow.prune=false"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "PUER_VENV": sys.prefix}
    return psutil.Popen(isolated(command), env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def tiny(out, *options, config="tiny"):
    process = start(out, *options, config=config)
    printed, _ = process.communicate()
    assert process.returncode == 0, printed
    return printed


@pytest.fixture(scope="module", autouse=True)
def downloads():
    """The runs have no network."""
    download(load_config("tiny").blocker.encoder)
    subprocess.run(["bash", ROOT / "recipes/setup.sh", "base"], env=os.environ | {"PUER_VENV": sys.prefix}, check=True)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("tiny") / "a run"
    printed = tiny(out)
    return verl_puer.load(out), printed


@pytest.fixture(scope="module")
def run(finished):
    return finished[0]


def stage(run, name):
    return next(run.folder / one["folder"] for one in run.summary["stages"] if one["name"] == name)


def differ(first, second):
    first, second = load_file(first), load_file(second)
    assert first.keys() == second.keys()
    return any((first[name] != second[name]).any() for name in first)


def test_each_adapter_changed(run):
    file = "adapter/adapter_model.safetensors"
    for name in ("enricher", "round1-matcher", "round1-selector"):
        # A new adapter's B matrices are zero.
        assert any(matrix.any() for key, matrix in load_file(stage(run, name) / file).items() if "lora_B" in key)
    names = [f"round{number}-matcher{phase}" for number in (1, 2) for phase in ("", "-continued")]
    assert all(differ(stage(run, earlier) / file, stage(run, later) / file) for earlier, later in pairwise(names))


def test_the_second_round_moved_the_blocker(run):
    assert differ(*(stage(run, f"round{number}-blocker") / "encoder/model.safetensors" for number in (1, 2)))


def test_the_second_round_moved_the_selector_unless_its_start_was_better(run):
    first, second = (load_file(stage(run, f"round{number}-selector") / "model/model.safetensors") for number in (1, 2))
    assert [{tensor.dtype for tensor in model.values()} for model in (first, second)] == [
        {torch.float32},
        {torch.bfloat16},
    ]
    moved = any(not torch.equal(first[name].bfloat16(), second[name]) for name in first)
    assert moved != run.summary["rounds"][1]["validation_f1"]["kept_start"]


def test_an_untied_model_trained_on_two_ranks_in_bfloat16(run):
    selector = stage(run, "round1-selector")
    shape = json.loads((selector / "model/config.json").read_text())
    assert (shape["model_type"], shape["tie_word_embeddings"]) == ("qwen2", False)
    assert RewardState.load(selector).run["number of GPUs"] == "2"
    assert "world size: 2" in (selector / "sft.log").read_text()
    assert "compute dtype: torch.bfloat16" in (selector / "sft.log").read_text()
    assert sorted(file.name for file in (run.folder / "work/logs").iterdir()) == [
        "inference-0.log",
        "inference-1.log",
        "plan.txt",
    ]


def test_the_run_prints_its_plan_first_and_what_grpo_and_the_llm_came_to(finished):
    run, printed = finished
    assert printed.index("a full fine-tune on 2 processes") < printed.index("] inputs")
    for number, one in enumerate(run.summary["rounds"], 1):
        before, *after = (entry.f1 for entry in RewardState.load(stage(run, f"round{number}-selector")).history)
        assert one["validation_f1"] == {"before": before, "after": max(after), "kept_start": before > max(after)}
        assert re.search(rf"GRPO .*{100 * before:.1f} to {100 * max(after):.1f}", printed)
    assert "the LLM was not used" in printed and "builtin:tiny-qwen2:" not in printed


def test_the_pointers_moved(run):
    assert [(one["start"], one["end"]) for one in run.summary["rounds"]] == [(1, 20), (6, 15)]


def test_the_reward_weights_carried_over(run):
    first, second = (RewardState.load(stage(run, f"round{number}-selector")) for number in (1, 2))
    assert Weights() != first.weights == Weights(second.history[0].w_pos, second.history[0].w_neg) != second.weights


def test_grpo_had_valid_answers_to_learn_from(run):
    # The tiny model answers for three candidates whatever it is shown, and some lists are shorter.
    assert RewardState.load(stage(run, "round1-selector")).history[0].invalid_share <= 0.5
    for number in (1, 2):
        log = (stage(run, f"round{number}-selector") / "verl.log").read_text()
        rewards, gradients = (re.findall(rf"{key}:([\d.e+-]+)", log) for key in ("critic/score/max", "actor/grad_norm"))
        # Where a list's answers all earn the same, the gradient is below 1e-5.
        assert max(map(float, rewards)) > 0.5 and max(map(float, gradients)) > 0.01


@pytest.mark.parametrize("number", [1, 2])
def test_most_answers_for_three_candidates_are_valid_without_a_constraint(run, number):
    model, prompts = str(stage(run, f"round{number}-selector") / "model"), run.config.llm.prompts
    view, grpo = load_views(stage(run, "enrich"), run.link)[0], run.config.llm.grpo
    tokens = Tokens(model, preface=preface(prompts.domain, prompts.instruction))
    prompt = tokens.prompter(selector_chat, grpo.max_prompt_tokens)
    lists = [[view.left.record(row), *map(view.right.record, range(row, row + 3))] for row in range(40)]
    requests = [Request(prompt(records), grpo.max_answer_tokens) for records in lists]
    answers = TransformersEngine(batch_tokens=4096).complete(Model(model), requests)
    invalid = [parse_answer(answer.texts[0], 3) for answer in answers].count(None)
    assert invalid / len(lists) < 0.5


def test_records_were_enriched_in_two_views(run):
    views = load_views(stage(run, "enrich"), run.link)
    assert len(views) == 2
    assert all(any(view.left.columns["category"]) for view in views)
    assert all(view.left.columns["title"] == run.link.left.columns["title"] for view in views)


def test_a_model_that_knows_nothing_changes_no_match(run):
    compact = load_result(stage(run, "compact-decision"), run.folder)
    assert run.result.model.judge.pairs_in_scope > 0
    assert run.result.scores.probability.tolist() == compact.scores.probability.tolist()


def test_finished_stages_hold_no_pickle_and_no_checkpoint(run):
    kinds = {file.suffix for file in run.folder.rglob("*") if file.is_file()}
    assert kinds <= {
        ".json",
        ".safetensors",
        ".parquet",
        ".csv",
        ".yaml",
        ".txt",
        ".log",
        ".jinja",
        ".html",
        ".xlsx",
        "",
    }
    assert not list(run.folder.rglob("scratch"))


def test_every_weights_file_has_a_checksum(run):
    for folder in (run.folder / "stages").iterdir():
        found = {file.relative_to(folder).as_posix() for file in folder.rglob("*.safetensors")}
        assert json.loads((folder / "stage.json").read_text())["weights"].keys() == found
        check_weights(folder)


def test_running_again_repeats_no_stage(run):
    tiny(run.folder)
    assert json.loads((run.folder / "summary.json").read_text())["stages"] == run.summary["stages"]


def test_the_dry_run_is_within_a_quarter_and_writes_nothing(run, tmp_path):
    report = tiny(tmp_path / "run", "--dry-run")
    estimate = int(re.search(r"Tokens: ([\d,]+)", report)[1].replace(",", ""))
    real = sum(one["tokens_read"] + one["tokens_written"] for one in run.summary["stages"])
    assert estimate == pytest.approx(real, rel=0.25)
    assert re.findall(r"^([a-z][\w-]+) +[\d,]+ ", report, re.MULTILINE) == [
        one["name"] for one in run.summary["stages"]
    ]
    assert not (tmp_path / "run").exists()


def test_new_rows_and_explanations_need_no_source_file(run):
    left_id, right_id = run.matches.iloc[0, :2]
    left = run.inputs.as_read["left"].cells
    rows = left.query("id == @left_id").assign(title=lambda rows: rows["title"] + " new")
    assert set(run.predict(rows)["left_id"]) <= {left_id} and run.explain(left_id, right_id).match
    assert run.predict(left).equals(run.matches)


def workers(process, word):
    """Wait until the run has a descendant with this word in its command, and return all of its descendants."""
    while process.poll() is None:
        with suppress(psutil.Error):
            if any(word in " ".join(child.cmdline()) for child in process.children(recursive=True)):
                time.sleep(1)
                return process.children(recursive=True)
        time.sleep(0.1)
    pytest.fail(f"The run ended with no {word} running: {process.stdout.read()}")


@pytest.mark.full
def test_a_run_broken_in_each_kind_of_long_stage_ends_as_an_undisturbed_one(run, tmp_path):
    out = shutil.copytree(run.folder, tmp_path / "run")
    names = [
        "enricher",
        "enrich",
        *(f"round1-{name}" for name in ("blocker", "retrieve", "matcher", "score", "selector")),
    ]
    for name in names:
        shutil.rmtree(out / stage(run, name).relative_to(run.folder))
    breaks = [*((name, "processes") for name in names), ("round1-selector", "raylet")]
    for (name, word), fault in zip(breaks, cycle(["kill the run", "kill its children"])):
        process = start(out)
        assert any(line.endswith(f"] {name}\n") for line in process.stdout), name
        family = workers(process, word)
        supervisor = next(child for child in family if "supervise" in " ".join(child.cmdline()))
        for victim in [supervisor.parent()] if fault == "kill the run" else supervisor.children():
            victim.send_signal(signal.SIGKILL)
        printed, _ = process.communicate()
        assert process.returncode and "Traceback" not in printed, printed
        _, alive = psutil.wait_procs(family, timeout=20)
        assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]
        assert (out / "matches.csv").read_bytes() == (run.folder / "matches.csv").read_bytes()
    tiny(out)
    resumed = verl_puer.load(out)
    assert resumed.matches.equals(run.matches)
    scores = [pd.read_parquet(stage(one, "round1-score") / "pairs.parquet")["matcher_logit"] for one in (run, resumed)]
    assert scores[1].to_numpy() == pytest.approx(scores[0].to_numpy(), abs=1e-3)


@pytest.mark.full
def test_the_papers_rules_run_with_reasoning_and_a_cold_start_in_every_round(data, tmp_path):
    paper, small = (OmegaConf.load(PRESETS / f"{name}.yaml") for name in ("paper", "tiny"))
    OmegaConf.save(
        OmegaConf.merge(paper, small, {"llm": {"matcher": {"max_prompt_tokens": 1024}}}), tmp_path / "both.yaml"
    )
    tiny(tmp_path / "run", "--rows", "24", "--known-pairs", "12", config=tmp_path / "both.yaml")
    run = verl_puer.load(tmp_path / "run")
    for number in (1, 2):
        selector = stage(run, f"round{number}-selector")
        start = RewardState.load(selector).history[0]
        assert (selector / "adapter").is_dir() and Weights(start.w_pos, start.w_neg) == Weights()
    probability = run.result.scores.probability
    assert ((probability >= 0) & (probability <= 1)).all() and run.result.model.judge is None


@pytest.mark.full
def test_a_trial_runs_each_stage_with_a_real_model_and_leaves_nothing(data, tmp_path):
    config = ROOT / "recipes/backbones/smollm2-cpu.yaml"
    download(load_config(config).llm.model)
    printed = tiny(tmp_path / "run", "--trial", config=config)
    assert "The trial passed." in printed and "before GRPO" in printed
    for name in ("enricher", "enrich", "round1-matcher", "round1-score", "round1-selector", "round1-select"):
        assert re.search(rf"^  {name} +\d+ s +[\d,]+ tokens$", printed, re.MULTILINE), printed
    assert not list(tmp_path.iterdir())


@pytest.mark.full
def test_a_failed_trial_names_the_cause_and_keeps_only_small_files(data, tmp_path):
    process = start(tmp_path / "run", "--trial", "llm.grpo.overrides=[no.such.key=1]")
    printed, _ = process.communicate()
    [folder] = tmp_path.iterdir()
    assert process.returncode == 1 and "no.such.key" in printed and f"Its logs are in {folder}" in printed
    assert list(folder.rglob("verl.log")) and not list(folder.rglob("*.safetensors"))
