"""A finished run, reopened from its folder."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from verl_puer.api.casting import cast, first_pass
from verl_puer.api.result import DECIMALS, matches_of, overrule, with_ids
from verl_puer.config.core import Config
from verl_puer.config.load import load_config
from verl_puer.errors import InputError
from verl_puer.metrics import Scores, blocking_quality
from verl_puer.roles import Floats
from verl_puer.tables import View
from verl_puer.tables.graph import SIDES, among, look_up, union
from verl_puer.tables.pairs import PairList, read_gold
from verl_puer.tables.sheet import Source, read_sheet
from verl_puer.workflow.fitted import Fitted
from verl_puer.workflow.folder import CONFIG, read_summary
from verl_puer.workflow.views import load_tables


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """It needs only its folder, which may have been moved, and never trains."""

    folder: Path
    summary: dict[str, Any]
    config: Config
    view: View
    labels: pd.DataFrame
    passes: list[Fitted]

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Reopen the run in `folder`."""
        root = Path(folder).absolute()
        summary = read_summary(Path(folder))
        try:
            inputs = root / summary["stages"][0]["folder"]
            view, labels = load_tables(inputs), pd.read_parquet(inputs / "labels.parquet")
            passes = [Fitted.load(root / name, root) for name in summary["passes"]]
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"The run in {folder} is damaged ({error}). Run `puer match` into a new folder."
            ) from error
        return cls(root, summary, load_config(root / CONFIG), view, labels, passes)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, matches={self.summary['counts']['matches']})"

    @cached_property
    def matches(self) -> pd.DataFrame:
        """The rows of `matches.csv`: `left_id`, `right_id`, `probability` and `source`."""
        return matches_of(self.passes[-1], self.labels, self.view)

    def score(self, pairs: Source) -> pd.DataFrame:
        """Judge the given pairs, blocked or not, in their order: `left_id`, `right_id`, `probability` and `match`."""
        located = PairList(read_sheet(pairs, "pairs")).locate(self.view)
        probability = self._probability(located)
        accepted = (probability >= self.passes[-1].decision.cutoff).astype(int)
        return with_ids(located, self.view).assign(probability=probability.round(DECIMALS), match=accepted)

    def evaluate(self, *, gold: Source | None = None, pairs: Source | None = None) -> Scores:
        """Measure the matches against a complete `gold` list, or against labelled `pairs`.

        Against `gold`, the known pairs are left out. Of `pairs`, one that is not among the matches counts as rejected.
        """
        found = self.passes[-1].scores
        found = found[self._probability(found) >= self.passes[-1].decision.cutoff]
        if gold is not None and pairs is None:
            known = self.labels[self.labels["label"] == 1]
            actual, found = (rows[~among(rows, known)] for rows in (read_gold(gold, self.view), found))
            return Scores(int(among(found, actual).sum()), len(found), len(actual))
        if pairs is not None and gold is None:
            labelled = PairList(read_sheet(pairs, "labelled pairs")).labelled(self.view, required=True)
            return Scores.from_flags(among(labelled, found), labelled["label"])
        raise InputError("Give exactly one of --gold (every true match) and --pairs (pairs labelled 1 or 0).")

    def blocking(self, gold: Source) -> pd.DataFrame:
        """Return the Blocker's PC, PQ and RR at each K, against a list of true matches."""
        fitted, sizes = self.passes[-1], (len(self.view.left), len(self.view.right))
        return blocking_quality(fitted.scores, read_gold(gold, self.view), sizes, self.config.blocker)

    def _probability(self, pairs: pd.DataFrame) -> Floats:
        scores = self.passes[-1].scores
        unseen = union(pairs.loc[~among(pairs, scores), SIDES])
        if len(unseen):
            # A pair that was no candidate is outside a cascade's scope, so the first pass judges it.
            config = first_pass(self.config)
            roles = cast(config, tuple(map(tuple, self.summary["decisions"]["alignment"])))
            judged = self.passes[0].judge(unseen, self.view, roles, config.workflow.list_size)
            scores = union(scores, unseen.assign(probability=judged))
        return overrule(pairs, look_up(pairs, scores, "probability"), self.labels)


load = Run.load
