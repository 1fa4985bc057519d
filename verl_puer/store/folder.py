"""The run folder: who may write in it, and how a result is published without destroying an earlier one."""

import filecmp
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from verl_puer.errors import InputError

FORMAT_VERSION = 4
# Raise this with any change to what a stage computes. No stage of an earlier number is then reused, and the compact
# models of an earlier run are trained again.
ALGORITHM = 8
MARKER, EARLIER, LOGS = ".puer", "earlier", "work/logs"
MATCHES, CLUSTERS, WORKBOOK, REPORT = "matches.csv", "clusters.csv", "matches.xlsx", "report.html"
UNMATCHED, UNMATCHED_SINGLE = ("unmatched_left.csv", "unmatched_right.csv"), "unmatched.csv"
GOLDEN, GOLDEN_SOURCES, CHANGES, JOINED = "golden.csv", "golden_sources.csv", "changes.csv", "joined.parquet"
CONFIG, SUMMARY, ANSWERS = "config.yaml", "summary.json", "answers.jsonl"
GRADES, JUDGE_LOG = "grades.csv", "judge.jsonl"
# In the order of publishing: the summary comes last, and names the stages that the rest came from.
RESULT = (
    MATCHES,
    CLUSTERS,
    GOLDEN,
    GOLDEN_SOURCES,
    CHANGES,
    JOINED,
    GRADES,
    *UNMATCHED,
    UNMATCHED_SINGLE,
    WORKBOOK,
    REPORT,
    CONFIG,
    SUMMARY,
)


@contextmanager
def claim(root: Path) -> Iterator[None]:
    """Hold the folder for one run. A folder with someone else's files under our names is refused."""
    taken = [name for name in (*RESULT, ANSWERS, JUDGE_LOG, "stages", "work", EARLIER) if (root / name).exists()]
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


def is_in_use(root: Path) -> bool:
    """Tell whether a run holds the folder."""
    try:
        with FileLock(root / MARKER / "lock", timeout=0):
            return False
    except Timeout:
        return True


def draft(root: Path, name: str) -> Path:
    """Return an empty folder to write in before anything is moved into place."""
    folder = root / "work" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def last_earlier(root: Path) -> Path:
    """Return where the latest of the earlier results is, which is `earlier/0` if there is none."""
    return next(root / EARLIER / str(number) for number in count() if not (root / EARLIER / str(number + 1)).exists())


def publish(root: Path, result: Path, keeps_earlier: bool = True) -> Path | None:
    """Move the files of `result` into place. If that would lose others, keep them under `earlier/` and return where."""
    last = last_earlier(root)
    kept = last.with_name(str(int(last.name) + 1))
    present = [name for name in RESULT if (root / name).exists()]
    # After a kill midway, some files are new already, and the rest were kept a moment before.
    lost = [name for name in present if keeps_earlier and not _same(root / name, result / name)]
    resumed = _same(root / SUMMARY, last / SUMMARY) and all(_same(root / name, last / name) for name in lost)
    if lost and not resumed:
        copy = draft(root, EARLIER)
        for name in present:
            shutil.copy2(root / name, copy)
        kept.parent.mkdir(exist_ok=True)
        copy.rename(kept)
    for name in RESULT:
        if (result / name).exists():
            (result / name).replace(root / name)
        else:
            (root / name).unlink(missing_ok=True)
    result.rmdir()
    return kept if lost and not resumed else None


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    versions = {"format_version": FORMAT_VERSION, "algorithm": ALGORITHM}
    text = json.dumps(versions | summary, indent=2, ensure_ascii=False)
    (folder / SUMMARY).write_bytes(f"{text}\n".encode())


def read_summary(root: Path) -> dict[str, Any]:
    try:
        summary = json.loads((root / SUMMARY).read_bytes())
        version = summary["format_version"]
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{root} holds no finished run. Check the path, or finish `puer match` first.") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{root / SUMMARY} is damaged ({error}). Delete it and run `puer match` again.") from error
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{root} has format {version}, which is newer than this release. Upgrade verl-puer.")
    # The first release did not number its algorithm.
    return {"algorithm": 1} | summary


def _same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and filecmp.cmp(one, other, shallow=False)
