"""Inference with transformers, on the CPU or on the GPUs that this process can see."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scipy.special import softmax

from verl_puer.data.pairs import Floats
from verl_puer.llm.engines.batches import by_length, padded
from verl_puer.llm.engines.protocol import Completion, Keep, Label, Model, Prompt, Request


@dataclass(frozen=True)
class TransformersEngine:
    batch_tokens: int
    cpu_dtype: str = "float32"  # half precision is many times slower on most CPUs

    def choose(self, model: Model, prompts: Sequence[Prompt], labels: Sequence[Label]) -> Floats:
        from verl_puer.llm.engines.prefixes import next_token_logits

        tokens = [list(prompt.tokens) for prompt in prompts]
        logits = next_token_logits(self._load(model), tokens, [label.token for label in labels], self.batch_tokens)
        return softmax(logits, axis=1)

    def complete(self, model: Model, requests: Sequence[Request], keep: Keep | None = None) -> list[Completion]:
        from transformers import AutoTokenizer

        from verl_puer.llm.engines.decoding import Decoder

        network = self._load(model)
        decoder = Decoder(network, AutoTokenizer.from_pretrained(model.base, trust_remote_code=False))
        done: dict[int, Completion] = {}
        sizes = [(len(request.prompt.tokens) + request.max_tokens) * request.samples for request in requests]
        for batch in by_length(sizes, self.batch_tokens):
            chunk = [requests[position] for position in batch]
            rows = [request.prompt for request in chunk for _ in range(request.samples)]
            completions = decoder.complete(chunk, padded([row.tokens for row in rows], network.device))
            if keep:
                keep(chunk, completions)
            done.update(zip(batch, completions, strict=True))
        return [done[position] for position in range(len(requests))]

    def _load(self, model: Model) -> Any:
        import torch
        from transformers import AutoModelForCausalLM

        on_gpus = {"dtype": "bfloat16", "device_map": "auto"}
        placement = on_gpus if torch.cuda.is_available() else {"dtype": self.cpu_dtype}
        network = AutoModelForCausalLM.from_pretrained(model.base, trust_remote_code=False, **placement)
        if model.adapter:
            network.load_adapter(str(model.adapter))
        return network.eval()
