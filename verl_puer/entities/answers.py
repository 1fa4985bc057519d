"""What a reviewer has said, and the labels that follow from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Labels, Origin, Pairs

YES, NO, SKIP, GROUPS = "yes", "no", "skip", "groups"
# Within one table, two groups with more pairs than this are kept apart through their first rows alone.
MAX_CROSSING = 2500

RecordPair = tuple[int, int]


@dataclass(frozen=True)
class Audited:
    """How a pair was drawn for an audit."""

    result: str  # the fit or the update that it measures
    was_match: bool


@dataclass(frozen=True)
class Answer:
    """Yes, no or skip for a pair. Or groups of records, each of which is one entity, and no two the same."""

    id: str  # a later answer with this id replaces it
    answer: str
    groups: list[list[int]]  # of record numbers; a pair is two groups of one
    time: str = ""
    audited: Audited | None = None

    @property
    def records(self) -> list[int]:
        return [record for group in self.groups for record in group]


@dataclass(frozen=True, eq=False)
class Answers:
    """The answers that stand, the oldest first."""

    link: Link
    standing: Sequence[Answer]

    @cached_property
    def labels(self) -> Labels:
        """Each pair's latest label. Groups also replace whatever was said before of the pairs among their records."""
        said = {pair: answer for pair, answer in self.by_pair.items() if answer != SKIP}
        labels = Labels.of(
            self.link.dataset.pairs_of(self.link, list(said)),
            np.array([own == YES for own in said.values()], bool),
            Origin.REVIEWED,
        )
        return labels[np.argsort(labels.keys)]

    @property
    def skipped(self) -> Pairs:
        return self.link.dataset.pairs_of(self.link, [pair for pair, answer in self.by_pair.items() if answer == SKIP])

    @cached_property
    def by_pair(self) -> dict[RecordPair, str]:
        """By two record numbers, the smaller first."""
        said: dict[RecordPair, str] = {}
        for own in self.standing:
            if own.answer == GROUPS:
                members = set(own.records)
                said = {pair: answer for pair, answer in said.items() if not members.issuperset(pair)}
            said |= {(min(pair), max(pair)): answer for pair, answer in self._implied(own)}
        return said

    def with_answer(self, answer: Answer) -> "Answers":
        return Answers(self.link, [*self.without(answer.id).standing, answer])

    def without(self, id_: str) -> "Answers":
        return Answers(self.link, [own for own in self.standing if own.id != id_])

    def audited(self, result: str, were_matches: bool) -> Labels:
        """Return the audit's answers on this result's matches, or on its rejected pairs."""
        drawn = [own for own in self.standing if own.audited == Audited(result, were_matches)]
        return self.labels[
            self.labels.isin(
                self.link.dataset.pairs_of(self.link, [(min(own.records), max(own.records)) for own in drawn])
            )
        ]

    def _implied(self, own: Answer) -> Iterator[tuple[RecordPair, str]]:
        if own.answer != GROUPS:
            yield (own.records[0], own.records[1]), own.answer
            return
        dataset = self.link.dataset
        for group in own.groups:
            # Two tables' records can be joined only through one of the other table.
            anchors = [min(group)] if self.link.within_one_table else [min(group), max(group)]
            yield from ((pair, YES) for pair in product(anchors, group) if dataset.can_pair(*pair))
        for one, other in combinations(own.groups, 2):
            crossing = list(product(one[:1], other)) + list(product(one, other[:1]))
            if not self.link.within_one_table or len(one) * len(other) <= MAX_CROSSING:
                crossing = list(product(one, other))
            yield from ((pair, NO) for pair in crossing if dataset.can_pair(*pair))
