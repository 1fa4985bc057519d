"""Stand-ins for the tokenizer, the engine and the trainers, which count what the real ones would do."""

import json
import math
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from verl_puer.config.llm import LlmConfig
from verl_puer.data.pairs import Floats
from verl_puer.llm import grpo
from verl_puer.llm.engines import Completion, Keep, Label, Model, Prompt, Request
from verl_puer.llm.picks import format_picks
from verl_puer.llm.trainer import Example
from verl_puer.plugin.history import RewardState
from verl_puer.plugin.rows import read_rows
from verl_puer.prompts import Chat, ChatFitter, preface, prompt_ids, selector_chat
from verl_puer.prompts.enrichment import format_values
from verl_puer.reward import format_answer

# Splits text about as finely as the tokenizers of Qwen and SmolLM2 do: digits alone, and long words in parts.
_PIECE = re.compile(r" ?[A-Za-z]{1,7}|\d| ?[!-/:-@\[-`{-~]{1,2}|.", re.DOTALL)
_TOKENS_PER_TURN = 5
TYPICAL_VALUE = "a value"


class CountingTokenizer:
    """Acts as a tokenizer whose tokens are only a count. It counts each distinct line once, which is much faster."""

    eos_token_id = 0

    def __init__(self, tokenizer: Any = None) -> None:
        """Count with a real `tokenizer`, or else by a rule of thumb."""
        self.added_tokens_decoder: dict[int, Any] = {}
        self._frame = 3 + 2 * _TOKENS_PER_TURN
        split: Callable[[str], Sequence[Any]] = _PIECE.findall
        if tokenizer is not None:
            self._frame = (
                len(prompt_ids(tokenizer, [{"role": role, "content": "a"} for role in ("system", "user")])) - 2
            )
            split = partial(tokenizer.encode, add_special_tokens=False)
        self._count = cache(lambda line: len(split(line)))

    def encode(self, text: str, **_: Any) -> range:
        return range(sum(map(self._count, text.split("\n"))) + text.count("\n"))

    def apply_chat_template(self, chat: Chat, tokenize: bool = True, **_: Any) -> range | str:
        return range(self._frame + sum(len(self.encode(turn["content"])) for turn in chat)) if tokenize else ""


@dataclass
class CountingBackend:
    """Plays the engine and both trainers. Its answers mean nothing, and have a typical length."""

    config: LlmConfig
    tokenizer: Callable[[str], CountingTokenizer]
    commands: list[str] = field(default_factory=list)

    def choose(self, model: Model, prompts: Sequence[Prompt], labels: Sequence[Label]) -> Floats:
        self.commands.append(f"inference: {len(prompts):,} prompts, one token each")
        return np.full((len(prompts), len(labels)), 1 / len(labels))

    def complete(self, model: Model, requests: Sequence[Request], keep: Keep | None = None) -> list[Completion]:
        self.commands.append(f"inference: {len(requests):,} prompts, answered in full")
        return list(map(self._completion, requests))

    def fine_tune(self, model: Model, examples: Sequence[Example], out: Path, scratch: Path) -> float:
        sft = self.config.sft
        self.commands.append(f"{sft.executable} train train.yaml  # {len(examples):,} examples, {sft.epochs:g} epochs")
        return sft.epochs

    def merge(self, model: Model, scratch: Path) -> Path:
        self.commands.append(f"{self.config.sft.executable} export export.yaml")
        return scratch / "merge" / "model"

    def reinforce(self, job: grpo.GrpoJob) -> grpo.GrpoResult:
        tokenizer = self.tokenizer(self.config.selector.model or self.config.model)
        prompts, thinking = self.config.prompts, self.config.selector.think_tokens
        fitter = ChatFitter(tokenizer, job.grpo.max_prompt_tokens, preface(prompts.domain, prompts.instruction))
        render = partial(selector_chat, think=thinking > 0)

        def sizes(file: Path) -> Floats:
            rows = [row for _, row in read_rows(file)]
            chats = (fitter.fit(render, [row["record"], *row["candidates"]]) for row in rows)
            read = [len(prompt_ids(tokenizer, chat)) for chat in chats]
            written = [1 + thinking + len(tokenizer.encode(format_answer(row["labels"]))) for row in rows]
            return np.array([read, written]).T

        training, validation = sizes(job.train), sizes(job.validation)
        plan = grpo.plan(job.grpo, len(training))
        answers = plan.steps * plan.batch_size * job.grpo.group_size
        validations = 1 + math.ceil(plan.steps / plan.steps_per_update)
        read, written = answers * training.mean(axis=0) + validations * validation.sum(axis=0)
        self.commands.append(shlex.join(grpo.build_command(job, len(training))))
        RewardState({}, job.weights).save(job.out)
        return grpo.GrpoResult(job.out / "model", plan.steps, job.weights, [], round(read), round(written))

    def _completion(self, request: Request) -> Completion:
        # Only the Enricher asks for a schema.
        role = self.config.enrichment if request.schema else self.config.selector
        text, tokenizer = self._typical_answer(request), self.tokenizer(self.config.model_of(role))
        reads = request.samples if self.config.engine_of(role) == "server" else 1
        return Completion([text] * request.samples, (1 + len(tokenizer.encode(text))) * request.samples, reads)

    def _typical_answer(self, request: Request) -> str:
        if request.pattern:
            return format_picks([True])
        if request.schema is None:
            # Only a Selector that reasons is unconstrained. Its question has two lines before the candidates.
            size = len(request.prompt.chat[-1]["content"].splitlines()) - 2
            return f"{' a' * self.config.selector.think_tokens}</think>{format_answer([True] * size)}"
        fields = request.schema["properties"]
        if "attributes" in fields:
            return json.dumps({"attributes": [f"attribute_{n}" for n in range(fields["attributes"]["maxItems"])]})
        return format_values([dict.fromkeys(record["properties"], TYPICAL_VALUE) for record in fields.values()])
