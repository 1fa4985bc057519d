"""The real vLLM and verl, given the very values that a run would pass, up to where a GPU is first touched.

vLLM is told that it has A100s. The models have their real sizes and no weights.
"""

import asyncio
import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

import pytest

from tests.backbones import FAMILIES, real_config
from tests.plugin.test_in_verl import assert_valid_on_gpus, compose
from tests.plugin.test_launcher import job_in
from verl_puer.api import llm_roles
from verl_puer.config.load import load_config
from verl_puer.llm.devices import Devices
from verl_puer.llm.engines import Label, Model, Prompt, Request
from verl_puer.llm.engines.vllm_offline import VllmEngine
from verl_puer.llm.grpo import build_command
from verl_puer.llm.hub import locate
from verl_puer.llm.node.hardware import GIB, Node
from verl_puer.llm.node.plan import plan_run
from verl_puer.llm.picks import picks_pattern
from verl_puer.prompts.enrichment import enrichment_schema, proposal_schema

pytestmark = pytest.mark.full

CARDS = [1, 2, 4, 8]


@pytest.fixture(scope="module", autouse=True)
def a100s():
    # The kernels link the driver's library, which a machine without GPUs lacks.
    for name in ("_C", "_C_stable_libtorch", "_moe_C", "_moe_C_stable_libtorch", "vllm_flash_attn._vllm_fa2_C"):
        sys.modules[f"vllm.{name}"] = ModuleType(name)
    import torch
    import vllm.platforms
    from vllm.platforms.cuda import NonNvmlCudaPlatform
    from vllm.platforms.interface import DeviceCapability

    class A100s(NonNvmlCudaPlatform):
        get_device_capability = classmethod(lambda _, device_id=0: DeviceCapability(8, 0))
        get_device_name = classmethod(lambda _, device_id=0: "NVIDIA A100")
        get_device_total_memory = classmethod(lambda _, device_id=0: 80 * GIB)
        device_count = classmethod(lambda _: 8)
        is_cumem_allocator_available = classmethod(lambda _: True)

    for question in ("scaled_mm_supports_fp8", "scaled_mm_supports_block_fp8", "group_gemm_supported"):
        setattr(torch.ops._C, f"cutlass_{question}", lambda _: False)
    vllm.platforms.current_platform = A100s()


@pytest.fixture(autouse=True)
def own_environment():
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folders = {family: tmp_path_factory.mktemp(family) for family in FAMILIES}
    for family, folder in folders.items():
        for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
            shutil.copy(Path(locate("builtin:tiny-qwen2"), name), folder)
        real_config(family, dtype="bfloat16").save_pretrained(folder)
    return folders


@pytest.fixture
def started(monkeypatch):
    """Let `vllm.LLM` build its EngineArgs and its whole configuration, and check each request as its engine would."""
    from transformers import AutoTokenizer
    from vllm import LLM
    from vllm.lora.request import LoRARequest
    from vllm.v1.engine.llm_engine import LLMEngine

    class Stop(Exception):
        pass

    calls, real_init = [], LLM.__init__

    def from_engine_args(engine_args, usage_context):
        calls.append(SimpleNamespace(config=engine_args.create_engine_config(usage_context), sampling=[]))
        raise Stop

    def start(self, **settings):
        with pytest.raises(Stop):
            real_init(self, **settings)

    def generate(self, prompts, sampling_params, lora_request, use_tqdm):
        config, outputs = calls[-1].config, []
        assert isinstance(lora_request, LoRARequest) == (config.lora_config is not None)
        tokenizer = AutoTokenizer.from_pretrained(config.model_config.tokenizer)
        each = sampling_params if isinstance(sampling_params, list) else [sampling_params] * len(prompts)
        for prompt, sampling in zip(prompts, each, strict=True):
            sampling.verify(config.model_config, None, config.structured_outputs_config, tokenizer)
            assert len(prompt["prompt_token_ids"]) + sampling.max_tokens <= config.model_config.max_model_len
            calls[-1].sampling.append(sampling)
            logprobs = {token: SimpleNamespace(logprob=-1.0) for token in sampling.logprob_token_ids or ()}
            outputs.append(SimpleNamespace(outputs=[SimpleNamespace(text="", token_ids=[], logprobs=[logprobs])]))
        return outputs

    monkeypatch.setattr(LLMEngine, "from_engine_args", from_engine_args)
    monkeypatch.setattr(LLM, "__init__", start)
    monkeypatch.setattr(LLM, "generate", generate)
    return calls


def engine_for(monkeypatch, cards, *overrides):
    """Return one copy of the engine that a run on this many cards would start."""
    monkeypatch.setattr(Devices, "visible", lambda: Devices(tuple(map(str, range(cards)))))
    llm = plan_run(load_config("llm", overrides), Node.describe(f"{cards}x80")).config.llm
    replicas = llm_roles._engine(llm, llm.matcher, None)
    assert len(replicas.groups) * llm.inference.tensor_parallel == cards
    return replicas.engine


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("cards", "split"), [*((cards, 1) for cards in CARDS), (4, 2), (8, 4)])
def test_the_matcher_scores_with_its_adapter(started, models, monkeypatch, tmp_path, family, cards, split):
    from vllm import envs

    (tmp_path / "adapter_config.json").write_text(json.dumps({"r": 16}))
    engine = engine_for(monkeypatch, cards, f"llm.inference.tensor_parallel={split}")
    engine.choose(Model(str(models[family]), tmp_path), [Prompt([], range(1024))], [Label("Yes", 7), Label("No", 9)])
    [call] = started
    assert (call.config.lora_config.max_lora_rank, call.config.parallel_config.tensor_parallel_size) == (16, split)
    assert str(call.config.model_config.dtype) == "torch.bfloat16" and call.config.cache_config.enable_prefix_caching
    assert [sampling.logprob_token_ids for sampling in call.sampling] == [[7, 9]]
    assert envs.VLLM_USE_FLASHINFER_SAMPLER is False


