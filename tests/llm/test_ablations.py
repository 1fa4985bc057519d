"""A role that is switched off asks nothing of the machine, the models or the node."""

import pytest

from tests.conftest import EXAMPLE
from verl_puer.api.llm_roles import check_llm
from verl_puer.config.load import load_config
from verl_puer.errors import ConfigError
from verl_puer.llm import checks, grpo, hub
from verl_puer.llm.counting import CountingTokenizer
from verl_puer.llm.devices import Devices
from verl_puer.llm.llama_factory import LlamaFactory
from verl_puer.llm.node.choice import plan_ahead
from verl_puer.planning import costs
from verl_puer.planning.dry_run import describe_run

ALONE = ["blocker.encoder=null", "llm.enrichment.enabled=false"]
SERVED = ["llm.inference.engine=server", "llm.inference.server.url=http://127.0.0.1:9/v1"]
OTHER = {"matcher": "selector", "selector": "matcher"}


@pytest.fixture
def demands(monkeypatch):
    """Return what the checks ask for, on a machine that has everything."""
    asked = set()
    monkeypatch.setattr(Devices, "visible", lambda: Devices(("0",)))
    monkeypatch.setattr(checks, "require", lambda modules, extra: asked.update(modules))
    monkeypatch.setattr(checks, "check_compiler", lambda: asked.add("compiler"))
    monkeypatch.setattr(checks, "check_cuda", lambda: asked.add("cuda"))
    monkeypatch.setattr(checks, "check_backbone", lambda config, name, *more: asked.add(f"{name}'s backbone"))
    monkeypatch.setattr(grpo, "check_machine", lambda config: asked.add("verl"))
    monkeypatch.setattr(LlamaFactory, "executable", lambda self: asked.add("llamafactory"))

    def check(*overrides):
        asked.clear()
        check_llm(load_config("llm", [*ALONE, *overrides]), dry_run=False)
        return asked - {"torch", "transformers"}

    return check


@pytest.fixture
def no_hub(monkeypatch):
    monkeypatch.setattr(hub, "find_spec", lambda module: None)
    yield
    hub.is_reachable.cache_clear()


def test_without_the_selector_nothing_of_grpo_is_needed(demands):
    matcher = {"matcher's backbone", "cuda", "llamafactory", "datasets", "llguidance", "peft"}
    engine = "llm.inference.engine=transformers"
    assert demands(engine, "workflow.selector=false", "llm.grpo.nodes=2") == matcher
    assert demands(engine) == matcher | {"selector's backbone", "verl", "compiler"}


@pytest.mark.parametrize("off", OTHER)
@pytest.mark.parametrize("engine", ["vllm", "server"])
def test_beside_a_served_role_the_other_needs_no_gpu_engine_or_trainer(demands, off, engine):
    settings = [f"workflow.{off}=false", f"llm.{off}.engine={engine}", f"llm.{OTHER[off]}.fine_tune=false"]
    assert demands(*SERVED, *settings) == {f"{OTHER[off]}'s backbone"}


def test_a_described_node_needs_grpos_gpus_only_if_grpo_runs(no_hub, tmp_path):
    def stages(*overrides):
        config = load_config("llm", ["llm.grpo.gpus=4", *overrides])
        return [stage.name for stage in plan_ahead(config, tmp_path, "1x40").stages]

    assert stages("workflow.selector=false") == stages("llm.selector.fine_tune=false") == ["Inference", "SFT"]
    with pytest.raises(ConfigError, match=r"llm\.grpo\.gpus is 4"):
        stages("workflow.matcher=false")


@pytest.mark.slow
@pytest.mark.parametrize("off", OTHER)
def test_a_dry_run_neither_opens_nor_names_the_unused_model(no_hub, monkeypatch, tmp_path, off):
    opened = set()
    monkeypatch.setattr(costs, "_counter", lambda model: opened.add(model) or CountingTokenizer())
    own = [f"llm.{name}.model=some/used" for name in ("enrichment", OTHER[off])]
    overrides = [*own, "llm.model=some/idle", f"workflow.{off}=false", "workflow.rounds=1"]
    options = {"known": EXAMPLE.known, "out": tmp_path, "config": "llm", "overrides": overrides, "node": "4x80"}
    report = describe_run(EXAMPLE.left, EXAMPLE.right, **options)
    assert opened == {"some/used"} and "some/used" in report and "some/idle" not in report
