"""Inference with transformers, on the CPU or on the GPUs that this process can see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from verl_puer.llm.engines.protocol import Completion, Keep, Label, Model, Prompt, Request
from verl_puer.roles import Floats


@dataclass(frozen=True)
class TransformersEngine:
    batch_tokens: int

    def choose(self, model: Model, prompts: Sequence[Prompt], labels: Sequence[Label]) -> Floats:
        import torch

        network = _load(model)
        probabilities = np.empty((len(prompts), len(labels)))
        for batch in by_length([len(prompt.tokens) for prompt in prompts], self.batch_tokens):
            inputs = _padded([prompts[position] for position in batch], network.device)
            positions = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
            with torch.inference_mode():
                logits = network(**inputs, position_ids=positions, logits_to_keep=1, use_cache=False).logits[:, -1]
            probabilities[batch] = logits[:, [label.token for label in labels]].double().softmax(1).cpu().numpy()
        return probabilities

    def complete(self, model: Model, requests: Sequence[Request], keep: Keep | None = None) -> list[Completion]:
        from transformers import AutoTokenizer

        from verl_puer.llm.engines.decoding import Decoder

        network = _load(model)
        decoder = Decoder(network, AutoTokenizer.from_pretrained(model.base))
        done: dict[int, Completion] = {}
        sizes = [(len(request.prompt.tokens) + request.max_tokens) * request.samples for request in requests]
        for batch in by_length(sizes, self.batch_tokens):
            chunk = [requests[position] for position in batch]
            rows = [request.prompt for request in chunk for _ in range(request.samples)]
            completions = decoder.complete(chunk, _padded(rows, network.device))
            if keep:
                keep(chunk, completions)
            done.update(zip(batch, completions, strict=True))
        return [done[position] for position in range(len(requests))]


def by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Group positions into batches of at most `budget` tokens, padding included.

    The longest come first, so that running out of memory happens at once or never.
    """
    order = sorted(range(len(lengths)), key=lambda position: -lengths[position])
    start = 0
    while start < len(order):
        size = max(1, budget // lengths[order[start]])
        yield order[start : start + size]
        start += size


def _load(model: Model) -> Any:
    import torch
    from transformers import AutoModelForCausalLM

    # Half precision is many times slower on most CPUs.
    placement = {"dtype": "bfloat16", "device_map": "auto"} if torch.cuda.is_available() else {"dtype": "float32"}
    network = AutoModelForCausalLM.from_pretrained(model.base, **placement)
    if model.adapter:
        network.load_adapter(str(model.adapter))
    return network.eval()


def _padded(prompts: Sequence[Prompt], device: Any) -> dict[str, Any]:
    import torch

    def pad(rows: list[Any]) -> Any:
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side="left").to(device)

    rows = [torch.tensor(prompt.tokens) for prompt in prompts]
    return {"input_ids": pad(rows), "attention_mask": pad([torch.ones_like(row) for row in rows])}
