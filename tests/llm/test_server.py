"""How the server engine treats faults and secrets, against a scripted server on loopback."""

import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3

from verl_puer.config.server import ServerConfig
from verl_puer.errors import ConfigError, StageError
from verl_puer.llm.engines import Label, Model, Prompt
from verl_puer.llm.engines.server import ServerEngine, _connections


def reply(*top):
    entries = [{"token": token, "logprob": math.log(probability)} for token, probability in top]
    return 200, {"choices": [{"logprobs": {"content": [{"top_logprobs": entries}]}}]}


GOOD = reply(("Yes", 0.6), ("No", 0.2))
SILENCE = (0, None)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen.append(self.headers)
        status, body = self.server.script.pop(0)
        if not status:
            self.server.released.wait()
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.seen, http.released = [], threading.Event()
        http.url = f"http://127.0.0.1:{http.server_port}/v1"
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield http
        http.released.set()
        http.shutdown()


def ask(server, *script, **settings):
    server.script = list(script)
    engine = ServerEngine(ServerConfig(**{"url": server.url, "retries": 1, **settings}))
    return engine.choose(Model("any"), [Prompt([], [])], [Label("Yes", 0), Label("No", 1)])[0, 0]


@pytest.mark.parametrize("fault", [(429, {}), (503, {})])
def test_a_passing_fault_is_retried(server, fault):
    assert ask(server, fault, GOOD) == pytest.approx(0.75)


def test_a_silent_server_is_given_up_on(server):
    with pytest.raises(StageError, match=r"did not answer.*timed out"):
        ask(server, SILENCE, SILENCE, timeout=0.1)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((404, {"error": "no such model"}), "404.*no such model"),
        ((307, {}), "307"),
        ((200, {"choices": [{"logprobs": None}]}), "gives no logprobs"),
        ((200, "a web page"), "did not answer like"),
    ],
)
def test_a_lasting_fault_is_named_and_not_repeated(server, answer, message):
    with pytest.raises(StageError, match=message):
        ask(server, answer, GOOD)
    assert len(server.seen) == 1


def test_an_unlisted_label_is_as_unlikely_as_the_last_listed_token(server):
    assert ask(server, reply(("No", 0.5), (" No", 0.3), ("Maybe", 0.2))) == pytest.approx(0.2)


def test_keys_and_addresses_in_the_environment_are_ignored(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(ConfigError, match=r"server\.url"):
        ask(server, GOOD, url=None)
    assert not server.seen
    ask(server, GOOD)
    assert "secret" not in str(server.seen[0])


def test_a_named_key_is_sent_and_never_shown(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret")
    with pytest.raises(StageError, match="401") as refusal:
        ask(server, (401, {"error": "bad key: secret"}), api_key_env="MY_KEY")
    assert server.seen[0]["Authorization"] == "Bearer secret"
    assert "secret" not in str(refusal.value)


def test_a_key_in_the_settings_is_refused(server):
    for settings in ({"api_key_env": "sk-secret"}, {"url": server.url.replace("//", "//me:secret@")}):
        with pytest.raises(ConfigError, match="api_key_env") as refusal:
            ask(server, GOOD, **settings)
        assert "secret" not in str(refusal.value)
    assert not server.seen


@pytest.mark.parametrize("exempt", ["", "models.invalid"])
def test_a_proxy_is_used_but_never_for_this_machine_or_an_exempt_host(server, monkeypatch, exempt):
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://ada:p%40ss@127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", exempt)
    assert isinstance(_connections("https://models.invalid/v1"), urllib3.ProxyManager) == (not exempt)
    assert ask(server, GOOD) == pytest.approx(0.75) and "Proxy-Authorization" not in server.seen[0]
    if not exempt:
        assert ask(server, GOOD, url="http://models.invalid/v1") == pytest.approx(0.75)
        assert (server.seen[1]["Host"], server.seen[1]["Proxy-Authorization"]) == (
            "models.invalid",
            "Basic YWRhOnBAc3M=",
        )
