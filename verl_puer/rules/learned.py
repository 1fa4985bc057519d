"""Learns a few readable rules that reproduce a run's matches, by greedy set cover over conjunctions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from verl_puer.data.dataset import Link
from verl_puer.data.formats import TEXT
from verl_puer.data.pairs import Flags, Pairs
from verl_puer.inputs import AsRead
from verl_puer.metrics import PairMetrics
from verl_puer.readers.cells import plain_cells
from verl_puer.readers.columns import cleaned
from verl_puer.rules.database import ROW, Database, quoted

MAX_RULES, MAX_FURTHER_TESTS, MAX_FIELDS = 8, 3, 10
MIN_GAIN = 0.002  # in F1, or in the share of matches that blocking keys cover
# A rule starts with a key, so that it is run without comparing all pairs. A key may give a row this many partners.
MAX_PARTNERS = 50
KEY_COST = 10  # in pairs for each match
PREFIXES, SIMILARITIES, EDITS = (4, 10, 20), (0.7, 0.8, 0.9), (1, 3)
SHORT = 30  # characters; counting edits is slow and tells little in longer values
SAMPLE_ROWS = 3000


@dataclass(frozen=True)
class LearnedRules:
    """`coverage` is the share of the run's matches that one finds, and `agreement` that of its pairs that match."""

    rules: pd.DataFrame  # condition, coverage, agreement
    together: PairMetrics  # of any rule holding, against the run's matches
    keys: pd.DataFrame  # condition, coverage, pairs
    keys_coverage: float


@dataclass(frozen=True)
class _Key:
    left: str
    right: str

    def __str__(self) -> str:
        return f"{self.left} = {self.right}"


def learn_rules(link: Link, sides: Sequence[AsRead], matches: Pairs, seed: int) -> LearnedRules:
    """`matches` must list every pair that matches."""
    fields = link.alignment[:MAX_FIELDS]
    database = Database(sides, [[field[side] for field in fields] for side in (0, 1)])
    others = f"AND l.{ROW} < r.{ROW}" if link.within_one_table else ""
    # A rule sees dates and numbers in one spelling. Where the file has another, only their equality means the same.
    as_written = [field for field in fields if all(map(_is_as_written, sides, field))]
    every_key = [_Key(*_texts(link, *field)) for field in fields]
    every_key += [key for field in as_written for key in _partial_keys(link, *field)]
    sizes = {key: _pair_count(database, key, link) for key in every_key}
    keys = [key for key, size in sizes.items() if size <= MAX_PARTNERS * max(map(len, link.tables))]
    tests = [*map(str, sizes), *(test for field in as_written for test in _likenesses(link, *field))]

    # Every pair of the drawn rows that any key gives, so that a rule's errors on them are all seen.
    drawn = np.random.default_rng(seed).permutation(len(link.left))[:SAMPLE_ROWS]
    is_drawn = f"l.{ROW} IN (FROM drawn)"
    found = (database.pairs(f"l JOIN r ON {key} {others} WHERE {is_drawn}", drawn=pd.DataFrame(drawn)) for key in keys)
    pool = Pairs.union(matches[np.isin(matches.left, drawn)], *found)
    holds = dict(zip(tests, database.each(tests, pool).T, strict=True)) if tests else {}
    is_match, starts = pool.isin(matches), list(map(str, keys))

    def pairs_of(conditions: list[str]) -> list[Pairs]:
        return [database.pairs(f"l JOIN r ON {condition} {others}") for condition in conditions]

    def measured(parts: list[Pairs]) -> PairMetrics:
        pairs = Pairs.union(Pairs.empty(), *parts)
        return PairMetrics(int(pairs.isin(matches).sum()), len(pairs), len(matches))

    rules, blocks = _cover(starts, holds, is_match), _blocking_keys(starts, holds, is_match)
    by_rule, by_key = pairs_of(rules), pairs_of(blocks)
    each_rule, each_key = ([measured([pairs]) for pairs in parts] for parts in (by_rule, by_key))
    return LearnedRules(
        pd.DataFrame(
            [(rule, own.recall, own.precision) for rule, own in zip(rules, each_rule, strict=True)],
            columns=["condition", "coverage", "agreement"],
        ),
        measured(by_rule),
        pd.DataFrame(
            [(key, own.recall, own.predicted) for key, own in zip(blocks, each_key, strict=True)],
            columns=["condition", "coverage", "pairs"],
        ),
        measured(by_key).recall,
    )


