"""A role's language model: its tokenizer, who trains and runs it, and the tokens that this costs."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from verl_puer.errors import ConfigError
from verl_puer.llm.answers import AnswerCache, key
from verl_puer.llm.engines import Completion, Engine, Label, Model, Prompt, Request
from verl_puer.llm.hub import locate
from verl_puer.llm.trainer import Example, Trainer
from verl_puer.prompts import CHAT_TEMPLATE_KWARGS, Chat, ChatFitter, prompt_ids
from verl_puer.roles import SCRATCH, Floats
from verl_puer.tables import Record

ADAPTER = "adapter"  # within a model folder


@cache
def load_tokenizer(name: str) -> Any:
    """Return a model's own tokenizer, which brings its chat template."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(locate(name))


@dataclass(frozen=True)
class Backbone:
    name: str
    engine: Engine
    trainer: Trainer
    usage: Counter[str]
    open_tokenizer: Callable[[str], Any] = load_tokenizer

    @cached_property
    def tokenizer(self) -> Any:
        return self.open_tokenizer(self.name)

    def model(self, folder: Path | None = None) -> Model:
        """Return the model as it comes, or with the adapter that `fine_tune` left in `folder`."""
        return Model(locate(self.name), folder / ADAPTER if folder else None)

    def prompter(self, render: Callable[..., Chat], budget: int) -> Callable[[Sequence[Record]], Prompt]:
        """Return a function from records to their prompt, of at most `budget` tokens."""
        fitter = ChatFitter(self.tokenizer, budget)

        def prompt(records: Sequence[Record]) -> Prompt:
            chat = fitter.fit(render, records)
            return Prompt(chat, prompt_ids(self.tokenizer, chat))

        return prompt

    def encode(self, text: str) -> Sequence[int]:
        """Return the tokens of a piece of an answer, in which nothing counts as a control token."""
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)

    def label(self, text: str) -> Label:
        """Return a one-token answer."""
        tokens = self.encode(text)
        if len(tokens) != 1:
            raise ConfigError(
                f"The label {text!r} takes {len(tokens)} tokens in {self.name}. "
                "Set llm.matcher.labels to two words of one token each."
            )
        return Label(text, tokens[0])

    @cached_property
    def end_of_turn(self) -> int:
        """The token that the chat template puts after an answer, which is not always the tokenizer's end token."""
        chat = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "ANSWER"}]
        ending = self.tokenizer.apply_chat_template(chat, tokenize=False, **CHAT_TEMPLATE_KWARGS).rpartition("ANSWER")[
            2
        ]
        return next(iter(self.tokenizer.encode(ending.strip(), add_special_tokens=False)), self.tokenizer.eos_token_id)

    def choose(self, model: Model, prompts: Sequence[Prompt], labels: Sequence[Label]) -> Floats:
        """Return each label's probability, per prompt."""
        self.usage.update(tokens_read=sum(len(prompt.tokens) for prompt in prompts), tokens_written=len(prompts))
        return self.engine.choose(model, prompts, labels)

    def complete(self, model: Model, requests: Sequence[Request], cache: AnswerCache | None = None) -> list[Completion]:
        """Answer each request. The engine sees only those that are neither repeated nor in the cache."""
        keys = list(map(key, requests))
        answers = cache.load() if cache else {}
        new = {name: request for name, request in zip(keys, requests, strict=True) if name not in answers}
        if new:
            completions = self.engine.complete(model, list(new.values()), cache.keep if cache else None)
            answers.update(zip(new, completions, strict=True))
            self.usage["tokens_read"] += sum(len(request.prompt.tokens) for request in new.values())
            self.usage["tokens_written"] += sum(completion.tokens for completion in completions)
        return [answers[name] for name in keys]

    def fine_tune(self, lessons: Sequence[tuple[Prompt, str]], start_from: Path | None, out: Path) -> Model:
        """Teach the answer to each prompt, continuing the adapter in the model folder `start_from` if given."""
        examples = [Example(prompt.tokens, [*self.encode(answer), self.end_of_turn]) for prompt, answer in lessons]
        epochs = self.trainer.fine_tune(self.model(start_from), examples, out / ADAPTER, out / SCRATCH)
        self.usage["tokens_read"] += round(epochs * sum(len(example.prompt) for example in examples))
        self.usage["tokens_written"] += round(epochs * sum(len(example.answer) for example in examples))
        return self.model(out)
