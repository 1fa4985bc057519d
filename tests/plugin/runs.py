"""Running the launcher on verl's real trainer, without a network. As a program, it trains a pickled job."""

import json
import os
import pickle
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from tests.isolation import isolated
from tests.plugin import colours
from verl_puer.config.grpo import GrpoConfig
from verl_puer.config.reward import RewardConfig
from verl_puer.errors import PuerError
from verl_puer.llm.grpo import GrpoJob, train
from verl_puer.reward import Weights, parse_answer

ROOT = Path(__file__).parents[2]
# Ray's workers import the tests' parser, and verl installs a `tests` package of its own.
ENVIRONMENT = {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
# Far above any real duration. It only keeps a hung cluster from hanging the tests.
PATIENCE = 1200


def colour_job(folder, model, validation_rows, overrides=(), **settings):
    """Return a job on the colour task that dumps every scored answer under `folder`."""
    validation, training = colours.split()
    dumps = [f"trainer.rollout_data_dir={folder}/train", f"trainer.validation_data_dir={folder}/validation"]
    small = GrpoConfig(device="cpu", max_prompt_tokens=48, max_answer_tokens=16, micro_batch_size=128)
    return GrpoJob(
        model=model,
        train=colours.write(folder / "train.jsonl", training),
        validation=colours.write(folder / "validation.jsonl", validation[:validation_rows]),
        out=folder / "the run, it's",
        weights=Weights(),
        reward=RewardConfig(),
        grpo=replace(small, overrides=[*dumps, *overrides], **settings),
    )


@contextmanager
def started(job, program="tests.plugin.runs", **environment):
    """Yield the process that trains `job`, and kill it afterwards."""
    file = job.train.with_name("job.pickle")
    file.write_bytes(pickle.dumps(job))
    command = isolated([sys.executable, "-m", program, file])
    with subprocess.Popen(command, env=os.environ | ENVIRONMENT | environment) as process:
        try:
            yield process
        finally:
            descendants = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
            process.kill()
            assert not psutil.wait_procs(descendants, timeout=PATIENCE)[1]


def finish(job, program="tests.plugin.runs", **environment):
    """Train `job`, and return its result and the steps that it reported. The launcher's errors are raised here."""
    with started(job, program, **environment) as process:
        assert process.wait(PATIENCE) == 0
    outcome, steps = pickle.loads(job.train.with_name("outcome.pickle").read_bytes())
    if isinstance(outcome, PuerError):
        raise outcome
    return outcome, steps


def run_plain(command, **environment):
    """Run a command that starts verl without the launcher, and return its exit status and output."""
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": PATIENCE}
    done = subprocess.run(isolated(command), env=os.environ | ENVIRONMENT | path | environment, **options)
    return done.returncode, done.stdout


def dumped(folder, step):
    """Return the answers that verl dumped at a step."""
    return [json.loads(line) for line in (folder / f"{step}.jsonl").read_text().splitlines()]


def logged(log):
    """Return the metrics in verl's console output, by step."""
    lines = [line.partition("step:")[2].split(" - ") for line in log.splitlines() if " - puer/" in line]
    # Some values are printed as NumPy writes them: `np.float64(0.5)`.
    metric = re.compile(r"(\S+?):(?:np\.\w+\()?([-+.\w]+)")
    return {int(step): {m[1]: float(m[2]) for m in map(metric.match, metrics) if m} for step, *metrics in lines}


def assert_scored_with(answers, w_pos, w_neg, parser=parse_answer):
    """Check dumped rewards against the paper's formula, written out. A match always has the similarity 0.9."""
    for answer in answers:
        labels, picks = answer["gts"], parser(answer["output"], len(answer["gts"]))
        expected = 0
        if picks is not None:
            tp, tn = (sum(pick == label == side for pick, label in zip(picks, labels, strict=True)) for side in (1, 0))
            expected = (tp * w_pos + tn * w_neg) / (labels.count(1) * w_pos + labels.count(0) * w_neg)
            expected += 0.2 * 0.9 if tp and parser is parse_answer else 0
        assert answer["score"] == pytest.approx(expected, abs=1e-6)
    # Only a partly right answer tells one pair of weights from another.
    assert any(0 < answer["score"] < 1 and 0 < sum(answer["gts"]) < len(answer["gts"]) for answer in answers)


def train_pickled(file, adjust=lambda job: job):
    steps = []
    try:
        outcome = train(adjust(pickle.loads(file.read_bytes())), lambda *progress: steps.append(progress))
    except PuerError as error:
        outcome = error
    file.with_name("outcome.pickle").write_bytes(pickle.dumps((outcome, steps)))


if __name__ == "__main__":
    train_pickled(Path(sys.argv[1]))
