"""One contract, on every engine, with a real model."""

import json
import re
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest

from tests.llm.llama_server import serving
from verl_puer.config.llm import ServerConfig
from verl_puer.errors import StageError
from verl_puer.llm.answers import AnswerCache, key
from verl_puer.llm.devices import Devices
from verl_puer.llm.engines import Model, Prompt, Request
from verl_puer.llm.engines.hugging_face import TransformersEngine
from verl_puer.llm.engines.replicas import Replicas
from verl_puer.llm.engines.server import ServerEngine
from verl_puer.llm.engines.vllm_offline import VllmEngine
from verl_puer.llm.picks import picks_pattern
from verl_puer.llm.tiny import SAME
from verl_puer.prompts import selector_chat
from verl_puer.prompts.enrichment import enrichment_chat, enrichment_schema, proposal_chat, proposal_schema
from verl_puer.prompts.matcher import matcher_chat

pytestmark = pytest.mark.slow

RECORDS = [{"title": "canon eos " * n} | ({"mark": SAME} if n % 2 else {}) for n in (3, 1, 6, 2, 4)]
VLLM = pytest.param(
    "vllm", marks=[pytest.mark.gpu, pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed")]
)


@pytest.fixture(scope="module")
def url(tiny, tmp_path_factory):
    with serving(tiny.model().base, tmp_path_factory.mktemp("server")) as address:
        yield address


@pytest.fixture(params=["transformers", "server", VLLM])
def engine(request):
    if request.param == "server":
        return ServerEngine(ServerConfig(url=request.getfixturevalue("url")))
    if request.param == "vllm":
        return Replicas(VllmEngine(), Devices.visible().split(1))
    return TransformersEngine(batch_tokens=600)


@pytest.fixture
def prompts(tiny):
    return [tiny.prompter(matcher_chat, 500)([RECORDS[0], record]) for record in RECORDS]


@pytest.fixture
def labels(tiny):
    return [tiny.label("Yes"), tiny.label("No")]


def forward(network, prompts, labels):
    """The probabilities from one plain pass per prompt."""
    import torch

    tokens = [label.token for label in labels]
    return np.array([network(torch.tensor([p.tokens])).logits[0, -1, tokens].softmax(0).tolist() for p in prompts])


def load(model):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(model.base)


def test_probabilities_are_the_models_own(engine, tiny, prompts, labels):
    expected = forward(load(tiny.model()), prompts, labels)
    assert engine.choose(tiny.model(), prompts, labels) == pytest.approx(expected, abs=0.02)
    assert np.ptp(expected[:, 0]) > 0.2, "the answers could be in any order"


def test_each_answer_keeps_its_own_constraint_and_place(engine, tiny, tmp_path):
    attributes = ["colour", "model no"]
    listed = tiny.prompter(selector_chat, 900)(RECORDS[:4])
    imputation = tiny.prompter(partial(enrichment_chat, attributes=attributes), 900)(RECORDS[:2])
    proposal = tiny.prompter(partial(proposal_chat, most=2), 900)(RECORDS[:2])
    requests = [
        Request(listed, 60, pattern=picks_pattern(3), temperature=1.0, samples=12),
        Request(imputation, 200, enrichment_schema(attributes, 2, 6)),
        Request(listed, 3),
        Request(proposal, 80, proposal_schema(2)),
        Request(listed, 60),
    ]
    cache = AnswerCache(tmp_path)
    picks, values, cut, names, free = answers = engine.complete(tiny.model(), requests, cache.keep)

    assert len(picks.texts) == 12
    assert len(set(picks.texts)) > 1
    assert all(re.fullmatch(picks_pattern(3), text) for text in picks.texts)
    records = json.loads(values.texts[0])
    assert {number: list(record) for number, record in records.items()} == {"1": attributes, "2": attributes}
    assert all(len(value) <= 6 for record in records.values() for value in record.values())
    assert 1 <= len(json.loads(names.texts[0])["attributes"]) <= 2
    assert free.texts[0].endswith("</negative>")
    assert free.texts[0].startswith(cut.texts[0])
    assert cut.tokens == 3 < free.tokens < 60
    assert cache.load() == dict(zip(map(key, requests), answers, strict=True))


def test_a_seed_fixes_the_samples_whatever_else_is_asked(engine, tiny):
    request = Request(tiny.prompter(selector_chat, 900)(RECORDS[:4]), 60, None, picks_pattern(3), 1.0, samples=8)
    first, other, again = engine.complete(tiny.model(), [request, replace(request, seed=100), request])
    assert first == again != other


@pytest.mark.parametrize("engine", ["transformers", VLLM], indirect=True)
def test_an_adapter_is_applied(engine, tiny, prompts, labels, tmp_path):
    import peft
    import torch

    torch.manual_seed(0)
    plain = forward(load(tiny.model()), prompts, labels)
    settings = peft.LoraConfig(r=4, lora_alpha=16, target_modules="all-linear", init_lora_weights=False)
    adapted = peft.get_peft_model(load(tiny.model()), settings)
    adapted.save_pretrained(tmp_path)
    expected = forward(adapted, prompts, labels)
    assert np.abs(expected - plain).max() > 0.05
    assert engine.choose(Model(tiny.model().base, tmp_path), prompts, labels) == pytest.approx(expected, abs=0.02)


def test_a_prompt_too_long_for_the_server_is_an_error(url, tiny, labels):
    prompt = Prompt(matcher_chat({"text": "qz " * 3000}, {}), [])
    with pytest.raises(StageError, match=r"status 400.*context"):
        ServerEngine(ServerConfig(url=url)).choose(tiny.model(), [prompt], labels)


def test_a_shared_beginning_is_read_once_and_changes_no_answer(tiny, labels):
    import torch

    from verl_puer.llm.engines.prefixes import next_token_logits

    network, read, prompter = load(tiny.model()), [], tiny.prompter(matcher_chat, 500)
    lefts = [{"title": "nikon d90 body " * n} for n in (1, 6, 3)]
    prompts = [prompter([left, right]) for right in [*RECORDS, RECORDS[0]] for left in lefts]
    prompts.append(Prompt([], [5, 6]))
    expected = forward(network, prompts, labels)
    network.get_input_embeddings().register_forward_hook(lambda _, tokens, __: read.append(tokens[0].numel()))
    for budget in (1, 400, 10_000):
        read.clear()
        logits = next_token_logits(network, [list(p.tokens) for p in prompts], [one.token for one in labels], budget)
        assert torch.tensor(logits).softmax(1).numpy() == pytest.approx(expected, abs=1e-4)
        assert sum(read) < 0.7 * sum(len(prompt.tokens) for prompt in prompts)
