"""Stores a link's result."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.special import expit

from verl_puer.data.pairs import TOP_GRADE, Matches, Scores
from verl_puer.data.rivals import Cardinality
from verl_puer.scoring.calibration import Calibration
from verl_puer.scoring.decision import Decision
from verl_puer.scoring.grades import GRADES, JudgeCalibration
from verl_puer.scoring.model import CoTrained, Judge, Model, Result, Verdict

MODEL, SCORES, MATCHES = "model.json", "scores.parquet", "matches.parquet"


def save_result(result: Result, root: Path, out: Path) -> Path:
    """Write a result into `out`. Its models' folders are named from `root`, so that the run can be moved."""
    state = {"model": asdict(result.model), "rounds": result.rounds}
    text = json.dumps(state, indent=1, default=lambda folder: Path(os.path.relpath(folder, root)).as_posix())
    (out / MODEL).write_text(text)
    result.scores.save(out / SCORES)
    result.matches.save(out / MATCHES)
    return out


def load_result(folder: Path, root: Path) -> Result:
    def trained(saved: dict[str, Any]) -> CoTrained:
        return CoTrained({role: root / name for role, name in saved.pop("folders").items()}, **saved)

    state, scores = json.loads((folder / MODEL).read_text()), pd.read_parquet(folder / SCORES)
    saved = state["model"]
    decision = Decision(**saved["decision"] | {"cardinality": Cardinality(**saved["decision"]["cardinality"])})
    if (judge := saved["judge"]) and "verdict" not in judge:
        judge = ungraded_judge(**judge | {"trained": trained(judge["trained"])})
    elif judge:
        judge = Judge(
            **judge
            | {
                "verdict": Verdict(judge["verdict"]),
                "calibration": JudgeCalibration(**judge["calibration"]),
                "corrector": judge["corrector"] and root / judge["corrector"],
                "trained": judge["trained"] and trained(judge["trained"]),
            }
        )
    corrector = saved["corrector"] and root / saved["corrector"]
    model = Model(trained(saved["trained"]), Calibration(**saved["calibration"]), decision, corrector, judge)
    matches = Matches.from_frame(pd.read_parquet(folder / MATCHES))
    return Result(
        model, Scores.from_frame(scores.reindex(columns=list(Scores.columns(Scores.empty())))), matches, state["rounds"]
    )


def ungraded_judge(
    trained: CoTrained, calibration: dict[str, float], cutoff: float, reach: float, pairs_in_scope: int
) -> Judge:
    """Return a cascade's Judge of formats 1 to 3, which said yes or no by a threshold on its log-odds."""
    is_yes = TOP_GRADE * expit(calibration["threshold"]) < GRADES
    log_odds = [calibration["for_match" if yes else "against_match"] for yes in is_yes]
    verdict = Verdict.TRUSTED if calibration["trust"] else Verdict.INACCURATE
    return Judge(
        verdict, JudgeCalibration(calibration["trust"], log_odds), cutoff, reach, pairs_in_scope, None, trained
    )
