"""Stores the cluster ids of a result."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from verl_puer.data.formulas import unescape
from verl_puer.entities.ids import Entities
from verl_puer.inputs import Inputs

IDS, NEXT, CHANGES = "ids.parquet", "next.json", "changes.parquet"


def save_entities(entities: Entities, out: Path) -> Path:
    pd.DataFrame({"cluster_id": entities.ids}).to_parquet(out / IDS)
    (out / NEXT).write_text(json.dumps(entities.next_id))
    if entities.changes is not None:
        entities.changes.to_parquet(out / CHANGES)
    return out


def load_entities(folder: Path) -> Entities:
    changes = pd.read_parquet(folder / CHANGES) if (folder / CHANGES).exists() else None
    ids = pd.read_parquet(folder / IDS)["cluster_id"].to_numpy(np.int64)
    return Entities(ids, json.loads((folder / NEXT).read_text()), changes)


def entities_in_file(clusters: Path, inputs: Inputs) -> Entities:
    """Formats 1 and 2 have the ids in `clusters.csv` alone."""
    listed, ids = pd.read_csv(clusters, dtype=str, keep_default_na=False), []
    for table in inputs.tables:
        rows = listed[listed["table"] == table.name] if "table" in listed else listed
        by_id = dict(zip(rows["id"], map(int, rows["cluster_id"]), strict=True))
        by_id = {unescape(id_): cluster for id_, cluster in by_id.items()} | by_id
        ids += [by_id[id_] for id_ in table.ids]
    return Entities(np.array(ids, np.int64), max(ids) + 1)
