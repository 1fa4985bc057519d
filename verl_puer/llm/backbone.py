"""A role's language model: its tokenizer, who trains and runs it, and the tokens that this costs."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from verl_puer.data.pairs import Floats
from verl_puer.llm.answers import AnswerCache, key
from verl_puer.llm.engines import Completion, Engine, Label, Model, Prompt, Request
from verl_puer.llm.engines.replicas import Replicas
from verl_puer.llm.hub import locate
from verl_puer.llm.tokens import Tokens
from verl_puer.llm.trainer import Example, Trainer
from verl_puer.roles import SCRATCH

ADAPTER = "adapter"  # within a model folder

Result = TypeVar("Result")


@dataclass(frozen=True)
class Backbone(Tokens):
    engine: Engine
    trainer: Trainer
    usage: Counter[str]
    # A served model is the same in every round, so its answers are kept, by the `key` of their request.
    _choices: dict[str, Floats] = field(default_factory=dict, init=False, repr=False, compare=False)
    _completions: dict[str, Completion] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def _is_served(self) -> bool:
        return getattr(self.engine, "is_served", False)

    def model(self, folder: Path | None = None) -> Model:
        """Return the model as it comes, or with the adapter that `fine_tune` left in `folder`."""
        return Model(locate(self.name), folder / ADAPTER if folder else None)

    def choose(self, model: Model, prompts: Sequence[Prompt], labels: Sequence[Label]) -> Floats:
        """Return each label's probability, per prompt, or NaN where there is no readable answer."""
        if not self._is_served:
            return self._choose(model, prompts, labels)
        keys = [key(Request(prompt, max_tokens=1)) for prompt in prompts]
        if new := {name: prompt for name, prompt in zip(keys, prompts, strict=True) if name not in self._choices}:
            self._choices.update(zip(new, self._choose(model, list(new.values()), labels), strict=True))
        return np.array([self._choices[name] for name in keys])

    def _choose(self, model: Model, prompts: Sequence[Prompt], labels: Sequence[Label]) -> Floats:
        self.usage.update(tokens_read=sum(len(prompt.tokens) for prompt in prompts), tokens_written=len(prompts))
        probabilities = self.engine.choose(model, prompts, labels)
        if unreadable := int(np.isnan(probabilities[:, 0]).sum()):
            self.usage["unparsable"] += unreadable
        return probabilities

    def complete(self, model: Model, requests: Sequence[Request], cache: AnswerCache | None = None) -> list[Completion]:
        """Answer each request. The engine sees only those that are neither repeated nor in the cache."""
        keys = list(map(key, requests))
        answers = cache.load() if cache else self._completions if self._is_served else {}
        new = {name: request for name, request in zip(keys, requests, strict=True) if name not in answers}
        if new:
            completions = self.engine.complete(model, list(new.values()), cache.keep if cache else None)
            answers.update(zip(new, completions, strict=True))
            self.usage["tokens_read"] += sum(len(new[name].prompt.tokens) * answers[name].reads for name in new)
            self.usage["tokens_written"] += sum(completion.tokens for completion in completions)
        return [answers[name] for name in keys]

    def in_one_start(self, work: Callable[["Backbone"], Result]) -> Result:
        """Return `work(backbone)`, whose calls of one model share one start of a local engine. It must be picklable."""
        if not isinstance(self.engine, Replicas):
            return work(self)
        result, usage = self.engine.in_one_process(partial(_with_engine, replace(self, usage=Counter()), work))
        self.usage.update(usage)
        return result

    def fine_tune(self, lessons: Sequence[tuple[Prompt, str]], start_from: Path | None, out: Path) -> Model:
        """Teach the answer to each prompt, continuing the adapter in the model folder `start_from` if given."""
        examples = [Example(prompt.tokens, [*self.encode(answer), self.end_of_turn]) for prompt, answer in lessons]
        epochs = self.trainer.fine_tune(self.model(start_from), examples, out / ADAPTER, out / SCRATCH)
        self.usage["tokens_read"] += round(epochs * sum(len(example.prompt) for example in examples))
        self.usage["tokens_written"] += round(epochs * sum(len(example.answer) for example in examples))
        return self.model(out)


def _with_engine(backbone: Backbone, work: Callable[[Backbone], Result], engine: Engine) -> tuple[Result, Counter[str]]:
    return work(replace(backbone, engine=engine)), backbone.usage
