"""The chat client and the server engine, against a scripted server on loopback."""

import json
import logging
import math
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from tests.llm.test_roles import STORE, VIEWS, backbone, candidates_of, lists, selector
from verl_puer.config.llm import MatcherConfig
from verl_puer.config.server import ServerConfig
from verl_puer.errors import ConfigError, StageError
from verl_puer.llm.answers import AnswerCache, key
from verl_puer.llm.backbone import Backbone
from verl_puer.llm.client import ChatClient, RequestError
from verl_puer.llm.engines import Label, Model, Prompt, Request
from verl_puer.llm.engines.server import BATCH, ServerEngine
from verl_puer.llm.matcher import LlmMatcher

CHAT = [{"role": "user", "content": "Hello"}]
WISHES = {"temperature": 0, "max_tokens": 50}
LABELS = [Label("Yes", 0), Label("No", 1)]
SILENCE = (0, None)


def reply(text, *top, finish="stop", **more):
    entries = [{"token": token, "logprob": math.log(probability)} for token, probability in top]
    logprobs = {"content": [{"top_logprobs": entries}]} if top else None
    return 200, {"choices": [{"message": {"content": text}, "logprobs": logprobs, "finish_reason": finish}], **more}


def refusal(message, param=None, status=400, code=None):
    return status, {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": code}}


GOOD = reply("Yes", ("Yes", 0.6), ("No", 0.2))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(self.headers)
        self.server.paths.append(self.path)
        self.server.bodies.append(body)
        status, answer, *headers = self.server.answer(body)
        if not status:
            self.server.released.wait()
            return
        self.send_response(status)
        for header in [("Content-Type", "application/json"), *headers]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.headers, self.paths, self.bodies, self.released = [], [], [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def config(self, *script, **settings):
        """Answer in turn from `script`, whose last entry repeats. An entry may be a function of the request."""
        script = list(script)

        def answer(body):
            entry = script.pop(0) if len(script) > 1 else script[0]
            return entry(body) if callable(entry) else entry

        self.answer = answer
        return ServerConfig(**{"url": self.url, "retries": 1, "concurrency": 2, **settings})

    def client(self, *script, **settings):
        return ChatClient(self.config(*script, **settings), "judge")

    def ask(self, *script, **settings):
        return self.client(*script, **settings).ask("any", CHAT, **WISHES)

    def engine(self, *script, **settings):
        return ServerEngine(self.config(*script, **settings))


@pytest.fixture
def server():
    with Server() as http:
        threading.Thread(target=http.serve_forever, args=(0.005,)).start()
        yield http
        http.released.set()
        http.shutdown()


@pytest.fixture
def waits(monkeypatch):
    """The pauses between attempts, which take no time."""
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    return pauses


@pytest.fixture
def proxy(server, monkeypatch):
    """Make the scripted server the environment's only proxy."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", f"http://ada:p%40ss@127.0.0.1:{server.server_port}")


def openai_plain(body):
    unknown = sorted(body.keys() & {"chat_template_kwargs", "reasoning_effort"})
    return refusal(f"Unrecognized request arguments supplied: {', '.join(unknown)}") if unknown else GOOD


def openai_reasoning(body):
    if "chat_template_kwargs" in body:
        return refusal("Unknown parameter: 'chat_template_kwargs'.", "chat_template_kwargs")
    if "max_tokens" in body:
        message = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        return refusal(f"Unsupported parameter: {message}", "max_tokens")
    for name, value in ("reasoning_effort", "none"), ("temperature", 0):
        if body.get(name) == value:
            return refusal(f"Unsupported value: '{name}' does not support {value!r} with this model.", name)
    if "logprobs" in body:
        return refusal("You are not allowed to request logprobs from this model", status=403)
    if "top_logprobs" in body:
        return refusal("The 'top_logprobs' parameter is only allowed when 'logprobs' is enabled.", "top_logprobs")
    if body["max_completion_tokens"] < 50:
        return refusal("Could not finish the message because max_tokens or model output limit was reached.")
    return reply("Yes")


def vllm_harmony(body):
    return refusal("Harmony does not support reasoning_effort='none'") if body["reasoning_effort"] == "none" else GOOD


def old_ollama(body):
    effort = body.get("reasoning_effort")
    return refusal(f'think value "{effort}" is not supported for this model') if effort else GOOD


NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


@pytest.mark.parametrize(
    ("answer", "fields"),
    [
        (GOOD, WISHES | NO_THINKING | {"reasoning_effort": "none"}),
        (openai_plain, WISHES),
        (openai_reasoning, {"max_completion_tokens": 50, "reasoning_effort": "low"}),
        (vllm_harmony, WISHES | NO_THINKING | {"reasoning_effort": "low"}),
        (old_ollama, WISHES | NO_THINKING),
    ],
)
def test_a_refused_field_is_replaced_or_left_out_from_then_on(server, answer, fields):
    client = server.client(answer)
    assert client.ask("any", CHAT, **WISHES).text == "Yes"
    server.bodies.clear()
    client.ask("any", CHAT, **WISHES)
    assert server.bodies == [{"model": "any", "messages": CHAT} | fields]


@pytest.mark.parametrize(
    "fault",
    [
        lambda body: (400, {"detail": "Bad request", "body": body}),
        lambda body: refusal(f"1 validation error: {{'input': {body}}}"),
        refusal("This text was flagged: 'a fridge with a temperature display'"),
        refusal("'max_tokens' is too large: 50. This model's maximum context length is 40 tokens.", "max_tokens"),
    ],
)
def test_a_refused_chat_changes_no_later_request(server, fault):
    client = server.client(lambda body: GOOD if body["messages"] else fault(body) if callable(fault) else fault)
    with pytest.raises(RequestError, match="400"):
        client.ask("any", [], **WISHES)
    client.ask("any", CHAT, **WISHES)
    assert server.bodies[-1] == server.bodies[0] | {"messages": CHAT}


def test_a_limit_that_the_context_has_no_room_for_is_left_out_once(server):
    message = "This model's maximum context length is 60 tokens. However, you requested 50 output tokens"
    client = server.client(refusal(message, "input_tokens"), GOOD)
    assert [client.ask("any", CHAT, **WISHES).text for _ in range(2)] == ["Yes", "Yes"]
    assert [body.get("max_tokens") for body in server.bodies] == [50, None, 50]


def test_the_users_own_fields_are_never_dropped(server):
    with pytest.raises(RequestError, match="Unrecognized"):
        server.ask(openai_plain, extra_body={"reasoning_effort": "high", "temperature": None})
    assert server.bodies[-1] == {"model": "any", "messages": CHAT, "max_tokens": 50, "reasoning_effort": "high"}


@pytest.mark.parametrize(
    ("content", "text"), [("<think>No</think>\nYes", "Yes"), ("No</think>Yes", "Yes"), ("<think>Yes", ""), (None, "")]
)
def test_reasoning_and_refusals_are_no_answer(server, content, text):
    assert server.ask(reply(content)).text == text


def test_a_passing_fault_is_retried_quietly(server, waits, caplog):
    caplog.set_level(logging.WARNING)
    assert server.ask((503, {}), (429, {}, ("Retry-After", "7")), GOOD, retries=2).text == "Yes"
    assert waits[1:] == [7]
    assert not caplog.records


def test_a_rate_limit_is_waited_out_for_minutes_and_then_quoted(server, waits):
    with pytest.raises(StageError, match=r"429.*tokens per min") as failure:
        server.ask(refusal("Limit reached on tokens per min", status=429), retries=ServerConfig.retries)
    assert 120 < sum(waits) < 300
    assert not isinstance(failure.value, RequestError)


def test_an_empty_account_is_not_waited_for(server, waits):
    with pytest.raises(StageError, match="your quota"):
        server.ask(refusal("You exceeded your quota", status=429, code="insufficient_quota"))
    assert len(server.bodies) == 2


def test_a_silent_server_is_given_up_on(server, waits):
    with pytest.raises(RequestError, match=r"did not answer in 0.1 s. Raise judge\.timeout"):
        server.ask(SILENCE, timeout=0.1)
    assert len(waits) == 1


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((404, {"error": "no such model"}), "404.*no such model"),
        ((307, {}, ("Location", "/elsewhere")), "307"),
        ((200, "a web page"), "did not answer like"),
        ((200, b"<html>"), "did not answer like"),
        ((200, {"choices": []}), "did not answer like"),
    ],
)
def test_a_lasting_fault_is_named_and_not_repeated(server, answer, message):
    with pytest.raises(StageError, match=message):
        server.ask(answer, GOOD)
    assert len(server.bodies) == 1


def test_keys_and_addresses_in_the_environment_are_ignored(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret\nUser-Agent: secret\nAuthorization: secret")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/secret")
    with pytest.raises(ConfigError, match=r"judge\.url"):
        server.ask(GOOD, url=None)
    assert not server.bodies
    server.ask(GOOD)
    assert "secret" not in str(server.headers[0])
    assert "Authorization" not in server.headers[0]
    assert server.paths == ["/v1/chat/completions"]


def test_openais_variable_is_for_openai_alone(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    assert ServerConfig("https://api.openai.com/v1").key("judge") == "secret"
    assert ServerConfig("https://api.openai.com.invalid/v1").key("judge") is None
    assert ServerConfig("http://api.openai.com/v1").key("judge") is None
    monkeypatch.setenv("OPENAI_API_KEY", "secret\nsecret")
    with pytest.raises(ConfigError, match="holds the key"):
        ServerConfig("https://api.openai.com/v1").key("judge")


@pytest.mark.parametrize("status", [200, 400, 401, 403, 404])
def test_a_named_key_is_sent_and_never_shown(server, monkeypatch, status):
    monkeypatch.setenv("MY_KEY", "secret")
    with pytest.raises(StageError) as failure:
        server.ask((status, {"error": "bad key: secret"}), api_key_env="MY_KEY")
    assert server.headers[0]["Authorization"] == "Bearer secret"
    assert "secret" not in str(failure.value)


def test_a_key_in_the_settings_is_refused(server):
    for settings in ({"api_key_env": "sk-secret"}, {"url": server.url.replace("//", "//me:secret@")}):
        with pytest.raises(ConfigError, match="api_key_env") as failure:
            server.ask(GOOD, **settings)
        assert "secret" not in str(failure.value)
    assert not server.bodies


def test_a_proxy_is_used_but_never_for_this_machine(server, proxy):
    server.ask(GOOD)
    server.ask(GOOD, url="http://models.invalid/v1")
    assert server.paths == ["/v1/chat/completions", "http://models.invalid/v1/chat/completions"]
    assert [headers["Proxy-Authorization"] for headers in server.headers] == [None, "Basic YWRhOnBAc3M="]
    assert server.headers[1]["Host"] == "models.invalid"


def test_https_takes_its_own_proxy(server, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", os.environ["HTTP_PROXY"])
    # The scripted server opens no tunnel, and says so with status 501.
    with pytest.raises(StageError, match="501"):
        server.ask(GOOD, url="https://models.invalid/v1", retries=0)


def test_an_exempt_host_takes_no_proxy(server, proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "models.invalid")
    lookup = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *more, **named: lookup("127.0.0.1", *more, **named))
    server.ask(GOOD, url=f"http://models.invalid:{server.server_port}/v1")
    assert server.paths == ["/v1/chat/completions"]


def test_a_broken_proxy_is_named_without_its_password(server, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"gopher://ada:secret@127.0.0.1:{server.server_port}")
    assert server.ask(GOOD).text == "Yes"
    with pytest.raises(ConfigError, match="ALL_PROXY") as failure:
        server.client(GOOD, url="http://models.invalid/v1")
    assert "secret" not in str(failure.value)


def test_work_keeps_its_order_and_stops_at_an_error(server):
    assert server.client().map(str, range(50)) == list(map(str, range(50)))
    started = []
    with pytest.raises(ZeroDivisionError):
        server.client(concurrency=1).map(lambda number: started.append(number) or 1 / number, [1, 0, 2])
    assert started == [1, 0]


def test_ctrl_c_waits_for_no_request(server):
    asked = threading.Event()
    server.config(lambda body: asked.set() or SILENCE)
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from verl_puer.llm.client import ChatClient, ServerConfig\n"
        f"client = ChatClient(ServerConfig({server.url!r}), 'judge')\n"
        "client.map(lambda _: client.ask('any', []), range(2))"
    )
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as process:
        try:
            assert asked.wait(60)
            process.send_signal(signal.SIGINT)
            assert process.wait(10) == -signal.SIGINT
        finally:
            process.kill()


def prompts(count):
    return [Prompt([{"role": "user", "content": str(number)}], [0] * 10) for number in range(count)]


def but_for(numbers, fault, otherwise=GOOD):
    return lambda body: fault if int(body["messages"][0]["content"]) in numbers else otherwise


def choose(engine, count=1):
    return engine.choose(Model("any"), prompts(count), LABELS)[:, 0]


@pytest.mark.parametrize(
    ("answer", "probability"),
    [
        (GOOD, 0.75),
        (reply("yes", ("yes", 0.98), (" YES", 0.009), ("Sure", 0.002), ("No", 0.001)), 0.989 / 0.99),
        (reply("No", ("No", 0.5), (" No", 0.3), ("Maybe", 0.1)), 0.1 / 0.9),
        (reply("No", ("No", 0.9)), 0.1),
        (reply("**No**", ("**", 0.9), ("Yes", 0.09), ("No", 0.01)), 0.25),
        (reply("<think>No</think>yes, they are", ("<think>", 1)), 0.75),
        (reply("No."), 0.25),
        (openai_reasoning, 0.75),
    ],
)
def test_a_probability_comes_from_the_first_token_or_else_the_first_word(server, answer, probability):
    assert choose(server.engine(answer)) == pytest.approx([probability])


def test_a_model_that_must_reason_runs_out_of_tokens_only_once(server):
    engine = server.engine(reply("<think>Hm", finish="length"), reply("<think>Hm</think>Yes"), concurrency=1)
    assert choose(engine, 2).tolist() == [0.75, 0.75]
    assert [body["max_tokens"] > 1000 for body in server.bodies] == [False, True, True]


@pytest.mark.parametrize(
    "fault", [reply(None), reply("No doubt", ("The", 0.6), ("No", 0.3)), reply("", finish="length"), refusal("Flagged")]
)
def test_one_lost_answer_is_no_evidence_and_a_first_batch_of_them_is_an_error(server, fault):
    assert choose(server.engine(but_for({1}, fault)), 3) == pytest.approx([0.75, np.nan, 0.75], nan_ok=True)
    with pytest.raises(StageError, match="2 of 3 prompts got no readable answer"):
        choose(server.engine(but_for({0, 1}, fault)), 3)


def test_a_server_that_stops_answering_is_an_error(server):
    engine = server.engine(GOOD, refusal("Out of memory"))
    choose(engine)
    assert np.isnan(choose(engine, 2)).all()
    with pytest.raises(StageError, match="Out of memory"):
        choose(engine, 3 * BATCH)
    assert len(server.bodies) == 3 + BATCH


def test_a_refused_request_is_empty_and_is_not_kept(server, tmp_path):
    requests, cache = [Request(prompt, 5) for prompt in prompts(3)], AnswerCache(tmp_path)
    engine = server.engine(but_for({1}, refusal("Flagged"), reply("Fine", usage={"completion_tokens": 2})))
    answers = engine.complete(Model("any"), requests, cache.keep)
    assert [(answer.texts, answer.tokens) for answer in answers] == [(["Fine"], 2), ([""], 0), (["Fine"], 2)]
    assert cache.load().keys() == {key(requests[0]), key(requests[2])}


def test_each_sample_is_counted_and_none_is_paid_for_twice(server):
    served = Backbone("any", server.engine(GOOD), None, Counter())
    request = Request(prompts(1)[0], 5, temperature=1.0, samples=3)
    for _ in range(2):
        assert served.complete(Model("any"), [request])[0].texts == ["Yes"] * 3
        assert served.choose(Model("any"), prompts(2), LABELS)[:, 0] == pytest.approx([0.75, 0.75])
        assert (len(server.bodies), served.usage["tokens_read"]) == (5, 50)


def test_the_matcher_gives_even_odds_where_it_has_no_answer(server, tmp_path):
    served = backbone(server.engine(GOOD, reply("Perhaps"), concurrency=1))
    role = LlmMatcher(MatcherConfig(fine_tune=False, demonstrations=0), served, 0, None)
    model = role.fit(VIEWS, None, None, tmp_path)
    assert role.predict(model, STORE, candidates_of([(0, 0), (1, 1)])) == pytest.approx([0.75, 0.5])
    assert served.usage["unparsable"] == 1


@pytest.mark.parametrize("lost", [reply(None), reply('{"answer": "<positive>[', finish="length")])
def test_an_empty_or_cut_off_answer_is_no_vote(server, tmp_path, lost):
    picked = reply(json.dumps({"answer": "<positive>[1, 2, 3]</positive>"}))
    role = selector(server.engine(picked, lost, concurrency=1), fine_tune=False, samples=2)
    two = lists()[:6]
    shares = role.predict(role.fit(VIEWS, two, None, tmp_path), VIEWS, two)
    assert shares == pytest.approx([0.75] * 3 + [np.nan] * 3, nan_ok=True)
