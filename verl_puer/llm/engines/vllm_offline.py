"""Offline inference with vLLM, on the GPUs that this process can see."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import softmax

from verl_puer.data.pairs import Floats
from verl_puer.llm.engines.protocol import Completion, Keep, Label, Model, Prompt, Request
from verl_puer.plugin.local_ray import vllm_environment

LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)  # the only values of max_lora_rank that vLLM takes
# vLLM's default of 0.92 fails if anything else, even an idle CUDA context or two, is on the card.
MEMORY_SHARE = 0.85
CHUNK = 2048  # requests between two calls of `keep`


@dataclass(frozen=True)
class VllmEngine:
    """vLLM frees its GPUs only when its process ends, so use this through `Replicas`."""

    tensor_parallel: int = 1
    overrides: dict[str, Any] = field(default_factory=dict)
    _started: dict[Model, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def choose(self, model: Model, prompts: Sequence[Prompt], labels: Sequence[Label]) -> Floats:
        from vllm import SamplingParams

        tokens = [label.token for label in labels]
        llm = self._load(model, max(len(prompt.tokens) for prompt in prompts) + 1)
        sampling = SamplingParams(temperature=0.0, max_tokens=1, logprob_token_ids=tokens)
        firsts = [output.outputs[0].logprobs[0] for output in _generate(llm, model, prompts, sampling)]
        return softmax(np.array([[first[token].logprob for token in tokens] for first in firsts]), axis=1)

    def complete(self, model: Model, requests: Sequence[Request], keep: Keep | None = None) -> list[Completion]:
        llm = self._load(model, max(len(request.prompt.tokens) + request.max_tokens for request in requests))
        done: dict[int, Completion] = {}
        for positions in _chunks(requests):
            chunk = [requests[position] for position in positions]
            outputs = _generate(llm, model, [request.prompt for request in chunk], list(map(_sampling, chunk)))
            completions = [
                Completion([one.text for one in output.outputs], sum(len(one.token_ids) for one in output.outputs))
                for output in outputs
            ]
            if keep:
                keep(chunk, completions)
            done.update(zip(positions, completions, strict=True))
        return [done[position] for position in range(len(requests))]

    def _load(self, model: Model, longest: int) -> Any:
        os.environ.update(vllm_environment())
        from vllm import LLM

        if model not in self._started:
            self._started[model] = LLM(**self._settings(model, max(longest, model.longest)))
        return self._started[model]

    def _settings(self, model: Model, longest: int) -> dict[str, Any]:
        settings = {
            "model": model.base,
            "tensor_parallel_size": self.tensor_parallel,
            # One prompt over this length would abort its whole batch.
            "max_model_len": longest + 1,
            "gpu_memory_utilization": MEMORY_SHARE,
            "enable_prefix_caching": True,
            # An engine lives for one stage, and compiling would take longer than most stages do.
            "enforce_eager": True,
            # The library that the transformers engine uses too. Whitespace can only be switched off here.
            "structured_outputs_config": {"backend": "guidance", "disable_any_whitespace": True},
        }
        if model.adapter:
            rank = json.loads((model.adapter / "adapter_config.json").read_text())["r"]
            settings |= {"enable_lora": True, "max_lora_rank": min(size for size in LORA_RANKS if size >= rank)}
        return settings | self.overrides


def _generate(llm: Any, model: Model, prompts: Sequence[Prompt], sampling: Any) -> Any:
    from vllm.lora.request import LoRARequest

    # vLLM caches adapters by id and name. An engine sees one adapter in its life, so neither can be stale.
    adapter = LoRARequest(lora_name="adapter", lora_int_id=1, lora_path=str(model.adapter)) if model.adapter else None
    inputs = [{"prompt_token_ids": list(prompt.tokens)} for prompt in prompts]
    return llm.generate(inputs, sampling_params=sampling, lora_request=adapter, use_tqdm=False)


def _sampling(request: Request) -> Any:
    from vllm import SamplingParams
    from vllm.sampling_params import StructuredOutputsParams

    constrained = request.schema or request.pattern
    return SamplingParams(
        n=request.samples,
        temperature=request.temperature,
        seed=request.seed,
        max_tokens=request.max_tokens,
        structured_outputs=StructuredOutputsParams(json=request.schema, regex=request.pattern) if constrained else None,
    )


def _chunks(requests: Sequence[Request]) -> list[list[int]]:
    # vLLM's guidance backend compiles in threads that share one attribute, so a batch keeps to one constraint.
    groups: dict[str, list[int]] = defaultdict(list)
    for position, request in enumerate(requests):
        groups[json.dumps([request.schema, request.pattern])].append(position)
    return [group[start : start + CHUNK] for group in groups.values() for start in range(0, len(group), CHUNK)]
