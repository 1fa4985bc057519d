"""Shortening long values to their most telling words, by TF-IDF."""

import json
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from verl_puer.data.dataset import Link
from verl_puer.data.table import Record

FILE = "words.json"
SAMPLED_RECORDS = 2500  # per table
COMMON_WORDS = 20_000  # every other word counts as rare
SHORTEST = 64  # characters; a shorter value is better cut than summarised
_PUNCTUATION = ".,;:!?()[]\"'"


@dataclass(frozen=True)
class Summariser:
    """Knows how common words are. A model keeps its own, so a record's summary never depends on its batch."""

    records: int
    frequencies: dict[str, int]
    _ranked: dict[str, list[tuple[int, str]]] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def fit(cls, link: Link, out: Path) -> "Summariser":
        """Count words in a sample of both tables, and save the counts in the model folder `out`."""
        sample = [
            table.record(row)
            for table in link.tables
            for row in range(0, len(table), 1 + len(table) // SAMPLED_RECORDS)
        ]
        counts = Counter(
            word for record in sample for word in sorted(set(map(_term, " ".join(record.values()).split())))
        )
        frequencies = {word: count for word, count in counts.most_common(COMMON_WORDS) if count > 1}
        out.mkdir(parents=True, exist_ok=True)
        (out / FILE).write_text(json.dumps({"records": len(sample), "frequencies": frequencies}))
        return cls(len(sample), frequencies)

    @classmethod
    def load(cls, model: Path) -> "Summariser":
        return cls(**json.loads((model / FILE).read_text()))

    def shorten(self, records: Sequence[Record], tokens: int) -> list[Record]:
        """Summarise the longest values until the records take about `tokens`, a prompt's own words included."""
        # Rare words take about a token per three characters. The chat's fitter cuts whatever is still over.
        room = 3 * (tokens - 100) - sum(len(name) + 8 for record in records for name in record)
        lengths = [len(value) for record in records for value in record.values()]
        if sum(lengths) <= room:
            return list(records)
        fitting = bisect_right(range(max(room, 0)), room, key=lambda cap: sum(min(cap, length) for length in lengths))
        cap = max(SHORTEST, fitting - 1)
        return [{name: self._summarise(value, cap) for name, value in record.items()} for record in records]

    def _summarise(self, value: str, length: int) -> str:
        if len(value) <= length:
            return value
        kept, room = [], length + 1
        for place, word in self._rank(value):
            if len(word) < room:
                kept.append((place, word))
                room -= len(word) + 1
        # A script without spaces has no words to choose among.
        return " ".join(word for _, word in sorted(kept)) or value[:length]

    def _rank(self, value: str) -> list[tuple[int, str]]:
        """Return each distinct word with its first place, the most telling first."""
        if value not in self._ranked:
            words = value.split()
            counts = Counter(map(_term, words))
            first = {_term(word): (place, word) for place, word in reversed(list(enumerate(words)))}

            def weight(term: str) -> float:
                return (1 + math.log(counts[term])) * math.log((1 + self.records) / self.frequencies.get(term, 1))

            self._ranked[value] = [first[term] for term in sorted(counts, key=weight, reverse=True)[:1000]]
        return self._ranked[value]


def _term(word: str) -> str:
    return word.strip(_PUNCTUATION).casefold()
