"""Stores a run's inputs, and the Enricher's views of its tables."""

import json
from dataclasses import asdict, replace
from hashlib import blake2b
from pathlib import Path
from typing import Any

import pandas as pd

from verl_puer.data.dataset import Alignment, Link
from verl_puer.data.pairs import Labels
from verl_puer.data.table import Table
from verl_puer.features.store import FeatureStore, TableFeatures
from verl_puer.inputs import AsRead, Inputs, Layout, Task

INDEX, VIEWS = "inputs.json", "views.json"


def digest(inputs: Inputs) -> str:
    """Return a hash of the inputs' content, whatever files it came from."""
    decided = [(read.id_column, read.ignored, _layouts(read), read.integer_ids) for read in inputs.as_read.values()]
    hashed = blake2b(json.dumps([decided, _links(inputs), [table.ids for table in inputs.tables]]).encode())
    labels = [pairs.to_frame() for task in inputs.tasks for pairs in (task.given, task.answers)]
    for frame in (*labels, *(read.cells for read in inputs.as_read.values())):
        hashed.update(repr(list(frame.columns)).encode())
        hashed.update(pd.util.hash_pandas_object(frame, categorize=False).to_numpy().tobytes())
    return hashed.hexdigest()


def cells_digest(inputs: Inputs) -> str:
    """Return a hash of the tables alone. Inputs that share it have the same record at each number."""
    return digest(replace(inputs, tasks=[]))


def save_inputs(inputs: Inputs, out: Path) -> Path:
    tables = []
    for number, table in enumerate(inputs.tables):
        read = inputs.as_read[table.name]
        _save_table(table, out, f"table-{number}")
        read.cells.to_parquet(out / f"table-{number}-original.parquet", index=True)
        entry = {"name": table.name, "stem": read.stem, "id_column": read.id_column, "ignored": read.ignored}
        tables.append(entry | {"layouts": _layouts(read), "integer_ids": read.integer_ids})
    for number, task in enumerate(inputs.tasks):
        task.given.to_frame().to_parquet(out / f"link-{number}-known.parquet")
        task.answers.to_frame().to_parquet(out / f"link-{number}-answers.parquet")
    (out / INDEX).write_text(json.dumps({"tables": tables, "links": _links(inputs), "notes": inputs.notes}))
    return out


def load_saved_inputs(folder: Path) -> Inputs:
    saved, tables, as_read, tasks = json.loads((folder / INDEX).read_text()), [], {}, []
    for number, entry in enumerate(saved["tables"]):
        tables.append(load_table(folder, f"table-{number}", name := entry.pop("name")))
        entry["layouts"] = [Layout(**layout) for layout in entry.get("layouts", [])]
        as_read[name] = AsRead(**entry, cells=pd.read_parquet(folder / f"table-{number}-original.parquet"))
    shared = list(map(TableFeatures, tables))
    for number, entry in enumerate(saved["links"]):
        link = Link(tables[entry["left"]], tables[entry["right"]], as_alignment(entry["alignment"]))
        given, answers = (pd.read_parquet(folder / f"link-{number}-{kind}.parquet") for kind in ("known", "answers"))
        tasks.append(Task(FeatureStore(link, shared), Labels.from_frame(given), Labels.from_frame(answers)))
    return Inputs(tables, as_read, tasks, saved["notes"])


def save_views(views: list[Link], original: Link, out: Path) -> Path:
    """Store the views that differ from the tables as read."""
    for number, view in enumerate(views):
        if view is not original:
            _save_table(view.left, out, f"view-{number}-left")
            _save_table(view.right, out, f"view-{number}-right")
    (out / VIEWS).write_text(json.dumps([view is not original for view in views]))
    return out


def load_views(folder: Path, original: Link) -> list[Link]:
    def view(number: int) -> Link:
        left = load_table(folder, f"view-{number}-left", original.left.name)
        return Link(left, load_table(folder, f"view-{number}-right", original.right.name), original.alignment)

    differing = json.loads((folder / VIEWS).read_text())
    return [view(number) if differs else original for number, differs in enumerate(differing)]


def load_table(folder: Path, stem: str, name: str) -> Table:
    ids = pd.read_parquet(folder / f"{stem}-ids.parquet")
    columns = {column: cells.tolist() for column, cells in pd.read_parquet(folder / f"{stem}.parquet").items()}
    formats = json.loads((folder / f"{stem}-formats.json").read_text())
    return Table(name, ids["id"].tolist(), columns, formats, list(ids.get("table", [])))


def as_alignment(saved: list[list[str]]) -> Alignment:
    return tuple((left, right) for left, right in saved)


def _save_table(table: Table, out: Path, stem: str) -> None:
    pd.DataFrame(table.columns, dtype=object).to_parquet(out / f"{stem}.parquet", index=False)
    ids = {"id": table.ids} | ({"table": table.sources} if table.sources else {})
    pd.DataFrame(ids).to_parquet(out / f"{stem}-ids.parquet", index=False)
    (out / f"{stem}-formats.json").write_text(json.dumps(table.formats))


def _layouts(read: AsRead) -> list[dict[str, Any]]:
    return list(map(asdict, read.layouts))


def _links(inputs: Inputs) -> list[dict[str, Any]]:
    place, links = inputs.dataset.place, inputs.dataset.links
    return [{"left": place(link.left), "right": place(link.right), "alignment": link.alignment} for link in links]
