"""Overrules the models where their examples cannot have taught them, as on copies and contradictions."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from verl_puer.data.pairs import Floats, Pairs, Scores
from verl_puer.features.contradictions import DOUBTFUL, with_doubt
from verl_puer.features.copies import are_copies
from verl_puer.features.sources import with_source_doubt
from verl_puer.features.store import FeatureStore
from verl_puer.scoring.decision import Decision
from verl_puer.scoring.reading import Reader

COPY_PROBABILITY = 0.99


def apply_overrides(scores: Scores, decision: Decision, reader: Reader) -> Scores:
    """Each override may undo those before it."""
    (store, shown), probability = reader.records.show(Pairs(*scores.ends)), scores.probability
    if decision.max_lead is not None:
        probability = np.minimum(probability, expit(logit(reader.pretrained_probability(scores)) + decision.max_lead))
    probability = with_source_doubt(store.link, shown, probability, decision.duplicate_free)
    # Copies tie with each other as rivals. Between two tables, a unique side is taken at its word.
    if store.link.within_one_table or not decision.cardinality.unique_sides:
        probability = _with_near_copies(scores, probability, reader)
    probability = _without_common_values(store, shown, scores, probability, reader)
    probability = with_doubt(store, shown, probability, decision.contradictions)
    probability = np.where(store.left.blank_rows()[shown.left] | store.right.blank_rows()[shown.right], 0, probability)
    return replace(scores, before_judge=probability, probability=probability)


def _with_near_copies(scores: Scores, probability: Floats, reader: Reader) -> Floats:
    probability, lower = probability.copy(), np.flatnonzero(probability < COPY_PROBABILITY)
    probability[lower[reader.near_copies(scores[lower])]] = COPY_PROBABILITY
    return probability


def _without_common_values(
    store: FeatureStore, shown: Pairs, scores: Scores, probability: Floats, reader: Reader
) -> Floats:
    """Two rows that hold the same lone value agree in all that they have, which is nothing if the value is common."""
    probability, lone = (
        probability.copy(),
        np.flatnonzero(store.left.lone_cells()[shown.left] & (probability > DOUBTFUL)),
    )
    lone = lone[are_copies(store, shown[lone])]
    probability[lone[~reader.near_copies(scores[lone])]] = DOUBTFUL
    return probability
