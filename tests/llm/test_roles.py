"""The three roles, with scripted engines and trainers that record what they are given."""

import json
import re
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.llm.scripted import ScriptedEngine, records_in
from verl_puer.config.core import DecisionConfig
from verl_puer.config.grpo import GrpoConfig
from verl_puer.config.llm import EnrichmentConfig, MatcherConfig, SelectorConfig
from verl_puer.config.reward import RewardConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Candidates, Examples, Labels, Lists, Origin, Pairs, Scored, TrainingLists
from verl_puer.data.table import Table
from verl_puer.features.store import FeatureStore
from verl_puer.llm.backbone import Backbone
from verl_puer.llm.engines import Completion, Prompt
from verl_puer.llm.enricher import LlmEnricher, consensus
from verl_puer.llm.grpo import GrpoResult
from verl_puer.llm.matcher import LlmMatcher
from verl_puer.llm.selector import LlmSelector
from verl_puer.plugin.history import RewardState
from verl_puer.prompts.enrichment import format_values
from verl_puer.reward import Weights, parse_answer
from verl_puer.scoring.context import Context, WholeTables
from verl_puer.scoring.model import CoTrained
from verl_puer.scoring.reading import Reader

SIZE = 30


class Words:
    """A tokenizer whose tokens are the words themselves."""

    eos_token_id = "END"

    def __init__(self, name):
        self.added_tokens_decoder = {}

    def encode(self, text, **_):
        return text.split(" ") if text else []

    def apply_chat_template(self, chat, tokenize=True, **_):
        return [word for turn in chat for word in self.encode(turn["content"])] if tokenize else ""


class Recorder:
    def __init__(self):
        self.runs, self.jobs = [], []

    def fine_tune(self, model, examples, out, scratch):
        self.runs.append((model, examples))
        return 3

    def merge(self, model, scratch):
        return scratch / "merged"

    def reinforce(self, job):
        self.jobs.append(job)
        weights = Weights(job.weights.w_pos / 2, job.weights.w_neg)
        RewardState({}, weights).save(job.out)
        return GrpoResult(job.out / "model", 1, weights, [], 1000, 10)


def backbone(engine):
    return Backbone("base", engine, Recorder(), Counter(), open_tokenizer=Words)


def table(side, **columns):
    titles = [f"{side} {number}" for number in range(SIZE)]
    return Table.of(side, [f"id-{side}-{number}" for number in range(SIZE)], {"title": titles, **columns})


LINK = Link(table("left", brand=["acme"] + [""] * (SIZE - 1)), table("right"))
STORE = FeatureStore(LINK)
VIEWS = [STORE]


def pairs(rows):
    return Pairs.at(*zip(*rows, strict=True))


def candidates_of(rows):
    return Candidates.unranked(pairs(rows), np.zeros(len(rows)))


def examples_of(rows):
    """Known pairs, of which those of equal numbers match."""
    both = pairs(rows)
    labels = Labels.of(both, both.left == both.right, Origin.KNOWN)
    return Examples(**Labels.columns(labels), view=np.zeros(len(rows), np.int64))


def same_number(left, right):
    return left["title"].split()[1] == right["title"].split()[1]


def echo(request):
    """Give each record its own title as `kind`, and the titles of the whole prompt as `brand`."""
    titles = [record["title"] for record in records_in(request.prompt)]
    return format_values([{"kind": title, "brand": "+".join(titles)} for title in titles])


def enricher(write=echo, **settings):
    config = EnrichmentConfig(**{"attributes": ["kind", "brand"], **settings})
    return LlmEnricher(config, backbone(ScriptedEngine(write=write)), 0, None)


KNOWN = pairs([(n, n) for n in range(4)])
ITEMS = pairs([(1, 1), (1, 2), (0, 0)])