def _texts(link: Link, left: str, right: str) -> tuple[str, str]:
    """Write both cells as text, so that a rule runs whichever types its user loads the tables with."""
    if link.left.formats[left] == link.right.formats[right] == TEXT:
        return f"lower(l.{quoted(left)})", f"lower(r.{quoted(right)})"
    return f"l.{quoted(left)}::TEXT", f"r.{quoted(right)}::TEXT"


def _usual_length(link: Link, column: str) -> float:
    return float(np.median([len(cell) for cell in link.left.columns[column][:SAMPLE_ROWS] if cell] or [0]))


def _is_as_written(read: AsRead, column: str) -> bool:
    return plain_cells(read, column) == cleaned(read.cells[column].tolist())


def _partial_keys(link: Link, left: str, right: str) -> Iterator[_Key]:
    a, b = _texts(link, left, right)
    for length in PREFIXES:
        if length < _usual_length(link, left):
            yield from (_Key(f"{end}({a}, {length})", f"{end}({b}, {length})") for end in ("left", "right"))


def _likenesses(link: Link, left: str, right: str) -> Iterator[str]:
    a, b = _texts(link, left, right)
    yield from (f"jaro_winkler_similarity({a}, {b}) >= {least}" for least in SIMILARITIES)
    if _usual_length(link, left) <= SHORT:
        yield from (f"levenshtein({a}, {b}) <= {most}" for most in EDITS)


def _pair_count(database: Database, key: _Key, link: Link) -> float:
    left, right = (
        f"(SELECT {own} AS key, count(*) AS size FROM {alias} GROUP BY key)"
        for own, alias in ((key.left, "l"), (key.right, "r"))
    )
    pairs = "a.size * (a.size - 1) / 2" if link.within_one_table else "a.size * b.size"
    return float(
        database.frame(f"SELECT coalesce(sum({pairs}), 0) FROM {left} a JOIN {right} b USING (key)").iloc[0, 0]
    )


def _cover(keys: list[str], holds: dict[str, Flags], is_match: Flags) -> list[str]:
    """Add, one by one, the rule that raises F1 the most."""
    rules, covered = list[str](), np.zeros(len(is_match), bool)
    while keys and len(rules) < MAX_RULES:
        now = PairMetrics.from_flags(covered, is_match)
        f1, tests = max((_best_rule(key, holds, is_match, covered, now) for key in keys), key=lambda rule: rule[0])
        if f1 < now.f1 + MIN_GAIN:
            break
        rules.append(" AND ".join(tests))
        covered |= np.all([holds[test] for test in tests], axis=0)
    return rules


def _best_rule(
    key: str, holds: dict[str, Flags], is_match: Flags, covered: Flags, now: PairMetrics
) -> tuple[float, list[str]]:
    """Narrow a key by the tests that raise F1 the most, and return that F1 and the key with them."""

    def f1_with(added: Flags) -> float:
        return PairMetrics(now.correct + int(added.sum()), now.predicted + len(added), now.actual).f1

    tests, places = [key], np.flatnonzero(holds[key] & ~covered)
    best = f1_with(is_match[places])
    for _ in range(MAX_FURTHER_TESTS):
        f1, test = max(
            ((f1_with(is_match[places[own[places]]]), test) for test, own in holds.items()), key=lambda one: one[0]
        )
        if f1 < best + MIN_GAIN / 4:
            break
        best, tests, places = f1, [*tests, test], places[holds[test][places]]
    return best, tests


def _blocking_keys(keys: list[str], holds: dict[str, Flags], is_match: Flags) -> list[str]:
    """Add, one by one, the key that covers the most further matches for the pairs that it adds."""
    chosen, covered = list[str](), np.zeros(len(is_match), bool)
    while len(chosen) < MAX_RULES:
        gains = {key: (holds[key] & is_match & ~covered).sum() for key in keys}
        useful = [key for key in keys if gains[key] > MIN_GAIN * is_match.sum()]
        if not useful:
            break
        # Every key has a cost of its own too, or the few that are allowed would go to those that add little.
        chosen.append(
            max(useful, key=lambda key: gains[key] / ((holds[key] & ~covered).sum() + KEY_COST * is_match.sum()))
        )
        covered |= holds[chosen[-1]]
    return chosen
