"""What a pair is scored against: the stored pairs that it competes with, and the records that the roles are shown."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from verl_puer.data.dataset import Link, NewTables
from verl_puer.data.pairs import (
    SIDES,
    AnyPairs,
    Contested,
    Flags,
    Floats,
    Pairs,
    Rows,
    Scored,
    Scores,
    by_merit,
    expand_ranges,
)
from verl_puer.data.rivals import Rivals
from verl_puer.features.store import FeatureStore, Views
from verl_puer.roles import Enricher

# A pair below this many of its record's others is in a hopeless list, wherever exactly that starts.
MAX_LIST_CONTEXT = 120


@dataclass(frozen=True, eq=False)
class Context:
    """A stored record competes through its stored pairs. Any other competes through the pairs that it is scored with.

    In fitting, nothing is stored yet. Afterwards, rows past the end of a table are new. So no answer depends on which
    other rows are asked about, except between two tables of new rows.
    """

    link: Link
    stored: Scores
    has_stored_rows: bool = True

    @staticmethod
    def in_fitting(link: Link) -> "Context":
        return Context(link, Scores.empty(), has_stored_rows=False)

    def is_stored(self, pairs: Pairs, side: int) -> Flags:
        return (pairs.ends[side] < len(self.link.tables[side])) & self.has_stored_rows

    def rivals(self, scored: Scored) -> Callable[[Pairs], list[Floats]]:
        """Return a function that gives the Matcher's log-odds of any pair's best rival on each side."""
        return self._rivals(self._by_logit, Rivals(self.link, scored, scored.matcher_logit))

    def contested(self, scores: Scores) -> Contested:
        chances = self._rivals(self._by_chance, Rivals(self.link, scores, scores.calibrated))
        return Contested(*Scores.columns(scores).values(), *self.rivals(scores)(scores), *chances(scores))

    def other_candidates(self, pairs: Pairs) -> tuple[Scored, Rows]:
        """Return the other stored pairs of each pair's left record, and the place in `pairs` that each belongs to."""
        if not len(self.stored):
            return Scored.empty(), np.zeros(0, np.int64)
        starts, ends = (self._lists.left.searchsorted(pairs.left, end) for end in ("left", "right"))
        places, stored = expand_ranges(starts, np.minimum(ends - starts, MAX_LIST_CONTEXT))
        others = self._lists[stored]
        differs = others.right != pairs.right[places]
        return others[differs], places[differs]

    def _rivals(self, stored: Rivals, own: Rivals) -> Callable[[Pairs], list[Floats]]:
        def of(pairs: Pairs) -> list[Floats]:
            if not self.has_stored_rows:
                return list(own.of(pairs))
            if_stored, otherwise = stored.of(pairs), own.of(pairs)
            return [np.where(self.is_stored(pairs, side), if_stored[side], otherwise[side]) for side in SIDES]

        return of

    @cached_property
    def graded(self) -> Scores:
        return self.stored[~np.isnan(self.stored.grade)]

    @cached_property
    def _by_logit(self) -> Rivals:
        return Rivals(self.link, self.stored, self.stored.matcher_logit)

    @cached_property
    def _by_chance(self) -> Rivals:
        return Rivals(self.link, self.stored, self.stored.calibrated)

    @cached_property
    def _lists(self) -> Scored:
        """The stored pairs by left record, best first."""
        pairs = self.link.directed(Scored(**Scored.columns(self.stored)))
        return pairs[by_merit(pairs.left, pairs.matcher_logit)[0]]


@dataclass(frozen=True)
class WholeTables:
    """Shows the roles whole tables, which were enriched beforehand. That suits fitting, which reads every row."""

    store: FeatureStore
    views: Views

    def show(self, pairs: AnyPairs) -> tuple[FeatureStore, AnyPairs]:
        return self.store, pairs

    def show_enriched(self, pairs: AnyPairs, enricher: Enricher, model: Path) -> tuple[Views, AnyPairs]:
        return self.views, pairs


@dataclass(frozen=True)
class RowsInUse:
    """Shows the roles a copy of just the rows that are asked about, so that one pair costs little."""

    store: FeatureStore
    new: NewTables = (None, None)

    def show(self, pairs: AnyPairs) -> tuple[FeatureStore, AnyPairs]:
        return self.store.gather(pairs, self.new)

    def show_enriched(self, pairs: AnyPairs, enricher: Enricher, model: Path) -> tuple[Views, AnyPairs]:
        store, pairs = self.show(pairs)
        return [FeatureStore(enricher.predict(model, store.link, pairs)[0])], pairs


Records = WholeTables | RowsInUse