def test_attributes_are_elected_by_vote_and_exclude_existing_columns(tmp_path):
    ballots = iter([["size", "kind", "kind", "title"], ["kind", "odd", "odd", "title"], ["kind", "size"], None])
    role = enricher(
        lambda _: json.dumps({"attributes": next(ballots)}), attributes=[], min_vote_share=0.5, fine_tune=False
    )
    assert json.loads((role.fit(LINK, KNOWN, tmp_path) / "enricher.json").read_text())["attributes"] == ["kind", "size"]
    assert role.backbone.usage["unparsable"] == 1


def test_without_a_winner_the_tables_stay_as_they_are(tmp_path, caplog):
    role = enricher(lambda _: "no idea", attributes=[])
    assert role.predict(role.fit(LINK, KNOWN, tmp_path), LINK, ITEMS) == [LINK]
    assert "nothing is enriched" in caplog.text


def test_the_first_view_sees_no_partner_and_the_others_take_partners_in_turn(tmp_path):
    role = enricher()
    views = role.predict(role.fit(LINK, KNOWN, tmp_path), LINK, ITEMS)
    assert [view.left.record(1)["brand"] for view in views] == ["left 1", "left 1+right 1", "left 1+right 2"]
    assert {view.right.record(2)["kind"] for view in views} == {"right 2"}
    assert all(view.left.record(0)["brand"] == "acme" for view in views), "an original value was overwritten"
    assert all(view.left.record(5) == LINK.left.record(5) for view in views), "a record out of scope was enriched"
    assert role.backbone.engine.models[-1].adapter == tmp_path / "adapter"


def test_the_papers_first_view_is_pairwise(tmp_path):
    role = enricher(own_view=False, views=2)
    views = role.predict(role.fit(LINK, KNOWN, tmp_path), LINK, ITEMS)
    assert [view.left.record(1)["brand"] for view in views] == ["left 1+right 1", "left 1+right 2"]


def test_an_unparsable_answer_leaves_its_record_alone_and_is_counted(tmp_path):
    role = enricher(lambda r: echo(r)[:-1] if "left 1" in echo(r) else echo(r), views=1, fine_tune=False)
    [view] = role.predict(role.fit(LINK, KNOWN, tmp_path), LINK, ITEMS)
    assert view.left.record(1) == LINK.left.record(1)
    assert view.right.record(1)["kind"] == "right 1"
    assert role.backbone.usage["unparsable"] == 1


def test_enrichment_asks_only_what_an_interrupted_call_left_unanswered(tmp_path):
    def dies_after_two(request):
        if len(dying.backbone.engine.requests) == 2:
            raise KeyboardInterrupt
        return echo(request)

    dying, role = enricher(dies_after_two, views=1, fine_tune=False), enricher(views=1)
    with pytest.raises(KeyboardInterrupt):
        dying.predict(dying.fit(LINK, KNOWN, tmp_path), LINK, ITEMS)
    (tmp_path / "answers" / "cut-short.txt").write_text('{"abc": {"te')
    [view] = role.predict(tmp_path, LINK, ITEMS)
    assert len(role.backbone.engine.requests) == 5 - 2
    assert view.left.record(1)["kind"] == "left 1"
    role.predict(tmp_path, LINK, ITEMS)
    assert len(role.backbone.engine.models) == 1, "the engine was started with nothing to do"


def test_the_enricher_is_taught_only_what_its_views_agree_on(tmp_path):
    def fickle(request):
        return format_values([{"kind": "lens", "brand": str(request.seed)}] * len(records_in(request.prompt)))

    role = enricher(fickle)
    role.fit(LINK, KNOWN, tmp_path)
    [(_, examples)] = role.backbone.trainer.runs
    taught = {format_values([{"kind": "lens", "brand": ""}] * size) for size in (1, 2)}
    assert {example.answer[0] for example in examples} == taught


def test_a_pairs_majority_beats_a_records_own():
    def answers(*values):
        return [{"a": value} for value in values]

    assert consensus([answers("X", "x", "x"), answers("x", "y", "y")], ["a"]) == answers("X", "X")
    assert consensus([answers("x", "x", "z"), answers("y", "y", "y")], ["a"]) == answers("x", "y")


