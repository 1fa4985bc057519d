"""Benchmarks whose gold says which entity each row is."""

import os
from pathlib import Path

import pandas as pd

from verl_puer.benchmarks.catalogue import KnownKind
from verl_puer.benchmarks.sample import read_table
from verl_puer.errors import InputError


def locate_entities(name: str) -> Path:
    folder = Path(os.environ.get("PUER_DATA_DIR", "data"), "entities", name)
    if not (folder / "entities.csv").is_file():
        raise InputError(f"{folder} lacks entities.csv, and this set cannot be downloaded. See docs/accuracy.md.")
    return folder


def known_pairs(folder: Path, kind: KnownKind, draw: int, pairs: int) -> pd.DataFrame | None:
    if kind == KnownKind.NONE:
        return None
    file = folder / f"known-{'easy' if kind == KnownKind.EASY else draw}.csv"
    if not file.is_file() or len(known := read_table(file)) < pairs:
        raise InputError(f"{file} is missing, or holds fewer than {pairs} pairs. Ask for fewer draws or known pairs.")
    return known.head(pairs)
