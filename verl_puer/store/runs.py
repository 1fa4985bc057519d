"""Opens a finished run's folder, whatever its format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verl_puer.config.core import Config
from verl_puer.config.load import load_saved_config
from verl_puer.errors import ConfigError, InputError
from verl_puer.inputs import Inputs
from verl_puer.scoring.model import Result
from verl_puer.store import format1
from verl_puer.store.folder import CONFIG, EARLIER, read_summary
from verl_puer.store.inputs import load_saved_inputs
from verl_puer.store.results import load_result
from verl_puer.store.stages import damaged_file


@dataclass(frozen=True, eq=False)
class StoredRun:
    folder: Path
    root: Path  # holds the stages, which an earlier result shares with the run that it is in
    summary: dict[str, Any]
    config: Config
    inputs: Inputs
    results: list[Result]  # one for each of the inputs' tasks


def open_run(path: Path) -> StoredRun:
    folder, summary = path.absolute(), read_summary(path)
    root = folder.parents[1] if folder.parent.name == EARLIER and not (folder / "stages").exists() else folder
    try:
        config, first_stage = load_saved_config(folder / CONFIG), intact(root / summary["stages"][0]["folder"], root)
        if summary["format_version"] == 1:
            inputs, passes = format1.read_inputs(first_stage), [intact(root / name, root) for name in summary["passes"]]
            results = [format1.read_result(passes, root, inputs.task.link, config)]
        else:
            inputs = load_saved_inputs(first_stage)
            results = [load_result(intact(root / name, root), root) for name in summary["results"]]
        for model in (model for result in results for model in result.model.folders()):
            intact(model, root)
    except (OSError, ValueError, LookupError, TypeError, ConfigError) as error:
        raise InputError(f"The run in {path} is damaged ({error}). Run the command that made it again.") from error
    return StoredRun(folder, root, summary, config, inputs, results)


def intact(path: Path, root: Path) -> Path:
    """Return a path in a stage, or raise a ValueError if that stage is not as it was made."""
    parts = path.relative_to(root).parts
    if ".." in parts:
        raise ValueError(f"{path} is outside it")
    if file := damaged_file(root.joinpath(*parts[:2])):
        raise ValueError(f"{file} is missing or has changed")
    return path
