"""Writes the files of a result."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.config.core import Config
from verl_puer.config.load import to_yaml
from verl_puer.data.formulas import to_csv
from verl_puer.entities.clusters import cluster
from verl_puer.inputs import Inputs
from verl_puer.report.listing import matches_of
from verl_puer.report.page import render_report
from verl_puer.report.summary import summarise
from verl_puer.report.workbook import render_workbook
from verl_puer.scoring.model import Result
from verl_puer.store import folder as names


def write_files(out: Path, inputs: Inputs, config: Config, result: Result, stages: dict[str, Any]) -> None:
    """`stages` says where the run's parts are, and ends the summary."""
    (matches, pairs), clusters = matches_of(inputs, result), _clusters(inputs, result, config)
    originals = [read.cells for read in inputs.as_read.values()]
    unmatched = [
        cells[~np.isin(np.arange(len(cells)), matched)].sort_index()
        for cells, matched in zip(originals, inputs.task.link.directed(pairs).ends, strict=False)
    ]
    summary = summarise(inputs, config, result) | stages
    summary["counts"]["clusters"] = clusters["cluster_id"].nunique()

    (out / names.MATCHES).write_bytes(to_csv(matches))
    (out / names.CLUSTERS).write_bytes(to_csv(clusters))
    for name, rows in zip(names.UNMATCHED if len(unmatched) > 1 else [names.UNMATCHED_SINGLE], unmatched, strict=True):
        (out / name).write_bytes(to_csv(rows))
    (out / names.WORKBOOK).write_bytes(render_workbook(matches, pairs, originals, unmatched, scratch=out.parent))
    (out / names.REPORT).write_bytes(render_report(summary, inputs.task, matches, result.scores).encode())
    (out / names.CONFIG).write_bytes(to_yaml(config).encode())
    names.write_summary(out, summary)


def _clusters(inputs: Inputs, result: Result, config: Config) -> pd.DataFrame:
    """Return every row's cluster. They are numbered from 1, in the order of the files."""
    rows = pd.concat(
        pd.DataFrame({"table": table.name, "id": table.ids, "place": inputs.as_read[table.name].cells.index})
        for table in inputs.tables
    )
    rows = rows.assign(cluster_id=cluster(inputs, [result.matches], config.blocker.neighbors))
    rows = rows.sort_values(["table", "place"])
    rows["cluster_id"] = pd.factorize(rows["cluster_id"])[0] + 1
    columns = ["cluster_id", "table", "id"] if len(inputs.tables) > 1 else ["cluster_id", "id"]
    return rows.sort_values("cluster_id", kind="stable")[columns]
