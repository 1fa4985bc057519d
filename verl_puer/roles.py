"""The six roles, as narrow protocols. The paper has all but the Corrector and the pretrained Matcher.

A role holds settings, and is given its model as a path. `fit` writes a model into the folder `out` and returns its
path. The folder may hold what an interrupted call left behind, and is renamed afterwards, so a model must not refer to
its own absolute path. A trainer's own checkpoints go in `out / SCRATCH`, which is deleted once the stage is complete.
"""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import (
    Candidates,
    Contested,
    Examples,
    Flags,
    Floats,
    Lists,
    Pairs,
    Rows,
    SoftLabels,
    TrainingLists,
)
from verl_puer.features.store import FeatureStore, Views
from verl_puer.reward import Weights

SCRATCH = "scratch"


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
    @property
    def settings(self) -> object:
        """Everything that decides what the role computes, as JSON values or dataclasses. Stage hashes cover it."""


class Enricher(Role, Protocol):
    """Adds attributes to records."""

    def fit(self, link: Link, known: Pairs, out: Path) -> Path: ...

    def predict(self, model: Path, link: Link, pairs: Pairs) -> list[Link]:
        """Return m views of the tables, with the records of `pairs` enriched. Rows keep their positions.

        `pairs` also offers partners for pairwise enrichment, best first, so the known matches come at the top.
        """


class Blocker(Role, Protocol):
    """Finds each record's likely partners."""

    def fit(self, views: Views, matches: Examples, start_from: Path | None, out: Path) -> Path: ...

    def retrieve(
        self,
        model: Path | None,
        store: FeatureStore,
        rows: Rows | None = None,
        depth: int | None = None,
        floor: float = -np.inf,
    ) -> Candidates:
        """Return each left record's candidates. With no model, return what can be found without training.

        `rows` limits the search to those left rows and their rivals, and `depth` cuts the lists shorter than K.
        Of its candidates whose similarity is below `floor`, a row keeps only its nearest.
        """

    def nearest(self, model: Path, store: FeatureStore, side: int, rows: Rows | None = None) -> Candidates:
        """Return the K candidates of these rows of one side, or of all, each found on its own."""

    def predict(self, model: Path, store: FeatureStore, pairs: Pairs) -> Floats:
        """Return each pair's similarity."""


class Matcher(Role, Protocol):
    """Judges a pair on its own."""

    def fit(self, views: Views, examples: Examples, start_from: Path | None, out: Path) -> Path: ...

    def predict(self, model: Path, store: FeatureStore, candidates: Candidates) -> Floats:
        """Return each pair's probability of being a match."""


class Pretrained(Role, Protocol):
    """A Matcher that needs no labels."""

    def fit(self, store: FeatureStore, out: Path) -> Path: ...

    def predict(self, model: Path, store: FeatureStore, pairs: Pairs) -> Floats:
        """Return each pair's probability of being a match."""

    def near_copies(self, model: Path, store: FeatureStore, pairs: Candidates) -> Flags:
        """Return which pairs differ by no more than a slip or a blank, and hold enough to identify something."""


class Selector(Role, Protocol):
    """Picks the matches from a record's list of candidates. Its saved form includes the reward weights."""

    def fit(self, views: Views, lists: TrainingLists, start_from: Path | None, out: Path) -> Path: ...

    def predict(self, model: Path, views: Views, lists: Lists) -> Floats:
        """Return, for each pair of the lists, the probability that it is picked, or NaN if it has no answer."""

    def weights(self, model: Path) -> Weights:
        """Return the reward weights that training ended with."""

    def outcome(self, model: Path) -> GrpoOutcome | None:
        """Return what GRPO gained, or None if there was no GRPO."""


class Corrector(Role, Protocol):
    """Learns from a review's answers, or a Judge's grades, where the other roles go wrong."""

    def fit(self, store: FeatureStore, candidates: Contested, answers: SoftLabels, out: Path) -> Path: ...

    def predict(self, model: Path, store: FeatureStore, pairs: Contested) -> Floats:
        """Return each pair's corrected probability."""

    def resemblance(self, store: FeatureStore, candidates: Contested, pairs: Contested) -> Floats:
        """Return the covariance of the errors that it expects of these pairs, which are among the candidates."""


@dataclass(frozen=True)
class Roles:
    """Who plays each role."""

    enricher: Enricher
    blocker: Blocker
    matcher: Matcher
    selector: Selector
    corrector: Corrector
    pretrained: Pretrained
    # Roles add to this as they work (`tokens_read`, `tokens_written`, ...), and each stage records its share.
    usage: Counter[str] = field(default_factory=Counter)
