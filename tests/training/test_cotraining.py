"""The workflow as a whole, with roles that record what they are given."""

import json
from dataclasses import replace

import pytest

from tests.conftest import EXAMPLE
from verl_puer.api.roles import build_roles
from verl_puer.api.fit import count_stages, fit, prepare
from verl_puer.blocker import FusedBlocker
from verl_puer.config.load import load_config
from verl_puer.tables import Table, View
from verl_puer.data.pairs import SIDES, among
from verl_puer.api.stand_ins import IdentityEnricher
from verl_puer.store.results import Fitted


class TwoViews(IdentityEnricher):
    def predict(self, model, items):
        tables = items.views[0].left, items.views[0].right
        return [View(*(Table(t.ids, t.fields.assign(added=word)) for t in tables)) for word in ("first", "second")]


class Recording:
    def __init__(self, role, fail_at=None):
        self.role, self.fail_at, self.fits = role, fail_at, []

    def __getattr__(self, name):
        return getattr(self.role, name)

    def fit(self, examples, start_from, out):
        self.fits.append((examples, start_from))
        if len(self.fits) == self.fail_at:
            (out / "half-written").touch()
            raise KeyboardInterrupt
        return self.role.fit(examples, start_from, out)


def run(root, *overrides, enricher=None, fail_at=None):
    config = load_config("compact", overrides)
    inputs = prepare(EXAMPLE.left, EXAMPLE.right, EXAMPLE.known, config)
    roles = build_roles(config, inputs.alignment)
    watched = {name: Recording(getattr(roles, name)) for name in ("blocker", "matcher")}
    roles = replace(roles, **watched, selector=Recording(roles.selector, fail_at), enricher=enricher or roles.enricher)
    stages, passes = fit(inputs, config, roles, root)
    assert len(stages.done) == count_stages(config, inputs)
    return roles, [stage["name"] for stage in stages.done], Fitted.load(passes[-1], root), inputs.labels


@pytest.fixture(scope="module")
def two_views(tmp_path_factory):
    return run(tmp_path_factory.mktemp("views"), enricher=TwoViews())


def test_every_role_trains_on_the_known_pairs_in_both_views(two_views):
    roles, _, fitted, known = two_views
    for role in (roles.blocker, roles.matcher, roles.selector):
        for examples, _ in role.fits:
            shown = replace(examples, frame=examples.frame[among(examples.frame, known)])
            assert shown.frame.groupby(SIDES)["view"].nunique().tolist() == [2] * len(known)
            assert {left["added"] for left, _ in shown.records()} == {"first", "second"}
    assert (fitted.scores.loc[among(fitted.scores, known), "probability"] > fitted.decision.cutoff).mean() > 0.9


def test_the_stages_follow_the_paper(two_views):
    roles, names, fitted, _ = two_views
    phases = ["matcher", "score", "selector", "select", "matcher-continued"]
    first = [f"round1-{name}" for name in ("blocker", "retrieve", *phases)]
    second = [f"round2-{name}" for name in ("blocker", "retrieve", "check", *phases)]
    assert names[:18] == ["inputs", "enricher", "enrich", *first, *second]
    assert [(one["start"], one["end"]) for one in fitted.rounds] == [(1, 20), (6, 15), (6, 15)]
    (before, fresh), (after, earlier) = roles.matcher.fits[:2]
    assert fresh is None and earlier.name.startswith("round1-matcher")
    assert "confirmed" in set(after.frame["origin"]) - set(before.frame["origin"])


def test_the_selectors_lists_are_short_and_split_by_entity(two_views):
    lists = two_views[0].selector.fits[-1][0].frame
    each = lists.groupby("list").agg(size=("left", "size"), lefts=("left", "nunique"), matched=("label", "max"))
    assert each["size"].max() == 6 and each["lefts"].max() == 1 and 0 < each["matched"].mean() < 1
    assert lists.groupby("left")["validation"].nunique().max() == 1
    assert lists[lists["label"] == 1].groupby("right")["validation"].nunique().max() == 1
    assert 0.1 < lists["validation"].mean() < 0.3


def test_the_literal_rules_use_only_the_window_and_never_check(tmp_path):
    literal = "rounds=2 warmup_rounds=2 hard_negatives=false keep_confirmed=false confirm_top_only=false"
    roles, names, _, _ = run(tmp_path, *(f"workflow.{rule}" for rule in literal.split()))
    assert not [name for name in names if "check" in name] and len(roles.blocker.fits) == 1
    assert set(roles.matcher.fits[2][0].frame["origin"]) == {"known", "window"}


def test_an_interrupted_run_continues_to_the_same_scores(tmp_path, example_run):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, fail_at=2)
    roles, _, fitted, _ = run(tmp_path)
    assert (len(roles.blocker.fits), len(roles.selector.fits)) == (1, 2)
    assert fitted.scores.equals(example_run.passes[0].scores)


@pytest.mark.slow
def test_new_settings_for_the_selector_never_need_a_pruned_blocker(tmp_path):
    class Weighty(FusedBlocker):
        def fit(self, examples, start_from, out):
            (out / "encoder.safetensors").write_text(
                (start_from / "encoder.safetensors").read_text() if start_from else ""
            )
            return super().fit(examples, start_from, out)

    for beta in (0.2, 0.3):
        config = load_config("compact", [f"reward.beta={beta}"])
        inputs = prepare(EXAMPLE.left, EXAMPLE.right, EXAMPLE.known, config)
        roles = replace(build_roles(config, inputs.alignment), blocker=Weighty(config.blocker, inputs.alignment))
        fit(inputs, config, roles, tmp_path)
    kept = sorted(file.parent.name[:6] for file in tmp_path.rglob("encoder.safetensors"))
    assert kept == ["round1", "round3", "round3"]


def test_every_round_reports_its_f1_before_and_after_grpo(example_run):
    for number, one in enumerate(example_run.summary["rounds"], 1):
        [state] = example_run.folder.glob(f"stages/round{number}-selector-*/selector.json")
        before, *after = (entry["f1"] for entry in json.loads(state.read_text())["history"])
        assert len(after) == example_run.config.compact.iterations and before > 0.5
        assert one["validation_f1"] == {"before": before, "after": max(after), "kept_start": before > max(after)}
