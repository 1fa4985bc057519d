"""A role's language model: its tokenizer, who trains and runs it, and the tokens that this costs."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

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

    def model(self, folder: Path | None = None) -> Model:
        """Return the model as it comes, or with the adapter that `fine_tune` left in `folder`."""
        return Model(locate(self.name), folder / ADAPTER if folder else None)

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
