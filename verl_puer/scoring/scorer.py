"""Judges pairs that a run never compared, with its saved models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from verl_puer.roles import Floats, Pairs, Roles, Rows
from verl_puer.tables import View
from verl_puer.readers.alignment import Alignment
from verl_puer.data.pairs import SIDES, by_merit, without_rows
from verl_puer.data.rivals import NO_RIVAL, best_rival, best_scores
from verl_puer.data.table import Remembering
from verl_puer.scoring.reading import ask, promising
from verl_puer.scoring.decision import combine
from verl_puer.store.results import Fitted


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
class Judge(Remembering):
    """Positions past the end of a stored table are new rows.

    A stored row's rivals are its stored pairs, and a new row's are its own candidates. So no answer depends on which
    other rows are asked about, except between two tables of new rows.
    """

    view: View
    alignment: Alignment
    passes: list[Pass]  # in a cascade, the second rereads the pairs that the first is unsure of
    scores: pd.DataFrame  # the stored pairs

    def without(self, rows: list[Rows]) -> Self:
        """Return a judge for whom these stored rows of each side no longer compete."""
        scores = without_rows(self.scores, rows)
        return self if scores is self.scores else replace(self, scores=scores)

    def judge(self, pairs: pd.DataFrame, new: View | None = None) -> pd.DataFrame:
        """Return the pairs with their `similarity` and their `probability`."""
        first, last = self.passes[0], self.passes[-1]
        decision = last.fitted.decision
        rows, small = self._read(first, pairs, new)
        probability = decision.calibration.probability(combine(rows, first.fitted.decision.selector_weight))
        if model := first.fitted.models.get("corrector"):
            chances = self._rivals(pairs.assign(score=probability), "calibrated", "chance")
            items = Pairs([small], rows.assign(probability=probability, calibrated=probability, **chances))
            probability = first.roles.corrector.predict(model, items)
        if decision.verdict and decision.verdict.trust:
            unsure = np.abs(logit(probability) - logit(first.fitted.decision.cutoff)) <= decision.reach
            if unsure.any():
                reread = combine(self._read(last, pairs[unsure], new)[0], decision.selector_weight)
                probability[unsure] = expit(logit(probability[unsure]) + decision.verdict.change(reread))
        return pairs.assign(
            similarity=rows["similarity"].to_numpy(),
            probability=decision.settle(rows, probability, small, None if self.view.single else self.alignment),
        )

    def _read(self, one: Pass, pairs: pd.DataFrame, new: View | None) -> tuple[pd.DataFrame, View]:
        """Return a small view of just these pairs' rows, and the pairs in it, with the roles' evidence."""
        # Plain arrays, since each step on a frame would cost more than the work for one new row.
        size, (company, their_lists) = len(pairs), self._company(pairs, one.list_size)
        ends = {side: np.r_[pairs[side].to_numpy(), self._stored[side][company]] for side in SIDES}
        small, everyone = self.view.gather(pd.DataFrame({**ends, "view": 0}), new)
        views, local = one.enriched(small, everyone), everyone.iloc[:size]
        given = "similarity" in pairs and views[0] is small
        similarity = pairs["similarity"].to_numpy() if given else one.similarity(views, local)
        score = one.score(views, local.assign(similarity=similarity))

        lefts, lists = ends["left"][:size], np.arange(size)
        # A new left row's candidates share their lists. Each pair of a stored one has its own.
        fresh = np.flatnonzero(lefts >= len(self.view.left))
        order, places = by_merit(lefts[fresh], score[fresh])
        lists[fresh[order]] = size + np.cumsum(places % one.list_size == 0)
        rivals = self._rivals(
            pd.DataFrame({"left": lefts, "right": ends["right"][:size], "score": score}), "score", "rival"
        )
        columns = {
            **{name: everyone[name].to_numpy() for name in (*SIDES, "view")},
            "similarity": np.r_[similarity, self._stored["similarity"][company]],
            "score": np.r_[score, self._stored["score"][company]],
            "list": np.r_[lists, their_lists],
            # Only the pair's own pick is read from its list, so its company needs no rivals.
            **{name: np.r_[values, np.full(len(company), NO_RIVAL)] for name, values in rivals.items()},
            "place": np.arange(len(everyone)),
        }
        order, picked = by_merit(columns["list"], columns["score"])[0], np.full(len(everyone), np.nan)
        read = promising(pd.DataFrame({name: values[order] for name, values in columns.items()}))
        picked[read["place"].to_numpy()] = ask(one.roles.selector, one.fitted.models["selector"], Pairs(views, read))
        return pd.DataFrame({name: values[:size] for name, values in (columns | {"picked": picked}).items()}), small

    def _company(self, pairs: pd.DataFrame, size: int) -> tuple[Rows, Rows]:
        """Return the best stored pairs that fill up the list of each stored left row's pair, and those lists."""
        lefts = pairs["left"].to_numpy()
        starts, ends = (self._stored["left"].searchsorted(lefts, side) for side in ("left", "right"))
        lists, places = np.nonzero(np.arange(size - 1) < (ends - starts)[:, None])
        return starts[lists] + places, lists

    def _rivals(self, pairs: pd.DataFrame, column: str, name: str) -> dict[str, Floats]:
        """Return each side's best rival: by `column` of the stored pairs, or by the `score` of a new row's own."""

        def stored_best() -> list[Floats]:
            field = self.scores.assign(score=self.scores[column])
            return [best_scores(field, side, len(table)) for side, table in zip(SIDES, self.view.tables, strict=True)]

        rivals = {}
        for side, best in zip(SIDES, self.remember(column, stored_best), strict=True):
            rows = pairs[side].to_numpy()
            stored = rows < len(best)
            own = NO_RIVAL if stored.all() else best_rival(pairs, pairs, side)
            rivals[f"{side}_{name}"] = np.where(stored, best[rows * stored], own)
        return rivals

    @cached_property
    def _stored(self) -> dict[str, NDArray[Any]]:
        """The stored pairs by left row, best first."""
        order = by_merit(self.scores["left"].to_numpy(), self.scores["score"].to_numpy())[0]
        return {name: self.scores[name].to_numpy()[order] for name in (*SIDES, "similarity", "score")}
