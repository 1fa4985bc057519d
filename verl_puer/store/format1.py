"""Reads a run folder of format 1 into today's types.

It had one link, whose tables were called left and right. A cascade was two passes, and a deduplication stored each
pair from both ends.
"""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from verl_puer.config.core import Config, WorkflowConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import SIDE_NAMES, Labels, Matches, Origin, Pairs, Scores
from verl_puer.data.rivals import Cardinality
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import AsRead, Inputs, Task
from verl_puer.scoring.calibration import Calibration
from verl_puer.scoring.decision import Decision
from verl_puer.scoring.model import CoTrained, Model, Result
from verl_puer.store.inputs import as_alignment, load_table
from verl_puer.store.results import ungraded_judge


def read_inputs(folder: Path) -> Inputs:
    def labels(name: str, origin: Origin) -> Labels:
        frame = pd.read_parquet(folder / name)
        return Labels.of(Pairs.from_frame(frame), frame["label"].to_numpy(bool), origin)

    saved = json.loads((folder / "inputs.json").read_text())
    as_read = {
        side: AsRead("", id_column, ignored, pd.read_parquet(folder / f"{side}-original.parquet"))
        for side, id_column, ignored in zip(SIDE_NAMES, saved["id_columns"], saved["ignored"], strict=False)
    }
    tables = [load_table(folder, side, side) for side in as_read]
    store = FeatureStore(Link(tables[0], tables[-1], as_alignment(saved["alignment"])))
    task = Task(store, labels("known.parquet", Origin.KNOWN), labels("answers.parquet", Origin.REVIEWED))
    return Inputs(tables, as_read, [task])


def read_result(passes: list[Path], root: Path, link: Link, config: Config) -> Result:
    def trained(state: dict[str, Any], list_size: int) -> CoTrained:
        folders = {role: root / name for role, name in state["models"].items() if role not in ("views", "corrector")}
        return CoTrained(folders, list_size, state["decision"]["selector_weight"])

    first, last = (json.loads((passes[at] / "fitted.json").read_text()) for at in (0, -1))
    saved, list_size, judge = last["decision"], config.workflow.list_size, None
    if len(passes) > 1:
        scope = first["decision"]["cutoff"], saved["reach"], saved["pairs_in_scope"]
        judge = ungraded_judge(trained(last, list_size), saved["verdict"], *scope)
        list_size = WorkflowConfig().list_size
    decision = Decision(
        saved["cutoff"], Cardinality(**saved["cardinality"]), saved["enforced"], config.blocker.neighbors
    )
    corrector = first["models"].get("corrector") and root / first["models"]["corrector"]
    model = Model(trained(first, list_size), Calibration(**saved["calibration"]), decision, corrector, judge)

    before, frame = (pd.read_parquet(passes[at] / "scores.parquet") for at in (0, -1))
    renamed = {
        "matcher_logit": frame["score"],
        "selector_logit": frame["picked"],
        "before_judge": before["probability"],
        "grade": float("nan"),
    }
    scores = link.best_ranked(Scores.from_frame(frame.assign(**renamed)))
    return Result(model, scores, link.distinct(Matches.from_frame(frame[frame["match"]])), last["rounds"])
