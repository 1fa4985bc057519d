"""Opens a finished run's folder, whatever its format."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from verl_puer.config.core import Config
from verl_puer.config.load import load_saved_config
from verl_puer.entities.ids import Entities
from verl_puer.errors import ConfigError, InputError
from verl_puer.inputs import Inputs
from verl_puer.scoring.model import Result
from verl_puer.store import format1
from verl_puer.store.entities import entities_in_file, load_entities
from verl_puer.store.folder import CLUSTERS, CONFIG, EARLIER, read_summary
from verl_puer.store.inputs import load_saved_inputs
from verl_puer.store.results import load_result
from verl_puer.store.stages import damaged_file


@dataclass(frozen=True, eq=False)
class MasterList:
    """A result's rows and their cluster ids, which can be read whatever has become of its models."""

    folder: Path
    root: Path  # holds the stages, which an earlier result shares with the run that it is in
    summary: dict[str, Any]
    inputs: Inputs

    @cached_property
    def entities(self) -> Entities:
        with _reading(self.folder):
            if "entities" in self.summary:
                return load_entities(intact(self.root / self.summary["entities"], self.root))
            return entities_in_file(self.folder / CLUSTERS, self.inputs)


@dataclass(frozen=True, eq=False)
class StoredRun(MasterList):
    config: Config
    results: list[Result]  # one for each of the inputs' tasks


def open_master_list(path: Path) -> MasterList:
    folder, summary = path.absolute(), read_summary(path)
    root = folder.parents[1] if folder.parent.name == EARLIER and not (folder / "stages").exists() else folder
    with _reading(path):
        read = format1.read_inputs if summary["format_version"] == 1 else load_saved_inputs
        return MasterList(folder, root, summary, read(intact(root / summary["stages"][0]["folder"], root)))


def open_run(path: Path) -> StoredRun:
    listed = open_master_list(path)
    root, summary = listed.root, listed.summary
    with _reading(path):
        config = load_saved_config(listed.folder / CONFIG)
        if summary["format_version"] == 1:
            passes = [intact(root / name, root) for name in summary["passes"]]
            results = [format1.read_result(passes, root, listed.inputs.task.link, config)]
        else:
            results = [load_result(intact(root / name, root), root) for name in summary["results"]]
        for model in (model for result in results for model in result.model.folders()):
            intact(model, root)
    return StoredRun(**vars(listed), config=config, results=results)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, ConfigError) as error:
        raise InputError(f"The run in {path} is damaged ({error}). Run the command that made it again.") from error


def intact(path: Path, root: Path) -> Path:
    """Return a path in a stage, or raise a ValueError if that stage is not as it was made."""
    parts = path.relative_to(root).parts
    if ".." in parts:
        raise ValueError(f"{path} is outside it")
    if file := damaged_file(root.joinpath(*parts[:2])):
        raise ValueError(f"{file} is missing or has changed")
    return path
