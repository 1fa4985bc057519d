"""Requests to an OpenAI-compatible server: OpenAI's own, vLLM, llama.cpp or Ollama."""

import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

import openai

from verl_puer.config.server import ServerConfig
from verl_puer.errors import ConfigError, StageError
from verl_puer.prompts import CHAT_TEMPLATE_KWARGS, Chat

Item = TypeVar("Item")
Result = TypeVar("Result")

# vLLM and llama.cpp turn a model's reasoning off by the first of these, and Ollama and OpenAI by the second.
NO_REASONING = {"chat_template_kwargs": CHAT_TEMPLATE_KWARGS, "reasoning_effort": "none"}
# A limit per minute outlasts the retries that suit a fault of the network.
RATE_LIMIT_PATIENCE = 6
QUOTED_CHARACTERS = 300
LIMITS = ("max_tokens", "max_completion_tokens")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|0\.0\.0\.0|::1")
_REASONING = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)

# How servers word their refusals.
_NO_ROOM = re.compile(r"context[ _](length|size|window)|max_model_len|too (large|long)")
_SPENT_ON_REASONING = "model output limit was reached"
_OLLAMA_THINKING = re.compile(r"think value|support thinking")
_ECHOED_REQUEST = re.compile(r"""messages\\*["']: ?\[""")


class RequestError(StageError):
    """One request failed, and the next may not: it was refused, or took too long."""


@dataclass(frozen=True)
class Reply:
    text: str  # without any reasoning; empty if the model refused
    is_cut_off: bool
    top_logprobs: list[dict[str, Any]]  # of the first token, if the server gave any
    tokens_read: int
    tokens_written: int


