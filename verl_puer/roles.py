"""The four roles of the PUER workflow, as narrow protocols.

A role holds settings, and is given its model as a path. `fit` writes a model into the folder `out` and returns its
path. The folder may hold what an interrupted call left behind, and is renamed afterwards, so a model must not refer to
its own absolute path. A trainer's own checkpoints go in `out / SCRATCH`, which is deleted once the stage is complete.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verl_puer.reward import Weights
from verl_puer.tables import Record, View

SCRATCH = "scratch"

Floats = NDArray[np.float64]
Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Pairs:
    """Pairs of records, one per row of `frame`.

    | Present in     | Columns |
    | -------------- | ------- |
    | all            | `left` and `right` (row positions), `view` (a position in `views`) |
    | examples       | `label` (0 or 1), `origin` (`known`, `reviewed`, `confirmed`, `prior`, `window` or `rival`) |
    | lists          | `list` (rows that share it are adjacent, and share `left` and `view`), `similarity` (the
                       Blocker's cosine), `score` (the Matcher's log-odds), `left_rival` and `right_rival` (the best
                       score that the record on that side has with any other record) |
    | training lists | `label`, `validation` (the list is held out, to drive the reward weights) |
    """

    views: Sequence[View]
    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    def by_view(self) -> list[tuple[View, Rows, pd.DataFrame]]:
        """Return each view in use, with the places of its pairs, and those pairs."""
        numbers = self.frame["view"].to_numpy()
        groups = [(self.views[number], np.flatnonzero(numbers == number)) for number in np.unique(numbers)]
        return [(view, rows, self.frame if len(groups) == 1 else self.frame.iloc[rows]) for view, rows in groups]

    def records(self) -> list[tuple[Record, Record]]:
        """Return each pair's two records, as its view shows them."""
        rows = zip(self.frame["left"], self.frame["right"], self.frame["view"], strict=True)
        return [(self.views[v].left.record(left), self.views[v].right.record(right)) for left, right, v in rows]


@dataclass(frozen=True)
class GrpoOutcome:
    """A Selector's F1 on its validation lists, against their pseudo-labels."""

    before: float  # of the model that GRPO started from: the cold start, or the last round's
    after: float  # of the best model that GRPO made

    @property
    def kept_start(self) -> bool:
        return self.before > self.after

    def __str__(self) -> str:
        kept = ", so the earlier model is kept" if self.kept_start else ""
        return f"{100 * self.before:.1f} before GRPO and {100 * self.after:.1f} after{kept}"


class Role(Protocol):
    """What every role can do."""

    @property
    def settings(self) -> object:
        """Everything that decides what the role computes, as JSON values or dataclasses. Stage hashes cover it."""

    def fit(self, examples: Pairs, start_from: Path | None, out: Path) -> Path:
        """Train on `examples`, continuing from an earlier model if one is given."""


class Enricher(Role, Protocol):
    """Adds attributes to records. Its examples are the known matches."""

    def predict(self, model: Path, items: Pairs) -> list[View]:
        """Return m views of the tables, with the records of `items` enriched. Rows keep their positions.

        Decisions are taken on the first view, and the others augment training. `items` offers partners for pairwise
        enrichment, best first, so the known matches come at the top.
        """


class Blocker(Role, Protocol):
    """Finds each record's likely partners. Its examples are matches."""

    def retrieve(
        self, model: Path | None, view: View, rows: Rows | None = None, depth: int | None = None
    ) -> pd.DataFrame:
        """Return candidates as `left`, `right`, `similarity`, `rank` (from 1, among the left record's) and `grown`.

        `grown` marks those that only a list longer than K holds. They are judged, but never trained on.
        With no model, return what can be found without training. `rows` limits the search to those left rows and
        their rivals, and `depth` cuts the lists shorter than K.
        """

    def nearest(self, model: Path, view: View, side: int) -> pd.DataFrame:
        """Return the K candidates of each row of one side (0 is left), with their `similarity`, each on its own."""

    def predict(self, model: Path, items: Pairs) -> Floats:
        """Return each pair's cosine similarity."""


class Matcher(Role, Protocol):
    """Judges a pair on its own."""

    def predict(self, model: Path, items: Pairs) -> Floats:
        """Return each pair's probability of being a match."""


class Selector(Role, Protocol):
    """Picks the matches from a record's list of candidates. Its saved form includes the reward weights."""

    def predict(self, model: Path, items: Pairs) -> Floats:
        """Return, for each row of the lists, the probability that it is picked, or NaN if it has no answer."""

    def weights(self, model: Path) -> Weights:
        """Return the reward weights that training ended with."""

    def outcome(self, model: Path) -> GrpoOutcome | None:
        """Return what GRPO gained, or None if there was no GRPO."""


class Corrector(Role, Protocol):
    """Learns from a review's answers where the other roles go wrong. It is no part of the paper.

    Its pairs have the columns of lists but `list`, the Selector's log-odds `picked`, and their `probability`.
    `calibrated` is that before any correction, and `left_chance` and `right_chance` are their best rivals' values of
    it. In `fit` and `choose` they are all the candidates, with a `label` that is NaN unless the pair was answered.
    """

    def predict(self, model: Path, items: Pairs) -> Floats:
        """Return each pair's corrected probability."""

    def choose(self, items: Pairs, count: int) -> Rows:
        """Return the places of the pairs whose answers would teach it the most, the best first."""


@dataclass(frozen=True)
class Roles:
    """Who plays each role."""

    enricher: Enricher
    blocker: Blocker
    matcher: Matcher
    selector: Selector
    corrector: Corrector
    # Roles add to this as they work (`tokens_read`, `tokens_written`, ...), and each stage records its share.
    usage: Counter[str] = field(default_factory=Counter)
