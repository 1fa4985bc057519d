"""Turning chats and answers into one model's tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from verl_puer.data.table import Record
from verl_puer.errors import ConfigError
from verl_puer.llm.demonstrations import Demonstration
from verl_puer.llm.engines import Label, Prompt
from verl_puer.llm.hub import locate
from verl_puer.prompts import CHAT_TEMPLATE_KWARGS, Chat, ChatFitter, prompt_ids


@cache
def load_tokenizer(name: str) -> Any:
    """Return a model's own tokenizer, which brings its chat template."""
    from transformers import AutoTokenizer

    # Left unset, transformers offers to run the model's own code, and a run's settings may be a stranger's.
    return AutoTokenizer.from_pretrained(locate(name), trust_remote_code=False)


@dataclass(frozen=True)
class Tokens:
    """The tokenizer of the model `name`, opened at first use."""

    name: str
    open_tokenizer: Callable[[str], Any] = field(default=load_tokenizer, kw_only=True)
    preface: str = field(default="", kw_only=True)  # opens every prompt

    @cached_property
    def tokenizer(self) -> Any:
        return self.open_tokenizer(self.name)

    def prompter(
        self, render: Callable[..., Chat], budget: int, demonstrations: Sequence[Demonstration] = ()
    ) -> Callable[[Sequence[Record]], Prompt]:
        """Return a function from records to their prompt, of at most `budget` tokens.

        Demonstrations come before the question as earlier turns, each within a budget of its own.
        """
        fitter, shown = ChatFitter(self.tokenizer, budget, self.preface), []
        for one in demonstrations:
            shown += [fitter.fit(render, one.records)[-1], {"role": "assistant", "content": one.answer}]

        def prompt(records: Sequence[Record]) -> Prompt:
            system, question = fitter.fit(render, records)
            chat = [system, *shown, question]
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
