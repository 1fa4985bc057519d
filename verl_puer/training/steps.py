"""The steps of co-training. Each call of a role is a stage, so a resumed run redoes only the quick work between."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from verl_puer.config.core import Config
from verl_puer.data.pairs import (
    AnyPairs,
    Candidates,
    Evidence,
    Examples,
    Labels,
    Pairs,
    Rows,
    Scored,
    TrainingLists,
)
from verl_puer.features.copies import later_copies
from verl_puer.features.store import FeatureStore, Views
from verl_puer.inputs import Task
from verl_puer.roles import Role, Roles
from verl_puer.scoring.calibration import log_odds
from verl_puer.scoring.context import Context, WholeTables
from verl_puer.scoring.model import CoTrained, RoleName
from verl_puer.scoring.reading import Reader
from verl_puer.store.inputs import load_views, save_views
from verl_puer.store.stages import Stages
from verl_puer.training.mixture import with_mixture
from verl_puer.training.scope import Scope

NEIGHBOURHOOD, MIN_DRAWN = 10, 100  # rows


class Steps:
    """Holds the latest model of each role."""

    def __init__(self, task: Task, roles: Roles, config: Config, stages: Stages, scope: Scope, prefix: str) -> None:
        """`prefix` is put before the names of the stages."""
        self.task, self.roles, self.config, self.stages, self.scope = task, roles, config, stages, scope
        self.prefix, self.phase = prefix, ""
        self.trained = CoTrained({}, config.workflow.list_size, config.decision.selector_weight)
        self.views: Views = [task.store]
        stages.usage = roles.usage
        self._fit("pretrained", roles.pretrained, lambda _, out: roles.pretrained.fit(task.store, out))
        self.sample = self._sample() if config.samples(len(task.link.left)) else None

    @property
    def records(self) -> WholeTables:
        return WholeTables(self.task.store, self.views)

    def begin(self, phase: str) -> None:
        self.phase = f"{phase}-"

    def enrich(self) -> None:
        """Train the Enricher on the known matches, and make the views."""
        roles, config, store, scope = self.roles, self.config, self.task.store, self.scope
        known = scope.trainable(store.link, self.task.known)

        def make_views(out: Path) -> Path:
            near = roles.blocker.retrieve(None, store, self.sample)
            near = near[np.argsort(near.rank, kind="stable")]
            pairs = Pairs.union(known, scope.required, near[scope.reads(near)])
            return save_views(
                roles.enricher.predict(self.trained.folders["enricher"], store.link, pairs), store.link, out
            )

        self._fit("enricher", roles.enricher, lambda _, out: roles.enricher.fit(store.link, known, out))
        self.stages.depend_on([config.seed, roles.blocker.settings])
        saved = self.stages.run(f"{self.prefix}enrich", make_views, self.trained.folders["enricher"])
        self.views = [store if view is store.link else FeatureStore(view) for view in load_views(saved, store.link)]
        # These enter the hash before the first round, so that changing them never retrains a model that was pruned.
        decision = replace(config.decision, cutoff=None, min_precision=None)
        self.stages.depend_on([config.workflow, decision, roles.matcher.settings])

    def guess(self) -> Scored:
        """Score what the untrained Blocker finds with the pretrained Matcher, and with a mixture."""

        def compute() -> Scored:
            store, found = self.task.store, self.roles.blocker.retrieve(None, self.task.store, self.sample)
            missed = self.task.labels.without(found)
            pairs = Candidates.concat(found, Candidates.unranked(missed, np.zeros(len(missed))))
            logits = log_odds(self.roles.pretrained.predict(self.trained.folders["pretrained"], store, pairs))
            return Scored(**Candidates.columns(pairs), matcher_logit=with_mixture(store, pairs, logits))

        tables = self.config.tables
        self.stages.depend_on(
            [self.config.seed, self.roles.blocker.settings, tables.duplicate_free, tables.with_duplicates]
        )
        return self._stage("guess", "pretrained", Scored, compute)

    def train_blocker(self, matches: Labels) -> None:
        # The first Blocker is from before the Selector's settings count. After a change to them, it is needed again.
        fit = partial(self.roles.blocker.fit, self.views, self._in_views(matches))
        self._fit("blocker", self.roles.blocker, fit, prunes=self.phase != "round2-")

    def train_matcher(self, examples: Labels, stage: str = "matcher") -> None:
        fit = partial(self.roles.matcher.fit, self.views, self._in_views(examples))
        self._fit("matcher", self.roles.matcher, fit, stage=stage)

    def train_selector(self, lists: TrainingLists) -> None:
        self._fit("selector", self.roles.selector, partial(self.roles.selector.fit, self.views, lists), prunes=True)

    def retrieve(
        self, confirmed: Pairs, rows: Rows | None, depth: int | None = None, floor: float = -np.inf
    ) -> Candidates:
        """Return fresh candidates. Labelled and required pairs are among them, with no rank if they were missed."""

        def compute() -> Candidates:
            blocker, model, store = self.roles.blocker, self.trained.folders["blocker"], self.views[0]
            found = blocker.retrieve(model, store, rows, depth, floor)
            wanted = Pairs.union(self.task.labels, confirmed, self.scope.required)
            missed = wanted.without(found)
            pairs = Candidates.concat(found, Candidates.unranked(missed, blocker.predict(model, store, missed)))
            return replace(pairs, grown=pairs.grown & ~pairs.isin(wanted))

        return self._stage("retrieve", "blocker", Candidates, compute)

    def check(self, candidates: Candidates) -> Scored:
        """Return the Matcher's log-odds for pairs that may be outside the scope."""
        return self._stage("check", "matcher", Scored, lambda: self.reader.match(candidates))

    def match(self, candidates: Candidates) -> Scored:
        def compute() -> Scored:
            logits, is_read = self.scope.unread_logits(candidates), self.scope.reads(candidates)
            logits[is_read] = self.reader.match(candidates[is_read]).matcher_logit
            return Scored(**Candidates.columns(candidates), matcher_logit=logits)

        return self._stage("score", "matcher", Scored, compute)

    def select(self, scored: Scored, context: Context | None = None, views: int = 1) -> Evidence:
        context = context or Context.in_fitting(self.task.link)
        select = partial(self.reader.select, scored, context, views, self.scope.reads(scored))
        return self._stage("select", "selector", Evidence, select)

    def selector_figures(self) -> dict[str, Any]:
        selector, model = self.roles.selector, self.trained.folders["selector"]
        outcome = selector.outcome(model)
        validation = outcome and asdict(outcome) | {"kept_start": outcome.kept_start}
        return {**asdict(selector.weights(model)), "validation_f1": validation}

    def finish(self) -> CoTrained:
        self.stages.keep(self.trained.folders.values())
        return self.trained

    @property
    def reader(self) -> Reader:
        return Reader(self.roles, self.trained, self.records)

    def _sample(self) -> Rows:
        """Return the left rows that the rounds see. Copies teach nothing more, and would crowd the others out."""
        store, link = self.task.store, self.task.link
        rows = np.random.default_rng(self.config.seed).permutation(np.flatnonzero(~later_copies(store.left)))
        rows = rows[: self.config.blocker.sample_rows]
        if link.within_one_table:
            # Entities teach only if they are whole, so fewer rows are drawn, each with its nearest.
            drawn = rows[: -(-len(rows) // (2 * NEIGHBOURHOOD))]
            near = self.roles.blocker.retrieve(None, store, np.sort(drawn))
            near = near[near.shares_a_row_with(drawn, drawn) & (near.rank < NEIGHBOURHOOD)]
            if self.config.workflow.pretrained:
                drawn = drawn[: self._enough_to_teach(drawn, near)]
            rows = np.r_[drawn, *near[near.shares_a_row_with(drawn, drawn)].ends]
        return np.union1d(rows, link.directed(self.task.labels).left)

    def _enough_to_teach(self, drawn: Rows, near: Candidates) -> int:
        """Return how many of the drawn rows seem to have, in their entities, as many matches as a training takes."""
        likely = near[self.reader.pretrained_probability(near) > 0.5]
        partners = np.bincount(np.r_[likely.ends], minlength=len(self.task.link.left))[drawn]
        matches = np.cumsum(partners * (partners + 1) // 2)
        return max(int(matches.searchsorted(self.config.workflow.max_confirmed)) + 1, MIN_DRAWN)

    def _in_views(self, labels: Labels) -> Examples:
        """Show known matches in every view (P_enr), and spread the rest evenly, so that a view tells no label."""
        known, rest, views = labels[labels.is_known_match], labels[~labels.is_known_match], len(self.views)
        return Examples.concat(*map(known.in_view, range(views)), rest.in_view(rest.left % views))

    def _fit(
        self,
        name: RoleName,
        role: Role,
        fit: Callable[[Path | None, Path], Path],
        stage: str = "",
        prunes: bool = False,
    ) -> None:
        earlier, replaces = self.trained.folders.get(name), prunes and self.config.workflow.prune
        stage = f"{self.prefix}{self.phase}{stage or name}"
        self.trained.folders[name] = self.stages.fit(stage, role, partial(fit, earlier), earlier, replaces=replaces)

    def _stage(self, stage: str, role: RoleName, kind: type[AnyPairs], compute: Callable[[], AnyPairs]) -> AnyPairs:
        """Run a stage that applies the model of `role`."""
        return self.stages.pairs(f"{self.prefix}{self.phase}{stage}", kind, compute, self.trained.folders[role])
