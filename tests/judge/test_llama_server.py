"""A real server with a real, weak model as the judge: SmolLM2 in llama-server."""

import json
import shutil

import pytest

from tests.conftest import EXAMPLE
from tests.llm.llama_server import serving

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUDGET = 1000


def test_a_weak_judge_is_read_stopped_early_and_paid_once(puer, example_run, tmp_path):
    from huggingface_hub import snapshot_download

    model, out = snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]), tmp_path / "run"

    def match(url):
        """Return what the summary says of the judge, and of its stage."""
        settings = f"judge.url={url}", f"judge.model={MODEL}", f"judge.max_pairs={BUDGET}"
        done = puer("match", EXAMPLE.left, EXAMPLE.right, "--known", EXAMPLE.known, "--out", out, *settings)
        assert done.status == 0, done.err
        assert "failed" not in done.err
        assert "the LLM was not used" in done.out
        assert (out / "matches.csv").read_bytes() == (example_run.folder / "matches.csv").read_bytes()
        summary = json.loads((out / "summary.json").read_text())
        return summary["judge"], next(stage for stage in summary["stages"] if stage["name"] == "judge")

    with serving(model, tmp_path, pre_tokenizer="smollm", context=4096) as url:
        judge, stage = match(url)
    (tmp_path / "model.gguf").unlink()
    assert judge["verdict"] == "inaccurate"
    assert 0 < judge["pairs_graded"] == judge["pairs_asked"] < BUDGET / 10
    assert stage["tokens_read"] > stage["tokens_written"] > stage["requests"] > 0

    # The server is gone, so any request would end the run.
    shutil.rmtree(out / stage["folder"])
    again, redone = match(url)
    assert (out / stage["folder"]).is_dir()
    assert again == judge
    assert redone["tokens_read"] == 0
