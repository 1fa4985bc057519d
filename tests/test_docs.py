"""The docs' examples run, and their links, paths and settings exist."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.conftest import ROOT, read
from verl_puer.config.load import setting_names

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("*/README.md"))]
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]
REVIEW = "puer review runs/mine\n"


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


@pytest.mark.slow
def test_the_tutorial(checkout):
    steps = blocks("tutorial.md", "bash")
    steps.remove(REVIEW)
    done = subprocess.run(["bash", "-ec", "".join(steps)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "left price (tables.ignore)" in done.stdout and "'00007' and 'S7726' match." in done.stdout
    assert read("new-matches.csv")["left_id"].tolist() == ["A-1"] and len(read("runs/both/matches.csv")) > 200
    assert read("runs/customers/changes.csv")["change"].tolist() == ["created"]

    def interruptible():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(REVIEW.split(), stdout=subprocess.PIPE, text=True, preexec_fn=interruptible) as review:
        try:
            address = review.stdout.readline().split()[-1]
            assert b"Are these the same?" in build_opener(ProxyHandler({})).open(address).read()
        finally:
            review.send_signal(signal.SIGINT)
    assert review.returncode == 0


@pytest.mark.slow
def test_the_python_example(checkout, capsys):
    [example] = blocks("commands.md", "python")
    exec(example, names := {})
    assert "A-1" in capsys.readouterr().out and names["run"].summary["counts"]["reviewed_non_matches"] == 1


@pytest.mark.slow
def test_the_workbenchs_python_example(checkout, capsys):
    [example] = blocks("workbench.md", "python")
    exec(example, names := {})
    run = names["run"]
    assert "shop" in capsys.readouterr().out and run.answers()["answer"].tolist() == ["groups"]
    assert run.explain("crm:1", "shop:67").decided_by == "reviewed"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_paths_in_the_source_and_the_tests_exist(page):
    text = page.read_text("utf-8")
    whole = [path.rstrip(".") for path in re.findall(r"(?<![\w/-])(?:verl_puer|tests)/[\w./*-]*", text)]
    assert [path for path in whole if not any(ROOT.glob(path))] == []
    # A module may be named from inside the package, as `training/pointers.py`, or from its page's folder.
    short, folders = re.findall(r"`(\w+/[\w/]+\.py)`", text), (ROOT, ROOT / "verl_puer", page.parent)
    assert [path for path in short if not any((folder / path).exists() for folder in folders)] == []


def test_every_setting_is_in_the_reference():
    text = "".join((ROOT / "docs" / f"{page}.md").read_text("utf-8") for page in ("settings", "reward", "verl"))
    words = set(re.findall(r"\w+", text))
    assert [name for name in setting_names() if name.rpartition(".")[2] not in words] == []
