"""Times the workbench's pages over HTTP, and how long the result's files take to obey an answer.

usage: python benchmarks/workbench.py RUN
"""

import json
import logging
import shutil
import sys
import tempfile
import threading
import time
from http.client import HTTPConnection
from urllib.parse import urlencode

import numpy as np

import verl_puer
from verl_puer.workbench.server import Server

REQUESTS, ANSWERS = 20, 100


def request(server, path, body=None):
    connection = HTTPConnection("127.0.0.1", server.port)
    method, text = ("POST", json.dumps(body)) if body else ("GET", None)
    path += f"?tables={server.session.snapshot.tables}" if body else ""
    connection.request(method, f"/{server.secret}/{path}", text, {"Content-Type": "application/json"})
    with connection.getresponse() as response:
        assert response.status == 200, response.read()
        return json.load(response)


def wait(server):
    while request(server, "view/status")["busy"] or server.session.snapshot.questions is None:
        time.sleep(0.2)


def time_pages(server):
    catalogue, rng = server.session.snapshot.catalogue, np.random.default_rng(0)
    records = catalogue.records(rng.integers(len(catalogue.ids), size=REQUESTS))
    pages = [{"page": page} for page in range(1, REQUESTS + 1)]
    pairs = [
        {side: catalogue.records([pair[side]])[0]["id"] for side in ("left", "right")}
        for pair in catalogue.pairs(catalogue.matches.sample(REQUESTS, 0))
    ]
    queries = {
        "search": [{"q": " ".join(record["cells"])[: 1 + at]} for at, record in enumerate(records)],
        "record": [{"id": record["id"]} for record in records],
        "cluster": [{"id": record["cluster"]} for record in records],
        "pair": pairs,
    }
    queries |= dict.fromkeys(("overview", "clusters", "matches", "unmatched", "answers", "queue", "audit"), pages)
    for name, view, own in [*((view, view, own) for view, own in queries.items()), ("why", "pair", pairs)]:
        times = []
        for query in own:
            start = time.perf_counter()
            request(server, f"view/{view}?{urlencode(query | ({'why': 1} if name == 'why' else {}))}")
            times.append(1000 * (time.perf_counter() - start))
        print(f"{name:<10} median {np.median(times):4.0f} ms, slowest {max(times):4.0f} ms", flush=True)
    return pairs


def main(folder):
    run = verl_puer.load(folder)
    for left, right, _ in run.questions(ANSWERS).filter(regex="_id|probability").itertuples(index=False):
        run.answer(left, right, "no")
    run.obey_answers()
    start = time.perf_counter()
    with Server(verl_puer.load(folder)) as server:
        print(f"Start: {time.perf_counter() - start:.1f} s")
        threading.Thread(target=server.serve, daemon=True).start()
        wait(server)
        pair = time_pages(server)[0]
        start = time.perf_counter()
        request(server, "do/answer", pair | {"answer": "no"})
        print(f"An answer is saved in {1000 * (time.perf_counter() - start):.0f} ms. While the files are rewritten:")
        time_pages(server)
        wait(server)
        start = time.perf_counter()
        request(server, "do/answer", pair | {"answer": "yes", "was": "no"})
        wait(server)
        print(f"The files obey an answer after {time.perf_counter() - start:.1f} s.")


if __name__ == "__main__":
    logging.getLogger("verl_puer").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as copy:
        main(shutil.copytree(sys.argv[1], f"{copy}/run"))
