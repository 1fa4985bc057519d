"""The vLLM engine's calls, checked against the source of the pinned vLLM, which cannot run without a GPU.

Stand-ins for vLLM's classes take their signatures and fields from that source. A call that does not bind, or a read
of a field that is not there, fails here as it would there.
"""

import ast
import inspect
import json
import math
import os
import subprocess
import sys
import tomllib
import zipfile
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from verl_puer.llm.engines import Label, Model, Prompt, Request, vllm_offline
from verl_puer.llm.engines.vllm_offline import LORA_RANKS, VllmEngine

pytestmark = pytest.mark.slow

CLASSES = {
    "LLM": "entrypoints/llm.py",
    "EngineArgs": "engine/arg_utils.py",
    "SamplingParams": "sampling_params.py",
    "StructuredOutputsParams": "sampling_params.py",
    "StructuredOutputsConfig": "config/structured_outputs.py",
    "LoRARequest": "lora/request.py",
    "TokensPrompt": "inputs/llm.py",
    "RequestOutput": "outputs.py",
    "CompletionOutput": "outputs.py",
    "Logprob": "logprobs.py",
}


@cache
def wheel():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    [pin] = [line for line in project["optional-dependencies"]["gpu"] if line.startswith("vllm==")]
    folder = Path(sys.prefix, "sources", pin)
    if not any(folder.glob("*.whl")):
        options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, pin], check=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


def source(path):
    return wheel().read(f"vllm/{path}").decode()


def definition(path, name):
    def defines(node):
        return getattr(node, "name", None) == name or (
            isinstance(node, ast.Assign) and ast.unparse(node.targets) == name
        )

    return next(filter(defines, ast.parse(source(path)).body))


def choices(path, name):
    return ast.literal_eval(definition(path, name).value.slice)


@cache
def signature(name, method="__init__"):
    """A method's signature without `self`, or that which a dataclass or struct derives from its fields."""
    body = definition(CLASSES[name], name).body
    kinds, empty = inspect.Parameter, inspect.Parameter.empty
    function = next((node for node in body if getattr(node, "name", None) == method), None)
    if function is None:
        fields = [node for node in body if isinstance(node, ast.AnnAssign)]
        listed = [(field.target.id, kinds.KEYWORD_ONLY, field.value) for field in fields]
    else:
        given = function.args
        defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
        listed = [(a.arg, kinds.POSITIONAL_OR_KEYWORD, d) for a, d in zip(given.args, defaults, strict=True)][1:]
        listed += [(a.arg, kinds.KEYWORD_ONLY, d) for a, d in zip(given.kwonlyargs, given.kw_defaults, strict=True)]
    return inspect.Signature([kinds(arg, kind, default=None if default else empty) for arg, kind, default in listed])


def made(name, *args, **kwargs):
    return SimpleNamespace(**signature(name).bind(*args, **kwargs).arguments)


def result(name, **fields):
    return SimpleNamespace(**signature(name).bind_partial(**fields).arguments)


class CheckedLLM:
    def __init__(self, calls, **settings):
        # LLM hands what it does not know to EngineArgs.
        made("LLM", **{key: value for key, value in settings.items() if key in signature("LLM").parameters})
        made("EngineArgs", **settings)
        made("StructuredOutputsConfig", **settings["structured_outputs_config"])
        self.settings, self.batches = settings, []
        calls.append(self)

    def generate(self, *args, **kwargs):
        call = signature("LLM", "generate").bind(*args, **kwargs).arguments
        self.batches.append(call)
        sampling = call["sampling_params"]
        each = sampling if isinstance(sampling, list) else [sampling] * len(call["prompts"])
        return [self.answer(result("TokensPrompt", **p), s) for p, s in zip(call["prompts"], each, strict=True)]

    def answer(self, prompt, sampling):
        tokens = prompt.prompt_token_ids
        assert len(tokens) + sampling.max_tokens <= self.settings["max_model_len"]
        asked = getattr(sampling, "logprob_token_ids", [])
        logprobs = [{token: made("Logprob", logprob=math.log(token / 100)) for token in asked}]
        output = result("CompletionOutput", text=f"read {len(tokens)}", token_ids=[0, 0], logprobs=logprobs)
        return result("RequestOutput", outputs=[output] * getattr(sampling, "n", 1))