class ChatClient:
    """No request suits every server, so a field that this one refuses is left out from then on."""

    def __init__(self, config: ServerConfig, section: str) -> None:
        """`section` is where the settings are, for messages."""
        self.config, self.section = config, section
        self._key, self._refusals = config.key(section), Counter[str]()
        try:
            http = openai.DefaultHttpxClient(
                # A redirect would send the records to an address that the user never named.
                follow_redirects=False,
                # The environment's proxy cannot reach this machine.
                trust_env=not _LOOPBACK.fullmatch(urlsplit(config.url or "").hostname or ""),
                event_hooks={"request": [self._set_headers]},
            )
        except Exception as error:  # of several kinds, and its text may hold the proxy's password
            raise ConfigError(
                f"The environment's proxy or certificates cannot be used ({type(error).__name__}). "
                "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE."
            ) from None
        self._client = openai.OpenAI(
            base_url=config.url, api_key="unused", timeout=config.timeout, max_retries=config.retries, http_client=http
        )

    def ask(self, model: str, chat: Chat, **wishes: Any) -> Reply:
        """Return the reply to a chat. `wishes` are those fields of the request that it can do without."""
        refusals = self._refusals.copy()
        while True:
            fields = _accepted(NO_REASONING | wishes, refusals)
            body = {"model": model, "messages": chat} | fields | self.config.extra_body
            try:
                reply = self._read(
                    json.loads(self._post({name: value for name, value in body.items() if value is not None}))
                )
            except openai.APIStatusError as error:
                said, own = error.response.text, fields.keys() - self.config.extra_body.keys()
                # OpenAI refuses logprobs with status 403.
                if error.status_code not in (400, 403, 422):
                    raise self._failure(error) from None
                if _SPENT_ON_REASONING in said:
                    return Reply("", True, [], 0, 0)
                if _NO_ROOM.search(said) and own.intersection(LIMITS):
                    # vLLM wants room for the whole limit. Without one, this answer gets what the prompt leaves.
                    wishes = {name: value for name, value in wishes.items() if name not in LIMITS}
                elif blamed := _blamed(error, own):
                    refusals.update(blamed)
                else:
                    raise self._failure(error) from None
            except openai.APITimeoutError:
                raise RequestError(
                    f"{self.config.url} did not answer in {self.config.timeout:g} s. "
                    f"Raise {self.section}.timeout, or lower {self.section}.concurrency."
                ) from None
            except openai.APIConnectionError as error:
                cause = self._quote(str(error.__cause__))
                raise StageError(f"{self.config.url} did not answer. Check that the server is up. ({cause})") from None
            except ValueError as error:
                raise self._unlike_a_server(error) from None
            else:
                # Only an answer shows that the fields were at fault, and not this chat.
                self._refusals = self._refusals | refusals
                return reply

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Work on several items at once. After an error no further one is started, and Ctrl-C waits for none."""
        waiting, results, errors = enumerate(items), dict[int, Result](), list[BaseException]()

        def take_turns() -> None:
            try:
                while not errors and (turn := next(waiting, None)):
                    results[turn[0]] = work(turn[1])
            except BaseException as error:
                errors.append(error)

        # Python would wait for an executor's threads before it exits, and a request can take minutes.
        threads = [threading.Thread(target=take_turns, daemon=True) for _ in items[: self.config.concurrency]]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        except BaseException as interruption:
            errors.insert(0, interruption)
        if errors:
            raise errors[0]
        return [results[place] for place in range(len(items))]

    def _post(self, body: dict[str, Any]) -> str:
        try:
            return self._client.post("/chat/completions", body=body, cast_to=str)
        except openai.RateLimitError as error:
            if error.code == "insufficient_quota" or not self.config.retries:
                raise
            patient = self._client.with_options(max_retries=RATE_LIMIT_PATIENCE * self.config.retries)
            return patient.post("/chat/completions", body=body, cast_to=str)

    def _read(self, reply: Any) -> Reply:
        try:
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            tokens = (choice.get("logprobs") or {}).get("content") or [{}]
            return Reply(
                _REASONING.sub("", (choice.get("message") or {}).get("content") or "").strip(),
                choice.get("finish_reason") == "length",
                tokens[0].get("top_logprobs") or [],
                int(usage.get("prompt_tokens") or 0),
                int(usage.get("completion_tokens") or 0),
            )
        except (LookupError, TypeError, AttributeError, ValueError):
            raise self._unlike_a_server(reply) from None

    def _unlike_a_server(self, reply: object) -> RequestError:
        quoted = self._quote(str(reply))
        return RequestError(f"{self.config.url} did not answer like an OpenAI-compatible server: {quoted}")

    def _failure(self, error: openai.APIStatusError) -> StageError:
        status, section = error.status_code, self.section
        said = f"{self.config.url} answered with status {status}"
        if status in (401, 403):
            # The reply may hold a part of the key.
            return StageError(f"{said}. Put a valid key in a variable, and name that in {section}.api_key_env.")
        said = f"{said}: {self._quote(error.response.text)}"
        if status == 404:
            return StageError(f"{said}\nCheck {section}.model, and {section}.url, which usually ends in /v1.")
        return RequestError(said) if status in (400, 408, 413, 422) or status >= 500 else StageError(said)

    def _quote(self, text: str) -> str:
        return " ".join((text.replace(self._key, "[key]") if self._key else text).split())[:QUOTED_CHARACTERS]

    def _set_headers(self, request: Any) -> None:
        """The library adds an account's details from the environment, which are not meant for this server."""
        request.headers.clear()
        request.headers["Host"] = request.url.netloc.decode()
        request.headers["Content-Length"] = str(len(request.content))
        request.headers["Content-Type"] = request.headers["Accept"] = "application/json"
        request.headers["User-Agent"] = "verl-puer"
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"


def _accepted(fields: dict[str, Any], refusals: Counter[str]) -> dict[str, Any]:
    """Leave out the fields that were refused, or put the next best in their place."""
    accepted = {name: value for name, value in fields.items() if not refusals[name]}
    # OpenAI's reasoning models have another name for the limit, which Ollama would ignore.
    if "max_tokens" in fields and refusals["max_tokens"] and not refusals["max_completion_tokens"]:
        accepted["max_completion_tokens"] = fields["max_tokens"]
    # A model that must reason is asked for little of it.
    if refusals["reasoning_effort"] == 1:
        accepted["reasoning_effort"] = "low"
    return accepted


def _blamed(error: openai.APIStatusError, fields: set[str]) -> set[str]:
    """Return those of the fields that a refusal objects to."""
    if named := fields.intersection(str(error.param).split(".")):
        return named
    # A copy of the request names every field, and blames none.
    if _ECHOED_REQUEST.search(said := error.response.text):
        return set()
    return fields.intersection(re.findall(r"\w+", _OLLAMA_THINKING.sub("reasoning_effort", said)))
