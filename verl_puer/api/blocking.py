"""The Blocker on its own: train, retrieve, measure."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from verl_puer.api.fit import start_stages
from verl_puer.blocker import FusedBlocker
from verl_puer.config.load import load_config
from verl_puer.data.csv_files import to_csv
from verl_puer.data.pairs import Candidates
from verl_puer.errors import InputError
from verl_puer.metrics import blocking_quality
from verl_puer.readers.load import load_inputs, read_gold
from verl_puer.readers.sources import Source
from verl_puer.report.listing import DECIMALS, with_ids
from verl_puer.store.folder import claim, write_atomically

CANDIDATES = "candidates.csv"


def block(
    left: Source,
    right: Source,
    *,
    known: Source,
    out: str | os.PathLike[str],
    gold: Source | None = None,
    config: str | os.PathLike[str] = "compact",
    overrides: Sequence[str] = (),
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the candidates, which are also written to `out`, and their PC, PQ and RR at each K.

    These are measured against `gold`, or else against the known pairs, which flatters them. The other arguments are
    as in `verl_puer.match`.

    Example:
        candidates, quality = block("shop.csv", "supplier.csv", known="pairs.csv", out="runs/blocker")
    """
    settings, root = load_config(config, overrides), Path(out)
    inputs = load_inputs(left, right, known, settings.tables)
    task, blocker = inputs.task, FusedBlocker(settings.blocker, settings.seed)
    blocker.check()
    truth = task.known if gold is None else read_gold(gold, inputs, settings.tables)
    if (root / CANDIDATES).exists() and not (root / "stages").is_dir():
        raise InputError(f"{root} already holds a {CANDIDATES} from elsewhere. Choose another folder for the output.")
    with claim(root):
        stages = start_stages(inputs, root)
        model = stages.fit("blocker", blocker, partial(blocker.fit, [task.store], task.known.in_view(), None))
        found = stages.pairs("retrieve", Candidates, lambda: blocker.retrieve(model, task.store), model)
        listed = with_ids(task.link, found, rank=found.rank.astype(int), similarity=found.similarity.round(DECIMALS))
        write_atomically(root / CANDIDATES, to_csv(listed))
    return listed, blocking_quality(task.link, found, truth, settings.blocker)
