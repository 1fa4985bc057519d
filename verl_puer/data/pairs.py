"""Pairs of rows, and what becomes known of them on their way through a run.

Each type is a set of aligned arrays, and adds some to the one that it extends:

    Pairs ─ Candidates ─ Scored ─ Evidence ─ Scores ─ Contested
          ├ Matches
          ├ SoftLabels
          ├ Labels ─ Examples
          └ Lists ─ TrainingLists
"""

from dataclasses import dataclass, fields
from enum import IntEnum
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from pyarrow import parquet

from verl_puer.compiled import compiled

Rows = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Origins = NDArray[np.int8]

SIDES = LEFT, RIGHT = 0, 1
SIDE_NAMES = "left", "right"
TOP_GRADE = 9


class Origin(IntEnum):
    """Where a label comes from."""

    KNOWN = 0
    REVIEWED = 1
    CONFIRMED = 2  # the Selector and the Matcher both accept it
    FIRST_PASS = 3  # in a cascade, the compact models are sure of it
    WINDOW = 4  # it is far down its record's candidates
    RIVAL = 5  # it competes with a match
    PRETRAINED = 6  # its records are each other's best by the pretrained Matcher
    ENTITY = 7  # its records are grouped in one entity
    NEAR = 8  # it is a near candidate of a known match, in tables where a record may have many matches
    RULE = 9  # a hard rule; never trained on


@dataclass(frozen=True, eq=False)
class Pairs:
    """Each pair's rows in the two tables of a link. Within one table, the smaller row is the left one.

    >>> pairs = Pairs.at([0, 0, 2], [5, 7, 5])
    >>> pairs[pairs.isin(Pairs.at([2], [5]))].tuples()
    [(2, 5)]
    """

    left: Rows
    right: Rows

    @staticmethod
    def at(left: ArrayLike, right: ArrayLike) -> "Pairs":
        return Pairs(np.asarray(left, np.int64), np.asarray(right, np.int64))

    @classmethod
    def columns(cls, pairs: Self) -> dict[str, Any]:
        """Return those arrays of `pairs` that this type has."""
        return {field.name: getattr(pairs, field.name) for field in fields(cls)}

    @classmethod
    def empty(cls) -> Self:
        return cls(**{field.name: np.zeros(0, _dtype(field.type)) for field in fields(cls)})

    @classmethod
    def concat(cls, *parts: Self) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})

    @classmethod
    def union(cls, *parts: Self) -> Self:
        """Return each pair once, as the first part that holds it has it."""
        pairs = cls.concat(*parts)
        return pairs[~pairs.keys.duplicated()]

    @staticmethod
    def in_order(*parts: "Pairs") -> "Pairs":
        """Return each pair once, by left row and then by right row."""
        keys = np.concatenate([part.keys for part in parts])
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) != 0]
        return Pairs(keys >> 32, keys & (2**32 - 1))

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        return cls(**{field.name: frame[field.name].to_numpy(_dtype(field.type)) for field in fields(cls)})

    def save(self, file: Path) -> None:
        parquet.write_table(pa.table(self.columns(self)), file, use_dictionary=False, write_statistics=False)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.columns(self), copy=False)

    def __len__(self) -> int:
        return len(self.left)

    def __getitem__(self, chosen: NDArray[Any] | slice) -> Self:
        # Finding the places once is quicker than testing the flags for each array.
        chosen = np.flatnonzero(chosen) if isinstance(chosen, np.ndarray) and chosen.dtype == bool else chosen
        return type(self)(**{name: values[chosen] for name, values in self.columns(self).items()})

    @property
    def ends(self) -> tuple[Rows, Rows]:
        """The rows of each side."""
        return self.left, self.right

    @property
    def keys(self) -> pd.Index:
        """One integer for each pair."""
        return pd.Index(self.left << 32 | self.right, copy=False)

    def tuples(self) -> list[tuple[int, int]]:
        return list(zip(self.left.tolist(), self.right.tolist(), strict=True))

    def isin(self, others: "Pairs") -> Flags:
        return self.keys.isin(others.keys)

    def without(self, others: "Pairs") -> Self:
        return self[~self.isin(others)]

    def shares_a_row_with(self, left: Rows, right: Rows) -> Flags:
        return np.isin(self.left, left) | np.isin(self.right, right)

    def look_up(self, source: "Pairs", values: NDArray[Any]) -> Floats:
        """Return each pair's entry of `values`, which are aligned with `source`, or NaN if it is not there."""
        return np.append(values.astype(float), np.nan)[source.keys.get_indexer(self.keys)]

    def sample(self, count: int, seed: int) -> Self:
        """Return that many at most, in random order."""
        return self[np.random.RandomState(seed).permutation(len(self))[:count]]


AnyPairs = TypeVar("AnyPairs", bound=Pairs)


@dataclass(frozen=True, eq=False)
class Candidates(Pairs):
    """What the Blocker proposes."""

    similarity: Floats
    rank: Floats  # from 1, in the left record's list, or in either record's within one table; NaN if it was missed
    grown: Flags  # only a list longer than K holds it, so it is scored but never trained on

    @staticmethod
    def unranked(pairs: Pairs, similarity: Floats) -> "Candidates":
        return Candidates(*pairs.ends, similarity, np.full(len(pairs), np.nan), np.zeros(len(pairs), bool))


AnyCandidates = TypeVar("AnyCandidates", bound=Candidates)


@dataclass(frozen=True, eq=False)
class Scored(Candidates):
    matcher_logit: Floats


