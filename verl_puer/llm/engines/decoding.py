"""Constrained, seeded decoding for the transformers engine."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from llguidance import LLMatcher, LLTokenizer
from llguidance.hf import from_tokenizer
from transformers import GenerationConfig

from verl_puer.errors import StageError
from verl_puer.llm.engines.protocol import Completion, Request


class Decoder:
    """Answers a batch in which each row has its own constraint, length and random stream."""

    def __init__(self, network: Any, tokenizer: Any) -> None:
        self.network = network
        self.tokenizer = tokenizer
        self.stops = {tokenizer.eos_token_id, *np.atleast_1d(network.generation_config.eos_token_id or []).tolist()}
        self.vocabulary = from_tokenizer(tokenizer, max(len(tokenizer), network.get_output_embeddings().out_features))
        # A model's own defaults, such as Qwen's repetition penalty, would change the answers.
        network.generation_config = GenerationConfig(eos_token_id=list(self.stops), pad_token_id=tokenizer.eos_token_id)

    def complete(self, requests: Sequence[Request], inputs: dict[str, Any]) -> list[Completion]:
        """Answer `requests`, whose prompts are in `inputs` once per sample."""
        rows = [
            _Row(request, sample, self.vocabulary, self.stops)
            for request in requests
            for sample in range(request.samples)
        ]

        def pick(_: Any, scores: Any) -> Any:
            picked = [row.step(logits) for row, logits in zip(rows, scores.float().cpu().numpy(), strict=True)]
            forced = torch.full_like(scores, -torch.inf)
            forced[range(len(rows)), picked] = 0
            return forced

        longest = max(request.max_tokens for request in requests)
        self.network.generate(**inputs, max_new_tokens=longest, logits_processor=[pick])
        remaining = iter(rows)
        answers = [[row.tokens for row in islice(remaining, request.samples)] for request in requests]
        return [
            Completion(self.tokenizer.batch_decode(samples, skip_special_tokens=True), sum(map(len, samples)))
            for samples in answers
        ]


class _Row:
    def __init__(self, request: Request, sample: int, vocabulary: LLTokenizer, stops: set[int]) -> None:
        self.request = request
        self.stops = stops
        self.end = vocabulary.eos_token
        self.random = np.random.default_rng([request.seed, sample])
        self.grammar = _grammar(request, vocabulary)
        self.tokens: list[int] = []

    def step(self, logits: Any) -> int:
        if len(self.tokens) == self.request.max_tokens or self.stops.intersection(self.tokens[-1:]):
            return self.end
        if self.request.temperature:
            logits = logits / self.request.temperature + self.random.gumbel(size=len(logits))
        if self.grammar:
            allowed = np.frombuffer(self.grammar.compute_logit_bias(), np.uint8)[: len(logits)]
            logits = np.where(allowed, logits, -np.inf)
        token = int(logits.argmax())
        if self.grammar:
            self.grammar.consume_token(token)
        self.tokens.append(token)
        return token


def _grammar(request: Request, vocabulary: LLTokenizer) -> LLMatcher | None:
    if request.schema:
        source = LLMatcher.grammar_from_json_schema(request.schema, defaults={"whitespace_flexible": False})
    elif request.pattern:
        source = LLMatcher.grammar_from_regex(request.pattern)
    else:
        return None
    grammar = LLMatcher(vocabulary, source)
    if grammar.is_error():
        raise StageError(f"The answer's format cannot be enforced: {grammar.get_error()}")
    return grammar
