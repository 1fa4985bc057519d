"""Judges that are made from a gold list, and from what a run without a judge thinks."""

import numpy as np
from scipy.special import logit

from verl_puer.report.listing import with_ids

# Each gives its grades from the truth, the first pass's scores and log-odds, and a random number from 0 to 1.
JUDGES = {
    "right": lambda truth, scores, odds, luck: 9 * truth,
    "constant": lambda truth, scores, odds, luck: np.full(len(truth), 9),
    "random": lambda truth, scores, odds, luck: (10 * luck).astype(int),
    "easy pairs only": lambda truth, scores, odds, luck: 9 * np.where(abs(odds) < 3, luck < 0.5, truth),
    "yes when unsure": lambda truth, scores, odds, luck: 9 * ((abs(odds) < 3) | truth),
    "no when unsure": lambda truth, scores, odds, luck: 9 * ((abs(odds) >= 3) & truth),
    "echo": lambda truth, scores, odds, luck: 9 * (luck < scores.probability),
    "by looks": lambda truth, scores, odds, luck: 9 * (scores.similarity > np.median(scores.similarity[abs(odds) < 2])),
}


def write_grades(name, run, truth, file, seed=0):
    """Write that judge's grade of each of the run's candidates. `truth` says which of them match."""
    scores = run.result.scores
    grades = JUDGES[name](truth, scores, logit(scores.probability), np.random.default_rng(seed).random(len(scores)))
    with_ids(run.link, scores, grade=grades).to_csv(file, index=False)
    return file
