"""What the roles ask of an inference engine."""

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from verl_puer.data.pairs import Floats
from verl_puer.prompts import Chat


@dataclass(frozen=True)
class Model:
    """A Hugging Face name or folder, and perhaps a LoRA adapter on top of it."""

    base: str
    adapter: Path | None = None
    longest: int = 0  # tokens of a prompt with its answer, where later calls may need more than the first


@dataclass(frozen=True)
class Prompt:
    """A chat and its tokens. Trainers and local engines read only the tokens, so they cannot disagree."""

    chat: Chat
    tokens: Sequence[int]

    def seed(self, salt: int) -> int:
        """Return a seed of this prompt's own. With one seed for all, every answer would draw the same noise."""
        return zlib.crc32(json.dumps([salt, self.chat]).encode()) >> 2


@dataclass(frozen=True)
class Label:
    """An answer that is a single token."""

    text: str
    token: int


@dataclass(frozen=True)
class Request:
    """A prompt to answer, within a JSON `schema`, a regular expression (`pattern`) or neither."""

    prompt: Prompt
    max_tokens: int
    schema: dict[str, Any] | None = None
    pattern: str | None = None
    temperature: float = 0.0
    samples: int = 1  # more than one needs a temperature
    seed: int = 0


@dataclass(frozen=True)
class Completion:
    """One text per sample, and how many tokens they took together."""

    texts: list[str]
    tokens: int
    reads: int = 1  # of the prompt: a local engine reads it once, and a server once for each sample


# Called as answers arrive, so that they outlive a kill. It may run in another process.
Keep = Callable[[Sequence[Request], Sequence[Completion]], None]


class Engine(Protocol):
    """Runs a model. Each call loads it afresh, so ask everything at once. Results are in the order asked."""

    def choose(self, model: Model, prompts: Sequence[Prompt], labels: Sequence[Label]) -> Floats:
        """Return, per prompt, each label's probability of being the next token, given that one of them is.

        They are NaN where a server gave no readable answer.
        """

    def complete(self, model: Model, requests: Sequence[Request], keep: Keep | None = None) -> list[Completion]:
        """Answer each request."""
