"""The LLM Enricher: it chooses attributes by vote, learns from its own consistent answers, then fills them in."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from verl_puer.config.llm import EnrichmentConfig
from verl_puer.data.dataset import Link
from verl_puer.data.formats import TEXT
from verl_puer.data.pairs import Pairs
from verl_puer.data.table import Record, Table
from verl_puer.llm.answers import AnswerCache
from verl_puer.llm.backbone import Backbone
from verl_puer.llm.engines import Model, Prompt, Request
from verl_puer.llm.summaries import Summariser
from verl_puer.llm.tokens import Tokens
from verl_puer.prompts import enrichment as prompts
from verl_puer.roles import SCRATCH

STATE = "enricher.json"
CACHE = "answers"

Place = tuple[int, int]  # a record's side (0 is left) and row
Group = tuple[Place, ...]  # the records of one prompt
Values = dict[Place, Record]
Lesson = tuple[Prompt, str]  # and its answer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LlmEnricher:
    config: EnrichmentConfig
    backbone: Backbone
    seed: int
    settings: object

    def fit(self, link: Link, known: Pairs, out: Path) -> Path:
        """Choose the attributes, and fine-tune on the known matches."""
        pairs = _groups(known.sample(self.config.max_pairs, self.seed))
        reader = _Reader(link, Summariser.fit(link, out), self.config.max_prompt_tokens)
        votes, attributes, lessons = Counter[str](), list(self.config.attributes), list[Lesson]()
        if self.config.fine_tune or not attributes:
            consult = partial(self._consult, pairs, reader, AnswerCache(out / SCRATCH / CACHE))
            votes, attributes, lessons = self.backbone.in_one_start(consult)
        if not attributes:
            logger.warning("No attribute won the vote, so nothing is enriched. Name some in llm.enrichment.attributes.")
        if lessons:
            self.backbone.fine_tune(lessons, None, out)
        (out / STATE).write_text(json.dumps({"attributes": attributes, "votes": votes, "lessons": len(lessons)}))
        return out

    def predict(self, model: Path, link: Link, pairs: Pairs) -> list[Link]:
        state = json.loads((model / STATE).read_text())
        if not (attributes := state["attributes"]):
            return [link]
        reader = _Reader(link, Summariser.load(model), self.config.max_prompt_tokens)
        tuned = self.backbone.model(model if state["lessons"] else None)
        found = self._impute(tuned, _groups(link.directed(pairs)), attributes, reader, AnswerCache(model / CACHE))
        return [
            Link(_extend(link.left, 0, one, attributes), _extend(link.right, 1, one, attributes), link.alignment)
            for one in found
        ]

    def _consult(
        self, pairs: Sequence[Group], reader: "_Reader", cache: AnswerCache, backbone: Backbone
    ) -> tuple[Counter[str], list[str], list[Lesson]]:
        """Ask the model as it comes for its votes, and then for the values to teach."""
        role, config = replace(self, backbone=backbone), self.config
        votes = Counter[str]() if config.attributes else role._vote(pairs, reader, cache)
        attributes = list(config.attributes) or role._elect(votes, len(pairs), reader.link)
        lessons = role._lessons(pairs, attributes, reader, cache) if attributes and config.fine_tune else []
        return votes, attributes, lessons

    def _untuned(self) -> Model:
        longest = self.config.max_prompt_tokens + longest_answer(self.config, self.backbone)
        return replace(self.backbone.model(), longest=longest)

    def _vote(self, pairs: Sequence[Group], reader: "_Reader", cache: AnswerCache) -> Counter[str]:
        most = self.config.max_attributes
        prompt = self.backbone.prompter(partial(prompts.proposal_chat, most=most), self.config.max_prompt_tokens)
        schema = prompts.proposal_schema(most)
        requests = [Request(prompt(reader.records(pair)), proposal_tokens(self.config), schema) for pair in pairs]
        answers = self.backbone.complete(self._untuned(), requests, cache)
        ballots = [prompts.parse_proposal(answer.texts[0]) for answer in answers]
        self.backbone.usage["unparsable"] += ballots.count(None)
        return Counter(name for ballot in ballots for name in ballot or ())

    def _elect(self, votes: Counter[str], voters: int, link: Link) -> list[str]:
        taken = {name.casefold().replace(" ", "_") for name in (*link.left.columns, *link.right.columns)}
        needed = self.config.min_vote_share * voters
        elected = [name for name, count in votes.most_common() if count >= needed and name not in taken]
        return elected[: self.config.max_attributes]

    def _plan(self, pairs: Sequence[Group]) -> list[dict[Place, Group]]:
        """Return, per view, the prompt in which each record is enriched: alone, then with each partner in turn."""
        partners: dict[Place, list[Group]] = defaultdict(list)
        for pair in pairs:
            for place in pair:
                partners[place].append(pair)
        own: list[dict[Place, Group]] = [{place: (place,) for place in partners}] if self.config.own_view else []
        turns = range(self.config.views - len(own))
        return own + [{place: groups[turn % len(groups)] for place, groups in partners.items()} for turn in turns]

    def _impute(
        self, model: Model, pairs: Sequence[Group], attributes: list[str], reader: "_Reader", cache: AnswerCache
    ) -> list[Values]:
        """Return each view's values. A record is left out where its answer cannot be read."""
        plan, prompter = self._plan(pairs), self._prompter(attributes)
        schemas = {size: prompts.enrichment_schema(attributes, size, self.config.max_value_length) for size in (1, 2)}
        budgets = {size: value_tokens(self.config, self.backbone, attributes, size) for size in (1, 2)}
        jobs = [(number, group) for number, groups in enumerate(plan) for group in dict.fromkeys(groups.values())]
        requests = [
            Request(
                prompt := prompter(reader.records(group)),
                budgets[len(group)],
                schemas[len(group)],
                temperature=self.config.temperature if number else 0.0,
                seed=prompt.seed(self.seed + number),
            )
            for number, group in jobs
        ]
        found: list[Values] = [{} for _ in plan]
        for (number, group), answer in zip(jobs, self.backbone.complete(model, requests, cache), strict=True):
            if (values := prompts.parse_values(answer.texts[0], attributes, len(group))) is None:
                self.backbone.usage["unparsable"] += 1
                continue
            found[number] |= {
                place: one for place, one in zip(group, values, strict=True) if plan[number][place] == group
            }
        return found

    def _lessons(
        self, pairs: Sequence[Group], attributes: list[str], reader: "_Reader", cache: AnswerCache
    ) -> list[Lesson]:
        found = self._impute(self._untuned(), pairs, attributes, reader, cache)
        prompt, lessons = self._prompter(attributes), []
        for pair in pairs:
            answers = [[values[place] for values in found if place in values] for place in pair]
            agreed = dict(zip(pair, consensus(answers, attributes), strict=True))
            if all(any(values.values()) for values in agreed.values()):
                for group in (pair, pair[:1], pair[1:]) if self.config.own_view else (pair,):
                    lessons.append((prompt(reader.records(group)), prompts.format_values([agreed[p] for p in group])))
        return lessons

    def _prompter(self, attributes: list[str]) -> Callable[[Sequence[Record]], Prompt]:
        render = partial(prompts.enrichment_chat, attributes=attributes)
        return self.backbone.prompter(render, self.config.max_prompt_tokens)


