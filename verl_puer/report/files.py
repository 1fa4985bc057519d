"""Writes the files of a result."""

from pathlib import Path

import numpy as np
import pandas as pd

from verl_puer.report.summary import matches_of, summarise
from verl_puer.config.core import Config
from verl_puer.config.load import to_yaml
from verl_puer.report.page import render_report
from verl_puer.report.workbook import render_workbook
from verl_puer.data.formulas import to_csv
from verl_puer.data.pairs import SIDES
from verl_puer.readers.load import Inputs
from verl_puer.workflow import folder as names
from verl_puer.entities.clusters import cluster
from verl_puer.store.results import Fitted
from verl_puer.store.stages import Stages


def write_result(out: Path, inputs: Inputs, config: Config, stages: Stages, passes: list[Path]) -> None:
    fitted = Fitted.load(passes[-1], stages.root)
    matches, clusters = matches_of(fitted, inputs), _clusters(fitted, inputs, config)
    unmatched = [
        original[~np.isin(np.arange(len(original)), fitted.matches[side])].sort_index()
        for side, original in zip(SIDES, inputs.originals, strict=False)
    ]
    summary = summarise(inputs, config, stages, passes, fitted)
    summary["counts"]["clusters"] = clusters["cluster_id"].nunique()

    (out / names.MATCHES).write_bytes(to_csv(matches.drop(columns=SIDES)))
    (out / names.CLUSTERS).write_bytes(to_csv(clusters))
    for name, rows in zip([names.UNMATCHED_SINGLE] if inputs.view.single else names.UNMATCHED, unmatched, strict=True):
        (out / name).write_bytes(to_csv(rows))
    (out / names.WORKBOOK).write_bytes(render_workbook(matches, inputs.originals, unmatched, scratch=out.parent))
    (out / names.REPORT).write_bytes(render_report(summary, inputs, matches, fitted.scores).encode())
    (out / names.CONFIG).write_bytes(to_yaml(config).encode())
    names.write_summary(out, summary)


def _clusters(fitted: Fitted, inputs: Inputs, config: Config) -> pd.DataFrame:
    """Return every row's cluster. They are numbered from 1, in the order of the files."""
    view = inputs.view
    numbers = cluster(view, fitted.matches, inputs.labels, config.blocker.neighbors)
    rows = pd.concat(
        pd.DataFrame({"table": side, "id": table.ids, "place": original.index})
        for side, table, original in zip(SIDES, view.tables, inputs.originals, strict=False)
    )
    rows = rows.assign(cluster_id=numbers).sort_values(["table", "place"])
    rows["cluster_id"] = pd.factorize(rows["cluster_id"])[0] + 1
    columns = ["cluster_id", "id"] if view.single else ["cluster_id", "table", "id"]
    return rows.sort_values("cluster_id", kind="stable")[columns]
