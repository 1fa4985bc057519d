"""The dry run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from verl_puer.api.fit import prepare
from verl_puer.benchmarks.catalogue import BENCHMARKS
from verl_puer.config.load import load_config
from verl_puer.llm import hub
from verl_puer.llm.node.shapes import shape_of
from verl_puer.planning.costs import plan

EXAMPLE = [Path(__file__).parents[2] / f"examples/products/{name}.csv" for name in ("left", "right", "known")]
AMAZON_GOOGLE = Path(os.environ.get("PUER_DATA_DIR", "no-data"), "amazon-google")
WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["transformers", "huggingface_hub", "verl", "ray", "datasets", "faiss"]))
from verl_puer.cli import main
try:
    main()
finally:
    assert "torch" not in sys.modules
"""


@pytest.fixture
def planned(monkeypatch):
    """Plan as on a machine that can read no model."""
    monkeypatch.setattr(hub, "find_spec", lambda module: None)

    def make(files, preset, *overrides):
        config = load_config(preset, overrides)
        return plan(prepare(*files, config, dry_run=True), config)

    yield make
    hub.is_reachable.cache_clear()


@pytest.mark.slow
def test_the_base_install_prints_stages_commands_tokens_and_disk(tmp_path):
    left, right, known = EXAMPLE
    options = ["--known", known, "--out", tmp_path / "run", "--config", "llm", "--dry-run"]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS, "match", left, right, *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for wanted in (
        r"round1-matcher +[1-9].*\n +llamafactory-cli train",
        r"\APlan for 4 × GPU of 80 GiB(.*\n)+  GRPO +a full fine-tune on 4 GPUs",
        r"round1-selector +[1-9].* 30\.5 GB\n",
        r"round2-selector +[1-9].* 15\.2 GB\n.* -m verl\.trainer\.main_ppo \S*=RUN/stages/round1-selector",
        r"Tokens: [1-9]",
        r"Disk: about \d{3}\.\d GB at most",
        r"estimated from words and digits",
    ):
        assert re.search(wanted, done.stdout)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_dry_run_plans_for_a_described_node(puer, planned, tmp_path):
    def dry_run(node):
        left, right, known = EXAMPLE
        options = ["--known", known, "--out", tmp_path, "--config", "llm", "--dry-run", "--node", node]
        return puer("match", left, right, *options, "workflow.rounds=1")

    printed = dry_run("2x24").out
    assert "LoRA of rank 16 on 2 GPUs" in printed
    assert all(word in printed for word in ("n_gpus_per_node=2 ", "lora_rank=16 ", "tensor_model_parallel_size=2 "))
    for node, message in ("1x24", "This backbone fits"), ("4x80,driver=535", "580 or newer"):
        refused = dry_run(node)
        assert refused.status == 2 and message in refused.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "idle"),
    [
        ("llm.enrichment.enabled=false", "enrich"),
        ("workflow.selector=false", "select"),
        ("workflow.matcher=false", "matcher"),
    ],
)
def test_an_ablated_role_costs_nothing(planned, override, idle):
    steps = planned(EXAMPLE, "paper", "workflow.rounds=1", "llm.enrichment.views=1", override).steps
    assert {step.tokens_read for step in steps if idle in step.name} == {0}
    assert any(step.tokens_read for step in steps)


@pytest.mark.slow
@pytest.mark.skipif(not AMAZON_GOOGLE.is_dir(), reason="needs Amazon-Google in PUER_DATA_DIR")
def test_llm_takes_at_most_a_tenth_of_the_tokens_of_paper(planned):
    files = [AMAZON_GOOGLE / name for name in ("tableA.csv", "tableB.csv", "known-0.csv")]
    # The recipe's fixed attributes make `paper` cheaper than a vote does.
    attributes = f"llm.enrichment.attributes=[{BENCHMARKS['amazon-google'].attributes}]"
    cascade, paper = planned(files, "llm"), planned(files, "paper", attributes)
    assert 0 < cascade.tokens_read + cascade.tokens_written <= (paper.tokens_read + paper.tokens_written) / 10


@pytest.mark.slow
def test_a_models_size_follows_from_its_shape(tiny):
    from safetensors.numpy import load_file

    weights = sum(tensor.size for tensor in load_file(Path(tiny.model().base, "model.safetensors")).values())
    assert shape_of(tiny.name).weights == pytest.approx(weights, rel=0.01)
