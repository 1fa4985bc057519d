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
from safetensors.numpy import load_file

import verl_puer
from tests.isolation import isolated
from verl_puer.config.load import load_config
from verl_puer.llm.hub import download
from verl_puer.plugin.history import RewardState
from verl_puer.reward import Weights
from verl_puer.workflow.views import load_views

pytestmark = [pytest.mark.slow, pytest.mark.verl]

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(sys.executable).parent


def start(out, *options):
    """Run the recipe on Amazon-Google where the data is, and else `puer match` on the bundled example."""
    if Path(os.environ.get("PUER_DATA_DIR", ROOT), "amazon-google").is_dir():
        command = ["bash", ROOT / "recipes/run_ag.sh"]
    else:
        left, right, known = (ROOT / f"examples/products/{name}.csv" for name in ("left", "right", "known"))
        command = [PROGRAMS / "puer", "match", left, right, "--known", known]
    # Old weights are kept, so that the rounds can be compared.
    command += ["--config", "tiny", "--out", out, *options, "workflow.prune=false"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "PUER_VENV": sys.prefix}
    return psutil.Popen(isolated(command), env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def tiny(out, *options):
    process = start(out, *options)
    printed, _ = process.communicate()
    assert process.returncode == 0, printed
    return printed


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    download(load_config("tiny").blocker.encoder)
    out = tmp_path_factory.mktemp("tiny") / "a run"
    tiny(out)
    return verl_puer.load(out)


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


@pytest.mark.parametrize(("role", "file"), [("selector", "model"), ("blocker", "encoder")])
def test_the_second_round_moved_the_model(run, role, file):
    assert differ(*(stage(run, f"round{number}-{role}") / file / "model.safetensors" for number in (1, 2)))


def test_the_pointers_moved(run):
    assert [(one["start"], one["end"]) for one in run.summary["rounds"]] == [(1, 20), (6, 15)]


def test_the_reward_weights_carried_over(run):
    first, second = (RewardState.load(stage(run, f"round{number}-selector")) for number in (1, 2))
    assert Weights() != first.weights == Weights(second.history[0].w_pos, second.history[0].w_neg) != second.weights
    assert first.history[0].invalid_share < 1, "with no valid answer, GRPO has nothing to learn from"


def test_records_were_enriched_in_two_views(run):
    views = load_views(run.passes[-1].models["views"], run.view)
    assert len(views) == 2
    assert all(any(view.left.columns["category"]) for view in views)
    assert all(view.left.columns["title"] == run.view.left.columns["title"] for view in views)


def test_a_model_that_knows_nothing_changes_no_match(run):
    compact, final = run.passes
    assert final.decision.pairs_in_scope > 0
    assert final.scores["probability"].tolist() == compact.scores["probability"].tolist()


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
    rows = run.inputs.originals[0].query("id == @left_id").assign(title=lambda rows: rows["title"] + " new")
    assert set(run.predict(rows)["left_id"]) <= {left_id} and run.explain(left_id, right_id).match
    assert run.predict(run.inputs.originals[0]).equals(run.matches)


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
    scores = [pd.read_parquet(stage(one, "round1-score") / "pairs.parquet")["score"] for one in (run, resumed)]
    assert scores[1].to_numpy() == pytest.approx(scores[0].to_numpy(), abs=1e-3)
