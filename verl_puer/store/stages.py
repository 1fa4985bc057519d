"""Atomic stages that resume: each works in `work/`, and is renamed into `stages/` when it is complete."""

import json
import logging
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from verl_puer.data.pairs import AnyPairs
from verl_puer.errors import InputError
from verl_puer.progress import Announce
from verl_puer.roles import SCRATCH, Role

RECORD = "stage.json"
FRAME = "pairs.parquet"
WEIGHTS = ".safetensors"
BESIDE_WEIGHTS = ("config.json", "adapter_config.json")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Training:
    """How to train a model again."""

    folder: Path
    produce: Callable[[Path], Path]
    start_from: Path | None


@dataclass
class Stages:
    """Runs a sequence of stages. A stage's hash covers its own settings and those of every stage before it.

    Weights are large, and most are pruned or never read again. So they are checked only when they are needed, and are
    then trained again if they are gone or have changed.
    """

    root: Path
    announce: Announce = lambda name, stages: None
    digest: str = ""
    usage: Counter[str] = field(default_factory=Counter)  # the counter that the roles at work add to
    done: list[dict[str, Any]] = field(default_factory=list)
    _trainings: dict[Path, _Training] = field(init=False, default_factory=dict)  # by model
    _replaced: set[Path] = field(init=False, default_factory=set)  # models to prune once their successors exist
    _intact: set[Path] = field(init=False, default_factory=set)  # stages whose weights need no further check

    def depend_on(self, settings: object) -> None:
        """Make every later stage's hash cover `settings`."""
        text = json.dumps([self.digest, settings], default=asdict, sort_keys=True)
        self.digest = blake2b(text.encode(), digest_size=8).hexdigest()

    def depend_only_on(self, *settings: object) -> None:
        """Forget what the hash has covered so far, and `depend_on` each of these in turn."""
        self.digest = ""
        for one in settings:
            self.depend_on(one)

    def run(self, name: str, produce: Callable[[Path], Path], needs: Path | None = None) -> Path:
        """Return the path that `produce` makes in the stage's folder, calling it only if the stage is not complete.

        `needs` is the model that `produce` reads.
        """
        self.depend_on(name)
        self.announce(name, 1)
        folder = self.root / "stages" / f"{name}-{self.digest}"
        if folder.is_dir() and (file := damaged_file(folder)):
            logger.warning("%s is damaged, so its stage is run again.", file)
            shutil.rmtree(folder)
        if not folder.is_dir():
            self._produce(produce, folder, needs)
        shutil.rmtree(self._discarded(folder), ignore_errors=True)
        self.done.append({"name": name, "folder": f"stages/{folder.name}", **_costs(folder)})
        return folder / _record(folder)["result"]

    def fit(
        self,
        name: str,
        role: Role,
        produce: Callable[[Path], Path],
        start_from: Path | None = None,
        replaces: bool = False,
    ) -> Path:
        """Return the model that `produce` trains. If it `replaces` its start, that one's weights are pruned."""
        self.depend_on(role.settings)
        if start_from and replaces:
            self._replaced.add(start_from)
        model = self.run(name, produce, start_from)
        self._trainings[model] = _Training(self.root / self.done[-1]["folder"], produce, start_from)
        self._prune_start(model)
        return model

    def pairs(self, name: str, kind: type[AnyPairs], compute: Callable[[], AnyPairs], needs: Path) -> AnyPairs:
        def save(out: Path) -> Path:
            compute().save(out / FRAME)
            return out / FRAME

        return kind.from_frame(pd.read_parquet(self.run(name, save, needs)))

    def keep(self, models: Iterable[Path]) -> None:
        """See that the models of a result are intact, and then that no model that they replaced has weights left."""
        for model in models:
            self._restore(model)
        for model in self._replaced:
            self._prune(model)

    def _restore(self, model: Path) -> None:
        """Train a model again if its weights are gone or have changed, and likewise the one that it starts from."""
        training = self._trainings.get(model)
        if training is None or training.folder in self._intact:
            return
        folder = training.folder
        if file := _damaged_weights(folder):
            logger.warning("%s is needed, but was pruned or is damaged, so its stage is run again.", file)
            self._produce(training.produce, folder, training.start_from)
            shutil.rmtree(self._discarded(folder), ignore_errors=True)
            next(stage for stage in self.done if self.root / stage["folder"] == folder).update(_costs(folder))
        for file in _added_weights(folder):
            logger.warning("%s is no part of its stage, so it is deleted.", file)
            file.unlink()
        self._intact.add(folder)
        self._prune_start(model)

    def _produce(self, produce: Callable[[Path], Path], folder: Path, needs: Path | None) -> None:
        if needs:
            self._restore(needs)
        if folder.is_dir():
            shutil.rmtree(folder)
        work = self.root / "work" / folder.name
        work.mkdir(parents=True, exist_ok=True)
        (work / RECORD).unlink(missing_ok=True)
        started, used = time.monotonic(), self.usage.copy()
        result = produce(work).relative_to(work).as_posix()
        costs = {"seconds": round(time.monotonic() - started, 2), "tokens_read": 0, "tokens_written": 0}
        kept = [path for path in sorted(work.rglob("*")) if path.is_file() and work / SCRATCH not in path.parents]
        files = {path.relative_to(work).as_posix(): _checksum(path) for path in kept}
        weights = {name: files.pop(name) for name in list(files) if name.endswith(WEIGHTS)}
        record = {**costs, **(self.usage - used), "result": result, "files": files, "weights": weights}
        (work / RECORD).write_text(json.dumps(record))
        folder.parent.mkdir(exist_ok=True)
        # The trainer's checkpoints leave in one step, so that a kill cannot leave half of them to resume from.
        shutil.rmtree(self._discarded(folder), ignore_errors=True)
        if (work / SCRATCH).exists():
            (work / SCRATCH).rename(self._discarded(folder))
        work.rename(folder)
        self._intact.add(folder)
        # Arrow would keep what it has freed for itself, though the next stage mostly needs NumPy's memory.
        pa.default_memory_pool().release_unused()

    def _prune_start(self, model: Path) -> None:
        """Prune the model that `model` replaces, unless it may yet be needed to train `model` again."""
        training = self._trainings[model]
        if training.folder in self._intact and training.start_from in self._replaced:
            self._prune(training.start_from)

    def _prune(self, model: Path) -> None:
        """Delete a model's weights. Its small files stay, as a record."""
        folder = self._trainings[model].folder
        self._intact.discard(folder)
        for weights in folder.rglob(f"*{WEIGHTS}"):
            weights.unlink()

    def _discarded(self, folder: Path) -> Path:
        return self.root / "work" / f"{folder.name}-{SCRATCH}"


