"""Fits a link: co-training, then the steps of the scoring path, with what each one needs trained just before it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from verl_puer.config.core import Config
from verl_puer.data.rivals import Cardinality
from verl_puer.errors import InputError
from verl_puer.inputs import Task
from verl_puer.roles import Roles
from verl_puer.scoring.calibration import lessons_of_answers
from verl_puer.scoring.context import Context
from verl_puer.scoring.decision import EVEN_ODDS, Decision, best_cutoff, chosen_cutoff
from verl_puer.scoring.model import Model, Result
from verl_puer.scoring.overrides import apply_overrides
from verl_puer.scoring.scorer import calibrate, correct
from verl_puer.store.results import load_result, save_result
from verl_puer.store.stages import Stages
from verl_puer.training.cascade import cascade
from verl_puer.training.cotraining import co_train, stage_count
from verl_puer.training.inferred import first_guess
from verl_puer.training.pointers import needed_depth, needed_similarity
from verl_puer.training.pseudo_labels import PseudoLabeller
from verl_puer.training.scope import Scope
from verl_puer.training.steps import Steps

OTHER_STAGES = 4  # the tables' statistics before co-training, and the Matcher, the Selector and the decision after it


def fit_link(task: Task, config: Config, roles_for: Callable[[Config], Roles], stages: Stages, prefix: str) -> Path:
    """Return the folder of the link's saved result. `prefix` is put before the names of the stages."""

    def save(name: str, settings: Config, result: Result) -> Path:
        stages.depend_on([settings.decision, config.rules, config.tables.duplicate_free])
        return stages.run(f"{name}decision", partial(save_result, result, stages.root))

    if not config.cascade.enabled:
        return save(prefix, config, _fit(task, config, roles_for(config), stages, prefix))
    compact, name = first_pass(config), f"{prefix}compact-"
    first = load_result(save(name, compact, _fit(task, compact, roles_for(compact), stages, name)), stages.root)
    return save(prefix, config, cascade(first, roles_for(compact), task, roles_for(config), config, stages, prefix))


def first_pass(config: Config) -> Config:
    """Return the settings of the roles that score every candidate: in a cascade, those of `compact`."""
    if not config.cascade.enabled:
        return config
    compact = Config(seed=config.seed, cores=config.cores, compact=config.compact)
    compact.blocker = replace(config.blocker, encoder=None)
    compact.tables = config.tables
    compact.decision.cardinality = config.decision.cardinality
    return compact


def count_stages(task: Task, config: Config) -> int:
    """Return how many stages `fit_link` runs, for the progress bar."""
    first = first_pass(config)
    optional = [first.samples(len(task.link.left)), len(task.answers) > 0, first.workflow.pretrained]
    judge = stage_count(config) + OTHER_STAGES + 1 if config.cascade.enabled else 0
    return stage_count(first) + sum(optional) + OTHER_STAGES + judge


def _fit(task: Task, config: Config, roles: Roles, stages: Stages, prefix: str) -> Result:
    link, settings = task.link, config.decision
    enforced = Cardinality.named(settings.cardinality) if settings.cardinality else None
    steps = Steps(task.in_rounds, roles, config, stages, Scope(enforced, settings.calibrate), prefix)
    guessed = steps.guess() if config.workflow.pretrained else None
    labeller = PseudoLabeller.start(steps, guessed)
    if not len(labeller.matches(labeller.seeds)):
        raise InputError(
            "No two records look like a match, so there is nothing to learn from. "
            "If some do match, list a few with --known."
        )
    last = co_train(steps, labeller)

    steps.begin("final")
    candidates, depth = last.retrieved, None
    if steps.sample is not None:
        depth = needed_depth(link, last.scored)
        task.store.stop_keeping_pairs()
        candidates = steps.retrieve(last.confirmed, None, depth, needed_similarity(last.scored))
    evidence = steps.select(steps.match(candidates))
    trained, guess = steps.finish(), labeller.guess
    if steps.task is not task:
        # The answers that the rounds left out count from here on.
        stages.depend_on([task.answers.tuples(), task.answers.is_match.tolist()])
        guess = first_guess(task, guessed, config)

    combined = evidence.combined(trained.selector_weight)
    calibration = steps.scope.calibration(combined, evidence.isin(task.known))
    scores, corrector = calibrate(evidence, calibration, trained.selector_weight), None
    # A known non-match that the models accept shows an error of theirs, as an answer does.
    is_refuted = (scores[scores.isin(task.given.without(task.known))].probability > 0.5).any()
    if len(lessons := lessons_of_answers(scores, task.labels if is_refuted else task.answers)):
        context = Context.in_fitting(link)
        fit = partial(roles.corrector.fit, task.store, context.contested(scores), lessons)
        corrector = stages.fit(f"{prefix}corrector", roles.corrector, fit)
        scores = correct(scores, roles.corrector, corrector, context, steps.records)

    cutoff = best_cutoff(scores.probability)
    if guess.max_lead is not None and guess.max_lead < 0:
        # Matches are rare here, if there are any, and then the expected F1 would accept pairs that are likely wrong.
        cutoff = EVEN_ODDS
    cutoff = chosen_cutoff(scores, task.labels, settings, cutoff)
    decision = Decision(
        cutoff,
        last.cardinality,
        enforced is not None,
        config.blocker.neighbors,
        guess.contradictions,
        guess.max_lead,
        guess.duplicate_free,
        depth,
        guess.behind_copies,
    )
    scores = apply_overrides(scores, decision, steps.reader)
    model = Model(trained, calibration, decision, corrector)
    return Result(model, scores, decision.matches(task, scores), last.rounds)
