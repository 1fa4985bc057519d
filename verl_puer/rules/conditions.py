"""Reads a rule with DuckDB's own parser, and finds the equalities by which its pairs can be looked up."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from verl_puer.errors import ConfigError
from verl_puer.rules.database import connect

Node = dict[str, Any]

# With these, a rule could give another answer each time, or run a query of its own.
REFUSED_CLASSES = {"SUBQUERY": "a subquery", "PARAMETER": "a parameter", "STAR": "*", "WINDOW": "a window"}
ORDERING = re.compile(r".*(LESSTHAN|GREATERTHAN|BETWEEN).*")
ARITHMETIC = {"+", "-", "*", "/", "//", "%", "abs", "round", "floor", "ceil", "greatest", "least", "ln", "log", "sqrt"}
VOLATILE = "SELECT DISTINCT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'"


@dataclass(frozen=True)
class Branch:
    """One of a condition's alternatives, which OR joins."""

    sql: str
    keys: list[tuple[str, str]]  # expressions of `l` and of `r` that it needs to be equal
    filters: tuple[list[str], list[str]]  # what it needs of `l` alone, and of `r` alone


@dataclass(frozen=True)
class Condition:
    place: str  # what a message calls it
    sql: str
    columns: tuple[list[str], list[str]]  # that it reads on each side
    numbers: set[str]  # those of them that it orders or calculates with, in lower case
    branches: list[Branch]

    @staticmethod
    def parse(text: str, setting: str, columns: Sequence[Sequence[str]]) -> "Condition":
        """`columns` are those that each side has."""
        place = f"{setting}, in {text!r}"
        node = _expression(text, place)
        branches = list(map(_branch, _parts(node, "CONJUNCTION_OR")))
        return Condition(place, _sql(node), _columns(node, place, columns), _numbers(node), branches)


_parser = cache(connect)


def _call(function: str, argument: str) -> str:
    [(result,)] = _parser().cursor().execute(f"SELECT {function}(?::VARCHAR)", [argument]).fetchall()
    return result


def _parsed(query: str) -> Node:
    return json.loads(_call("json_serialize_sql", query))


def _with_only(node: Node) -> str:
    """Return a query that selects this expression and does nothing else."""
    query = _parsed("SELECT 1")
    query["statements"][0]["node"]["select_list"] = [node]
    return _call("json_deserialize_sql", json.dumps(query))


def _sql(node: Node) -> str:
    return f"({_with_only(node).removeprefix('SELECT ')})"


def _expression(text: str, place: str) -> Node:
    query = _parsed(f"SELECT {text}")
    if query["error"]:
        at = int(query.get("position", len("SELECT "))) - len("SELECT ") + 1
        raise ConfigError(f"{place}: {query['error_message']}, at character {at}.")
    selected = query["statements"][0]["node"].get("select_list", [])
    if (
        len(selected) != 1
        or selected[0]["alias"]
        or _call("json_deserialize_sql", json.dumps(query)) != _with_only(selected[0])
    ):
        raise ConfigError(f"{place}: write one condition and nothing else, such as l.email = r.email.")
    volatile = {name for (name,) in _parser().cursor().execute(VOLATILE).fetchall()}
    for node in _nodes(selected[0]):
        if refused := REFUSED_CLASSES.get(node["class"]) or volatile & {node.get("function_name")}:
            raise ConfigError(f"{place}: a rule may read only its two rows, so it cannot use {''.join(refused)}.")
    return selected[0]


def _outermost(tree: Any) -> Iterator[Node]:
    """Yield the expressions in a part of the parser's output, without those within them."""
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    elif isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _outermost(child)


def _nodes(node: Node) -> Iterator[Node]:
    """Yield an expression, and all within it."""
    yield node
    for operand in _outermost(list(node.values())):
        yield from _nodes(operand)


def _references(node: Node) -> list[list[str]]:
    return [own["column_names"] for own in _nodes(node) if own["class"] == "COLUMN_REF"]


def _sides(node: Node) -> set[str]:
    return {names[0].lower() for names in _references(node)} & {"l", "r"}


def _columns(node: Node, place: str, columns: Sequence[Sequence[str]]) -> tuple[list[str], list[str]]:
    used: dict[str, list[str]] = {"l": [], "r": []}
    for side, name, *_ in (names for names in _references(node) if len(names) > 1):
        if side.lower() not in used:
            raise ConfigError(f"{place}: the two rows are called l and r, and not {side}.")
        own = list(columns["lr".index(side.lower())])
        found = [name] if name in own else [column for column in own if column.lower() == name.lower()]
        if not found:
            raise ConfigError(f"{place}: {side} has no column {name!r}. It has: {', '.join(own)}.")
        if any(other != found[0] and other.lower() == name.lower() for other in used[side.lower()]):
            raise ConfigError(
                f"{place}: SQL ignores case, so it cannot tell two columns called {name!r} apart. Rename one."
            )
        used[side.lower()].append(found[0])
    if not any(used.values()):
        raise ConfigError(f"{place}: it reads no column. Write them as l.NAME and r.NAME.")
    return used["l"], used["r"]


def _numbers(tree: Node) -> set[str]:
    def is_a_number(node: Node) -> bool:
        is_literal = node["class"] == "CONSTANT" and re.fullmatch(r"\([\d.]+\)", _sql(node))
        return bool(is_literal) or node.get("function_name") in ARITHMETIC

    names = set()
    for node in _nodes(tree):
        operands = list(_outermost(list(node.values())))
        compares_a_number = node["class"] == "COMPARISON" and any(map(is_a_number, operands))
        if is_a_number(node) or compares_a_number or ORDERING.fullmatch(node["type"]):
            names |= {own["column_names"][-1].lower() for own in operands if own["class"] == "COLUMN_REF"}
    return names


def _parts(node: Node, conjunction: str) -> list[Node]:
    if node["type"] != conjunction:
        return [node]
    return [part for child in node["children"] for part in _parts(child, conjunction)]


def _branch(node: Node) -> Branch:
    keys, parts = [], _parts(node, "CONJUNCTION_AND")
    for part in (part for part in parts if part["type"] == "COMPARE_EQUAL"):
        for left, right in (part["left"], part["right"]), (part["right"], part["left"]):
            if (_sides(left), _sides(right)) == ({"l"}, {"r"}):
                keys.append((_sql(left), _sql(right)))
    left_filters, right_filters = ([_sql(part) for part in parts if _sides(part) == {side}] for side in "lr")
    return Branch(_sql(node), keys, (left_filters, right_filters))
