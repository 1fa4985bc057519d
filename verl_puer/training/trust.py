"""Whether a Judge is worth heeding, with few true labels or none. It has two tests to pass.

It must tell sure matches from sure non-matches that look as alike as the doubtful pairs do. That stops a useless Judge,
and one that goes by looks. And on the doubtful pairs themselves, it must give similar pairs similar grades, beyond
what the first pass says of them. That stops one that guesses there, or only echoes the first pass.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, logit, logsumexp

from verl_puer.data.pairs import TOP_GRADE, Flags, Floats, Labels, Origin, Pairs, Scores, places_by_merit
from verl_puer.scoring.grades import FIRST_PASS_WEIGHT
from verl_puer.scoring.judging import DOUBTFUL

PROBE_SHARE, MIN_PROBES, MAX_PROBES = 0.02, 20, 40  # of the budget, for matches and again for non-matches
ALIKE_PER_PROBE = 3
# The distance from the cut-off, in log-odds, of a sure pair, and the least that will do where few are that far.
SURE, FAIRLY_SURE = 4.0, 1.0
# A labelled pair whose label the models give less chance than this is too likely a slip to test anyone with.
MIN_LABEL_CHANCE = 0.01

# The grades' variances, against that of their noise: from the first pass's own evidence, from a mood that the
# candidates of one request share, and from what similar pairs share.
ECHO_VARIANCE, REQUEST_VARIANCES, SIMILARITY_VARIANCES = 3.0, (0.0, 1.0), (0.15, 0.4)
MIN_NOISE = 1e-3


def choose_probes(scores: Scores, labels: Labels, cutoff: float, budget: int) -> Labels:
    """Return the hardest labelled pairs, and sure ones that their similarity does not give away."""
    count = min(int(np.clip(PROBE_SHARE * budget, MIN_PROBES, MAX_PROBES)), budget // 4)
    if not (count and len(scores)):
        return Labels.empty()
    margin = np.where(scores.isin(labels), 0, logit(scores.probability) - logit(cutoff))
    matches, others = (scores[_are_sure(distance, count)] for distance in (margin, -margin))
    # Both kinds are taken around one similarity: that of the doubtful pairs, or the nearest that both kinds have.
    similarity = np.median(scores.similarity[np.abs(margin) <= max(DOUBTFUL, np.abs(margin).min())])
    similarity = max(similarity, np.sort(matches.similarity)[: count // 2].max(initial=0))
    similarity = min(similarity, np.sort(others.similarity)[-count // 2 :].min(initial=np.inf))

    def chosen(sure: Scores, is_match: bool) -> Labels:
        own = scores[scores.isin(labels[labels.is_match == is_match])]
        chance = own.probability if is_match else 1 - own.probability
        hardest = own[np.argsort(chance, kind="stable")[np.sort(chance) > MIN_LABEL_CHANCE]]
        alike = sure[np.argsort(np.abs(sure.similarity - similarity), kind="stable")[: ALIKE_PER_PROBE * count]]
        # The first pass's own errors gather among the look-alikes, so of every few of them the surest is taken.
        places = places_by_merit(np.arange(len(alike)) // ALIKE_PER_PROBE, np.abs(alike.probability - cutoff))
        surest = alike[np.argsort(places, kind="stable")]
        return Labels.of(Pairs.concat(hardest[: count // 3], surest)[:count], is_match, Origin.FIRST_PASS)

    return Labels.concat(chosen(matches, True), chosen(others, False))


def _are_sure(distance: Floats, wanted: int) -> Flags:
    return distance >= np.clip(np.sort(distance)[-wanted:].min(), FAIRLY_SURE, SURE)


def consistency(graded: Scores, resemblance: Floats) -> float:
    """Return the log-odds that similar pairs get similar grades, against their being guesses.

    That is the Bayes factor of two Gaussian processes. Both may follow the first pass, so agreement earns nothing.
    """
    first_pass = np.c_[logit(graded.probability), graded.matcher_logit, graded.similarity]
    first_pass = (first_pass - first_pass.mean(axis=0)) / first_pass.std(axis=0).clip(1e-6)
    guessing = np.eye(len(graded)) + ECHO_VARIANCE * (1 + first_pass @ first_pass.T)
    same_record, grades = graded.left[:, None] == graded.left, (graded.grade - graded.grade.mean()) / TOP_GRADE

    def evidence(*variances: float) -> float:
        covariances = [
            guessing + own * same_record + shared * resemblance for own in REQUEST_VARIANCES for shared in variances
        ]
        return float(logsumexp([_log_likelihood(grades, one) for one in covariances], b=1 / len(covariances)))

    return evidence(*SIMILARITY_VARIANCES) - evidence(0)


def agreement(graded: Scores) -> float:
    """Return the log-odds that these grades fall as the first pass expects the truth to, and not as coins do."""
    chance, yes = expit(FIRST_PASS_WEIGHT * logit(graded.probability)), graded.grade / TOP_GRADE
    return float(np.log(2 * (yes * chance + (1 - yes) * (1 - chance))).sum())


def _log_likelihood(values: Floats, covariance: Floats) -> float:
    """Of a normal distribution with this covariance, at its likeliest scale and up to a constant."""
    root = np.linalg.cholesky(covariance)
    noise = np.mean(solve_triangular(root, values, lower=True) ** 2)
    return float(-np.log(root.diagonal()).sum() - len(values) / 2 * np.log(noise + MIN_NOISE))
