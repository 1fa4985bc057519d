"""The reward without the trainer: in verl's evaluation script, and on other releases of verl."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.plugin import runs
from verl_puer.plugin.settings import REGISTER_MODULE
from verl_puer.reward import format_answer

SCORE = """
import sys, hydra, verl
from transformers import AutoTokenizer
from tests.plugin.test_in_verl import score
from verl_puer.cli.doctor import diagnose

def scored(*overrides):
    ours = ["reward.reward_manager.name=puer", "+reward.reward_kwargs.w_pos=3", "data.max_response_length=64"]
    with hydra.initialize_config_module("verl.trainer.config", version_base=None):
        config = hydra.compose("ppo_trainer", [*ours, *overrides])
    row = {"data_source": "puer", "reward_model": {"ground_truth": [1, 0]}}
    return score(config, AutoTokenizer.from_pretrained(sys.argv[1]), sys.argv[2], **row)["reward_score"]

def ask_for_the_trainer():
    from verl.trainer.ppo.v1 import get_trainer_cls
    get_trainer_cls("puer_sync")(config=None)

print("verl", verl.__version__, "scores", scored("+reward.reward_kwargs.adaptive=false"))
print("doctor", [check.detail for check in diagnose() if check.name == "verl plugin" and check.ok])
for attempt in (scored, ask_for_the_trainer):
    try:
        attempt()
    except Exception as error:
        print(attempt.__name__, error)
"""


@pytest.mark.slow
@pytest.mark.verl
def test_verls_evaluation_script_averages_the_scalar_score(tmp_path):
    rows = {
        "data_source": ["first", "second"],
        "responses": [[format_answer([1, 0]), format_answer([1, 1])], [format_answer([0, 0]), "no idea"]],
        "reward_model": [{"ground_truth": [1, 0]}] * 2,
    }
    pd.DataFrame(rows).to_parquet(tmp_path / "answers.parquet")
    overrides = [
        f"data.path={tmp_path}/answers.parquet",
        f"+reward.custom_reward_function.path={runs.ROOT}/reward/puer_reward.py",
        "+reward.custom_reward_function.name=compute_scalar_score",
        "+reward.custom_reward_function.reward_kwargs.w_pos=3",
        "ray_kwargs.ray_init.num_cpus=1",
        "+ray_kwargs.ray_init.address=local",
        "+ray_kwargs.ray_init.include_dashboard=false",
        f"hydra.run.dir={tmp_path}",
    ]
    local = [sys.executable, "-m", "verl_puer.plugin.local_ray"]
    status, output = runs.run_plain([*local, sys.executable, "-m", "verl.trainer.main_eval", *overrides])
    assert status == 0, output[-3000:]
    means = dict(re.findall(r"test_score/(\w+)': (?:np\.float64\()?([\d.]+)", output))
    assert {name: float(mean) for name, mean in means.items()} == {"first": (1 + 0.75) / 2, "second": (0.25 + 0) / 2}


@pytest.mark.full
@pytest.mark.parametrize("release", ["0.9.0", "0.8.0", "0.7.1"])
def test_the_reward_manager_scores_on_another_verl_and_the_trainer_says_why_it_cannot(tmp_path, tokenizer, release):
    folder = Path(sys.prefix, "sources", f"verl-{release}")
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "--quiet", "--system-certs", "--no-deps"]
    subprocess.run([*install, "--python", sys.executable, "--target", folder, f"verl=={release}"], check=True)
    tokenizer.save_pretrained(tmp_path)
    # verl finds plugins by itself from 0.9.
    named = {} if release >= "0.9" else {"VERL_USE_EXTERNAL_MODULES": REGISTER_MODULE}
    command = [sys.executable, "-c", SCORE, tmp_path, format_answer([1, 1])]
    status, output = runs.run_plain(command, PYTHONPATH=f"{runs.ROOT}:{folder}", **named)
    assert status == 0 and f"verl {release} scores 0.75" in output, output[-3000:]
    assert re.search(r"doctor .*loads the reward manager 'puer' alone", output)
    for attempt in ("scored", "ask_for_the_trainer") if release >= "0.9" else ("scored",):
        assert re.search(rf"{attempt} verl {release} is installed.*adaptive=false", output)
