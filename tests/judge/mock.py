"""A chat server on loopback that grades records by a function of the test's own."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text, finish="stop"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 5}}


def records_in(body):
    """Return the record of a request, and its candidates."""
    _, record, _, _, *numbered = body["messages"][-1]["content"].split("\n")
    return json.loads(record), [json.loads(line.partition(". ")[2]) for line in numbered]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(body)
            server.keys.add(self.headers["Authorization"])
            number = len(server.requests)
        record, candidates = records_in(body)
        answer = json.dumps({at: server.grade(record, one) for at, one in enumerate(candidates, 1)})
        status, reply = server.reply(number, answer)
        if not status:
            server.closing.wait()
            return
        if status == 200:
            server.paid += [json.dumps([record, one]) for one in candidates]
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(grade):
    """Its `reply`, from a request's number and the right answer, may be replaced. A status of 0 is silence."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.grade, server.reply = grade, lambda number, answer: completion(answer)
        server.requests, server.paid, server.keys = [], [], set()
        server.lock, server.closing = threading.Lock(), threading.Event()
        server.settings = [f"judge.url=http://127.0.0.1:{server.server_port}/v1", "judge.model=mock"]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
