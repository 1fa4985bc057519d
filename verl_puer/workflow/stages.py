"""Atomic stages that resume: each works in `work/`, and is renamed into `stages/` when it is complete."""

import json
import logging
import shutil
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any

import pandas as pd

from verl_puer.roles import SCRATCH, Pairs, Role

RECORD = "stage.json"
FRAME = "pairs.parquet"
WEIGHTS = ".safetensors"

logger = logging.getLogger(__name__)


@dataclass
class Stages:
    """Runs a sequence of stages. A stage's hash covers its own settings and those of every stage before it."""

    root: Path
    announce: Callable[[str], None] = lambda name: None
    digest: str = ""
    usage: Counter[str] = field(default_factory=Counter)  # the counter that the roles at work add to
    done: list[dict[str, Any]] = field(default_factory=list)

    def depend_on(self, settings: object) -> None:
        """Make every later stage's hash cover `settings`."""
        text = json.dumps([self.digest, settings], default=asdict, sort_keys=True)
        self.digest = blake2b(text.encode(), digest_size=8).hexdigest()

    def run(self, name: str, produce: Callable[[Path], Path]) -> Path:
        """Return the path that `produce` makes in the stage's folder, calling it only if the stage is not complete."""
        self.depend_on(name)
        self.announce(name)
        folder = self.root / "stages" / f"{name}-{self.digest}"
        if folder.is_dir() and (file := damaged_file(folder)):
            logger.warning("%s is damaged, so its stage is run again.", file)
            shutil.rmtree(folder)
        if not folder.is_dir():
            self._produce(produce, folder)
        shutil.rmtree(self.root / "work" / f"{folder.name}-{SCRATCH}", ignore_errors=True)
        record = json.loads((folder / RECORD).read_text())
        result, _ = record.pop("result"), record.pop("files")
        self.done.append({"name": name, "folder": f"stages/{folder.name}", **record})
        return folder / result

    def fit(self, name: str, role: Role, examples: Pairs, start_from: Path | None) -> Path:
        self.depend_on(role.settings)
        return self.run(name, lambda out: role.fit(examples, start_from, out))

    def frame(self, name: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        def save(out: Path) -> Path:
            compute().to_parquet(out / FRAME, index=False)
            return out / FRAME

        return pd.read_parquet(self.run(name, save))

    def _produce(self, produce: Callable[[Path], Path], folder: Path) -> None:
        work = self.root / "work" / folder.name
        work.mkdir(parents=True, exist_ok=True)
        (work / RECORD).unlink(missing_ok=True)
        started, used = time.monotonic(), self.usage.copy()
        result = produce(work).relative_to(work).as_posix()
        record = {"seconds": round(time.monotonic() - started, 2), "tokens_read": 0, "tokens_written": 0}
        # Weights are left out: they are large, and a later round may prune them.
        kept = [path for path in sorted(work.rglob("*")) if path.is_file() and path.suffix != WEIGHTS]
        files = {
            path.relative_to(work).as_posix(): _checksum(path) for path in kept if work / SCRATCH not in path.parents
        }
        (work / RECORD).write_text(json.dumps({**record, **(self.usage - used), "result": result, "files": files}))
        folder.parent.mkdir(exist_ok=True)
        # The trainer's checkpoints leave in one step, so that a kill cannot leave half of them to resume from.
        discarded = work.with_name(f"{work.name}-{SCRATCH}")
        shutil.rmtree(discarded, ignore_errors=True)
        if (work / SCRATCH).exists():
            (work / SCRATCH).rename(discarded)
        work.rename(folder)


def damaged_file(stage: Path) -> Path | None:
    """Return a file of a finished stage that is missing or has changed, if there is one."""
    try:
        files = {stage / name: checksum for name, checksum in json.loads((stage / RECORD).read_text())["files"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return stage / RECORD
    return next((path for path, checksum in files.items() if not path.is_file() or _checksum(path) != checksum), None)


def prune(model: Path) -> None:
    """Delete the weights of a model that a later one has replaced. Its small files stay, as a record."""
    for weights in model.rglob(f"*{WEIGHTS}"):
        weights.unlink()


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()[:16]