@dataclass(frozen=True, eq=False)
class Evidence(Scored):
    selector_logit: Floats  # NaN where the Selector did not read the pair

    def combined(self, selector_weight: float) -> Floats:
        """Return the weighted mean of the two log-odds, or the Matcher's where it is the only one."""
        return self.matcher_logit + selector_weight * np.nan_to_num(self.selector_logit - self.matcher_logit)


@dataclass(frozen=True, eq=False)
class Scores(Evidence):
    """Three probabilities, each after one more step. None of them heeds the user's labels."""

    calibrated: Floats
    before_judge: Floats
    probability: Floats
    grade: Floats  # the Judge's, from 0 (surely different) to 9 (surely the same); NaN where it gave none

    def as_matches(self) -> "Matches":
        return Matches(*self.ends, self.probability)


@dataclass(frozen=True, eq=False)
class Contested(Scores):
    """Scores beside those of each record's best other pair: by the Matcher's log-odds, and by `calibrated`."""

    left_rival: Floats
    right_rival: Floats
    left_rival_chance: Floats
    right_rival_chance: Floats


@dataclass(frozen=True, eq=False)
class Matches(Pairs):
    probability: Floats


@dataclass(frozen=True, eq=False)
class SoftLabels(Pairs):
    """What someone who may be wrong has said of some pairs."""

    probability: Floats


@dataclass(frozen=True, eq=False)
class Labels(Pairs):
    is_match: Flags
    origin: Origins

    @staticmethod
    def of(pairs: Pairs, is_match: bool | Flags, origin: Origin) -> "Labels":
        return Labels(*pairs.ends, np.full(len(pairs), is_match, bool), np.full(len(pairs), origin, np.int8))

    @property
    def matches(self) -> Self:
        return self[self.is_match]

    @property
    def is_known_match(self) -> Flags:
        return self.is_match & (self.origin == Origin.KNOWN)

    def in_view(self, view: int | Rows = 0) -> "Examples":
        return Examples(**Labels.columns(self), view=np.full(len(self), view))


@dataclass(frozen=True, eq=False)
class Examples(Labels):
    """What a role trains on."""

    view: Rows  # the version of the tables in which each is shown


@dataclass(frozen=True, eq=False)
class Lists(Pairs):
    """What the Selector reads: a left record and a few candidates. Within one table, a pair is in two lists."""

    number: Rows  # of the list; its pairs are adjacent, and share `left` and `view`
    view: Rows
    similarity: Floats
    matcher_logit: Floats
    left_rival: Floats  # the best log-odds that the record on that side has with any other record
    right_rival: Floats

    def members(self) -> list[Rows]:
        """Return the places of each list's pairs."""
        return np.split(np.arange(len(self)), np.flatnonzero(np.diff(self.number)) + 1) if len(self) else []


AnyLists = TypeVar("AnyLists", bound=Lists)


@dataclass(frozen=True, eq=False)
class TrainingLists(Lists, Labels):
    held_out: Flags  # the list is for validation, which drives the reward weights


def expand_ranges(starts: Rows, counts: Rows) -> tuple[Rows, Rows]:
    """Return, for every number in these ranges, which range it is in, and the number itself.

    >>> [part.tolist() for part in expand_ranges(np.array([5, 0, 2]), np.array([2, 0, 1]))]
    [[0, 0, 2], [5, 6, 2]]
    """
    ranges = np.repeat(np.arange(len(counts)), counts)
    return ranges, starts[ranges] + np.arange(len(ranges)) - (np.cumsum(counts) - counts)[ranges]


def by_merit(owners: Rows, merit: Floats, ties: Rows | None = None) -> tuple[Rows, Rows]:
    """Return the order that puts each owner's pairs together, best first, and their places, from 0, in that order.

    Of two with the same merit, the lower in `ties` comes first, and else the earlier. NaN comes last.
    """
    ties = np.zeros(len(owners), np.int64) if ties is None else ties
    owners = owners - owners.min(initial=0)
    return _by_merit(owners, np.bincount(owners), np.fmax(merit, -np.inf, dtype=float), ties)


@compiled
def _by_merit(owners: Rows, sizes: Rows, merit: Floats, ties: Rows) -> tuple[Rows, Rows]:
    """Sort by counting, and then each owner's few by Shell's method. `np.lexsort` is slower on many pairs."""
    order, places, starts = np.empty(len(owners), np.int64), np.empty(len(owners), np.int64), np.cumsum(sizes)
    for pair in range(len(owners) - 1, -1, -1):
        starts[owners[pair]] -= 1
        order[starts[owners[pair]]] = pair
    for owner in range(len(sizes)):
        own, gap = order[starts[owner] : starts[owner] + sizes[owner]], 1
        while 9 * gap < len(own):
            gap = 3 * gap + 1
        while gap:
            for last in range(gap, len(own)):
                pair, at = own[last], last
                while at >= gap:
                    other = own[at - gap]
                    if merit[other] > merit[pair] or (
                        merit[other] == merit[pair] and (ties[other], other) < (ties[pair], pair)
                    ):
                        break
                    own[at], at = other, at - gap
                own[at] = pair
            gap //= 3
        for place in range(len(own)):
            places[starts[owner] + place] = place
    return order, places


def places_by_merit(owners: Rows, merit: Floats) -> Rows:
    """Return each pair's place, from 0, among its owner's."""
    order, places = by_merit(owners, merit)
    unsorted = np.empty_like(places)
    unsorted[order] = places
    return unsorted


def _dtype(annotation: Any) -> Any:
    return {Rows: np.int64, Floats: np.float64, Flags: np.bool_, Origins: np.int8}[annotation]
