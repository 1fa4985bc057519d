"""The workflow as a whole, with roles that record what they are given."""

import json
from dataclasses import replace

import pytest

import verl_puer
from tests.conftest import EXAMPLE
from tests.synthetic import make
from verl_puer.api.fit import fit, prepare
from verl_puer.api.roles import build_roles
from verl_puer.api.stand_ins import IdentityEnricher
from verl_puer.blocker import FusedBlocker
from verl_puer.config.load import load_config
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Origin, Pairs
from verl_puer.data.table import Table
from verl_puer.features.store import records_in
from verl_puer.store.results import load_result
from verl_puer.training.cotraining import Outcome, continued_rounds
from verl_puer.training.fitting import count_stages


class TwoViews(IdentityEnricher):
    def predict(self, model, link, pairs):
        def enriched(table, word):
            return Table.of(table.name, table.ids, table.columns | {"added": [word] * len(table)})

        return [Link(*(enriched(table, word) for table in link.tables), link.alignment) for word in ("first", "second")]


class Recording:
    def __init__(self, role, fail_at=None):
        self.role, self.fail_at, self.fits = role, fail_at, []

    def __getattr__(self, name):
        return getattr(self.role, name)

    def fit(self, views, examples, start_from, out):
        self.views = views
        self.fits.append((examples, start_from))
        if len(self.fits) == self.fail_at:
            (out / "half-written").touch()
            raise KeyboardInterrupt
        return self.role.fit(views, examples, start_from, out)


def run(root, *overrides, enricher=None, fail_at=None):
    config = load_config("compact", overrides)
    inputs = prepare(EXAMPLE.left, EXAMPLE.right, EXAMPLE.known, config)
    roles = build_roles(config)
    watched = {name: Recording(getattr(roles, name)) for name in ("blocker", "matcher")}
    roles = replace(roles, **watched, selector=Recording(roles.selector, fail_at), enricher=enricher or roles.enricher)
    stages, [saved] = fit(inputs, config, lambda _: roles, root)
    assert len(stages.done) == 1 + count_stages(inputs.task, config)
    return roles, [stage["name"] for stage in stages.done], load_result(saved, root), inputs.task.labels


@pytest.fixture(scope="module")
def two_views(tmp_path_factory):
    return run(tmp_path_factory.mktemp("views"), enricher=TwoViews())


def test_every_role_trains_on_the_known_pairs_in_both_views(two_views):
    roles, _, fitted, known = two_views
    for role in (roles.blocker, roles.matcher, roles.selector):
        for examples, _ in role.fits:
            shown = examples[examples.isin(known)]
            assert shown.to_frame().groupby(["left", "right"])["view"].nunique().tolist() == [2] * len(known)
            assert {left["added"] for left, _ in records_in(role.views, shown, shown.view)} == {"first", "second"}
    assert (fitted.scores[fitted.scores.isin(known)].probability > fitted.model.decision.cutoff).mean() > 0.9


def test_the_stages_follow_the_paper(two_views):
    roles, names, fitted, _ = two_views
    phases = ["matcher", "score", "selector", "select"]
    first = [f"round1-{name}" for name in ("blocker", "retrieve", *phases)]
    second = [f"round2-{name}" for name in ("blocker", "retrieve", "check", *phases)]
    third = [name.replace("2", "3") for name in second]
    start = ["inputs", "pretrained", "guess", "enricher", "enrich"]
    assert names[:26] == [*start, *first, *second, *third, "round3-matcher-continued"]
    assert [(one["start"], one["end"]) for one in fitted.rounds] == [(1, 20), (6, 15), (6, 15)]
    (before, fresh), *_, (after, earlier) = roles.matcher.fits
    assert fresh is None and earlier.name.startswith("round3-matcher")
    assert Origin.CONFIRMED in set(after.origin) - set(before.origin)


def test_a_matcher_that_learns_on_does_so_in_every_round():
    assert list(continued_rounds(load_config("paper", ["workflow.rounds=3"]))) == [1, 2, 3]
    assert not continued_rounds(load_config("compact", ["workflow.cotraining=false"]))