def test_the_matcher_trains_on_the_prompts_that_it_is_later_asked(tmp_path):
    role = LlmMatcher(MatcherConfig(), backbone(ScriptedEngine(same_number)), 0, None)
    examples = examples_of([(0, 0), (0, 1)])
    first = role.fit(VIEWS, examples, None, tmp_path / "first")
    role.fit(VIEWS, examples, first, tmp_path / "second")

    (fresh, taught), (continued, _) = role.backbone.trainer.runs
    assert (fresh.adapter, continued.adapter) == (None, first / "adapter")
    assert [example.answer for example in taught] == [["Yes", "END"], ["No", "END"]]
    assert role.predict(first, STORE, candidates_of(examples.tuples())).tolist() == [1, 0]
    read = sum(len(example.prompt) for example in taught)
    assert role.backbone.usage == {"tokens_read": (3 + 3 + 1) * read, "tokens_written": 2 * 3 * 4 + 2}
    assert not any("id-" in word for example in taught for word in example.prompt)


def test_a_limited_matcher_keeps_the_known_pairs_and_both_labels(tmp_path):
    rows = [(left, right) for left in range(SIZE) for right in range(SIZE)]
    origins = np.array([Origin.KNOWN if left == right < 3 else Origin.WINDOW for left, right in rows], np.int8)
    role = LlmMatcher(MatcherConfig(max_examples=6), backbone(None), 0, None)
    role.fit(VIEWS, replace(examples_of(rows), origin=origins), None, tmp_path)
    [(_, taught)] = role.backbone.trainer.runs
    assert len(taught) == 6
    assert [example.prompt[-1] for example in taught if example.answer[0] == "Yes"] == ['0"}', '1"}', '2"}']


def test_a_long_text_is_summarised_to_its_rare_words(tmp_path):
    filler = "the company offers many services to customers " * 300
    store = FeatureStore(Link(table("left", about=[f"{filler} zyx{n} {filler}" for n in range(SIZE)]), LINK.right))
    seen = []
    engine = ScriptedEngine(lambda left, right: seen.append(left) or 1)
    role = LlmMatcher(MatcherConfig(fine_tune=False, max_prompt_tokens=140), backbone(engine), 0, None)
    role.predict(role.fit([store], Examples.empty(), None, tmp_path), store, candidates_of([(7, 7)]))
    assert "zyx7" in seen[0]["about"]
    assert role.backbone.usage["tokens_read"] <= 140
    assert engine.models[0].adapter is None


def lists():
    """Each left record with its match first, as a Blocker ranks them."""
    examples = examples_of([(left, (left + offset) % SIZE) for left in range(SIZE) for offset in range(3)])
    unused = dict.fromkeys(["matcher_logit", "left_rival", "right_rival"], np.zeros(len(examples)))
    own = {"number": examples.left, "similarity": examples.right / 100, "held_out": examples.left < 6}
    return TrainingLists(**Examples.columns(examples), **own, **unused)


def selector(engine=None, **settings):
    model = backbone(engine or ScriptedEngine(same_number))
    return LlmSelector(
        SelectorConfig(**settings), GrpoConfig(), RewardConfig(), model, model.trainer.reinforce, 0, None
    )


def test_the_cold_start_shuffles_candidates_and_leaves_out_the_validation_lists(tmp_path):
    role = selector()
    role.fit(VIEWS, lists(), None, tmp_path)
    [(_, taught)], [job] = role.backbone.trainer.runs, role.backbone.trainer.jobs
    assert len(taught) == SIZE - 6
    assert {example.answer[0][:14] for example in taught} == {f"<positive>[{n}]<" for n in (1, 2, 3)}
    for file, size in (job.train, SIZE - 6), (job.validation, 6):
        rows = list(map(json.loads, file.read_text().splitlines()))
        assert len(rows) == size
        for row in rows:
            assert row["labels"] == [same_number(row["record"], one) for one in row["candidates"]]
            assert row["similarities"] == [int(one["title"].split()[1]) / 100 for one in row["candidates"]]


