"""Compact models do not outlive the features that they were trained on, so those of an older run are retrained."""

import atexit
import logging
import shutil
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from verl_puer.api.fit import start_stages
from verl_puer.api.roles import build_roles
from verl_puer.blocker import FusedBlocker
from verl_puer.blocker.fused import ENCODER
from verl_puer.compact import CompactCorrector, PretrainedMatcher
from verl_puer.errors import InputError
from verl_puer.scoring.calibration import lessons_of_answers
from verl_puer.scoring.context import Context
from verl_puer.scoring.model import Result
from verl_puer.store.folder import ALGORITHM, MARKER, claim, write_atomically
from verl_puer.store.results import load_result, save_result
from verl_puer.store.runs import StoredRun, intact
from verl_puer.store.stages import Stages
from verl_puer.training.fitting import first_pass, fit_link
from verl_puer.training.judging import graded_as, heed_grades

logger = logging.getLogger(__name__)


def retrained(run: StoredRun) -> Result:
    """Return the run's decision and its LLMs, with compact models for today's features and the scores that they give.

    They are trained once, and a file in the folder then names their stage.
    """
    root, stored_as = run.root, Path(run.summary["stages"][-1]["folder"]).name
    pointer = Path(MARKER, f"{stored_as}-algorithm-{ALGORITHM}")
    with suppress(OSError, ValueError):
        result = load_result(intact(root / (root / pointer).read_text(), root), root)
        if all(intact(folder, root) for folder in result.model.folders()):
            return result
    logger.warning(
        "%s was made by an earlier release, so its compact models are trained again from what it stores. "
        "Its results, and any LLM's weights, stay as they are.",
        run.folder,
    )
    with ExitStack() as stack:
        try:
            stack.enter_context(claim(root))
        except InputError:
            logger.warning("The folder is read-only or in use, so the new models are not kept.")
            root = Path(mkdtemp(prefix="puer-"))
            atexit.register(shutil.rmtree, root, ignore_errors=True)
            stack.enter_context(claim(root))
        stages = start_stages(run.inputs, root)
        only_llms = run.config.roles != "compact" and not run.config.cascade.enabled
        result = _beside_llms(run, stages, stored_as) if only_llms else _compact(run, stages)
        stages.depend_on(stored_as)
        folder = stages.run("retrained", partial(save_result, result, root))
        write_atomically(root / pointer, folder.relative_to(root).as_posix().encode())
    return result


def _compact(run: StoredRun, stages: Stages) -> Result:
    [stored], config = run.results, first_pass(run.config) if run.config.roles != "compact" else run.config
    new = load_result(fit_link(run.inputs.task, config, build_roles, stages, ""), stages.root)
    new = replace(new, model=replace(new.model, decision=stored.model.decision))
    if new.model.judge or not stored.model.judge:
        return new
    return heed_grades(graded_as(stored, new), run.inputs.task, build_roles(config), config, stages)


def _beside_llms(run: StoredRun, stages: Stages, stored_as: str) -> Result:
    """Where LLMs score every pair, only the Blocker's sparse search and the Corrector are compact."""
    [stored], task, config = run.results, run.inputs.task, run.config
    trained, corrector = stored.model.trained, None

    def train_blocker(out: Path) -> Path:
        if config.blocker.encoder:
            shutil.copytree(trained.folders["blocker"] / ENCODER, out / ENCODER, dirs_exist_ok=True)
        sparse = FusedBlocker(replace(config.blocker, encoder=None), config.seed)
        return sparse.fit([task.store], task.known.in_view(), None, out)

    stages.depend_on(stored_as)
    folders = {**trained.folders, "blocker": stages.run("blocker", train_blocker)}
    folders["pretrained"] = stages.run("pretrained", partial(PretrainedMatcher().fit, task.store))
    if stored.model.corrector:
        uncorrected = replace(stored.scores, probability=stored.scores.calibrated)
        contested = Context.in_fitting(task.link).contested(uncorrected)
        lessons = lessons_of_answers(uncorrected, task.answers)
        corrector = stages.run("corrector", partial(CompactCorrector().fit, task.store, contested, lessons))
    judge = stored.model.judge and replace(stored.model.judge, corrector=None)
    model = replace(stored.model, trained=replace(trained, folders=folders), corrector=corrector, judge=judge)
    return replace(stored, model=model)
