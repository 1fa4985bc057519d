"""Turns a fitted run into what the user reads: the matches and the summary."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.config.core import Config
from verl_puer.metrics import blocking_quality
from verl_puer.roles import Floats
from verl_puer.tables import View
from verl_puer.tables.graph import among, look_up
from verl_puer.tables.load import Inputs
from verl_puer.workflow.fitted import Fitted
from verl_puer.workflow.quality import ASSUMPTIONS, estimate_precision, estimate_recall, suspects
from verl_puer.workflow.stages import Stages

DECIMALS = 4


def with_ids(pairs: pd.DataFrame, view: View) -> pd.DataFrame:
    """Return the pairs' `left_id` and `right_id`."""
    left, right = np.array(view.left.ids, object), np.array(view.right.ids, object)
    return pd.DataFrame({"left_id": left[pairs["left"]], "right_id": right[pairs["right"]]})


def overrule(pairs: pd.DataFrame, probability: Floats, labels: pd.DataFrame) -> Floats:
    """Replace the probability of each pair that the user labelled by its label."""
    given = look_up(pairs, labels, "label")
    return np.where(np.isnan(given), probability, given)


def matches_of(fitted: Fitted, labels: pd.DataFrame, view: View) -> pd.DataFrame:
    """Return the rows of `matches.csv`: the known matches, then the likeliest first."""
    pairs = fitted.scores.assign(known=among(fitted.scores, labels))
    pairs["probability"] = overrule(pairs, pairs["probability"].to_numpy(), labels)
    pairs = pairs[pairs["probability"] >= fitted.decision.cutoff]
    matches = with_ids(pairs, view).assign(
        probability=pairs["probability"].to_numpy().round(DECIMALS),
        source=np.where(pairs["known"], "known", "predicted"),
    )
    order = ["source", "probability", "left_id", "right_id"]
    return matches.sort_values(order, ascending=[True, False, True, True], ignore_index=True)


def summarise(
    inputs: Inputs, config: Config, stages: Stages, passes: list[Path], matches: pd.DataFrame
) -> dict[str, Any]:
    """Return the content of `summary.json`."""
    fitted, view = Fitted.load(passes[-1], stages.root), inputs.view
    known = inputs.labels[inputs.labels["label"] == 1]
    decision, sizes = fitted.decision, (len(view.left), len(view.right))
    blocking = blocking_quality(fitted.scores, known, sizes, config.blocker)
    accepted = fitted.scores[fitted.scores["probability"] >= decision.cutoff]
    # A known pair without a rank is one that the Blocker missed.
    found = int(among(accepted.dropna(subset="rank"), known).sum())
    precision = estimate_precision(accepted.loc[~among(accepted, inputs.labels), "probability"].to_numpy())
    doubtful = suspects(fitted.scores, known, decision.cardinality)
    return {
        "counts": {
            "left_rows": sizes[0],
            "right_rows": sizes[1],
            "known_matches": len(known),
            "known_non_matches": len(inputs.labels) - len(known),
            "candidates": len(fitted.scores),
            "predicted_matches": len(matches) - len(known),
            "matches": len(matches),
            "left_rows_matched": matches["left_id"].nunique(),
            "right_rows_matched": matches["right_id"].nunique(),
            "known_matches_found_unaided": found,
        },
        "estimates": {
            "precision": asdict(precision) | {"assumes": ASSUMPTIONS["precision"]},
            "recall": asdict(estimate_recall(found, len(known))) | {"assumes": ASSUMPTIONS["recall"]},
        },
        "suspect_known_pairs": with_ids(doubtful, view)
        .assign(probability=doubtful["probability"].to_numpy().round(DECIMALS))
        .to_dict("records"),
        "decisions": {
            "id_columns": inputs.id_columns,
            "alignment": inputs.alignment,
            **asdict(decision),
            "cardinality": decision.cardinality.name,
            "known_ranked_first": asdict(decision.cardinality),
        },
        "blocking_on_known_pairs": blocking.round(6).to_dict("records"),
        "rounds": fitted.rounds,
        "passes": [folder.relative_to(stages.root).as_posix() for folder in passes],
        "stages": stages.done,
    }
