"""Runs that are broken off, and run folders that are damaged."""

import json
import shutil
import subprocess
import sys

import pytest

import verl_puer
from tests.conftest import EXAMPLE, ROOT, match
from verl_puer.errors import InputError

SHORT = ["workflow.rounds=1", "seed=1"]


@pytest.fixture(scope="module")
def undisturbed(example_run, tmp_path_factory):
    return match(shutil.copytree(example_run.folder, tmp_path_factory.mktemp("undisturbed") / "run"), overrides=SHORT)


@pytest.mark.slow
@pytest.mark.parametrize("steps", ["renames", pytest.param("writes", marks=pytest.mark.full)])
@pytest.mark.parametrize(("fault", "status"), [("kill", -9), ("interrupt", 130), ("disk", 1)])
def test_a_run_broken_at_every_step_ends_as_an_undisturbed_one(run_copy, undisturbed, fault, status, steps):
    arguments = ["match", EXAMPLE.left, EXAMPLE.right, *SHORT, "--known", EXAMPLE.known, "--out", run_copy.folder]
    command = [sys.executable, "-m", "tests.training.sabotage", fault, steps, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *broken, (last, _) = map(json.loads, done.stdout.splitlines())
    assert last == 0 and {one for one, _ in broken} == {status} and len(broken) > len(undisturbed.summary["stages"])
    assert fault != "disk" or all(said.startswith("Error: ") for _, [said] in broken)
    for name in (
        "matches.csv",
        "clusters.csv",
        "golden.csv",
        "changes.csv",
        "unmatched_right.csv",
        "matches.xlsx",
        "report.html",
    ):
        assert (run_copy.folder / name).read_bytes() == (undisturbed.folder / name).read_bytes()
    assert [path.name for path in (run_copy.folder / "earlier").iterdir()] == ["1"]


def test_a_damaged_file_is_named_and_the_same_command_mends_it(run_copy):
    last = run_copy.result.model.trained.folders
    files = [
        last["matcher"] / "classifiers.json",
        last["blocker"] / "vocabulary.parquet",
        last["selector"] / "stage.json",
    ]
    files += [run_copy.folder / run_copy.summary["stages"][0]["folder"] / "table-0.parquet"]
    for file in files:
        file.write_bytes((whole := file.read_bytes())[:-9])
        with pytest.raises(InputError, match=f"damaged.*{file.name}"):
            verl_puer.load(run_copy.folder)
        file.write_bytes(whole)
    files[0].unlink()
    assert match(run_copy.folder).matches.equals(run_copy.matches)


def test_a_file_that_the_user_edited_is_kept(run_copy):
    (run_copy.folder / "matches.csv").write_text("my notes")
    match(run_copy.folder)
    assert (run_copy.folder / "earlier/1/matches.csv").read_text() == "my notes"


def test_loading_reads_nothing_outside_the_folder_and_runs_nothing_in_it(run_copy, tmp_path):
    config, summary = run_copy.folder / "config.yaml", run_copy.folder / "summary.json"
    settings = config.read_text()
    config.write_text(f"seed: !!python/object/apply:os.mkdir [{tmp_path / 'ran'}]")
    with pytest.raises(InputError, match="damaged"):
        verl_puer.load(run_copy.folder)
    assert not (tmp_path / "ran").exists()
    config.write_text(settings)
    summary.write_text(summary.read_text().replace('"stages/inputs', '"../moved/stages/inputs'))
    with pytest.raises(InputError, match="outside it"):
        verl_puer.load(run_copy.folder)