def test_a_later_round_continues_the_model_and_weights_of_a_moved_folder(tmp_path):
    role = selector()
    moved = role.fit(VIEWS, lists(), None, tmp_path / "work").rename(tmp_path / "done")
    role.fit(VIEWS, lists(), moved, tmp_path / "next")
    first, second = role.backbone.trainer.jobs
    assert (first.weights, second.weights) == (Weights(1, 1), Weights(0.5, 1))
    assert second.model == str(moved / "model")
    assert len(role.backbone.trainer.runs) == 1, "the cold start was repeated"


def test_picks_return_to_their_own_rows(tmp_path):
    role, examples = selector(), lists()
    shares = role.predict(role.fit(VIEWS, examples, None, tmp_path), VIEWS, examples)
    assert shares.tolist() == [8.5 / 9 if label else 0.5 / 9 for label in examples.is_match]


def test_a_list_is_asked_alike_in_any_batch_and_order(tmp_path):
    role, examples = selector(fine_tune=False), lists()
    role.predict(role.fit(VIEWS, examples, None, tmp_path), VIEWS, examples)
    role.predict(tmp_path, VIEWS, examples[np.array([11, 9, 10])])
    assert role.backbone.engine.requests[-1] == role.backbone.engine.requests[3]


def answering(*texts):
    """Return the shares that one list gets from a Selector whose samples are `texts`."""
    engine = SimpleNamespace(complete=lambda model, requests, keep: [Completion(list(texts), 4)])
    return selector(engine, fine_tune=False, samples=len(texts)), lists()[:3]


def combined(role, one, matcher_logits, out):
    """Return the log-odds of one list's pairs, once the Selector has read them too."""
    folders = {"enricher": None, "selector": role.fit(VIEWS, one, None, out)}
    trained = CoTrained(folders, len(one), DecisionConfig().selector_weight)
    reader = Reader(SimpleNamespace(enricher=None, selector=role), trained, WholeTables(STORE, VIEWS))
    scored = Scored(**Candidates.columns(candidates_of(one.tuples())), matcher_logit=np.array(matcher_logits, float))
    evidence = reader.select(scored, Context.in_fitting(LINK))
    assert role.backbone.usage["tokens_read"], "the Selector was not asked"
    return evidence.combined(trained.selector_weight)


def test_a_probability_is_the_smoothed_share_of_readable_samples(tmp_path):
    role, one = answering(*["<positive>[1, 2, 3]</positive>"] * 2, "<positive>[]</positive>", "<posi")
    assert role.predict(role.fit(VIEWS, one, None, tmp_path), VIEWS, one).tolist() == [2.5 / 4] * 3
    assert role.backbone.usage["unparsable"] == 1
    # A format-1 folder has no such file, and its decision was fitted to plain shares.
    (tmp_path / "selector.json").unlink()
    assert role.predict(tmp_path, VIEWS, one).tolist() == [2 / 3] * 3


@pytest.mark.parametrize("samples", [1, 8])
def test_a_sure_matcher_overrules_a_unanimous_selector_and_an_unsure_one_does_not(tmp_path, samples):
    role, one = answering(*["<positive>[1, 2, 3]</positive>"] * samples)
    assert (combined(role, one, [-14, -2, 3], tmp_path) > 0).tolist() == [False, True, True]


def test_without_a_readable_answer_the_matcher_decides_alone(tmp_path):
    role, one = answering("<posi")
    assert combined(role, one, [-3, 0.5, 3], tmp_path).tolist() == [-3, 0.5, 3]


