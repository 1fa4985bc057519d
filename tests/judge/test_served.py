"""A served judge, through the commands, against a mock that knows the gold list."""

import json
import shutil
from types import SimpleNamespace

import pytest

import verl_puer
from tests.conftest import EXAMPLE, ROOT, pairs, read
from tests.judge.mock import completion, records_in, serving
from verl_puer.errors import ConfigError, StageError
from verl_puer.prompts.judge import line
from verl_puer.readers.load import read_gold

pytestmark = pytest.mark.slow
ROWS = 500


def key(left, right):
    return left["name"].removesuffix(" new"), *right.values()


@pytest.fixture(scope="module")
def task(data, tmp_path_factory):
    """Abt-Buy with a column to ignore, and its run without a judge."""
    folder, source = tmp_path_factory.mktemp("judged"), data / "abt-buy"
    left, right = (read(source / f"table{side}.csv") for side in "AB")
    left["owner"] = [f"private {row % 7}" for row in range(len(left))]
    left.to_csv(folder / "left.csv", index=False)
    files = folder / "left.csv", source / "tableB.csv"
    base = verl_puer.match(*files, known=source / "known-0.csv", out=folder / "run", overrides=["tables.ignore=owner"])
    gold = read_gold(source / "matches.csv", base.inputs, base.config.tables)
    same = {key(*(json.loads(line(one)) for one in base.link.records(*pair))) for pair in gold.tuples()}
    return SimpleNamespace(
        files=files,
        left=left,
        right=right,
        known=source / "known-0.csv",
        gold=source / "matches.csv",
        base=base,
        grade=lambda a, b: 9 * (key(a, b) in same),
    )


@pytest.fixture
def server(task):
    with serving(task.grade) as server:
        yield server


@pytest.fixture
def judged(task, server, tmp_path):
    """Run with the judge, in a folder that holds the first pass already."""
    shutil.copytree(task.base.folder, tmp_path / "run")

    def run(*more):
        settings = ["tables.ignore=owner", *server.settings, *more]
        return verl_puer.match(*task.files, known=task.known, out=tmp_path / "run", overrides=settings)

    return run


def f1(run, task):
    return 100 * run.evaluate(gold=task.gold).f1


def test_a_good_judge_raises_f1_and_narrows_the_estimates_and_is_told_only_what_it_should_be(
    task, server, judged, monkeypatch, caplog
):
    monkeypatch.setenv("MY_KEY", "sk-hidden")
    run = judged("judge.instruction=Colours: #1 reason to differ", "judge.api_key_env=MY_KEY")
    assert f1(run, task) > f1(task.base, task) + 2.5
    for name in ("precision", "recall"):
        before, after = (one.summary["estimates"][name] for one in (task.base, run))
        assert before["low"] < after["low"] <= getattr(run.evaluate(gold=task.gold), name) <= after["high"]
    assert "will be sent up to" in caplog.text

    sent, system = json.dumps(server.requests), server.requests[0]["messages"][0]["content"]
    assert "private 1" not in (run.folder / "report.html").read_text("utf-8") and len(run.search("private 1"))
    assert "private" not in sent and '"id' not in sent
    assert "Colours: #1 reason to differ" in system and system.count("The same:\n") == 3
    assert max(len(records_in(body)[1]) for body in server.requests) > 1
    assert len(set(server.paid)) == len(server.paid) <= run.summary["judge"]["pairs_asked"] < 1000
    assert server.keys == {"Bearer sk-hidden"}
    assert not [file for file in run.folder.rglob("*") if file.is_file() and b"sk-hidden" in file.read_bytes()]

    left_id, right_id, _ = read(run.folder / "grades.csv").query("grade == '0'").iloc[0]
    why = run.explain(left_id, right_id)
    assert (why.grade, why.decided_by, why.match) == (0, "judge", False) and "graded it 0 of 9" in why.reasons[-1]


def test_a_run_that_broke_off_continues_to_the_same_result_and_nothing_is_paid_twice(task, server, judged, tmp_path):
    server.reply = lambda number, answer: completion(answer) if number < 150 else (401, {})
    with pytest.raises(StageError, match="401"):
        judged()
    server.reply = lambda number, answer: completion(answer)
    run = judged()
    paid, matches = len(server.paid), run.matches
    assert len(set(server.paid)) == paid > 250

    # Its own grades.csv stands in for the server.
    grades = [f"judge.grades={shutil.copy(run.folder / 'grades.csv', tmp_path)}", "judge.url=null", "judge.model=null"]
    assert len(pairs(judged(*grades).matches) ^ pairs(matches)) < 5
    for stage in run.folder.glob("stages/judge*"):
        shutil.rmtree(stage)
    run = judged()
    assert run.matches.equals(matches)

    run.answer(*run.matches.query("source == 'predicted'").iloc[0, :2], "yes")
    refitted = run.refit()
    assert refitted.summary["judge"]["pairs_graded"] > 0.95 * paid and f1(refitted, task) > f1(task.base, task) + 2.5
    assert refitted.update(*task.files).matches.equals(refitted.matches)
    assert len(server.paid) == paid