def damaged_file(stage: Path) -> Path | None:
    """Return a file of a finished stage that is missing or has changed, if there is one. Weights are not read."""
    try:
        record = _record(stage)
        files = _by_path(stage, record["files"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return stage / RECORD
    return _changed(files) if isinstance(record.get("weights", {}), dict) else stage / RECORD


def check_weights(model: Path) -> None:
    """Raise an InputError unless a model's weights are those that its stage made. This reads all of them."""
    stage = next((folder for folder in (model, *model.parents) if (folder / RECORD).is_file()), model)
    if file := damaged_file(stage) or _damaged_weights(stage):
        fault = f"{file} is missing or has changed"
    elif added := _added_weights(stage):
        fault = f"{added[0]} was added to it"
    else:
        return
    raise InputError(f"The run is damaged ({fault}). Run the command that made it again.")


def _damaged_weights(stage: Path) -> Path | None:
    record = _record(stage)
    if "weights" in record:
        return _changed(_by_path(stage, record["weights"]))
    # A record without checksums for weights still shows, by a model's settings, which folders must hold some.
    folders = (stage / Path(name).parent for name in record["files"] if name.partition("/")[2] in BESIDE_WEIGHTS)
    return next((folder / f"*{WEIGHTS}" for folder in folders if not any(folder.glob(f"*{WEIGHTS}"))), None)


def _added_weights(stage: Path) -> list[Path]:
    if (weights := _record(stage).get("weights")) is None:
        return []
    found = {path for path in stage.rglob(f"*{WEIGHTS}") if path.is_file()}
    return sorted(found - _by_path(stage, weights).keys())


def _record(stage: Path) -> dict[str, Any]:
    return json.loads((stage / RECORD).read_text())


def _costs(stage: Path) -> dict[str, Any]:
    return {name: value for name, value in _record(stage).items() if name not in ("result", "files", "weights")}


def _by_path(stage: Path, checksums: dict[str, str]) -> dict[Path, str]:
    return {stage / name: checksum for name, checksum in checksums.items()}


def _changed(checksums: dict[Path, str]) -> Path | None:
    return next((path for path, old in checksums.items() if not path.is_file() or _checksum(path) != old), None)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()[:16]
