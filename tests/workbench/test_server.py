"""Who the workbench answers, and how it takes a bad request."""

import json
import time
from http.client import HTTPConnection

import pytest

import verl_puer
from tests.conftest import read
from tests.workbench.conftest import CUSTOMERS
from verl_puer.store.folder import claim
from verl_puer.workbench.views import VIEWS


def requester(server):
    def request(method, path, body=None, **headers):
        connection = HTTPConnection("127.0.0.1", server.port)
        path = path if path.startswith("/") else f"/{server.secret}/{path}"
        connection.request(method, path, body, {"Content-Type": "application/json"} | headers)
        with connection.getresponse() as response:
            assert response.getheader("Access-Control-Allow-Origin") is None
            request.body = response.read()
            return response.status

    return request


def test_the_server_answers_only_its_own_page(serve, run_copy):
    request = requester(server := serve(run_copy.folder))
    left, right = run_copy.matches.iloc[60, :2]
    good = json.dumps({"left": left, "right": right, "answer": "skip"})

    def post(body=good, **headers):
        return request("POST", f"do/answer?tables={server.session.snapshot.tables}", body, **headers)

    assert server.url.startswith("http://127.0.0.1:")
    assert [request("GET", path) for path in ("/", "/view/status", "/%C3%A9/files/matches.csv")] == [403] * 3
    assert post(Host="example.test") == post(Origin="http://example.test") == post(Origin="null") == 403
    assert post(**{"Content-Type": "text/plain"}) == 400 and request("GET", "do/answer") == 405
    assert [post(body) for body in ("[", "[]", good.replace("skip", "maybe"), good.replace(right, left))] == [400] * 4
    assert not (run_copy.folder / "answers.jsonl").exists()
    assert post(Origin=f"http://127.0.0.1:{server.port}") == 200 and len(run_copy.answers()) == 1

    assert request("GET", "files/matches.csv") == 200 and request.body == (run_copy.folder / "matches.csv").read_bytes()
    (run_copy.folder / "grades.csv").symlink_to(__file__)
    assert [request("GET", f"files/{name}") for name in ("stages", "..%2Fsummary.json", "grades.csv")] == [404] * 3
    # An address may have been edited, or be of an earlier result.
    for view in VIEWS:
        for query in ("", "?id=%C2%B2&page=-1&size=x&q=%00", f"?id={'9' * 30}&page=99999&list=x"):
            assert request("GET", f"view/{view}{query}") == (400 if view in ("cluster", "record", "pair") else 200)


@pytest.mark.slow
def test_row_numbers_that_shift_take_their_answers_along_and_no_answer_goes_to_other_rows(serve, tmp_path):
    rows, settings = read(CUSTOMERS[2]).iloc[:, 1:], {"out": tmp_path, "overrides": ["workflow.rounds=1"]}
    run = verl_puer.dedupe(rows, **settings)
    left, right = next(pair for pair in run.matches.iloc[:, :2].astype(int).to_numpy() if min(pair) > 20)
    request = requester(server := serve(run.folder))
    path = f"do/answer?tables={server.session.snapshot.tables}"

    def answer():
        while server.session.work.is_busy:
            time.sleep(0.05)
        return request("POST", path, json.dumps({"left": str(left), "right": str(right), "answer": "no"}))

    assert answer() == answer() == 200
    while server.session.work.is_busy:
        time.sleep(0.05)
    with claim(run.folder):
        assert answer() == 409
    verl_puer.load(run.folder).update(rows[3:])
    assert answer() == 409 and request("GET", "view/status") == 200 and answer() == 409
    [groups] = verl_puer.dedupe(rows[7:], **settings).answers()["groups"]
    assert sorted(int(id_) for [id_] in groups) == [left - 7, right - 7]
