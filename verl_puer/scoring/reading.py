"""The Matcher reads each pair, and then the Selector reads it among its rivals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from verl_puer.data.pairs import (
    LEFT,
    AnyLists,
    AnyPairs,
    Candidates,
    Evidence,
    Flags,
    Floats,
    Lists,
    Rows,
    Scored,
    by_merit,
)
from verl_puer.features.store import Views
from verl_puer.roles import Roles
from verl_puer.scoring.calibration import log_odds
from verl_puer.scoring.context import Context, Records
from verl_puer.scoring.model import CoTrained

# The Selector skips a list whose best candidate the Matcher scores below this.
MIN_LIST_LOGIT = -7.0


@dataclass(frozen=True)
class Reader:
    roles: Roles
    trained: CoTrained
    records: Records

    def read(self, candidates: Candidates, context: Context) -> Evidence:
        return self.select(self.match(candidates), context)

    def match(self, candidates: Candidates) -> Scored:
        """Add the Matcher's log-odds."""
        logits = np.zeros(0)
        # With nothing to read, no model is started.
        if len(candidates):
            views, shown = self._show(candidates)
            logits = log_odds(self.roles.matcher.predict(self.trained.folders["matcher"], views[0], shown))
        return Scored(**Candidates.columns(candidates), matcher_logit=logits)

    def pretrained_probability(self, pairs: Candidates) -> Floats:
        if not len(pairs):
            return np.zeros(0)
        return self.roles.pretrained.predict(self.trained.folders["pretrained"], *self.records.show(pairs))

    def near_copies(self, candidates: Candidates) -> Flags:
        if not len(candidates):
            return np.zeros(0, bool)
        return self.roles.pretrained.near_copies(self.trained.folders["pretrained"], *self.records.show(candidates))

    def select(self, scored: Scored, context: Context, views: int = 1, wanted: Flags | None = None) -> Evidence:
        """Add the Selector's log-odds: the highest over the first `views` views. Only `wanted` pairs need any."""
        asked = context.link.directed(Scored(**Scored.columns(scored)))
        wanted = np.ones(len(asked), bool) if wanted is None else np.resize(wanted, len(asked))
        lists, places = self._lists(scored, asked, wanted, context)
        logits = np.full(len(asked), np.nan)
        if len(lists):
            in_views, shown = self._show(repeat_in_views(lists, views) if views > 1 else lists)
            picks = log_odds(self.roles.selector.predict(self.trained.folders["selector"], in_views, shown))
            is_asked = places < len(asked)
            logits[places[is_asked]] = np.fmax.reduce(picks.reshape(views, -1))[is_asked]
        # Within one table a pair is in two lists, and gets their mean, or the answer of the one that was read.
        by_list = np.array([logits[: len(scored)], logits[len(asked) - len(scored) :]])
        mean = (np.fmin.reduce(by_list) + np.fmax.reduce(by_list)) / 2
        return Evidence(**Scored.columns(scored), selector_logit=mean)

    def _lists(self, scored: Scored, asked: Scored, wanted: Flags, context: Context) -> tuple[Lists, Rows]:
        """Cut each left record's candidates, best first, into lists, and return those that are worth reading.

        Also return each pair's place in `asked`, which is past the end for one that only fills up a list.
        """
        others, belongs_to = context.other_candidates(asked)
        # A new record's pairs are ranked together. Each pair of a stored record is ranked among that record's stored
        # pairs, in a group of its own, which has a negative number so that it is no record's.
        own_group = -1 - np.arange(len(asked))
        groups = np.where(context.is_stored(asked, LEFT), own_group, asked.left)
        pairs = Scored.concat(asked, others) if len(others) else asked
        order, places = by_merit(np.r_[groups, own_group[belongs_to]], pairs.matcher_logit, pairs.right)

        starts_a_list = places % self.trained.list_size == 0
        numbers, leaders = np.cumsum(starts_a_list) - 1, order[starts_a_list]
        holds_wanted = np.bincount(numbers, np.r_[wanted, np.zeros(len(others))][order]) > 0
        is_read = (holds_wanted & (pairs.matcher_logit[leaders] > MIN_LIST_LOGIT))[numbers]
        order, numbers = order[is_read], numbers[is_read]
        pairs = pairs[order]
        return as_lists(pairs, numbers, context.rivals(scored)(pairs)), order

    def _show(self, pairs: AnyPairs) -> tuple[Views, AnyPairs]:
        return self.records.show_enriched(pairs, self.roles.enricher, self.trained.folders["enricher"])


def as_lists(pairs: Scored, numbers: Rows, rivals: Sequence[Floats]) -> Lists:
    """Return the pairs as lists with these numbers, in the first view."""
    return Lists(*pairs.ends, numbers, np.zeros_like(numbers), pairs.similarity, pairs.matcher_logit, *rivals)


def repeat_in_views(lists: AnyLists, views: int) -> AnyLists:
    """Return one copy of the lists for each view."""
    count, first = lists.number.max(initial=0) + 1, np.zeros_like(lists.view)
    return lists.concat(*(replace(lists, view=first + at, number=lists.number + at * count) for at in range(views)))
