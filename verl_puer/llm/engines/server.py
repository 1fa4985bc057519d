"""Inference through an OpenAI-compatible server."""

import json
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import numpy as np
import urllib3
from scipy.special import logsumexp, softmax

from verl_puer.config.server import ServerConfig
from verl_puer.data.pairs import Floats
from verl_puer.errors import ConfigError, StageError
from verl_puer.llm.engines.protocol import Completion, Keep, Label, Model, Prompt, Request

Item = TypeVar("Item")
Result = TypeVar("Result")
Post = Callable[..., Any]

TOP_TOKENS = 20  # the most that the protocol returns
CHUNK = 128  # requests between two calls of `keep`
PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\]")


@dataclass(frozen=True)
class ServerEngine:
    """The server holds the model and applies its chat template, so a role played here is not fine-tuned."""

    config: ServerConfig

    def choose(self, model: Model, prompts: Sequence[Prompt], labels: Sequence[Label]) -> Floats:
        def ask(post: Post, prompt: Prompt) -> Floats:
            reply = post(messages=prompt.chat, max_tokens=1, temperature=0, logprobs=True, top_logprobs=TOP_TOKENS)
            logprobs = reply["choices"][0].get("logprobs")
            if not logprobs or not logprobs.get("content"):
                raise StageError(f"{self.config.url} gives no logprobs, which the Matcher needs. Use another engine.")
            return _label_logprobs(logprobs["content"][0]["top_logprobs"], labels)

        return softmax(np.array(self._map(ask, model, prompts)), axis=1)

    def complete(self, model: Model, requests: Sequence[Request], keep: Keep | None = None) -> list[Completion]:
        def ask(post: Post, request: Request) -> Completion:
            # Not every server knows `n`, so each sample is a request of its own.
            replies = [post(**_body(request), seed=request.seed + sample) for sample in range(request.samples)]
            texts = [reply["choices"][0]["message"]["content"] or "" for reply in replies]
            written = sum(reply["usage"]["completion_tokens"] for reply in replies)
            return Completion(list(map(_unwrap, texts)) if request.pattern else texts, written)

        completions: list[Completion] = []
        for start in range(0, len(requests), CHUNK):
            chunk = requests[start : start + CHUNK]
            completions += self._map(ask, model, chunk)
            if keep:
                keep(chunk, completions[start:])
        return completions

    def headers(self) -> dict[str, str]:
        """Return the headers of every request, or raise if the server is not fully configured."""
        if not (self.config.url or "").startswith(("http://", "https://")):
            raise ConfigError("The server engine needs llm.inference.server.url, such as http://127.0.0.1:8000/v1.")
        if urllib3.util.parse_url(self.config.url or "").auth:
            raise ConfigError(
                "llm.inference.server.url holds a password, which would be saved with the run. "
                "Put the key in a variable, and name that in llm.inference.server.api_key_env."
            )
        if self.config.api_key_env is None:
            return {}
        if not (key := os.environ.get(self.config.api_key_env, "").strip()):
            raise ConfigError("llm.inference.server.api_key_env must be the name of a variable that is set.")
        return {"Authorization": f"Bearer {key}"}

    def _map(self, ask: Callable[[Post, Item], Result], model: Model, items: Sequence[Item]) -> list[Result]:
        config, headers = self.config, self.headers()
        url = f"{(config.url or '').rstrip('/')}/chat/completions"
        retries = urllib3.Retry(config.retries, allowed_methods=None, status_forcelist=PASSING_FAULTS, backoff_factor=1)

        def post(**body: Any) -> Any:
            body["model"] = config.model or model.base
            try:
                # A redirect would send the records to an address that the user never named.
                response = http.request("POST", url, json=body, headers=headers, redirect=False)
            except urllib3.exceptions.HTTPError as error:
                raise StageError(f"{url} did not answer. Check that the server is up. ({error})") from error
            if response.status != 200:
                # A refusal may quote the key.
                detail = (
                    "check the key" if response.status in (401, 403) else response.data[:300].decode(errors="replace")
                )
                raise StageError(f"{url} answered with status {response.status}: {detail}")
            return response.json()

        with (
            _connections(url, maxsize=config.concurrency, timeout=config.timeout, retries=retries) as http,
            ThreadPoolExecutor(config.concurrency) as pool,
        ):
            try:
                return list(pool.map(lambda item: ask(post, item), items))
            except (ValueError, LookupError, TypeError) as error:
                raise StageError(f"{url} did not answer like an OpenAI-compatible server: {error!r}") from error


def _connections(url: str, **options: Any) -> urllib3.PoolManager:
    """Go through the proxy that the environment names for `url`, but never to reach this machine."""
    target = urllib3.util.parse_url(url)
    proxy, host = getproxies().get(target.scheme or ""), target.host or ""
    if not proxy or proxy_bypass(target.netloc or "") or _LOOPBACK.fullmatch(host):
        return urllib3.PoolManager(**options)
    address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    headers = urllib3.make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
    return urllib3.ProxyManager(address._replace(auth=None).url, proxy_headers=headers, **options)


def _label_logprobs(top: list[dict[str, Any]], labels: Sequence[Label]) -> Floats:
    # A label that is not listed is at most as likely as the last token that is.
    floor = min(entry["logprob"] for entry in top)
    found = [[entry["logprob"] for entry in top if entry["token"].strip() == label.text] for label in labels]
    return np.array([logsumexp(logprobs or [floor]) for logprobs in found])


def _body(request: Request) -> dict[str, Any]:
    body = {"messages": request.prompt.chat, "max_tokens": request.max_tokens, "temperature": request.temperature}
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
