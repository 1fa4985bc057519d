"""The user's hard rules: pairs that always match, and pairs that never do."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import duckdb
import numpy as np
import pandas as pd

from verl_puer.config.core import Config
from verl_puer.data.pairs import LEFT, RIGHT, Flags, Pairs, Rows
from verl_puer.errors import ConfigError
from verl_puer.inputs import TABLE, AsRead, Rules
from verl_puer.rules.conditions import Branch, Condition
from verl_puer.rules.database import ROW, Database, literal, quoted

# A value that joins more rows is a placeholder, such as 000-0000.
MAX_JOINED_ROWS = 1000
MAX_COMPARED_PAIRS = 200_000_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Rule:
    """A condition, with the columns that it reads. Within one table, it holds if it does either way round."""

    condition: Condition
    database: Database
    sides: Sequence[AsRead]

    @staticmethod
    def of(text: str, setting: str, sides: Sequence[AsRead]) -> "_Rule":
        condition = Condition.parse(text, setting, [list(read.cells) for read in sides])
        rows = np.arange(max(len(read.cells) for read in sides))
        every_row = Pairs(*(rows % len(read.cells) for read in sides))
        database = Database(sides, condition.columns, condition.numbers)
        with _named_errors(condition):
            [kind] = database.frame(f"DESCRIBE SELECT {condition.sql} FROM l, r")["column_type"]
            if kind != "BOOLEAN":
                raise ConfigError(f"{condition.place}: it is neither true nor false. Compare it with something.")
            database.each([condition.sql], every_row)
        return _Rule(condition, database, sides)

    @property
    def within_one_table(self) -> bool:
        return self.sides[0] is self.sides[1]

    def holds(self, pairs: Pairs) -> Flags:
        ways = [pairs, Pairs(pairs.right, pairs.left)] if self.within_one_table else [pairs]
        with _named_errors(self.condition):
            return np.any([self.database.each([self.condition.sql], way)[:, 0] for way in ways], axis=0)

    def looked_up(self, branch: Branch) -> Pairs:
        """Return all pairs for which a branch with keys holds."""
        others = f"AND l.{ROW} <> r.{ROW}" if self.within_one_table else ""
        joined, key = f"l JOIN r ON {branch.sql} {others}", ", ".join(left for left, _ in branch.keys)
        by_key = [
            f"(SELECT {', '.join(f'{key[side]} AS key{at}' for at, key in enumerate(branch.keys))}, count(*) AS size "
            f"FROM {alias} WHERE {' AND '.join(['true', *branch.filters[side]])} GROUP BY ALL) AS {alias}"
            for side, alias in enumerate("lr")
        ]
        keys = ", ".join(f"key{at}" for at in range(len(branch.keys)))
        with _named_errors(self.condition):
            shared = self.database.frame(
                f"SELECT concat_ws(', ', {keys}) AS value, l.size * r.size AS pairs, greatest(l.size, r.size) AS size "
                f"FROM {by_key[0]} JOIN {by_key[1]} USING ({keys}) ORDER BY size DESC, value"
            )
            if shared["pairs"].sum() > MAX_COMPARED_PAIRS:
                raise self._too_common(shared, "compare")
            if shared["size"].max() > MAX_JOINED_ROWS:
                counted = self.database.frame(
                    f"SELECT concat_ws(', ', {key}) AS value, "
                    f"greatest(count(DISTINCT l.{ROW}), count(DISTINCT r.{ROW})) AS size "
                    f"FROM {joined} GROUP BY value ORDER BY size DESC, value"
                )
                if counted["size"].max() > MAX_JOINED_ROWS:
                    raise self._too_common(counted, "join")
            return self.database.pairs(joined)

    def within(self, left_group: Rows, right_group: Rows) -> Pairs:
        """Return the pairs for which it holds, among rows that share a group."""
        left, right = self._alike(LEFT, left_group), self._alike(RIGHT, right_group)
        crossed = left.query("row == like").merge(right.query("row == like"), on="group")
        asked = Pairs.at(crossed["row_x"], crossed["row_y"])
        found = asked[self.holds(asked)].to_frame()
        found = found.merge(left, left_on="left", right_on="like").merge(right, left_on="right", right_on="like")
        return Pairs.at(found["row_x"], found["row_y"])

    def _alike(self, side: int, group: Rows) -> pd.DataFrame:
        """Return each `row`, its `group`, and the first row of that group that the rule cannot tell it from.

        Only those are asked about, so thousands of copies cost no more than one.
        """
        read, columns = self.sides[side], self.condition.columns
        names = {*columns[LEFT], *columns[RIGHT]} if self.within_one_table else set(columns[side])
        # The same cell can be another date in another table.
        cells = [read.cells[name].to_numpy() for name in names | ({TABLE} if read.layouts else set())]
        rows = pd.DataFrame({"group": group, "row": range(len(group))})
        return rows.assign(like=rows.groupby([group, *cells])["row"].transform("first"))

    def _too_common(self, by_value: pd.DataFrame, verb: str) -> ConfigError:
        value, size = by_value.iloc[0][["value", "size"]]
        return ConfigError(
            f"{self.condition.place}: it would {verb} {size:,} rows on the value {value!r}. "
            "Leave that value out with <>, or require another column to be equal too."
        )


@contextmanager
def _named_errors(condition: Condition) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise ConfigError(f"{condition.place}: {str(error).splitlines()[0]}") from error


class HardRules(Rules):
    """Where a pair falls under both kinds, `never` wins."""

    def __init__(self, sides: Sequence[AsRead], config: Config) -> None:
        self.sides, self.config = sides, config

    def check(self) -> None:
        _ = self._never, self._looked_up
        for rule in self._without_keys:
            logger.warning(
                "%s: with no equality of l and r to look up, only the Blocker's candidates are tried.",
                rule.condition.place,
            )

    def required(self, candidates: Pairs) -> Pairs:
        tried = (Pairs(*candidates.ends)[rule.holds(candidates)] for rule in self._without_keys)
        pairs = Pairs.union(self._looked_up, *tried)
        return pairs[~self.forbids(pairs)]

    def requires(self, pairs: Pairs) -> Flags:
        return _any_holds(self._always, pairs) & ~self.forbids(pairs)

    def forbids(self, pairs: Pairs) -> Flags:
        return _any_holds(self._never, pairs)

    def forbidden_within(self, left_group: Rows, right_group: Rows) -> Pairs:
        return self._distinct([rule.within(left_group, right_group) for rule in self._never])

    @cached_property
    def _always(self) -> list[_Rule]:
        return [_Rule.of(text, "rules.always", self.sides) for text in self.config.rules.always]

    @cached_property
    def _never(self) -> list[_Rule]:
        table = quoted(TABLE)
        clean = [f"l.{table} = {literal(name)} AND r.{table} = l.{table}" for name in self.config.tables.duplicate_free]
        return [_Rule.of(text, "rules.never", self.sides) for text in (*self.config.rules.never, *clean)]

    @cached_property
    def _without_keys(self) -> list[_Rule]:
        return [rule for rule in self._always if not all(branch.keys for branch in rule.condition.branches)]

    @cached_property
    def _looked_up(self) -> Pairs:
        branches = [(rule, branch) for rule in self._always for branch in rule.condition.branches if branch.keys]
        return self._distinct([rule.looked_up(branch) for rule, branch in branches])

    def _distinct(self, parts: list[Pairs]) -> Pairs:
        pairs = Pairs.concat(Pairs.empty(), *parts)
        if self.sides[0] is self.sides[1]:
            pairs = Pairs(np.minimum(*pairs.ends), np.maximum(*pairs.ends))[pairs.left != pairs.right]
        return Pairs.union(pairs)


def _any_holds(rules: list[_Rule], pairs: Pairs) -> Flags:
    return np.any([np.zeros(len(pairs), bool), *(rule.holds(pairs) for rule in rules)], axis=0)
