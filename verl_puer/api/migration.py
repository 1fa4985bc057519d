"""Compact models do not outlive the features that they were trained on, so those of an older run are retrained."""

import atexit
import json
import logging
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd

from verl_puer.api.roles import build_roles, first_pass
from verl_puer.api.fit import fit, start_stages
from verl_puer.blocker import FusedBlocker
from verl_puer.blocker.fused import ENCODER
from verl_puer.compact import CompactCorrector
from verl_puer.config.core import Config
from verl_puer.errors import InputError
from verl_puer.roles import Pairs
from verl_puer.readers.load import Inputs
from verl_puer.scoring.reading import for_corrector
from verl_puer.store.results import Fitted
from verl_puer.store.folder import ALGORITHM, MARKER, claim, write_atomically
from verl_puer.store.stages import damaged_file

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Retrained:
    """A stored result with new models."""

    passes: list[Fitted]
    scores: pd.DataFrame  # the stored rows' pairs on the new models' scale, as rivals for other pairs


def retrained(root: Path, result: str, inputs: Inputs, config: Config, stored: list[Fitted]) -> Retrained:
    """Return the `stored` passes of the `result` with today's models, training them if the folder has none yet."""
    index = Path(MARKER, f"{result}-algorithm-{ALGORITHM}.json")
    if not _is_intact(root, index):
        logger.warning(
            "%s was made by an earlier release, so its compact models are trained again from what it stores. "
            "Its results, and any LLM's weights, stay as they are.",
            root,
        )
        with ExitStack() as stack:
            try:
                stack.enter_context(claim(root))
            except InputError:
                logger.warning("The folder is read-only or in use, so the new models are not kept.")
                root = Path(mkdtemp(prefix="puer-"))
                atexit.register(shutil.rmtree, root, ignore_errors=True)
                stack.enter_context(claim(root))
            made = _train(root, result, inputs, config, stored[-1])
            names = {name: path.relative_to(root).as_posix() for name, path in made.items()}
            write_atomically(root / index, json.dumps(names).encode())
    return _combined(root, _paths(root, index), stored)


def _train(root: Path, result: str, inputs: Inputs, config: Config, last: Fitted) -> dict[str, Path]:
    """Return the folder of each compact pass, and of each compact model that a pass of LLMs has."""
    passes: list[Path] = []
    if config.roles == "compact" or config.cascade.enabled:
        compact = config if config.roles == "compact" else first_pass(config)
        _, passes = fit(inputs, compact, build_roles(compact, inputs.alignment), root)
    made = {f"pass {number}": folder for number, folder in enumerate(passes)}
    return made | _train_beside_llms(root, result, inputs, config, last) if config.roles == "llm" else made


def _train_beside_llms(root: Path, result: str, inputs: Inputs, config: Config, last: Fitted) -> dict[str, Path]:
    def train_blocker(out: Path) -> Path:
        if config.blocker.encoder:
            shutil.copytree(last.models["blocker"] / ENCODER, out / ENCODER, dirs_exist_ok=True)
        known = inputs.view.both_ways(inputs.known).assign(view=0, origin="known")
        sparse = FusedBlocker(replace(config.blocker, encoder=None), inputs.alignment, config.seed)
        return sparse.fit(Pairs([inputs.view], known), None, out)

    stages = start_stages(inputs, root)
    stages.depend_on(result)
    made = {"blocker": stages.run("blocker", train_blocker)}
    if "corrector" in last.models:
        pairs = for_corrector(last.scores.assign(probability=last.scores["calibrated"]), inputs.view, inputs.answers)
        made["corrector"] = stages.fit("corrector", CompactCorrector(inputs.alignment), pairs, None)
    return made


def _combined(root: Path, made: dict[str, Path], stored: list[Fitted]) -> Retrained:
    compact = [Fitted.load(folder, root) for name, folder in made.items() if name.startswith("pass")]
    beside_llms = {name: folder for name, folder in made.items() if not name.startswith("pass")}
    first, passes = (compact or stored)[0], []
    for number, old in enumerate(stored):
        models = compact[number].models if number < len(compact) else old.models | beside_llms
        decision = replace(old.decision, calibration=first.decision.calibration)
        passes.append(replace(old, models=models, decision=decision))
    return Retrained(passes, first.scores)


def _paths(root: Path, index: Path) -> dict[str, Path]:
    return {name: root / path for name, path in json.loads((root / index).read_bytes()).items()}


def _is_intact(root: Path, index: Path) -> bool:
    try:
        made = _paths(root, index)
        models = [Fitted.load(folder, root).models.values() for name, folder in made.items() if name.startswith("pass")]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False
    return bool(made) and not any(damaged_file(stage) for stages in (made.values(), *models) for stage in stages)
