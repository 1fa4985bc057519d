"""Finds a benchmark's folder, or downloads it from its publisher."""

import hashlib
import io
import logging
import os
import tempfile
import zipfile
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.request import urlopen

import pandas as pd

from verl_puer.benchmarks.catalogue import CHECKSUMS, Benchmark
from verl_puer.errors import InputError

FILES = ("tableA.csv", "tableB.csv", "train.csv", "valid.csv", "test.csv")
PAIR_FILES = {"train": "train.txt.small", "valid": "valid.txt.small", "test": "test.txt"}
TIMEOUT = 60

logger = logging.getLogger(__name__)


def locate(benchmark: Benchmark, downloads: Path) -> Path:
    """Return the benchmark's folder under $PUER_DATA_DIR if that is set, or else under `downloads`."""
    if not (given := os.environ.get("PUER_DATA_DIR")):
        folder = downloads / benchmark.name
        return folder if folder.is_dir() else download(benchmark, folder)
    folder = Path(given, benchmark.name)
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise InputError(f"{folder} lacks {missing[0]}. Correct PUER_DATA_DIR, or unset it to download the set.")
    return folder


def download(benchmark: Benchmark, folder: Path) -> Path:
    """Fetch the five files. The folder appears only when it is complete."""
    logger.info("Downloading %s from %s", benchmark.name, benchmark.url)
    try:
        files = _from_archive(benchmark.url) if benchmark.has_tables else _from_pairs(benchmark.url)
    except (OSError, HTTPException, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot download {benchmark.url}: {error}. "
            f"Put {', '.join(FILES)} in a folder named {benchmark.name}, and set PUER_DATA_DIR to its parent."
        ) from error
    if benchmark.name in CHECKSUMS and checksum(files) != CHECKSUMS[benchmark.name]:
        logger.warning(
            "The labelled pairs of this download are not those that the docs' figures were measured on, "
            "so its draws of known pairs and its scores are not comparable with them."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        partial = Path(scratch, benchmark.name)
        partial.mkdir()
        for name, data in files.items():
            (partial / name).write_bytes(data)
        return partial.rename(folder)


def checksum(files: Mapping[str, bytes]) -> str:
    """Return a digest of the three splits, which decide the draws and the scores. Line endings do not count."""
    lines = (line for split in PAIR_FILES for line in files[f"{split}.csv"].splitlines()[1:])
    return hashlib.sha256(b"\n".join(lines)).hexdigest()[:16]


def _get(url: str) -> bytes:
    with urlopen(url, timeout=TIMEOUT) as response:
        return response.read()


def _from_archive(url: str) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(_get(url))) as archive:
        # Archives differ in their folders, so files are found by name.
        members = {PurePosixPath(member).name: member for member in archive.namelist()}
        if missing := [name for name in FILES if name not in members]:
            raise ValueError(f"the archive has no {missing[0]}")
        return {name: archive.read(members[name]) for name in FILES}


def _from_pairs(url: str) -> dict[str, bytes]:
    """Rebuild two tables from labelled pairs of titles, numbering each side's titles as they first appear."""
    ids: tuple[dict[str, int], dict[str, int]] = {}, {}
    frames = {}
    for split, name in PAIR_FILES.items():
        rows = []
        for line in filter(str.strip, _get(f"{url}/{name}").decode().split("\n")):
            *cells, label = line.split("\t")
            titles = (cell.strip().removeprefix("COL title VAL").strip() for cell in cells)
            rows.append(
                [*(side.setdefault(title, len(side)) for side, title in zip(ids, titles, strict=True)), int(label)]
            )
        frames[f"{split}.csv"] = pd.DataFrame(rows, columns=["ltable_id", "rtable_id", "label"])
    for name, side in zip(FILES, ids, strict=False):
        frames[name] = pd.DataFrame({"id": side.values(), "title": side.keys()})
    return {name: frame.to_csv(index=False).encode() for name, frame in frames.items()}
