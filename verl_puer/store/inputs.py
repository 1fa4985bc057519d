"""Stores a run's inputs, and the Enricher's views of its tables."""

import json
from hashlib import blake2b
from pathlib import Path

import pandas as pd

from verl_puer.tables import Table, View
from verl_puer.data.pairs import SIDES
from verl_puer.readers.load import Inputs


def digest(inputs: Inputs) -> str:
    """Return a hash of the inputs' content, whatever files it came from."""
    hashed = blake2b(json.dumps(_decisions(inputs)).encode())
    for frame in (inputs.given, inputs.answers, *inputs.originals):
        hashed.update(repr(list(frame.columns)).encode())
        hashed.update(pd.util.hash_pandas_object(frame, categorize=False).to_numpy().tobytes())
    hashed.update(repr([table.ids for table in inputs.view.tables]).encode())
    return hashed.hexdigest()


def save_inputs(inputs: Inputs, out: Path) -> Path:
    _save_tables(inputs.view, out, len(inputs.originals))
    inputs.given.to_parquet(out / "known.parquet", index=False)
    inputs.answers.to_parquet(out / "answers.parquet", index=False)
    for side, original in zip(SIDES, inputs.originals, strict=False):
        original.to_parquet(out / f"{side}-original.parquet", index=True)
    (out / "inputs.json").write_text(json.dumps(_decisions(inputs) | {"stems": inputs.stems, "notes": inputs.notes}))
    return out


def load_saved_inputs(folder: Path) -> Inputs:
    saved = json.loads((folder / "inputs.json").read_text())
    count = len(saved["id_columns"])
    return Inputs(
        _load_tables(folder, count, single=count == 1),
        pd.read_parquet(folder / "known.parquet"),
        tuple((left, right) for left, right in saved["alignment"]),
        saved["id_columns"],
        saved["ignored"],
        [pd.read_parquet(folder / f"{side}-original.parquet") for side in SIDES[:count]],
        saved.get("stems", [""] * count),
        saved.get("notes", []),
        pd.read_parquet(folder / "answers.parquet"),
    )


def save_views(views: list[View], original: View, out: Path) -> Path:
    """Store the views that differ from the tables as read."""
    names = [None if view is original else f"view-{number}" for number, view in enumerate(views)]
    for name, view in zip(names, views, strict=True):
        if name:
            (out / name).mkdir(exist_ok=True)
            _save_tables(view, out / name, 2)
    (out / "views.json").write_text(json.dumps(names))
    return out


def load_views(folder: Path, original: View) -> list[View]:
    names = json.loads((folder / "views.json").read_text())
    return [_load_tables(folder / name, 2, single=original.single) if name else original for name in names]


def _decisions(inputs: Inputs) -> dict[str, object]:
    return {"id_columns": inputs.id_columns, "alignment": inputs.alignment, "ignored": inputs.ignored}


def _save_tables(view: View, out: Path, count: int) -> None:
    for side, table in zip(SIDES[:count], view.tables, strict=False):
        table.fields.to_parquet(out / f"{side}.parquet", index=False)
        pd.DataFrame({"id": table.ids}).to_parquet(out / f"{side}-ids.parquet", index=False)
        (out / f"{side}-formats.json").write_text(json.dumps({name: table.format(name) for name in table.columns}))


def _load_tables(folder: Path, count: int, *, single: bool) -> View:
    def table(side: str) -> Table:
        ids = pd.read_parquet(folder / f"{side}-ids.parquet")["id"].tolist()
        formats = json.loads((folder / f"{side}-formats.json").read_text())
        return Table(ids, pd.read_parquet(folder / f"{side}.parquet"), formats)

    tables = list(map(table, SIDES[:count]))
    return View(tables[0], tables[-1], single)