def test_score_predict_and_update_ask_about_their_own_doubtful_pairs_once(task, server, judged):
    run = judged("judge.max_pairs=150")
    assert len(server.paid) <= 150

    def cost(command):
        before = len(server.paid)
        first = command()
        paid = len(server.paid)
        assert command().equals(first) and len(server.paid) == paid and 0 < paid - before <= 150
        return first

    gold = read(task.gold)
    assert cost(lambda: run.score(gold))["match"].sum() > len(pairs(gold) & pairs(run.matches))
    edited = task.left.assign(name=task.left["name"].where(task.left.index >= ROWS, task.left["name"] + " new"))
    with_judge, without = pairs(cost(lambda: run.predict(edited[:ROWS]))), pairs(task.base.predict(edited[:ROWS]))
    wanted = pairs(gold[gold.iloc[:, 0].isin(edited["id"][:ROWS])])
    assert len(with_judge ^ wanted) < 0.7 * len(without ^ wanted)

    def update():
        return verl_puer.load(run.folder).update(edited, task.right).matches

    assert len(pairs(cost(update)) ^ pairs(gold)) < len(pairs(task.base.matches) ^ pairs(gold))
    assert len(set(server.paid)) == len(server.paid)


def test_faults_cost_only_their_own_pairs(task, server, judged):
    def reply(number, answer):
        wrong = answer.replace(": 9", ": 8").replace(": 0", ": 9").replace(": 8", ": 0")
        faults = {
            1: (429, {"error": {"message": "slow down"}}),
            2: (500, {}),
            3: (400, {"error": {"message": "filtered"}}),
            4: completion("I cannot help with that."),
            5: completion(None),
            6: completion(wrong, finish="length"),
            7: completion(f"<think>{wrong}"),
        }
        return (0, None) if number == 50 else faults.get(number % 25, completion(f"<think>{wrong}</think>\n{answer}"))

    server.reply = reply
    # One at a time, so that the same requests fail in every run.
    run = judged("judge.timeout=3", "judge.concurrency=1")
    grades = run.context.graded
    shown = [[json.loads(line(one)) for one in run.link.records(*pair)] for pair in grades.tuples()]
    assert grades.grade.tolist() == [task.grade(*both) for both in shown]
    assert 200 < len(grades) < 0.9 * run.summary["judge"]["pairs_asked"] and f1(run, task) > f1(task.base, task) + 1.5

    # The pairs of the requests that failed are asked about again, and no others.
    server.reply = lambda number, answer: completion(answer)
    answered, server.paid = set(server.paid), []
    assert judged().summary["judge"]["pairs_graded"] > len(grades) and answered.isdisjoint(server.paid)


@pytest.mark.parametrize(
    ("text", "reason"), [("Sure! Happy to help.", "not in the form"), (None, "did not tell sure matches")]
)
def test_a_useless_server_is_stopped_early_and_changes_nothing(task, server, puer, judged, tmp_path, text, reason):
    server.grade, server.reply = lambda *_: 9, lambda number, answer: completion(text or answer)
    settings = ["tables.ignore=owner", *server.settings]
    done = puer("match", *task.files, "--known", task.known, "--out", tmp_path / "run", *settings)
    assert done.status == 0 and reason in done.out and len(server.paid) < 100
    assert verl_puer.load(tmp_path / "run").matches.equals(task.base.matches)


def test_a_server_that_refuses_everything_ends_the_run_in_its_own_words(server, judged):
    server.reply = lambda *_: (400, {"error": {"message": "no such template"}})
    with pytest.raises(StageError, match="no such template"):
        judged()
    assert len(server.requests) < 20


def test_someone_elses_run_sends_nothing_without_consent(task, server, judged, tmp_path):
    theirs = verl_puer.load(shutil.copytree(judged("judge.max_pairs=150").folder, tmp_path / "theirs"))
    sent = len(server.requests)
    assert theirs.explain(*theirs.matches.iloc[0, :2]).match
    with pytest.raises(ConfigError, match=r"judge\.url"):
        theirs.score(task.gold)
    assert len(server.requests) == sent


@pytest.mark.parametrize("job", ["match", "dedupe", "resolve"])
def test_every_job_plans_without_sending_and_then_asks(server, puer, tmp_path, job):
    customers = [ROOT / f"examples/customers/{name}.csv" for name in ("crm", "shop", "events")]
    tables = {"match": [EXAMPLE.left, EXAMPLE.right], "dedupe": customers[2:], "resolve": customers}[job]
    server.grade, command = lambda *_: 5, [job, *tables, "--out", tmp_path / "run", *server.settings]
    planned = puer(*command, "--dry-run")
    assert "will be sent up to" in planned.out and not server.requests and not (tmp_path / "run").exists()
    done = puer(*command)
    [plan] = (said for said in planned.out.splitlines() if "will be sent" in said)
    assert done.status == 0 and plan in done.err and server.requests
    assert set(read(tmp_path / "run/grades.csv")["grade"]) == {"5"} and "was not used" in done.out
