"""The Blocker on its own: train, retrieve, measure."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from verl_puer.api.fit import start_stages
from verl_puer.report.summary import DECIMALS, with_ids
from verl_puer.blocker import FusedBlocker
from verl_puer.config.load import load_config
from verl_puer.errors import InputError
from verl_puer.metrics import blocking_quality
from verl_puer.roles import Pairs
from verl_puer.data.formulas import to_csv
from verl_puer.readers.load import load_inputs, read_gold
from verl_puer.readers.sources import Source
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

    These are measured against `gold`, or else against the known pairs, which flatters them.
    """
    settings, root = load_config(config, overrides), Path(out)
    inputs = load_inputs(left, right, known, settings.tables)
    view, blocker = inputs.view, FusedBlocker(settings.blocker, inputs.alignment, settings.seed)
    blocker.check()
    matches = inputs.labels[inputs.labels["label"] == 1]
    truth = matches if gold is None else read_gold(gold, inputs, settings.tables.encoding)
    if (root / CANDIDATES).exists() and not (root / "stages").is_dir():
        raise InputError(f"{root} already holds a {CANDIDATES} from elsewhere. Choose another folder for the output.")
    with claim(root):
        stages = start_stages(inputs, root)
        model = stages.fit("blocker", blocker, Pairs([view], matches.assign(view=0, origin="known")), None)
        found = stages.frame("retrieve", lambda: blocker.retrieve(model, view))
        candidates = with_ids(found, view).assign(rank=found["rank"], similarity=found["similarity"].round(DECIMALS))
        write_atomically(root / CANDIDATES, to_csv(candidates))
    sizes = len(view.left), len(view.right)
    return candidates, blocking_quality(found, truth, sizes, settings.blocker)
