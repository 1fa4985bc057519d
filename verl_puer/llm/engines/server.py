"""Inference through an OpenAI-compatible server."""

import json
import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from verl_puer.config.server import ServerConfig
from verl_puer.data.pairs import Floats
from verl_puer.errors import StageError
from verl_puer.llm.client import ChatClient, Reply, RequestError
from verl_puer.llm.engines.protocol import Completion, Keep, Label, Model, Prompt, Request
from verl_puer.prompts import Chat

Item = TypeVar("Item")
Result = TypeVar("Result")

SECTION = "llm.inference.server"
TOP_TOKENS = 5  # the most that OpenAI's newer models give
WORD_TOKENS, REASONING_TOKENS = 8, 4096
BATCH = 64  # prompts between two calls of `keep`
MIN_LABEL_SHARE = 0.5  # of the first token's probability
# A word is one vote, and is smoothed like the Selector's, since it does not say how sure the model is.
VOTE_SMOOTHING = 0.5

logger = logging.getLogger(__name__)


class UnreadableError(RequestError):
    """The server answered, but not in the form that was asked for."""

    def __init__(self, text: str) -> None:
        super().__init__(f"The answer was {text[:80]!r}." if text else "The answer was empty.")


@dataclass
class ServerEngine:
    """The server holds the model and applies its chat template, so a role played here is not fine-tuned."""

    config: ServerConfig
    is_served: ClassVar[bool] = True
    _has_answered: bool = False
    _reasoning_tokens: int = 0

    def choose(self, model: Model, prompts: Sequence[Prompt], labels: Sequence[Label]) -> Floats:
        def ask(prompt: Prompt) -> Floats:
            reply = self._ask(model, prompt.chat, WORD_TOKENS, temperature=0, logprobs=True, top_logprobs=TOP_TOKENS)
            return _probabilities(reply, [label.text.strip().casefold() for label in labels])

        rows = [row for _, answers in self._batches(ask, prompts) for row in answers]
        return np.array([np.full(len(labels), np.nan) if row is None else row for row in rows])

    def complete(self, model: Model, requests: Sequence[Request], keep: Keep | None = None) -> list[Completion]:
        def ask(request: Request) -> Completion:
            # Not every server knows `n`, so each sample is a request of its own.
            seeds = range(request.seed, request.seed + request.samples)
            replies = [self._ask(model, request.prompt.chat, **_wishes(request), seed=seed) for seed in seeds]
            texts = [_unwrap(reply.text) if request.pattern else reply.text for reply in replies]
            if not any(re.fullmatch(request.pattern or r"(?s).+", text) for text in texts):
                raise UnreadableError(texts[0])
            return Completion(texts, sum(reply.tokens_written for reply in replies), reads=request.samples)

        completions: list[Completion] = []
        for batch, answers in self._batches(ask, requests):
            asked = list(zip(batch, answers, strict=True))
            if keep:
                keep([request for request, answer in asked if answer], [answer for answer in answers if answer])
            completions += [answer or Completion([""] * one.samples, 0, reads=one.samples) for one, answer in asked]
        return completions

    @cached_property
    def _client(self) -> ChatClient:
        return ChatClient(self.config, SECTION)

    def _ask(self, model: Model, chat: Chat, max_tokens: int, **wishes: Any) -> Reply:
        """A model that reasons although told not to runs out of tokens once, and then gets room for it."""
        name, room = self.config.model or model.base, self._reasoning_tokens
        reply = self._client.ask(name, chat, max_tokens=max_tokens + room, **wishes)
        if reply.is_cut_off and not reply.text and not room:
            self._reasoning_tokens = REASONING_TOKENS
            return self._ask(model, chat, max_tokens, **wishes)
        return reply

    def _batches(
        self, ask: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[Sequence[Item], list[Result | None]]]:
        """Yield each batch with its answers, and None for those that were refused or cannot be read."""
        faults: list[RequestError] = []

        def attempt(item: Item) -> Result | None:
            try:
                return ask(item)
            except RequestError as error:
                faults.append(error)
                return None

        for start in range(0, len(items), BATCH):
            answers = self._client.map(attempt, batch := items[start : start + BATCH])
            lost = sum(answer is None for answer in answers)
            if lost == BATCH or (2 * lost > len(batch) and not self._has_answered):
                raise StageError(
                    f"{lost} of {len(batch)} prompts got no readable answer. {faults[-1]}\n"
                    f"Check the server, or choose another {SECTION}.model."
                )
            self._has_answered = True
            yield batch, answers
        if faults:
            logger.warning("%d of %d prompts got no readable answer. %s", len(faults), len(items), faults[-1])


def _probabilities(reply: Reply, labels: list[str]) -> Floats:
    """Read the first token's probabilities, or else the first word."""
    top = [(entry["token"].strip().casefold(), math.exp(entry["logprob"])) for entry in reply.top_logprobs]
    shares = np.array([sum(share for token, share in top if token == label) for label in labels], float)
    if shares.sum() >= MIN_LABEL_SHARE:
        # A label that is not listed is at most as likely as the last token that is, and as all the others together.
        listed = [share for _, share in top]
        shares[shares == 0] = max(min(*listed, 1 - sum(listed)), 0)
        return shares / shares.sum()
    # The word must stand alone: "No doubt they match" is not a no.
    word = re.split(r"[.,:;!\n]", reply.text)[0].strip(" *_`'\"").casefold()
    if word not in labels:
        raise UnreadableError(reply.text)
    return (np.equal(labels, word) + VOTE_SMOOTHING) / (1 + VOTE_SMOOTHING * len(labels))


def _wishes(request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {"max_tokens": request.max_tokens, "temperature": request.temperature}
    schema = request.schema
    if request.pattern:
        # The protocol's only constraint is a JSON object, so a pattern travels as its one field.
        answer = {"type": "string", "pattern": f"^{request.pattern}$"}
        schema = {
            "type": "object",
            "properties": {"answer": answer},
            "required": ["answer"],
            "additionalProperties": False,
        }
        body["max_tokens"] = request.max_tokens + 32
    if schema:
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "strict": True, "schema": schema},
        }
    return body


def _unwrap(text: str) -> str:
    try:
        return str(json.loads(text)["answer"])
    except (ValueError, LookupError, TypeError):
        return text