def test_the_selectors_lists_are_short_and_split_by_entity(two_views):
    lists = two_views[0].selector.fits[-1][0].to_frame()
    each = lists.groupby("number").agg(size=("left", "size"), lefts=("left", "nunique"), matched=("is_match", "max"))
    assert each["size"].max() == 6 and each["lefts"].max() == 1 and 0 < each["matched"].mean() < 1
    assert lists.groupby("left")["held_out"].nunique().max() == 1
    assert lists[lists["is_match"]].groupby("right")["held_out"].nunique().max() == 1
    assert 0.1 < lists["held_out"].mean() < 0.3


def test_the_literal_rules_use_only_the_window_and_never_check(tmp_path):
    literal = "rounds=2 warmup_rounds=2 hard_negatives=false keep_confirmed=false confirm_top_only=false"
    literal += " pretrained=false"
    roles, names, _, _ = run(tmp_path, *(f"workflow.{rule}" for rule in literal.split()))
    assert not [name for name in names if "check" in name] and len(roles.blocker.fits) == 1
    assert set(roles.matcher.fits[1][0].origin) == {Origin.KNOWN, Origin.WINDOW}


@pytest.mark.slow
def test_an_interrupted_run_continues_to_the_same_scores(tmp_path, example_run):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, fail_at=2)
    roles, _, fitted, _ = run(tmp_path)
    assert (len(roles.blocker.fits), len(roles.selector.fits)) == (1, 2)
    assert fitted.scores.to_frame().equals(example_run.result.scores.to_frame())


@pytest.mark.slow
def test_new_settings_for_the_selector_never_need_a_pruned_blocker(tmp_path):
    class Weighty(FusedBlocker):
        def fit(self, views, examples, start_from, out):
            (out / "encoder.safetensors").write_text(
                (start_from / "encoder.safetensors").read_text() if start_from else ""
            )
            return super().fit(views, examples, start_from, out)

    for beta in (0.2, 0.3):
        config = load_config("compact", [f"reward.beta={beta}"])
        inputs = prepare(EXAMPLE.left, EXAMPLE.right, EXAMPLE.known, config)
        fit(inputs, config, lambda config: replace(build_roles(config), blocker=Weighty(config.blocker)), tmp_path)
    kept = sorted(file.parent.name[:6] for file in tmp_path.rglob("encoder.safetensors"))
    assert kept == ["round1", "round3", "round3"]


def test_every_round_reports_its_f1_before_and_after_grpo(example_run):
    for number, one in enumerate(example_run.summary["rounds"], 1):
        [state] = example_run.folder.glob(f"stages/round{number}-selector-*/selector.json")
        before, *after = (entry["f1"] for entry in json.loads(state.read_text())["history"])
        assert len(after) == example_run.config.compact.iterations and before > 0.5
        assert one["validation_f1"] == {"before": before, "after": max(after), "kept_start": before > max(after)}


@pytest.mark.parametrize(
    ("confirmed", "accepted", "has_settled"),
    [
        (1000, range(20, 1020), True),
        (900, range(1000), True),
        (1001, range(1000), False),
        (1000, range(30, 1030), False),
        (1000, range(940), False),
        (499, range(1000), False),
    ],
)
def test_labels_have_settled_when_many_stop_growing_and_hardly_change(confirmed, accepted, has_settled):
    earlier = Outcome(1000, Pairs.at(range(1000), range(1000)))
    assert Outcome(confirmed, Pairs.at(accepted, accepted)).has_settled_since(earlier) == has_settled


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "rounds"), [("rounds=5", 2), ("warmup_rounds=2", 3), ("stop_when_settled=no", 3)])
def test_the_rounds_stop_when_the_labels_settle_and_the_progress_still_ends_at_its_total(tmp_path, setting, rounds):
    task, seen = make("companies", 1500), []
    overrides = ["workflow.max_confirmed=500", f"workflow.{setting}"]
    options = {"known": task.known, "out": tmp_path, "overrides": overrides}
    run = verl_puer.match(task.left, task.right, **options, progress=lambda *step: seen.append(step))
    assert len(run.summary["rounds"]) == rounds and run.evaluate(gold=task.gold).f1 > 0.95
    assert [name for *_, name in seen if "continued" in name] == [f"round{rounds}-matcher-continued"]
    assert seen[-1][0] == seen[-1][1]