def test_a_selector_that_thinks_is_taught_trained_and_asked_alike(tmp_path):
    role, examples = selector(think_tokens=9, samples=1), lists()
    role = replace(role, backbone=replace(role.backbone, preface="Numbers decide."))
    shares = role.predict(role.fit(VIEWS, examples, None, tmp_path), VIEWS, examples)
    assert (shares > 0.5).tolist() == examples.is_match.tolist()
    [(_, taught)], [job], asked = role.backbone.trainer.runs, role.backbone.trainer.jobs, role.backbone.engine.requests
    for example in taught:
        answer = " ".join(example.answer[:-1])
        assert re.fullmatch(r"<think>1 adds right\. 2 adds right\. 3 adds right\.</think>.*", answer)
        assert sum(parse_answer(answer, 3)) == 1
    assert {tuple(example.prompt) for example in taught} < {tuple(request.prompt.tokens) for request in asked}
    assert (
        asked[0].prompt.chat[0]["content"].startswith("Numbers decide. ")
        and "<think>" in asked[0].prompt.chat[0]["content"]
    )
    assert job.grpo.max_answer_tokens == asked[0].max_tokens == 64 + 9
    row = json.loads(job.train.read_text().splitlines()[0])
    assert (row["instruction"], row["think"]) == ("Numbers decide.", True)


def test_a_model_without_sft_is_shown_as_many_matches_as_non_matches(tmp_path):
    engine, seen = ScriptedEngine(), []
    engine.choose = lambda model, prompts, labels: seen.extend(prompts) or np.zeros((len(prompts), 2))
    role = LlmMatcher(MatcherConfig(fine_tune=False, demonstrations=4), backbone(engine), 0, None)
    rows = [(left, right) for left in range(9) for right in range(9)]
    model = role.fit(VIEWS, examples_of(rows), None, tmp_path / "work").rename(tmp_path / "moved")
    role.predict(model, STORE, candidates_of([(20, 21)]))
    _, *turns, question = seen[0].chat
    shown = [same_number(*records_in(Prompt([turn], []))) for turn in turns[::2]]
    assert [turn["content"] for turn in turns[1::2]] == ["Yes" if same else "No" for same in shown]
    assert sorted(shown) == [False, False, True, True] and "left 20" in question["content"]
    assert not role.backbone.trainer.runs


def test_a_selector_without_sft_is_shown_answered_lists(tmp_path):
    role = selector(fine_tune=False, demonstrations=2)
    role.predict(role.fit(VIEWS, lists(), None, tmp_path), VIEWS, lists())
    _, *turns, _ = role.backbone.engine.requests[0].prompt.chat
    assert len(turns) == 4
    for question, answer in zip(turns[::2], turns[1::2], strict=True):
        left, *candidates = records_in(Prompt([question], []))
        assert parse_answer(answer["content"], 3) == [same_number(left, one) for one in candidates]


def test_only_a_model_that_no_round_continues_is_final(tmp_path):
    continuing, restarting = (replace(selector(cold_start_every_round=again), rounds=2) for again in (False, True))
    for name, role in ("continuing", continuing), ("restarting", restarting):
        role.fit(VIEWS, lists(), role.fit(VIEWS, lists(), None, tmp_path / name / "1"), tmp_path / name / "2")
    assert [job.final for job in continuing.backbone.trainer.jobs] == [False, True]
    assert [(job.final, job.weights) for job in restarting.backbone.trainer.jobs] == [(True, Weights())] * 2
    assert len(restarting.backbone.trainer.runs) == 2


def test_nothing_to_judge_starts_no_engine(tmp_path):
    matcher = LlmMatcher(MatcherConfig(fine_tune=False), backbone(ScriptedEngine()), 0, None)
    for role, examples, asked in (
        (selector(fine_tune=False), TrainingLists.empty(), (VIEWS, Lists.empty())),
        (matcher, Examples.empty(), (STORE, Candidates.empty())),
    ):
        assert role.predict(role.fit(VIEWS, examples, None, tmp_path), *asked).shape == (0,)
        assert not role.backbone.engine.models