@pytest.fixture
def started(monkeypatch):
    """Put the stand-ins where the engine imports from, and return the LLMs that it starts."""
    calls = []
    imports = [
        node for node in ast.walk(ast.parse(inspect.getsource(vllm_offline))) if isinstance(node, ast.ImportFrom)
    ]
    modules = {}
    for node in (node for node in imports if node.module.split(".")[0] == "vllm"):
        path = node.module.removeprefix("vllm").strip(".").replace(".", "/")
        for name in (alias.name for alias in node.names):
            assert CLASSES[name] == f"{path}.py" if path else f'"{name}": ' in source("__init__.py")
            stand_in = partial(CheckedLLM, calls) if name == "LLM" else partial(made, name)
            modules.setdefault(node.module, {})[name] = stand_in
    for module, names in modules.items():
        monkeypatch.setitem(sys.modules, module, SimpleNamespace(**names))
    monkeypatch.setenv("VLLM_NO_USAGE_STATS", "0")
    monkeypatch.setenv("VLLM_USE_FLASHINFER_SAMPLER", "")
    monkeypatch.delenv("VLLM_USE_FLASHINFER_SAMPLER")
    return calls


def prompt(length):
    return Prompt([], range(length))


def test_scoring_with_an_adapter(started, tmp_path):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"r": 24}))
    labels = [Label("Yes", 30), Label("No", 10)]
    probabilities = VllmEngine(tensor_parallel=2).choose(Model("base", tmp_path), [prompt(5), prompt(9000)], labels)

    assert probabilities.tolist() == [pytest.approx([0.75, 0.25])] * 2
    [llm] = started
    wanted = {"max_lora_rank": 32, "enable_lora": True, "enable_prefix_caching": True, "tensor_parallel_size": 2}
    assert wanted.items() <= llm.settings.items()
    assert llm.batches[0]["lora_request"].lora_path == str(tmp_path)
    assert llm.batches[0]["lora_request"].lora_int_id >= 1
    for name, value in ("VLLM_NO_USAGE_STATS", "1"), ("VLLM_USE_FLASHINFER_SAMPLER", "0"):
        assert os.environ[name] == value and f'"{name}": lambda' in source("envs.py")


def test_completing_under_each_kind_of_constraint(started):
    schema = {"type": "object"}
    requests = [
        Request(prompt(1), 50, schema),
        Request(prompt(2), 50, pattern="a|b", temperature=1.0, samples=3),
        Request(prompt(3), 50),
        Request(prompt(4), 50, schema),
    ]
    completions = VllmEngine().complete(Model("base"), requests)

    assert [one.texts for one in completions] == [["read 1"], ["read 2"] * 3, ["read 3"], ["read 4"]]
    assert [one.tokens for one in completions] == [2, 6, 2, 2]
    [llm] = started
    constraints = [[sampling.structured_outputs for sampling in batch["sampling_params"]] for batch in llm.batches]
    as_json, as_regex = SimpleNamespace(json=schema, regex=None), SimpleNamespace(json=None, regex="a|b")
    assert constraints == [[as_json, as_json], [as_regex], [None]]
    backend = llm.settings["structured_outputs_config"]["backend"]
    assert backend in choices("config/structured_outputs.py", "StructuredOutputsBackend")


def test_the_lora_ranks_are_vllms():
    assert choices("config/lora.py", "MaxLoRARanks") == LORA_RANKS


def test_a_misspelt_setting_would_be_caught(started):
    with pytest.raises(TypeError, match="enable_prefix_cache"):
        VllmEngine(overrides={"enable_prefix_cache": True}).complete(Model("base"), [Request(prompt(1), 1)])