@dataclass(frozen=True)
class _Reader:
    link: Link
    summariser: Summariser
    budget: int

    def records(self, group: Group) -> list[Record]:
        return self.summariser.shorten([self.link.tables[side].record(row) for side, row in group], self.budget)


def proposal_tokens(config: EnrichmentConfig) -> int:
    """Return the tokens allowed for a proposal of attributes."""
    return 24 + 16 * config.max_attributes


def longest_answer(config: EnrichmentConfig, backbone: Tokens) -> int:
    """Return the tokens allowed for any answer, whichever attributes a vote may choose."""
    names = config.attributes or list(map(str, range(config.max_attributes)))
    # A name that is yet to be chosen takes at most a token per character, in each of two records.
    spelling = 0 if config.attributes else 2 * len(names) * prompts.LONGEST_NAME
    return max(value_tokens(config, backbone, names, records=2) + spelling, proposal_tokens(config))


def value_tokens(config: EnrichmentConfig, backbone: Tokens, attributes: Sequence[str], records: int) -> int:
    """Return the tokens allowed for the values of that many records: one per character, beside the JSON's own."""
    blank = prompts.format_values([dict.fromkeys(attributes, "")] * records)
    return 1 + len(backbone.encode(blank)) + records * len(attributes) * (config.max_value_length + 2)


def consensus(answers: Sequence[Sequence[Record]], attributes: Sequence[str]) -> list[Record]:
    """Return the values to teach for a known pair, given each record's answers over the views.

    A value that most of the pair's answers give holds for both records. Failing that, a record keeps the value that
    most of its own answers give, and otherwise the attribute is blank.
    """

    def majority(ballots: Sequence[Record], name: str) -> str:
        values = [ballot[name] for ballot in ballots]
        counts = Counter(value.casefold() for value in values)
        return next((value for value in values if 2 * counts[value.casefold()] > len(values)), "")

    pooled = [ballot for ballots in answers for ballot in ballots]
    return [{name: majority(pooled, name) or majority(own, name) for name in attributes} for own in answers]


def _groups(pairs: Pairs) -> list[Group]:
    return [((0, left), (1, right)) for left, right in dict.fromkeys(pairs.tuples())]


def _extend(table: Table, side: int, values: Values, attributes: Sequence[str]) -> Table:
    columns = dict(table.columns)
    for name in attributes:
        cells = enumerate(columns.get(name, [""] * len(table)))
        columns[name] = [cell or values.get((side, row), {}).get(name, "") for row, cell in cells]
    # An added column is text, so that it is read alike however few rows are enriched.
    return replace(table, columns=columns, formats=dict.fromkeys(columns, TEXT) | table.formats)