@pytest.mark.parametrize("cards", CARDS)
def test_every_kind_of_request_is_valid_and_two_calls_share_one_start(started, models, monkeypatch, cards):
    engine, model = engine_for(monkeypatch, cards), Model(str(models["qwen2"]), longest=2000)
    prompt = Prompt([], range(1024))
    engine.complete(model, [Request(prompt, 120, proposal_schema(6))])
    requests = [
        Request(prompt, 900, enrichment_schema(["kind", "model no"], 2, 48), temperature=0.7, seed=prompt.seed(0)),
        Request(prompt, 64, pattern=picks_pattern(6), temperature=1.0, samples=8),
        Request(prompt, 128),
    ]
    engine.complete(model, requests)
    [call] = started
    assert [one.structured_outputs and one.structured_outputs._backend for one in call.sampling] == [
        *["guidance"] * 3,
        None,
    ]


def test_a_float32_model_between_rounds_runs_in_bfloat16(started, models, tmp_path):
    shutil.copytree(models["qwen2"], tmp_path, dirs_exist_ok=True)
    real_config("qwen2", dtype="float32").save_pretrained(tmp_path)
    VllmEngine().complete(Model(str(tmp_path)), [Request(Prompt([], [1]), 1)])
    assert str(started[0].config.model_config.dtype) == "torch.bfloat16"


def test_what_vllm_would_refuse_is_refused_here(started, models):
    model, prompt = Model(str(models["qwen2"])), Prompt([], [1])
    with pytest.raises(ValueError, match="attention heads"):
        VllmEngine(tensor_parallel=8).complete(model, [Request(prompt, 1)])
    with pytest.raises(ValueError, match=r"[Gg]rammar"):
        VllmEngine().complete(model, [Request(prompt, 1, pattern="(")])


def rollout_config(config, monkeypatch):
    """Return the configuration of the vLLM that verl's own server would start."""
    import ray
    from verl.workers.rollout.replica import RolloutMode
    from verl.workers.rollout.vllm_rollout.vllm_async_server import vLLMHttpServer
    from vllm.engine.arg_utils import AsyncEngineArgs

    class Server(vLLMHttpServer):
        async def run_server(self, args):
            self.started = AsyncEngineArgs.from_cli_args(args).create_engine_config()

    monkeypatch.setattr(ray, "get_runtime_context", lambda: SimpleNamespace(get_job_id=lambda: "job"))
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "127.0.0.1")
    rollout, model = config.actor_rollout_ref.rollout, config.actor_rollout_ref.model
    server = Server(rollout, model, RolloutMode.HYBRID, [], 0, 0, rollout.tensor_model_parallel_size, 1, "")
    asyncio.run(server.launch_server())
    return server.started


@pytest.mark.parametrize(
    ("preset", "family", "node", "overrides"),
    [
        *(("llm", "qwen2", f"{cards}x{memory}", []) for cards in CARDS for memory in (40, 80)),
        *(("llm", "qwen2", f"{cards}x24", []) for cards in CARDS[1:]),
        ("llm", "qwen3", "1x24", []),
        ("llm", "llama", "4x80", []),
        ("llm", "qwen2", "1x80", ["llm.grpo.lora_rank=0"]),
        ("paper", "qwen2", "4x80", []),
    ],
)
def test_verl_takes_the_plan_and_starts_vllm_with_it(models, monkeypatch, tmp_path, preset, family, node, overrides):
    from verl.utils.config import omega_conf_to_dataclass

    llm = plan_run(load_config(preset, [f"llm.model={FAMILIES[family]}", *overrides]), Node.describe(node)).config.llm
    grpo = replace(llm.grpo, max_answer_tokens=llm.selector_answer_tokens)
    config = compose(build_command(replace(job_in(tmp_path), model=models[family], grpo=grpo), 320)[3:])
    assert_valid_on_gpus(config)
    assert config.trainer.n_gpus_per_node == int(node[0])
    assert config.ray_kwargs.ray_init.runtime_env.env_vars.VLLM_USE_FLASHINFER_SAMPLER == "0"
    engine = omega_conf_to_dataclass(config.actor_rollout_ref.actor).engine
    assert engine.model_dtype == ("bf16" if grpo.lora_rank else "fp32")
    assert (engine.optimizer_offload, engine.offload_policy) == (
        grpo.offload == "between_steps",
        grpo.offload == "always",
    )

    vllm = rollout_config(config, monkeypatch)
    assert vllm.parallel_config.tensor_parallel_size == grpo.rollout_gpus
    assert vllm.model_config.max_model_len == grpo.max_prompt_tokens + grpo.max_answer_tokens
    weights = {"qwen2": 7.62e9, "qwen3": 4.02e9, "llama": 8.03e9}[family]
    given = vllm.cache_config.gpu_memory_utilization * Node.describe(node).card_memory
    assert given >= 2 * weights / grpo.rollout_gpus + 3.9 * GIB
