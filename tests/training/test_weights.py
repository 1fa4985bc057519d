"""Weights that are pruned, damaged or added, with compact roles that also write and read a weights file."""

import json
import re
import shutil
from dataclasses import replace
from functools import partial

import pytest

from tests.conftest import EXAMPLE
from verl_puer.api.fit import fit, prepare
from verl_puer.api.roles import build_roles
from verl_puer.api.stand_ins import IdentityEnricher
from verl_puer.config.load import load_config
from verl_puer.errors import InputError
from verl_puer.store import stages as stages_module
from verl_puer.store.results import load_result
from verl_puer.store.stages import Stages, check_weights, damaged_file

FILE = "model/model.safetensors"
FAULTS = {
    "changed": (FILE, lambda file: file.write_text("?" * file.stat().st_size)),
    "missing": (FILE, lambda file: file.unlink()),
    "added": ("model/more.safetensors", lambda file: file.write_text("?")),
}


def read_weights(model):
    weights = (model / FILE).read_text()
    assert set(weights) == {"+"}
    return weights


class Weighty:
    """Its weights are a plus for each training that led to them."""

    settings = None

    def __init__(self, trained, role=None, fail_at=None):
        self.trained, self.role, self.fail_at = trained, role, fail_at

    def __getattr__(self, name):
        def use(model, *arguments):
            if model and name in ("predict", "retrieve"):
                read_weights(model)
            return getattr(self.role, name)(model, *arguments)

        return use

    def fit(self, *arguments):
        # The Enricher is trained once, so it is given no model to start from.
        start_from, out = None if isinstance(self.role, IdentityEnricher) else arguments[-2], arguments[-1]
        self.trained.append(name := out.name.rpartition("-")[0])
        if name == self.fail_at:
            raise KeyboardInterrupt
        (out / "model").mkdir(exist_ok=True)
        (out / "model/config.json").write_text("{}")
        (out / FILE).write_text((read_weights(start_from) if start_from else "") + "+")
        return self.role.fit(*arguments) if self.role else out


def run(root, fail_at=None):
    """Return the stages that were trained, and the result."""
    config, trained = load_config("compact"), []
    inputs = prepare(EXAMPLE.left, EXAMPLE.right, EXAMPLE.known, config)
    roles = build_roles(config)
    names = ("enricher", "blocker", "matcher", "selector")
    roles = replace(roles, **{name: Weighty(trained, getattr(roles, name), fail_at) for name in names})
    stages, [result] = fit(inputs, config, lambda _: roles, root)
    for one in stages.done:
        assert one["seconds"] == json.loads((root / one["folder"] / "stage.json").read_text())["seconds"]
        assert "weights" not in one
    return trained, load_result(result, root)


def stage(root, name):
    [folder] = (root / "stages").glob(f"{name}-{'?' * 16}")
    return folder


def weights_in(root):
    return {file.relative_to(root): file.read_text() for file in root.rglob("*.safetensors")}


def drop_weight_checksums(root):
    for file in root.rglob("stage.json"):
        record = json.loads(file.read_text())
        record.pop("weights", None)
        file.write_text(json.dumps(record))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("weights")
    return root, run(root)[1]


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "run")


@pytest.fixture
def mend(finished, root):
    """Run again, see that the run ends as it first did, and return the stages that were trained."""

    def again():
        (trained, result), first = run(root), finished[1]
        assert result.scores.to_frame().equals(first.scores.to_frame())
        assert result.matches.tuples() == first.matches.tuples()
        assert weights_in(root) == weights_in(finished[0])
        for model in (*result.model.folders(), stage(root, "enrich")):
            check_weights(model)
        return trained

    return again


def selectors(*rounds):
    return [f"round{number}-selector" for number in rounds]


@pytest.mark.parametrize("checksums", [True, False])
def test_pruned_weights_are_no_damage(root, mend, checksums):
    if not checksums:
        drop_weight_checksums(root)
    pruned = [name for name in ("round2-blocker", *selectors(1, 2, 3)) if not (stage(root, name) / FILE).exists()]
    assert pruned == ["round2-blocker", *selectors(1, 2)]
    assert not any(map(damaged_file, (root / "stages").iterdir())) and mend() == []


@pytest.mark.parametrize(
    ("damaged", "trained"),
    [
        ("round3-selector", selectors(1, 2, 3)),
        ("round2-selector", selectors(1, 2)),
        ("round1-select", selectors(1)),
        ("round3-blocker", ["round2-blocker", "round3-blocker"]),
        ("round2-retrieve", ["round2-blocker"]),
        ("round2-score", []),
    ],
)
@pytest.mark.parametrize("checksums", [True, False])
def test_a_damaged_stage_is_rebuilt_from_the_last_intact_model(root, mend, damaged, trained, checksums):
    if not checksums:
        drop_weight_checksums(root)
    (stage(root, damaged) / "stage.json").write_text("{")
    assert mend() == trained


def test_an_interrupted_rebuild_continues_and_holds_one_selector_at_a_time(root, mend):
    shutil.rmtree(stage(root, "round3-selector"))
    with pytest.raises(KeyboardInterrupt):
        run(root, fail_at="round3-selector")
    assert [(stage(root, name) / FILE).exists() for name in selectors(1, 2)] == [False, True]
    assert mend() == selectors(3)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_weights_is_named_and_mended(root, mend, fault):
    model, (name, spoil) = stage(root, "round3-selector"), FAULTS[fault]
    spoil(model / name)
    with pytest.raises(InputError, match=re.escape(str(model / name))):
        check_weights(model)
    assert mend() == ([] if fault == "added" else selectors(1, 2, 3))


@pytest.mark.parametrize(
    ("model", "reader"),
    [("enricher", "enrich"), ("round1-matcher", "round1-score"), ("round3-matcher-continued", "final-score")],
)
def test_no_stage_reads_changed_weights(root, mend, model, reader):
    (stage(root, model) / FILE).write_text("?")
    shutil.rmtree(stage(root, reader))
    assert mend() == [model]


def test_without_checksums_missing_weights_are_still_named_and_mended(root, mend):
    drop_weight_checksums(root)
    check_weights(model := stage(root, "round3-blocker"))
    (model / FILE).unlink()
    with pytest.raises(InputError, match=re.escape(f"{model}/model/*.safetensors is missing")):
        check_weights(model)
    assert mend() == ["round2-blocker", "round3-blocker"]


def test_the_quick_check_reads_no_weights(tmp_path, monkeypatch):
    role, read = Weighty([]), []
    model = Stages(tmp_path).fit("model", role, partial(role.fit, None))
    checksum = stages_module._checksum
    monkeypatch.setattr(stages_module, "_checksum", lambda path: read.append(path.name) or checksum(path))
    assert damaged_file(model) is None and read == ["config.json"]
    assert json.loads((model / "stage.json").read_text())["weights"] == {FILE: "a318c24216defe20"}
