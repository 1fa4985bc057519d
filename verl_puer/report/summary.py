"""Turns a fitted run into its matches and its summary."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.config.core import Config
from verl_puer.metrics import blocking_quality
from verl_puer.tables import View
from verl_puer.data.pairs import SIDES, among, look_up
from verl_puer.readers.ids import ROW_NUMBER
from verl_puer.readers.load import Inputs
from verl_puer.store.results import Fitted
from verl_puer.scoring.estimates import ASSUMPTIONS, estimate_precision, estimate_recall, suspects
from verl_puer.store.stages import Stages

DECIMALS = 4


def with_ids(pairs: pd.DataFrame, view: View) -> pd.DataFrame:
    """Return the pairs' `left_id` and `right_id`."""
    return pd.DataFrame(_ids(pairs, view))


def overruled(pairs: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """Give each pair that the user labelled its label as its `probability`, and mark it as `known`."""
    label = look_up(pairs, labels, "label")
    return pairs.assign(probability=np.where(np.isnan(label), pairs["probability"], label), known=~np.isnan(label))


def in_order(pairs: pd.DataFrame, view: View) -> tuple[pd.DataFrame, list[int]]:
    """Return the rows of `matches.csv`, the known ones and then the likeliest, and the place of each in `pairs`."""
    sources = ["known" if known else "predicted" for known in pairs["known"].tolist()]
    doubts = (-pairs["probability"].to_numpy().round(DECIMALS)).tolist()
    rows = sorted(zip(sources, doubts, *_ids(pairs, view).values(), range(len(pairs)), strict=True))
    source, doubt, left, right, places = map(list, zip(*rows, strict=True)) if rows else ([],) * 5
    columns = {"left_id": left, "right_id": right, "probability": -np.array(doubt, float), "source": source}
    return pd.DataFrame(columns), places


def matches_of(fitted: Fitted, inputs: Inputs) -> pd.DataFrame:
    """Return the columns of `matches.csv`, and the rows `left` and `right`."""
    pairs = overruled(inputs.view.once(fitted.matches), inputs.labels)
    if inputs.view.single:
        # The row that comes first in the file is the left one.
        place, ends = inputs.originals[0].index.to_numpy(), pairs[SIDES].to_numpy()
        pairs[SIDES] = np.take_along_axis(ends, place[ends].argsort(axis=1), axis=1)
    matches, places = in_order(pairs, inputs.view)
    return matches.assign(**{side: pairs[side].to_numpy()[places] for side in SIDES})


def summarise(inputs: Inputs, config: Config, stages: Stages, passes: list[Path], fitted: Fitted) -> dict[str, Any]:
    """Return the content of `summary.json`."""
    view, decision, scores = inputs.view, fitted.decision, fitted.scores
    known, sizes = inputs.known, (len(view.left), len(view.right))
    matches = view.once(fitted.matches)
    predicted = matches[~among(matches, inputs.labels)]
    missed = _missed(fitted, known)
    found = len(known) - len(missed)
    doubtful = view.once(suspects(scores, known, decision.cardinality))

    def listed(pairs: pd.DataFrame) -> list[dict[str, Any]]:
        more = pairs.drop(columns=SIDES).reset_index(drop=True).round(DECIMALS)
        return with_ids(pairs, view).join(more).to_dict("records")

    return {
        "job": "dedupe" if view.single else "match",
        "counts": {
            "left_rows": sizes[0],
            "right_rows": sizes[1],
            "known_matches": len(known),
            "known_non_matches": len(inputs.given) - len(known),
            "reviewed_matches": int(inputs.answers["label"].sum()),
            "reviewed_non_matches": int((inputs.answers["label"] == 0).sum()),
            "candidates": len(scores) // (1 + view.single),
            "predicted_matches": len(predicted),
            "matches": len(matches),
            "left_rows_matched": fitted.matches["left"].nunique(),
            "right_rows_matched": fitted.matches["right"].nunique(),
            "known_matches_found_unaided": found,
        },
        "estimates": {
            "precision": asdict(estimate_precision(predicted["probability"].to_numpy()))
            | {"assumes": ASSUMPTIONS["precision"]},
            "recall": asdict(estimate_recall(found, len(known))) | {"assumes": ASSUMPTIONS["recall"]},
        },
        "notes": inputs.notes,
        "suspect_known_pairs": listed(doubtful),
        "missed_known_pairs": listed(missed),
        "decisions": {
            "id_columns": inputs.id_columns,
            "rows_numbered_from": [
                min(table.ids, key=lambda id_: (len(id_), id_)) if name == ROW_NUMBER else None
                for name, table in zip(inputs.id_columns, view.tables, strict=False)
            ],
            "alignment": inputs.alignment,
            "ignored_columns": inputs.ignored,
            "cardinality": decision.cardinality.name,
            "enforced": decision.enforced,
            "known_ranked_first": asdict(decision.cardinality),
            "selector_weight": decision.selector_weight,
            "calibration": asdict(decision.calibration),
            "cutoff": decision.cutoff,
            "trust": decision.verdict and decision.verdict.trust,
            "pairs_in_scope": decision.pairs_in_scope,
        },
        "blocking_on_known_pairs": blocking_quality(scores, known, sizes, config.blocker).round(6).to_dict("records"),
        "rounds": fitted.rounds,
        "passes": [folder.relative_to(stages.root).as_posix() for folder in passes],
        "stages": stages.done,
    }


def _missed(fitted: Fitted, known: pd.DataFrame) -> pd.DataFrame:
    """Return the known pairs that the run would not have found unaided, and `by` whom each was missed."""
    pairs = fitted.scores[among(fitted.scores, known)]
    pairs = pairs[pairs["rank"].isna() | (pairs["probability"] < fitted.decision.cutoff)].sort_values("probability")
    return pairs[[*SIDES, "probability"]].assign(by=np.where(pairs["rank"].isna(), "blocker", "models"))


def _ids(pairs: pd.DataFrame, view: View) -> dict[str, list[str]]:
    sides = zip(SIDES, view.tables, strict=True)
    return {f"{side}_id": [table.ids[row] for row in pairs[side].tolist()] for side, table in sides}
