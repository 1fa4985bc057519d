"""Stores a link's result."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from verl_puer.data.pairs import Matches, Scores
from verl_puer.data.rivals import Cardinality
from verl_puer.scoring.calibration import Calibration, JudgeCalibration
from verl_puer.scoring.decision import Decision
from verl_puer.scoring.model import CoTrained, Judge, Model, Result

MODEL, SCORES, MATCHES = "model.json", "scores.parquet", "matches.parquet"


def save_result(result: Result, root: Path, out: Path) -> Path:
    """Write a result into `out`. Its models' folders are named from `root`, so that the run can be moved."""
    state = {"model": asdict(result.model), "rounds": result.rounds}
    text = json.dumps(state, indent=1, default=lambda folder: Path(os.path.relpath(folder, root)).as_posix())
    (out / MODEL).write_text(text)
    result.scores.to_frame().to_parquet(out / SCORES, index=False)
    result.matches.to_frame().to_parquet(out / MATCHES, index=False)
    return out


def load_result(folder: Path, root: Path) -> Result:
    def trained(saved: dict[str, Any]) -> CoTrained:
        return CoTrained({role: root / name for role, name in saved.pop("folders").items()}, **saved)

    state, scores = json.loads((folder / MODEL).read_text()), pd.read_parquet(folder / SCORES)
    saved = state["model"]
    decision = Decision(**saved["decision"] | {"cardinality": Cardinality(**saved["decision"]["cardinality"])})
    if judge := saved["judge"]:
        parts = {"trained": trained(judge["trained"]), "calibration": JudgeCalibration(**judge["calibration"])}
        judge = Judge(**judge | parts)
    corrector = saved["corrector"] and root / saved["corrector"]
    model = Model(trained(saved["trained"]), Calibration(**saved["calibration"]), decision, corrector, judge)
    return Result(
        model, Scores.from_frame(scores), Matches.from_frame(pd.read_parquet(folder / MATCHES)), state["rounds"]
    )
