"""The cascade: a second co-training on the first pass's doubtful pairs, whose product is a Judge."""

from dataclasses import replace

import numpy as np

from verl_puer.config.core import Config
from verl_puer.data.pairs import SIDES, Labels, Origin, Pairs, Scores, places_by_merit
from verl_puer.inputs import Task
from verl_puer.roles import Roles
from verl_puer.scoring.calibration import distance_from
from verl_puer.scoring.context import Context
from verl_puer.scoring.judging import TrainedGrader, as_grades
from verl_puer.scoring.model import Result
from verl_puer.store.stages import Stages
from verl_puer.training.consulting import Consultation
from verl_puer.training.cotraining import co_train
from verl_puer.training.judging import heed_grades
from verl_puer.training.pseudo_labels import PseudoLabeller
from verl_puer.training.scope import Scope
from verl_puer.training.steps import Steps

CONFIDENT = 0.95
# Beyond this distance from the cut-off, in log-odds, a pair is not given to the second co-training.
MAX_SCOPE_DISTANCE = 6.0
RIVALS_PER_PROBE = 3


def cascade(
    first: Result, first_roles: Roles, task: Task, roles: Roles, config: Config, stages: Stages, prefix: str
) -> Result:
    """Train a Judge, have it grade the doubtful pairs and some held-out ones, and heed it as far as it has earned."""
    scores, decision = first.scores, first.model.decision
    stages.depend_on([config.cascade, config.seed])
    probes, doubtful = _probes(first, task, config), _doubtful(first, task, config)
    accepted = scores[scores.probability >= decision.cutoff]
    scope = Scope(
        decision.cardinality,
        calibrates=False,
        first_pass=scores,
        seeds=Labels.of(accepted[accepted.probability >= CONFIDENT].without(doubtful), True, Origin.FIRST_PASS),
        held_out=probes.matches,
        required=Pairs.union(doubtful, probes),
        accepted=accepted,
        doubtful=doubtful,
    )
    steps = Steps(task, roles, config, stages, scope, prefix)
    rounds = co_train(steps, PseudoLabeller.start(steps, None)).rounds
    steps.begin("final")
    reread = steps.select(steps.match(scores[scores.isin(scope.required)]), Context(task.link, scores))
    trained = steps.finish()

    # Starting the models is dear, so they have read everything at once, and are asked nothing more.
    graded = replace(first, scores=replace(scores, grade=scores.look_up(reread, as_grades(reread, trained))))
    consultation = Consultation.start(graded, task, roles.corrector, TrainedGrader(lambda: roles, trained, max_pairs=0))
    reach = float(distance_from(decision.cutoff, doubtful.probability).max(initial=0))
    judge = replace(consultation.judge(probes), reach=reach, pairs_in_scope=len(doubtful), trained=trained)
    graded = replace(graded, model=replace(first.model, judge=judge), rounds=rounds)
    return heed_grades(graded, task, first_roles, config, stages, prefix)


def _probes(first: Result, task: Task, config: Config) -> Labels:
    """Return known matches to hold out, and their hardest rivals."""
    decision, known = first.model.decision, task.known
    owners = known[np.sort(np.unique(known.left, return_index=True)[1])]
    held = known[np.isin(known.left, owners.sample(int(config.cascade.held_out * len(owners)), config.seed).left)]
    # A rival that the first pass accepts may well be a match, and so may one on the side with more matches.
    side, rest = max(SIDES, key=decision.cardinality.share), task.link.directed(first.scores.without(task.labels))
    rivals = rest[(rest.probability < decision.cutoff) & np.isin(rest.ends[side], held.ends[side])]
    hardest = rivals[places_by_merit(rivals.ends[side], rivals.matcher_logit) < RIVALS_PER_PROBE]
    return Labels.union(held, Labels.of(task.link.oriented(_best_first(hardest)), False, Origin.RIVAL))


def _doubtful(first: Result, task: Task, config: Config) -> Scores:
    """Return the unlabelled pairs nearest to the cut-off, as many as the budget allows."""
    records = min(len(np.unique(rows)) for rows in task.link.directed(Pairs(*first.scores.ends)).ends)
    rest = _best_first(first.scores.without(task.labels))
    distance = distance_from(first.model.decision.cutoff, rest.probability)
    nearest = np.argsort(distance, kind="stable")[: int(np.ceil(config.cascade.pairs_per_record * records))]
    return rest[nearest[distance[nearest] < MAX_SCOPE_DISTANCE]]


def _best_first(scores: Scores) -> Scores:
    return scores[np.argsort(-scores.matcher_logit, kind="stable")]
