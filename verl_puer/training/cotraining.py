"""Co-training, as in section 5 of the paper."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from verl_puer.config.core import Config
from verl_puer.data.pairs import Candidates, Labels, Pairs, Scored
from verl_puer.data.rivals import Cardinality
from verl_puer.training.lists import training_lists
from verl_puer.training.pointers import windows
from verl_puer.training.pseudo_labels import PseudoLabeller
from verl_puer.training.steps import Steps

SETTLED_CHANGE = 0.05  # of the pairs that the Matcher accepts
MIN_SETTLED = 500  # with fewer labels, that share is a handful of pairs, and a round costs little


@dataclass(frozen=True)
class LastRound:
    """How co-training ended. The models are in its `Steps`."""

    retrieved: Candidates
    scored: Scored  # those of them that were trained on
    confirmed: Labels
    cardinality: Cardinality
    rounds: list[dict[str, Any]]  # a record of every round


@dataclass(frozen=True)
class Outcome:
    """What a round has come to."""

    confirmed: int
    accepted: Pairs  # by the Matcher

    def has_settled_since(self, earlier: "Outcome") -> bool:
        """Tell whether it confirmed no more matches than the earlier round, and accepted nearly the same pairs."""
        in_both = int(self.accepted.isin(earlier.accepted).sum())
        in_either = len(self.accepted) + len(earlier.accepted) - in_both
        return MIN_SETTLED <= self.confirmed <= earlier.confirmed and in_both > (1 - SETTLED_CHANGE) * in_either


def co_train(steps: Steps, labeller: PseudoLabeller) -> LastRound:
    """Enrich the records, and then train the Blocker, the Matcher and the Selector on each other's labels."""
    link, config, seed = steps.task.link, steps.config.workflow, steps.config.seed
    steps.enrich()

    inferred, rounds, outcome = labeller.seeds, [], Outcome(0, Pairs.empty())
    for number, window in enumerate(windows(steps.config.blocker.neighbors, config.window_step, config.rounds), 1):
        steps.begin(f"round{number}")
        if not config.keep_confirmed:
            inferred = labeller.seeds
        matches = labeller.matches(inferred)

        # The Blocker learns from the matches, and ranks each record's candidates.
        if number == 1 or config.keep_confirmed:
            steps.train_blocker(matches)
        retrieved = steps.retrieve(inferred.matches, steps.sample)
        candidates = retrieved[~retrieved.grown]

        # Far candidates and the rivals of matches are taken as non-matches. After the warm-up, the Matcher checks them.
        if number == 1:
            cardinality = labeller.cardinality(candidates, candidates.similarity)
        negatives = labeller.propose_negatives(candidates, inferred, window, cardinality)
        if number > max(config.warmup_rounds, 1):
            checked = steps.check(Candidates.union(negatives[~negatives.is_sure], candidates[candidates.isin(matches)]))
            negatives = negatives.agreed_by(checked, matches)

        # Phase 1: the Matcher learns from D_train, and the Selector from its lists.
        examples = labeller.examples(inferred, negatives)
        steps.train_matcher(examples)
        scored = steps.match(candidates)
        cardinality = labeller.cardinality(scored, scored.matcher_logit)
        steps.train_selector(training_lists(link, examples, scored, cardinality, len(steps.views), config, seed))

        # Phase 2: the Matcher learns on, from the pairs that both of them accept.
        has_settled = False
        if config.cotraining:
            inferred = labeller.confirm(steps.select(scored, views=len(steps.views)), window, cardinality)
            earlier, outcome = outcome, Outcome(len(inferred.matches), scored[scored.matcher_logit > 0])
            has_settled = _may_stop_after(number, steps.config) and outcome.has_settled_since(earlier)
            if has_settled or number in continued_rounds(steps.config):
                steps.train_matcher(labeller.examples(inferred, negatives), stage="matcher-continued")

        counts = {"negatives": len(negatives), "confirmed": len(inferred.matches)}
        rounds.append(asdict(window) | counts | steps.selector_figures())
        if has_settled:
            fewer = replace(steps.config, workflow=replace(config, rounds=number))
            steps.stages.announce(f"{steps.prefix}settled", stage_count(steps.config) - stage_count(fewer))
            break
    return LastRound(retrieved, scored, inferred.matches, cardinality, rounds)


def _may_stop_after(number: int, config: Config) -> bool:
    """A language model's rounds are planned ahead. In the warm-up, no non-match has been checked yet."""
    workflow = config.workflow
    is_early = max(workflow.warmup_rounds, 1) < number < workflow.rounds
    return workflow.stop_when_settled and config.roles == "compact" and is_early


def continued_rounds(config: Config) -> range:
    """Return the rounds in which the Matcher learns on. The compact one starts afresh, so only its last time counts."""
    rounds = range(1, config.workflow.rounds + 1 if config.workflow.cotraining else 1)
    return rounds[-1:] if config.roles == "compact" else rounds


def stage_count(config: Config) -> int:
    """Return how many stages `co_train` runs, if the labels do not settle early."""
    workflow = config.workflow
    enrichment, blockers = 2, workflow.rounds if workflow.keep_confirmed else 1
    checks = max(workflow.rounds - max(workflow.warmup_rounds, 1), 0)
    in_rounds = workflow.rounds * (5 if workflow.cotraining else 4) + len(continued_rounds(config))
    return enrichment + blockers + checks + in_rounds
