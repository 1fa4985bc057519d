"""A link's tables in DuckDB, which can read no file and reach no network."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from verl_puer.data.pairs import Flags, Pairs
from verl_puer.inputs import AsRead
from verl_puer.readers.cells import plain_cells

ROW = '"(row)"'  # each row's position


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_access": False,
            "python_enable_replacements": False,
            "temp_directory": "",  # or it would spill the user's rows into the working folder
            "lock_configuration": True,
        }
    )


def quoted(name: str) -> str:
    """Write a column's name as SQL needs it after `l.`."""
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Database:
    """Holds the tables `l` and `r`, in which a blank is NULL and a date is text such as 2024-03-25."""

    def __init__(
        self, sides: Sequence[AsRead], columns: Sequence[Sequence[str]], numbers: Collection[str] = ()
    ) -> None:
        """`columns` are those of each side to load. They are text, but for those among `numbers`, in lower case."""
        self.connection = connect()
        for alias, read, names in zip("lr", sides, columns, strict=True):
            arrays = {name: _array(plain_cells(read, name), name.lower() in numbers) for name in dict.fromkeys(names)}
            self.connection.register("loaded", pa.table({ROW.strip('"'): np.arange(len(read.cells))} | arrays))
            self.connection.execute(f"CREATE TABLE {alias} AS FROM loaded")

    def frame(self, query: str, **tables: Any) -> pd.DataFrame:
        """Run a query, in which each of `tables` stands for its own name."""
        for name, table in tables.items():
            self.connection.register(name, table)
        return self.connection.execute(query).df()

    def pairs(self, rest: str, **tables: Any) -> Pairs:
        """Return the pairs of a query that goes on with `rest`, in order."""
        found = self.frame(f"SELECT l.{ROW} AS a, r.{ROW} AS b FROM {rest} ORDER BY a, b", **tables)
        return Pairs.at(found["a"], found["b"])

    def each(self, conditions: Sequence[str], pairs: Pairs) -> Flags:
        """Return, for each pair and each condition, whether it holds."""
        selected = ", ".join(f"coalesce({condition}, false)" for condition in conditions)
        asked = pa.table({"(place)": np.arange(len(pairs)), "(left)": pairs.left, "(right)": pairs.right})
        joins = f'JOIN l ON l.{ROW} = "(left)" JOIN r ON r.{ROW} = "(right)"'
        return self.frame(f'SELECT {selected} FROM asked {joins} ORDER BY "(place)"', asked=asked).to_numpy(bool)


def _array(cells: list[str], as_numbers: bool) -> pa.Array:
    """A remark among numbers, such as POA among prices, is NULL. A column of mostly other text stays text."""
    if as_numbers and 2 * (numbers := pd.to_numeric(pd.Series(cells), errors="coerce")).count() > sum(map(bool, cells)):
        return pa.array(numbers, pa.float64(), from_pandas=True)
    return pa.array([cell or None for cell in cells], pa.string())
