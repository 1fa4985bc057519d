"""Requests to an OpenAI-compatible server: OpenAI's own, vLLM, llama.cpp or Ollama."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

import openai

from verl_puer.config.server import ServerConfig
from verl_puer.errors import StageError
from verl_puer.prompts import CHAT_TEMPLATE_KWARGS, Chat

Item = TypeVar("Item")
Result = TypeVar("Result")

# vLLM and llama.cpp turn a model's reasoning off by the first of these, and Ollama and OpenAI by the second.
NO_REASONING = {"chat_template_kwargs": CHAT_TEMPLATE_KWARGS, "reasoning_effort": "none"}
# A limit per minute outlasts the retries that suit a fault of the network.
RATE_LIMIT_PATIENCE = 6
QUOTED_CHARACTERS = 300
_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-type", "content-length", "user-agent"}
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|0\.0\.0\.0|::1")
_REASONING = re.compile(r".*</think>|<think>.*", re.DOTALL)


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
        self._key, self._refused = config.key(section), set[str]()
        host = urlsplit(config.url or "").hostname or ""
        http = openai.DefaultHttpxClient(
            # A redirect would send the records to an address that the user never named.
            follow_redirects=False,
            mounts={"all://": None, "http://": None, "https://": None} if _LOOPBACK.fullmatch(host) else None,
            event_hooks={"request": [self._set_headers]},
        )
        self._client = openai.OpenAI(
            base_url=config.url, api_key="unused", timeout=config.timeout, max_retries=config.retries, http_client=http
        )

    def ask(self, model: str, chat: Chat, **wishes: Any) -> Reply:
        """Return the reply to a chat. `wishes` are those fields of the request that it can do without."""
        while True:
            fields = self._accepted(NO_REASONING | wishes)
            body = {"model": model, "messages": chat} | fields | self.config.extra_body
            try:
                return self._read(self._post({name: value for name, value in body.items() if value is not None}))
            except openai.APIStatusError as error:
                named = [name for name in fields if name in error.response.text and name not in self.config.extra_body]
                if error.status_code not in (400, 422) or not named:
                    raise self._failure(error) from None
                self._refused.update(named)
            except openai.APITimeoutError:
                raise RequestError(
                    f"{self.config.url} did not answer in {self.config.timeout:g} s. "
                    f"Raise {self.section}.timeout, or lower {self.section}.concurrency."
                ) from None
            except openai.APIConnectionError as error:
                cause = self._quote(str(error.__cause__))
                raise StageError(f"{self.config.url} did not answer. Check that the server is up. ({cause})") from None

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Work on several items at once. After an error or Ctrl-C, no further one is started."""
        with ThreadPoolExecutor(self.config.concurrency) as pool:
            return list(pool.map(work, items))

    def _accepted(self, fields: dict[str, Any]) -> dict[str, Any]:
        # OpenAI's reasoning models have another name for the limit, which Ollama would ignore.
        if "max_tokens" in fields and "max_tokens" in self._refused:
            fields = fields | {"max_completion_tokens": fields["max_tokens"]}
        return {name: value for name, value in fields.items() if name not in self._refused}

    def _post(self, body: dict[str, Any]) -> Any:
        try:
            return self._client.post("/chat/completions", body=body, cast_to=object)
        except openai.RateLimitError as error:
            if error.code == "insufficient_quota":
                raise
            patient = self._client.with_options(max_retries=RATE_LIMIT_PATIENCE * self.config.retries)
            return patient.post("/chat/completions", body=body, cast_to=object)

    def _read(self, reply: Any) -> Reply:
        try:
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            tokens = (choice.get("logprobs") or {}).get("content") or [{}]
            return Reply(
                _REASONING.sub("", choice["message"].get("content") or "").strip(),
                choice.get("finish_reason") == "length",
                tokens[0].get("top_logprobs") or [],
                int(usage.get("prompt_tokens") or 0),
                int(usage.get("completion_tokens") or 0),
            )
        except (LookupError, TypeError, AttributeError, ValueError):
            quoted = self._quote(str(reply))
            raise RequestError(f"{self.config.url} did not answer like an OpenAI-compatible server: {quoted}") from None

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
        for name in set(request.headers) - _PLAIN_HEADERS:
            del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
