"""The run folder: who may write in it, and how a result is published without destroying an earlier one."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from verl_puer.errors import InputError

FORMAT_VERSION = 1
MARKER = ".puer"
# In the order of writing: the summary comes last, and names the stages that the rest came from.
MATCHES, CONFIG, SUMMARY = RESULT = "matches.csv", "config.yaml", "summary.json"


@contextmanager
def claim(root: Path) -> Iterator[None]:
    """Hold the folder for one run. A folder with someone else's files under our names is refused."""
    taken = [name for name in (*RESULT, "stages", "work", "earlier") if (root / name).exists()]
    if taken and not (root / MARKER).exists() and not any((root / "stages").glob("inputs-*")):
        raise InputError(f"{root} is not a run folder, but holds {taken[0]}. Choose another folder for the output.")
    lock = FileLock(root / MARKER / "lock", timeout=0)
    try:
        (root / MARKER).mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is using {root}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write in {root}: {error.strerror}. Choose another folder for the output.") from error
    try:
        if (root / SUMMARY).exists():
            read_summary(root)
        yield
    finally:
        lock.release()


def publish(root: Path, matches: str, config: str, summary: dict[str, Any]) -> Path | None:
    """Write the result. If the folder holds a different one, copy that under `earlier/` and return where."""
    summary_text = json.dumps({"format_version": FORMAT_VERSION, **summary}, indent=2, ensure_ascii=False) + "\n"
    new = {name: text.encode() for name, text in zip(RESULT, (matches, config, summary_text), strict=True)}
    present = [root / name for name in RESULT if (root / name).exists()]
    kept = None
    if any(path.read_bytes() != new[path.name] for path in present):
        kept = next(path for number in count(1) if not (path := root / "earlier" / str(number)).exists())
        kept.mkdir(parents=True)
        for path in present:
            shutil.copy2(path, kept)
    for name, data in new.items():
        write_atomically(root / name, data)
    return kept


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(data)
    partial.replace(path)


def read_summary(root: Path) -> dict[str, Any]:
    try:
        summary = json.loads((root / SUMMARY).read_bytes())
        version = summary["format_version"]
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{root} holds no finished run. Check the path, or finish `puer match` first.") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{root / SUMMARY} is damaged ({error}). Delete it and run `puer match` again.") from error
    if version != FORMAT_VERSION:
        raise InputError(f"{root} has format {version}, and this release reads {FORMAT_VERSION}. Upgrade verl-puer.")
    return summary
