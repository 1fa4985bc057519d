"""Run folders of earlier releases still open.

Format 1 was written by commit d7123a7, format 2 by 6f110cf, format 3 by d576bd8 and format 4 by b05ee68, with write.py.
"""

import json
import tarfile
from pathlib import Path

import pytest

import verl_puer
from tests.conftest import pairs, read
from verl_puer.api import fit
from verl_puer.store.folder import ALGORITHM, claim

ARCHIVES = sorted(Path(__file__).parent.glob("format-*/*.tar.xz"))


# The quick tests open the released format, and CI opens them all.
PARAMS = [pytest.param(archive, marks=[pytest.mark.slow] * (archive.parent.name != "format-1")) for archive in ARCHIVES]


@pytest.fixture(params=PARAMS, ids=lambda archive: f"{archive.parent.name}-{archive.name.partition('.')[0]}")
def folder(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_it_opens_with_its_matches_and_predicts_and_explains_without_changing_them(folder, caplog):
    stored = {file: file.read_bytes() for file in folder.glob("*.*") if file.is_file()}
    run = verl_puer.load(folder)
    assert run.matches.to_csv(index=False, lineterminator="\n").encode() == stored[folder / "matches.csv"]

    left_id, right_id = run.matches.query("source == 'predicted'").iloc[0, :2]
    table, id_column = run.inputs.as_read["left"].cells, run.inputs.as_read["left"].id_column
    row = table[table[id_column] == left_id]
    column = row.columns.drop(id_column)[0]
    edited = row.assign(**{column: row[column] + " x"})
    assert (left_id, right_id) in pairs(found := run.predict(edited))
    assert verl_puer.load(folder).predict(edited).equals(found)
    assert caplog.text.count("its compact models are trained again") == 1
    assert set(map(frozenset, pairs(run.predict(table)))) == set(map(frozenset, pairs(run.matches)))
    why = run.explain(left_id, right_id)
    assert why.match and why.fields["contribution"].max() > 0
    assert {file: file.read_bytes() for file in stored} == stored


@pytest.mark.slow
def test_a_folder_that_is_in_use_still_explains_and_gains_no_stage(folder, caplog):
    run, stages = verl_puer.load(folder), set((folder / "stages").iterdir())
    with claim(folder):
        assert run.explain(*run.matches.iloc[0, :2]).fields["contribution"].max() > 0
    assert "the new models are not kept" in caplog.text and set((folder / "stages").iterdir()) == stages


@pytest.mark.slow
def test_a_refit_obeys_its_answers_and_keeps_the_stored_result(folder):
    stored, file = read(folder / "matches.csv"), folder / "answers.jsonl"
    answers = list(map(json.loads, file.read_text().splitlines())) if file.exists() else []
    found = pairs(verl_puer.load(folder).refit().matches)
    assert all(((one["left_id"], one["right_id"]) in found) == (one["answer"] == "yes") for one in answers)
    assert len(found & pairs(stored)) > 0.9 * len(stored)
    assert any(read(kept).equals(stored) for kept in folder.glob("earlier/*/matches.csv"))


@pytest.mark.slow
def test_an_update_keeps_its_cluster_ids(folder):
    stored, run = read(folder / "clusters.csv"), verl_puer.load(folder)
    assert run.clusters.astype(str).equals(stored) and len(run.golden) == stored["cluster_id"].nunique()
    updated = run.update([own.cells.sort_index() for own in run.inputs.as_read.values()])
    both = stored.merge(updated.clusters.astype(str), on=list(stored.columns[1:]))
    # The retrained models may join what the earlier release left apart, and a newer answer may split a cluster.
    changed = both.query("cluster_id_x != cluster_id_y")[["cluster_id_x", "cluster_id_y"]]
    assert pairs(changed) == pairs(read(folder / "changes.csv")[["cluster_id", "to_cluster_id"]])
    assert len(both) == len(stored) and len(changed) < 0.1 * len(stored)


def test_no_stage_of_another_algorithm_is_reused(example_run, tmp_path, monkeypatch):
    def first_stage():
        return fit.start_stages(example_run.inputs, tmp_path).done[0]["folder"]

    assert first_stage() == example_run.summary["stages"][0]["folder"]
    monkeypatch.setattr(fit, "ALGORITHM", ALGORITHM + 1)
    assert first_stage() != example_run.summary["stages"][0]["folder"]
