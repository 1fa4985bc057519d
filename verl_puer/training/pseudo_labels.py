"""Builds D_train: the user's labels, confirmed matches, and non-matches that nobody labelled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from verl_puer.config.core import WorkflowConfig
from verl_puer.data.pairs import Candidates, Evidence, Flags, Floats, Labels, Origin, Origins, Pairs, Rows, Scored
from verl_puer.data.rivals import Cardinality
from verl_puer.errors import InputError
from verl_puer.inputs import Task
from verl_puer.training.inferred import Guess, Inferred, by_entities, first_guess
from verl_puer.training.pointers import Window
from verl_puer.training.scope import Scope
from verl_puer.training.steps import Steps

# Where a record may have a second match, a rival that outscores this share of the matches is left unlabelled.
RIVAL_QUANTILE = 0.05
SURELY_UNIQUE = 0.95
MIN_NEGATIVES = 200
# These three apply where no side is unique.
SEED_QUANTILE, SURE_PICK, NEAR_COPY = 0.7, 0.9, 0.9


@dataclass(frozen=True, eq=False)
class Negatives(Candidates):
    origin: Origins
    is_sure: Flags  # it needs no checking

    @staticmethod
    def of(pairs: Candidates, origin: Origin, is_sure: bool) -> "Negatives":
        origins, sure = np.full(len(pairs), origin, np.int8), np.full(len(pairs), is_sure)
        return Negatives(**Candidates.columns(pairs), origin=origins, is_sure=sure)

    def agreed_by(self, checked: Scored, matches: Pairs) -> Self:
        """The checker: keep those that the Matcher agrees with."""
        rival_limit = np.quantile(checked.matcher_logit[checked.isin(matches)], RIVAL_QUANTILE)
        limit = np.where(self.origin == Origin.RIVAL, rival_limit, 0)
        agreed = self[self.is_sure | (self.look_up(checked, checked.matcher_logit) < limit)]
        # A Matcher that calls everything a match is in no position to check.
        return agreed if len(agreed) else self

    def limited_to(self, count: int, seed: int) -> Self:
        """Keep the most similar half of `count`, and draw the other half from the rest."""
        if len(self) <= count:
            return self
        ranked, half = self[np.argsort(-self.similarity, kind="stable")], count // 2
        return self.concat(ranked[:half], ranked[half:].sample(count - half, seed))


@dataclass(frozen=True)
class PseudoLabeller:
    task: Task
    scope: Scope
    config: WorkflowConfig
    seed: int
    neighbors: int
    near_copies: Callable[[Candidates], Flags]
    guess: Guess
    sample: Rows | None  # the left rows that have whole lists, if not all do

    @classmethod
    def start(cls, steps: Steps, guessed: Scored | None) -> Self:
        task, config, neighbors = steps.task, steps.config, steps.config.blocker.neighbors
        guess = first_guess(task, guessed, config)
        scope = replace(steps.scope, cardinality=steps.scope.cardinality or guess.cardinality)
        return cls(task, scope, config.workflow, config.seed, neighbors, steps.reader.near_copies, guess, steps.sample)

    @cached_property
    def seeds(self) -> Inferred:
        """What to train on, beside the user's labels, before anything is confirmed."""
        return self._with_seeds(self.guess.inferred)

    def matches(self, inferred: Inferred) -> Labels:
        return Labels.union(self._trainable_labels.matches, inferred.matches)

    def cardinality(self, pairs: Pairs, scores: Floats) -> Cardinality:
        return self.scope.cardinality or Cardinality.estimate(self.task.link, pairs, scores, self.task.known)

    def propose_negatives(
        self, candidates: Candidates, inferred: Inferred, window: Window, cardinality: Cardinality
    ) -> Negatives:
        """Return N_RAG and, on a side where matches are unique, the rivals of `matches`."""
        link, matches = self.task.link, self.matches(inferred)
        pool = Candidates.union(candidates, self._random_negatives(candidates, window)).without(matches)
        pool = self.scope.trainable(link, pool[self.scope.may_reject(pool)])
        if link.within_one_table:
            # Two duplicates of one row are duplicates of each other.
            entity, _ = link.entities(matches)
            pool = pool[entity[pool.left] != entity[pool.right]]
        if inferred.non_matches is None:
            negatives = self._negatives_in(pool, link.directed(matches), window, cardinality)
        else:
            is_random = ~pool.isin(candidates)
            negatives = Negatives.of(pool[is_random | pool.isin(inferred.non_matches)], Origin.ENTITY, True)
        if self.config.pretrained:
            negatives = negatives[~self.near_copies(negatives)]
        return negatives.limited_to(self.config.max_negatives, self.seed)

    def examples(self, inferred: Inferred, negatives: Negatives) -> Labels:
        """Return each pair once. What the user gave overrules what was inferred."""
        rejected = Labels(*negatives.ends, np.zeros(len(negatives), bool), negatives.origin)
        examples = Labels.union(self._trainable_labels, inferred.matches, rejected)
        if examples.is_match.all():
            raise InputError(
                "The tables are too small to learn from: no pair can be taken as a non-match. "
                "Add rows, or add a known non-match (a third column `label`, with 0)."
            )
        return examples

    def confirm(self, evidence: Evidence, window: Window, cardinality: Cardinality) -> Inferred:
        """Return ΔP, or the pairs within clusters in a table of large entities."""
        if self.guess.inferred.non_matches is None:
            found = self._with_seeds(Inferred(self._agreed(evidence, window, cardinality)))
        else:
            found = self._with_seeds(by_entities(self.task, evidence, self.neighbors, self.guess))
        # With no known pair, a round that confirms nothing would leave nothing to learn from.
        return found if len(found.matches) or len(self.task.known) else self.seeds

    def _agreed(self, evidence: Evidence, window: Window, cardinality: Cardinality) -> Labels:
        """Return the pairs of P_RAG that the Selector picks in any view and the Matcher accepts."""
        config, logits, is_known = self.config, evidence.matcher_logit, evidence.isin(self.task.known)
        calibration = self.scope.calibration(evidence.combined(selector_weight=1), is_known)
        picked = calibration.probability(evidence.selector_logit)
        agreed = (picked >= config.confidence) & ((calibration.probability(logits) > 0.5) | (logits > 0))
        if config.hard_negatives and not cardinality.unique_sides:
            # No rival can expose a wrong pick here, so the Selector must be surer, or the pair must outscore most known
            # matches. Near copies would teach that a source's boilerplate makes a match.
            outscores = logits >= np.quantile(logits[evidence.isin(self.matches(self.seeds))], SEED_QUANTILE)
            agreed = ((agreed & (picked >= SURE_PICK)) | outscores) & (evidence.similarity < NEAR_COPY)
        if config.confirm_top_only:
            agreed &= evidence.rank <= window.start
        if self.sample is not None:
            # Any other left row is only there as a rival. Its best candidate may be missing, so its second would win.
            agreed &= self.task.link.has_left_row(evidence, self.sample)
        return Labels.of(evidence[agreed & self.scope.may_confirm(evidence)], True, Origin.CONFIRMED)

    @cached_property
    def _trainable_labels(self) -> Labels:
        return self.scope.trainable(self.task.link, self.task.labels)

    def _with_seeds(self, found: Inferred) -> Inferred:
        unlabelled = Labels.union(found.matches, self.scope.seeds).without(self.task.labels)
        matches = self.scope.trainable(self.task.link, unlabelled).sample(self.config.max_confirmed, self.seed)
        return replace(found, matches=matches)

    def _random_negatives(self, candidates: Candidates, window: Window) -> Candidates:
        """Return random pairs, for tables whose lists end before the window begins."""
        link, rng = self.task.link, np.random.default_rng(self.seed)
        wanted = max(MIN_NEGATIVES - int((candidates.rank >= window.end).sum()), 0)
        pairs = link.distinct(Pairs(*(rng.integers(len(table), size=wanted) for table in link.tables)))
        size = len(pairs)
        return Candidates(*pairs.ends, np.zeros(size), np.full(size, float(window.end)), np.zeros(size, bool))

    def _negatives_in(self, pool: Candidates, matches: Labels, window: Window, cardinality: Cardinality) -> Negatives:
        far = pool[pool.rank >= window.end]
        if self.config.hard_negatives and not cardinality.unique_sides:
            # No match refutes its rivals here. But unless the known matches are set against their own near candidates,
            # some of which do match, the Matcher learns only that alike is the same.
            near = pool[pool.shares_a_row_with(*matches[matches.is_known_match].ends)]
            far = far.sample(len(near) or len(far), self.seed)
            return Negatives.union(Negatives.of(near, Origin.NEAR, True), Negatives.of(far, Origin.WINDOW, True))
        # In one table both sides are alike, so neither can be trusted for being the better one.
        surest = 1 if self.task.link.within_one_table else max(cardinality.left, cardinality.right)
        parts = []
        for side in cardinality.unique_sides if self.config.hard_negatives else []:
            rivals = pool[np.isin(pool.ends[side], matches.ends[side])]
            parts.append(Negatives.of(rivals, Origin.RIVAL, cardinality.share(side) >= min(surest, SURELY_UNIQUE)))
        proposed = Negatives.concat(*parts, Negatives.of(far, Origin.WINDOW, False))
        return Negatives.union(proposed[proposed.is_sure], proposed)
