"""One pass of the workflow: enrich, then rounds of blocking and co-training, then decide (section 5 of the paper)."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.config.core import Config, WorkflowConfig
from verl_puer.roles import Floats, Pairs, Roles, Rows
from verl_puer.tables import View
from verl_puer.features.copies import first_copies
from verl_puer.data.pairs import SIDES, among, look_up, union
from verl_puer.data.rivals import Cardinality, with_rivals
from verl_puer.workflow import labels as d_train
from verl_puer.scoring.reading import ask, for_corrector, promising
from verl_puer.scoring.decision import Calibration, combine
from verl_puer.store.results import Fitted
from verl_puer.training.lists import repeat_in_views, split_into_lists, training_lists
from verl_puer.training.pointers import Window, needed_depth, windows
from verl_puer.training.cascade import NoPrior
from verl_puer.store.stages import Stages
from verl_puer.store.inputs import load_views, save_views


@dataclass
class Workflow:
    """Every call of a role is a stage. What lies between them is quick and repeatable, so a resumed run redoes it."""

    roles: Roles
    config: Config
    stages: Stages
    prior: NoPrior
    name: str = ""  # put before the stages' names

    view: View = field(init=False)
    labels: pd.DataFrame = field(init=False)  # what the user said: left, right, label, origin
    rows: Rows | None = field(init=False)  # the left rows that the rounds see, if not all
    views: list[View] = field(init=False)
    models: dict[str, Path] = field(init=False, default_factory=dict)
    step: str = field(init=False, default="")

    def __post_init__(self) -> None:
        inputs, sample = self.prior.inputs, self.config.blocker.sample_rows
        self.view, self.rows = inputs.view, None
        self.labels = self.view.both_ways(
            union(inputs.given.assign(origin="known"), inputs.answers.assign(origin="reviewed"))
        )
        if self.config.samples(len(self.view.left)):
            # Copies teach nothing more, and thousands of them would crowd the other rows out.
            distinct = np.unique(first_copies(self.view.left))
            drawn = np.random.default_rng(self.config.seed).choice(distinct, min(sample, len(distinct)), replace=False)
            self.rows = np.union1d(drawn, self.labels["left"])

    def run(self) -> Path:
        """Return the folder of the saved `Fitted`."""
        config, roles = self.config, self.roles
        self.stages.usage = roles.usage
        self.enrich()
        # These enter the hash before the first round, so that changing them never retrains a model that was pruned.
        decision = replace(config.decision, cutoff=None, min_precision=None)
        self.stages.depend_on([config.workflow, decision, roles.matcher.settings])

        confirmed, cardinality, rounds = self.pseudo_labels(), None, []
        schedule = windows(config.blocker.neighbors, config.workflow.window_step, config.workflow.rounds)
        for number, window in enumerate(schedule, 1):
            self.step = f"round{number}-"
            if not config.workflow.keep_confirmed:
                confirmed = self.pseudo_labels()
            if number == 1 or config.workflow.keep_confirmed:
                self.fit("blocker", d_train.in_views(self.matches(confirmed), len(self.views)))
            retrieved = self.retrieve(confirmed, self.rows)
            candidates = retrieved[~retrieved["grown"]]
            cardinality = cardinality or self.prior.cardinality(candidates.assign(score=candidates["similarity"]))
            negatives = self.propose_negatives(candidates, confirmed, window, cardinality)
            if number > max(config.workflow.warmup_rounds, 1):
                negatives = self.check(negatives, candidates[among(candidates, self.matches(confirmed))])

            # Phase 1: the Matcher learns from D_train, and the Selector from its lists.
            examples = self.train_matcher(confirmed, negatives, "matcher")
            scored = self.score(candidates)
            cardinality = self.prior.cardinality(scored)
            self.fit(
                "selector", training_lists(examples, scored, cardinality, self.views, config.workflow, config.seed)
            )

            # Phase 2: the Matcher learns on, from what both of them accept.
            if config.workflow.cotraining:
                confirmed = self.pseudo_labels(self.confirm(scored, window, cardinality))
                self.train_matcher(confirmed, negatives, "matcher-continued")
            counts = {"negatives": len(self.view.once(negatives)), "confirmed": len(self.view.once(confirmed))}
            rounds.append({**asdict(window), **counts, **self.selector_figures()})

        self.step = "final-"
        if self.rows is not None:
            retrieved = self.retrieve(confirmed, None, needed_depth(scored))
        rows, calibration = self.calibrate(self.select(self.score(retrieved), views=1))
        self.stages.keep(self.models.values())
        self.stages.depend_on(config.decision)
        return self.stages.run(
            f"{self.name}decision", lambda out: self.decide(rows, calibration, rounds).save(out, self.stages.root)
        )

    def enrich(self) -> None:
        def make_views(out: Path) -> Path:
            neighbours = self.roles.blocker.retrieve(None, self.view, self.rows).sort_values("rank", kind="stable")
            items = union(known[SIDES], self.prior.required(), neighbours.loc[self.prior.reads(neighbours), SIDES])
            views = self.roles.enricher.predict(self.models["enricher"], Pairs([self.view], items.assign(view=0)))
            return save_views(views, self.view, out)

        known = self.prior.trainable(self.prior.known).assign(view=0, origin="known")
        self.views = [self.view]
        self.fit("enricher", known)
        self.stages.depend_on([self.config.seed, self.roles.blocker.settings])
        self.models["views"] = self.stages.run(f"{self.name}enrich", make_views, self.models["enricher"])
        self.views = load_views(self.models["views"], self.view)

    def retrieve(self, confirmed: pd.DataFrame, rows: Rows | None, depth: int | None = None) -> pd.DataFrame:
        """Return fresh candidates. Labelled and required pairs are among them, with no rank if they were missed."""

        def compute() -> pd.DataFrame:
            found = self.roles.blocker.retrieve(self.models["blocker"], self.views[0], rows, depth)
            wanted = union(self.labels[SIDES], confirmed[SIDES], self.prior.required())
            missed = wanted[~among(wanted, found)]
            similarity = self.roles.blocker.predict(self.models["blocker"], Pairs(self.views, missed.assign(view=0)))
            pairs = union(found, missed.assign(similarity=similarity, rank=np.nan, grown=False))
            return pairs.assign(grown=pairs["grown"] & ~among(pairs, wanted))

        return self.frame("retrieve", "blocker", compute)

    def propose_negatives(
        self, candidates: pd.DataFrame, confirmed: pd.DataFrame, window: Window, cardinality: Cardinality
    ) -> pd.DataFrame:
        config = self.config
        pool = union(candidates, d_train.strangers(self.view, candidates, window, config.seed))
        pool = self.prior.trainable(pool[self.prior.allows(pool, label=0)])
        if self.view.single:
            # Two duplicates of one row are duplicates of each other.
            entity = self.view.entities(self.matches(confirmed))[0]
            pool = pool[entity[pool["left"]] != entity[pool["right"]]]
        negatives = d_train.propose_negatives(
            pool, self.matches(confirmed), window, cardinality, config.workflow, config.seed, self.view.single
        )
        return d_train.limit_negatives(negatives, config.workflow.max_negatives, config.seed)

    def check(self, negatives: pd.DataFrame, matches: pd.DataFrame) -> pd.DataFrame:
        """After the warm-up, the Matcher must agree with a negative."""
        pairs = union(negatives[~negatives["sure"]], matches)[[*SIDES, "similarity"]]
        scored = self.frame("check", "matcher", lambda: pairs.assign(score=self.judge(pairs)))
        negatives = negatives.assign(score=look_up(negatives, scored, "score"))
        return d_train.check(negatives, look_up(matches, scored, "score"))

    def train_matcher(self, confirmed: pd.DataFrame, negatives: pd.DataFrame, stage: str) -> pd.DataFrame:
        examples = d_train.training_examples(self.prior.trainable(self.labels), confirmed, negatives)
        self.fit("matcher", d_train.in_views(self.view.once(examples), len(self.views)), stage)
        return examples

    def confirm(self, scored: pd.DataFrame, window: Window, cardinality: Cardinality) -> pd.DataFrame:
        """Return ΔP: the pairs of P_RAG that the Selector picks in any view and the Matcher accepts."""
        config = self.config.workflow
        rows = self.select(scored, views=len(self.views))
        calibration = self.prior.calibration(rows, combine(rows, selector_weight=1))
        picked, accepted = (calibration.probability(rows[name].to_numpy()) for name in ("picked", "score"))
        agreed = (picked >= config.confidence) & ((accepted > 0.5) | (rows["score"] > 0))
        if config.hard_negatives and not cardinality.unique_sides:
            agreed = d_train.confirm_without_rivals(rows, picked * agreed, self.prior.known)
        if config.confirm_top_only:
            agreed &= rows["rank"] <= window.start
        return rows.loc[agreed & self.prior.allows(rows, label=1), SIDES].assign(origin="confirmed")

    def calibrate(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Calibration]:
        """Add each pair's `probability`: calibrated on the known pairs, then corrected by a review's answers."""
        rows = self.view.symmetric(rows, "picked")
        evidence = combine(rows, self.config.decision.selector_weight)
        calibration = self.prior.calibration(rows, evidence)
        rows = rows.assign(probability=calibration.probability(evidence), calibrated=lambda rows: rows["probability"])
        if len(answers := self.prior.answers()):
            pairs = for_corrector(rows, self.view, answers)
            model = self.stages.fit(f"{self.name}corrector", self.roles.corrector, pairs, None)
            corrected = pairs.frame.assign(probability=self.roles.corrector.predict(model, pairs))
            rows["probability"] = look_up(self.view.oriented(rows), corrected, "probability")
            self.models["corrector"] = model
        return rows, calibration

    def decide(self, rows: pd.DataFrame, calibration: Calibration, rounds: list[dict[str, Any]]) -> Fitted:
        view = self.view
        rows, decision = self.prior.conclude(rows, calibration)
        alignment = None if view.single else self.prior.inputs.alignment
        rows["probability"] = decision.settle(rows, rows["probability"].to_numpy(), view, alignment)
        said, undecided = self.labels[self.labels["label"] == 1], view.once(rows[~among(rows, self.labels)])
        found = view.both_ways(undecided[decision.accept(undecided, said, view)])
        rows["match"] = among(rows, found) | among(rows, said)
        columns = [*SIDES, "similarity", "rank", "grown", "score", "picked", "calibrated", "probability", "match"]
        return Fitted(self.models, decision, rows[columns], rounds)

    def score(self, candidates: pd.DataFrame) -> pd.DataFrame:
        """Add the Matcher's log-odds as `score`."""

        def compute() -> pd.DataFrame:
            score, read = self.prior.log_odds(candidates), self.prior.reads(candidates)
            score[read] = self.judge(candidates[read])
            return candidates.assign(score=score)

        return self.frame("score", "matcher", compute)

    def select(self, scored: pd.DataFrame, views: int) -> pd.DataFrame:
        """Add the Selector's log-odds as `picked`: the highest over the first `views` views, or NaN if unread."""

        def compute() -> pd.DataFrame:
            lists = split_into_lists(with_rivals(scored, scored), self.config.workflow.list_size)
            lists = lists[lists["list"].isin(lists.loc[self.prior.reads(lists), "list"])]
            lists = repeat_in_views(promising(lists), range(views))
            return lists.assign(picked=self.ask("selector", lists)).groupby(SIDES, as_index=False)["picked"].max()

        return scored.assign(picked=look_up(scored, self.frame("select", "selector", compute), "picked"))

    def pseudo_labels(self, *found: pd.DataFrame) -> pd.DataFrame:
        """Return the matches to train on beside the known ones: the prior's, and those `found`."""
        pairs = self.view.once(union(*found, self.prior.confident()))
        pairs = self.prior.trainable(pairs[~among(pairs, self.labels)])
        count = min(len(pairs), self.config.workflow.max_confirmed)
        return self.view.both_ways(pairs.sample(count, random_state=self.config.seed))

    def matches(self, confirmed: pd.DataFrame) -> pd.DataFrame:
        return union(self.prior.trainable(self.labels[self.labels["label"] == 1]), confirmed.assign(label=1))

    def fit(self, role: str, examples: pd.DataFrame, stage: str | None = None) -> None:
        name, earlier = f"{self.name}{self.step}{stage or role}", self.models.get(role)
        # The first Blocker is from before the Selector's settings count. After a change to them, it is needed again.
        first_blocker = role == "blocker" and self.step == "round2-"
        replaces = self.config.workflow.prune and role != "matcher" and not first_blocker
        pairs = Pairs(self.views, examples)
        self.models[role] = self.stages.fit(name, getattr(self.roles, role), pairs, earlier, replaces=replaces)

    def selector_figures(self) -> dict[str, Any]:
        selector, model = self.roles.selector, self.models["selector"]
        outcome = selector.outcome(model)
        validation = outcome and asdict(outcome) | {"kept_start": outcome.kept_start}
        return {**asdict(selector.weights(model)), "validation_f1": validation}

    def judge(self, pairs: pd.DataFrame) -> Floats:
        """Return the Matcher's log-odds. In a deduplication, it reads a pair and its mirror image once."""
        asked = self.view.once(pairs).assign(view=0)
        return look_up(self.view.oriented(pairs), asked.assign(score=self.ask("matcher", asked)), "score")

    def ask(self, role: str, items: pd.DataFrame) -> Floats:
        return ask(getattr(self.roles, role), self.models[role], Pairs(self.views, items))

    def frame(self, stage: str, role: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Run a stage that applies the model of `role`."""
        return self.stages.frame(f"{self.name}{self.step}{stage}", compute, self.models[role])


def stage_count(config: WorkflowConfig) -> int:
    """Return how many stages a pass runs."""
    blockers = config.rounds if config.keep_confirmed else 1
    checks = max(config.rounds - max(config.warmup_rounds, 1), 0)
    return 5 + blockers + checks + config.rounds * (6 if config.cotraining else 4)
