"""Judges pairs that a run never compared, with its saved models."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from verl_puer.roles import Floats, Pairs, Roles, Rows
from verl_puer.tables import View
from verl_puer.tables.graph import SIDES
from verl_puer.tables.rivals import NO_RIVAL, best_rival, best_scores
from verl_puer.workflow.asking import ask, promising
from verl_puer.workflow.decision import combine
from verl_puer.workflow.fitted import Fitted
from verl_puer.workflow.lists import split_into_lists


@dataclass(frozen=True)
class Pass:
    """One pass of the workflow, with the roles that can apply its models."""

    fitted: Fitted
    cast: Callable[[], Roles]
    list_size: int

    @cached_property
    def roles(self) -> Roles:
        """Cast at first use, since a pass that earned no trust is never asked."""
        return self.cast()

    def enriched(self, view: View, pairs: pd.DataFrame) -> list[View]:
        return self.roles.enricher.predict(self.fitted.models["enricher"], Pairs([view], pairs))[:1]

    def score(self, views: list[View], pairs: pd.DataFrame) -> Floats:
        return ask(self.roles.matcher, self.fitted.models["matcher"], Pairs(views, pairs))

    def similarity(self, views: list[View], pairs: pd.DataFrame) -> Floats:
        return self.roles.blocker.predict(self.fitted.models["blocker"], Pairs(views, pairs))


@dataclass(frozen=True)
class Judge:
    """Positions past the end of a stored table are new rows.

    A stored row's rivals are its stored pairs, and a new row's are its own candidates. So no answer depends on which
    other rows are asked about, except between two tables of new rows.
    """

    view: View
    passes: list[Pass]  # in a cascade, the second rereads the pairs that the first is unsure of
    scores: pd.DataFrame  # the stored pairs

    def without(self, rows: list[Rows]) -> Self:
        """Return a judge for whom these stored rows of each side no longer compete."""
        if not any(map(len, rows)):
            return self
        gone = self.scores["left"].isin(rows[0]) | self.scores["right"].isin(rows[1])
        return type(self)(self.view, self.passes, self.scores[~gone])

    def judge(self, pairs: pd.DataFrame, new: View | None = None) -> pd.DataFrame:
        """Return the pairs with their `similarity`, the Matcher's `score`, and their `probability`."""
        first, last = self.passes[0], self.passes[-1]
        decision = last.fitted.decision
        pairs = pairs.reset_index(drop=True)
        rows, small, local = self._read(first, pairs, new)
        evidence = combine(rows, first.fitted.decision.selector_weight)
        probability = decision.calibration.probability(evidence)
        if model := first.fitted.models.get("corrector"):
            items = Pairs([small], rows.assign(left=local["left"], right=local["right"], probability=probability))
            probability = first.roles.corrector.predict(model, items)
        if last is not first and decision.verdict and decision.verdict.trust:
            unsure = np.abs(logit(probability) - logit(first.fitted.decision.cutoff)) <= decision.reach
            if unsure.any():
                reread = combine(self._read(last, pairs[unsure], new)[0], decision.selector_weight)
                probability[unsure] = expit(logit(probability[unsure]) + decision.verdict.change(reread))
        return rows[[*SIDES, "similarity", "score"]].assign(probability=decision.settle(local, probability, small))

    def _read(self, one: Pass, pairs: pd.DataFrame, new: View | None) -> tuple[pd.DataFrame, View, pd.DataFrame]:
        """Return the pairs with the roles' evidence, and then as a small view of their rows holds them."""
        pairs = pairs.reset_index(drop=True)
        company = self._company(pairs, one.list_size)
        everyone = pairs[SIDES] if company is None else pd.concat([pairs[SIDES], company[SIDES]], ignore_index=True)
        small, places = self.view.gather(everyone.assign(view=0), new)
        views, local = one.enriched(small, places), places.iloc[: len(pairs)]
        if "similarity" not in pairs or views[0] is not small:
            pairs = pairs.assign(similarity=one.similarity(views, local))
        pairs = pairs.assign(score=one.score(views, local.assign(similarity=pairs["similarity"])))

        lists = pairs = pairs.assign(list=self._lists(pairs, one.list_size), **self._rivals(pairs))
        if company is not None:
            # Only the pair's own pick is read from its list, so its company needs no rivals.
            lists = pd.concat([lists, company.assign(left_rival=NO_RIVAL, right_rival=NO_RIVAL)], ignore_index=True)
        lists = lists.assign(left=places["left"], right=places["right"], view=0, place=lists.index)
        lists = promising(lists.iloc[np.lexsort([-lists["score"].to_numpy(), lists["list"].to_numpy()])])
        picked = np.full(len(everyone), np.nan)
        picked[lists["place"]] = ask(one.roles.selector, one.fitted.models["selector"], Pairs(views, lists))
        return pairs.assign(picked=picked[: len(pairs)]), small, local

    def _lists(self, pairs: pd.DataFrame, size: int) -> Rows:
        """Number the lists: a new left row's candidates share them, and each pair of a stored one has its own."""
        numbers = pairs.index.to_numpy(copy=True)
        if len(fresh := pairs[pairs["left"].to_numpy() >= len(self.view.left)]):
            lists = split_into_lists(fresh, size)
            numbers[lists.index] = len(pairs) + lists["list"].to_numpy()
        return numbers

    def _company(self, pairs: pd.DataFrame, size: int) -> pd.DataFrame | None:
        """Return the best stored candidates that fill up the list of each stored left row's pair."""
        stored = np.flatnonzero(pairs["left"].to_numpy() < len(self.view.left))
        if not len(stored):
            return None
        lists = pd.DataFrame({"left": pairs["left"].to_numpy()[stored], "list": stored})
        near = self.scores.loc[self.scores["left"].isin(lists["left"]), [*SIDES, "similarity", "score"]]
        return lists.merge(near.sort_values("score", ascending=False, kind="stable").groupby("left").head(size - 1))

    def _rivals(self, pairs: pd.DataFrame) -> dict[str, Floats]:
        rivals = {}
        for side, best in zip(SIDES, self._best, strict=True):
            rows = pairs[side].to_numpy()
            stored = rows < len(best)
            own = NO_RIVAL if stored.all() else best_rival(pairs, pairs, side)
            rivals[f"{side}_rival"] = np.where(stored, best[rows * stored], own)
        return rivals

    @cached_property
    def _best(self) -> list[Floats]:
        return [best_scores(self.scores, side, len(table)) for side, table in zip(SIDES, self.view.tables, strict=True)]
