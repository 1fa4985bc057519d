"""A run folder that names programs and servers, in the hands of its maker and of someone else."""

import json
import math
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from rapidfuzz import fuzz

import verl_puer
from tests.conftest import match, pairs
from tests.synthetic import make
from verl_puer.config.load import load_config, load_saved_config, to_yaml
from verl_puer.errors import ConfigError

TASK = make("companies", 40)
EDITED = TASK.left.assign(legal_name=TASK.left["legal_name"] + " x")


class Handler(BaseHTTPRequestHandler):
    """Says Yes where the prompt's two records share their words."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.keys.append(self.headers["Authorization"])
        lines = [line for line in request["messages"][-1]["content"].lower().splitlines() if "{" in line]
        texts = [" ".join(json.loads(line[line.index("{") :]).values()) for line in lines]
        yes = 0.99 if fuzz.token_set_ratio(*texts) > 65 else 0.01
        top = [{"token": "Yes", "logprob": math.log(yes)}, {"token": "No", "logprob": math.log(1 - yes)}]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"logprobs": {"content": [{"top_logprobs": top}]}}]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A run whose Matcher is a served model, and the keys that its server has been sent."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, pytest.MonkeyPatch.context() as patch:
        server.keys = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        patch.setenv("OUR_KEY", "secret")
        settings = (
            "roles=llm llm.model=builtin:tiny-qwen2 llm.device=cpu llm.enrichment.enabled=false workflow.rounds=1 "
            "workflow.selector=false llm.matcher.fine_tune=false blocker.neighbors=4 llm.inference.engine=server "
            f"llm.inference.server.url=http://127.0.0.1:{server.server_port}/v1 "
            "llm.inference.server.api_key_env=OUR_KEY"
        )
        run = match(tmp_path_factory.mktemp("served"), TASK.left, TASK.right, TASK.known, settings.split())
        left, right, _ = run.questions(1).iloc[0]
        run.answer(left, right, "yes" if (left, right) in pairs(TASK.gold) else "no")
        yield run.refit(), server.keys
        server.shutdown()


@pytest.mark.slow
def test_someone_elses_server_gets_nothing_without_trust(puer, served, tmp_path):
    run, keys = served
    theirs = shutil.copytree(run.folder, tmp_path / "theirs")
    EDITED.to_csv(tmp_path / "new.csv", index=False)
    predict = "--left", tmp_path / "new.csv", "--out", tmp_path / "found.csv"
    keys.clear()
    for command in ("predict", *predict), ("review", "--refit"), ("explain", *run.matches.iloc[0, :2]):
        refused = puer(command[0], theirs, *command[1:])
        assert refused.status == 2 and "llm.inference.server.url: 'http://127.0.0.1" in refused.err
    assert not keys and verl_puer.load(theirs).evaluate(gold=TASK.gold).f1 > 0.5
    for folder in [theirs, "--trust"], [run.folder]:
        keys.clear()
        assert puer("predict", *folder, *predict).status == 0 and set(keys) == {"Bearer secret"}


@pytest.mark.slow
def test_an_older_llm_run_gets_a_new_blocker_and_corrector_and_asks_nothing_of_the_llm_for_them(served, tmp_path):
    run, keys = served
    older = shutil.copytree(run.folder, tmp_path / "older")
    (older / "summary.json").write_text(json.dumps(run.summary | {"algorithm": 1}))
    keys.clear()
    with pytest.raises(ConfigError, match="--trust"):
        verl_puer.load(older).predict(EDITED)
    added = {stage.name for stage in (older / "stages").iterdir() if not (run.folder / "stages" / stage.name).exists()}
    assert not keys and {name.partition("-")[0] for name in added} == {
        "blocker",
        "corrector",
        "pretrained",
        "retrained",
    }
    found = pairs(verl_puer.load(older, trust=True).predict(EDITED))
    assert len(found) > 10 and found == pairs(run.predict(EDITED))


def edit_settings(run, change):
    file = run.folder / "config.yaml"
    settings = yaml.safe_load(file.read_text())
    change(settings)
    file.write_text(yaml.safe_dump(settings))


def test_a_refit_starts_no_program_that_the_folder_names(puer, run_copy, tmp_path):
    program = tmp_path / "trainer"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    edit_settings(run_copy, lambda saved: saved.update(roles="llm", llm={"sft": {"executable": str(program)}}))
    refused = puer("review", run_copy.folder, "--refit")
    assert refused.status == 2 and f"llm.sft.executable: '{program}'" in refused.err
    assert not (tmp_path / "ran").exists()


def test_a_cluster_needs_consent_to_refit_but_not_to_predict(run_copy):
    edit_settings(run_copy, lambda saved: saved["ray"].update(address="not an address"))
    run = verl_puer.load(run_copy.folder)
    assert run.explain(*run.matches.iloc[0, :2]).match
    with pytest.raises(ConfigError, match=r"ray\.address: 'not an address'"):
        run.refit()


def test_saved_settings_read_no_variable_and_no_other_file(run_copy, monkeypatch):
    monkeypatch.setenv("OUR_KEY", "secret")
    edit_settings(run_copy, lambda saved: saved["llm"].update(model="a/${oc.env:OUR_KEY}"))
    assert verl_puer.load(run_copy.folder).config.llm.model == "a/${oc.env:OUR_KEY}"
    edit_settings(run_copy, lambda saved: saved.update(extends="llm"))
    with pytest.raises(verl_puer.PuerError, match="extends"):
        verl_puer.load(run_copy.folder)


@pytest.mark.parametrize("text", ["${a}", r"\${a}", r"\\${a", "010", "no", "1e5"])
def test_saved_settings_come_back_as_they_were(tmp_path, text):
    config = load_config("paper", [f"tables.left_id={text}", f"tables.ignore={text}", f"llm.prompts.domain={text}"])
    (tmp_path / "config.yaml").write_text(to_yaml(config))
    assert config.tables.left_id == text
    assert load_saved_config(tmp_path / "config.yaml") == load_config(tmp_path / "config.yaml") == config
