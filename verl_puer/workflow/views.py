"""Stores tables and the Enricher's views of them."""

import json
from pathlib import Path

import pandas as pd

from verl_puer.tables import Table, View
from verl_puer.tables.graph import SIDES


def save_tables(view: View, out: Path) -> None:
    for side, table in zip(SIDES, (view.left, view.right), strict=True):
        table.fields.to_parquet(out / f"{side}.parquet", index=False)
        pd.DataFrame({"id": table.ids}).to_parquet(out / f"{side}-ids.parquet", index=False)


def load_tables(folder: Path) -> View:
    def table(side: str) -> Table:
        ids = pd.read_parquet(folder / f"{side}-ids.parquet")["id"].tolist()
        return Table(ids, pd.read_parquet(folder / f"{side}.parquet"))

    return View(*map(table, SIDES))


def save_views(views: list[View], original: View, out: Path) -> Path:
    """Store the views that differ from the tables as read."""
    names = [None if view is original else f"view-{number}" for number, view in enumerate(views)]
    for name, view in zip(names, views, strict=True):
        if name:
            (out / name).mkdir(exist_ok=True)
            save_tables(view, out / name)
    (out / "views.json").write_text(json.dumps(names))
    return out


def load_views(folder: Path, original: View) -> list[View]:
    names = json.loads((folder / "views.json").read_text())
    return [load_tables(folder / name) if name else original for name in names]
