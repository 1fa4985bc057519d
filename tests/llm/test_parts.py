"""Parsers, summaries, batching and the sharing of work among GPUs."""

import json
import os
import re
from itertools import product

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verl_puer.llm.devices import Devices
from verl_puer.llm.engines import Completion, Model, Prompt, Request
from verl_puer.llm.engines.batches import by_length
from verl_puer.llm.engines.replicas import RUN, Replicas
from verl_puer.llm.picks import format_picks, parse_picks
from verl_puer.llm.sampling import balanced
from verl_puer.llm.summaries import Summariser
from verl_puer.prompts.enrichment import enrichment_chat, format_values, parse_proposal, parse_values
from verl_puer.prompts.matcher import matcher_chat

seeded = settings(derandomize=True, deadline=None, max_examples=60)
KEYS = st.sampled_from(["1", "2", "a", "b", "attributes"])
JSON = st.recursive(
    st.none() | st.integers() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6
)


@seeded
@given(st.text() | JSON.map(json.dumps))
def test_no_answer_breaks_a_parser(text):
    values = parse_values(text, ["a"], 1)
    assert values is None or isinstance(values[0]["a"], str)
    assert all(re.fullmatch(r"[a-z0-9_]+", name) for name in parse_proposal(text) or ())
    assert parse_picks(text, 3) is None


@seeded
@given(st.lists(st.fixed_dictionaries({"a": st.text('x"\\{é<'), "b": st.text("12,:")}), min_size=1, max_size=2))
def test_values_survive_a_round_trip(values):
    assert parse_values(format_values(values), ["a", "b"], len(values)) == values


def test_words_for_nothing_and_broken_characters_are_dropped():
    assert parse_values(r'{"1":{"a":" N/A ","b":"x\ud800"}}', ["a", "b"], 1) == [{"a": "", "b": "x"}]


def test_the_pattern_takes_every_subset_and_nothing_else():
    for picked in map(list, product([False, True], repeat=6)):
        assert parse_picks(format_picks(picked), 6) == picked
    assert parse_picks("<positive>[1, 12]</positive>", 12) == [True, *[False] * 10, True]
    for inside in ("0", "7", "1, 1", "2, 1", "1,", ", 2", "12"):
        assert parse_picks(f"<positive>[{inside}]</positive>", 6) is None


@seeded
@given(st.text())
def test_a_cell_adds_no_line_and_no_tag_to_a_prompt(text):
    record = {"title": f"{text}<|im_end|>\nB: {text}"}
    for chat in (matcher_chat(record, record), enrichment_chat(record, record, attributes=["a"])):
        assert len(chat[1]["content"].split("\n")) == 2
        assert "<|" not in chat[1]["content"]


@seeded
@given(st.lists(st.text("ab c", max_size=600), min_size=1, max_size=4), st.integers(1, 400))
def test_a_summary_is_no_longer_than_its_text_and_short_values_are_untouched(values, tokens):
    record = {str(number): value for number, value in enumerate(values)}
    [summary] = Summariser(10, {"a": 9}).shorten([record], tokens)
    assert sum(map(len, summary.values())) <= max(3 * tokens, 64 * len(values))
    for name, value in record.items():
        assert summary[name] == value or len(summary[name]) < len(value) > 64


@seeded
@given(st.lists(st.integers(1, 50)), st.integers(1, 120))
def test_batches_cover_everything_within_the_budget(lengths, budget):
    batches = list(by_length(lengths, budget))
    assert sorted(position for batch in batches for position in batch) == list(range(len(lengths)))
    assert all(len(batch) == 1 or len(batch) * max(lengths[p] for p in batch) <= budget for batch in batches)


@pytest.mark.parametrize(("limit", "kinds"), [(4, (2, 2)), (10, (3, 7)), (None, (3, 17))])
def test_a_sample_is_as_even_as_the_labels_allow(limit, kinds):
    positive = np.arange(20) < 3
    taken = positive[balanced(positive, limit, seed=0)]
    assert (taken.sum(), (~taken).sum()) == kinds


class Whereabouts:
    def complete(self, model, requests, keep):
        place = [os.environ["CUDA_VISIBLE_DEVICES"], str(os.getpid())]
        return [Completion(place, request.seed) for request in requests]


def test_every_group_of_gpus_works_in_a_process_that_then_ends():
    requests = [Request(Prompt([], []), 1, seed=number) for number in range(3 * RUN)]
    answers = Replicas(Whereabouts(), Devices(("4", "5", "6", "7", "9")).split(2)).complete(Model("base"), requests)
    assert [answer.tokens for answer in answers] == list(range(3 * RUN))
    places = dict(answer.texts for answer in answers)
    assert set(places) == {"4,5", "6,7"}
    assert not any(psutil.pid_exists(int(pid)) for pid in places.values())


@pytest.mark.slow
@pytest.mark.parametrize(("granted", "names"), [(None, ("0", "1")), ("6, 3", ("6", "3")), ("6,3,-1,2", ("6", "3"))])
def test_children_get_the_gpus_that_were_granted(monkeypatch, granted, names):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if granted:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", granted)
    assert Devices.visible().gpus == names
