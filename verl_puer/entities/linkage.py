"""Finds one table's entities from its pairs' probabilities, by average linkage."""

import heapq
from dataclasses import dataclass

import numpy as np
import pandas as pd

from verl_puer.data.pairs import Flags, Floats, Labels, Pairs, Rows
from verl_puer.features.copies import later_copies
from verl_puer.inputs import Task

NEGLIGIBLE = 0.05
# A pair that was not proposed, or is negligible, counts as a non-match of this weight, since many are merely sparse.
ABSENT_WEIGHT = 0.5


class _Groups:
    """Rows that merge into groups. A group is named by one of its rows."""

    def __init__(
        self, start: Rows, pairs: Pairs, probability: Floats, denied: Pairs, compared: Rows, copies: Flags
    ) -> None:
        """`start` names each row's first group. `compared` and `copies` are by row, and are summed by group."""
        self.group_of = start.copy()
        self.compared, self.copies = (np.bincount(start, own, len(start)).tolist() for own in (compared, copies))
        self.members: dict[int, list[int]] = {}
        for row, group in enumerate(start.tolist()):
            self.members.setdefault(group, []).append(row)
        # For each group and each other one: the sum of their pairs' probabilities, and how many pairs that is.
        self.links: list[dict[int, tuple[float, int]]] = [{} for _ in start]
        ends = np.sort([start[pairs.left], start[pairs.right]], axis=0)
        between = pd.Series(probability).groupby(list(ends), sort=False).agg(["sum", "size"])
        for (a, b), total, count in zip(between.index, between["sum"].tolist(), between["size"].tolist(), strict=True):
            if a != b:
                self.links[a][b] = self.links[b][a] = total, count
        self.denied: dict[int, list[int]] = {}  # for each group, rows that a member is said to differ from
        for a, b in denied.tuples():
            self.denied.setdefault(start[a], []).append(b)
            self.denied.setdefault(start[b], []).append(a)

    def mean(self, a: int, b: int) -> float:
        total, count = self.links[a][b]
        # A record is compared with a few others only, and never with a later copy, so not every pair is possible.
        crossing = len(self.members[a]) * len(self.members[b]) - self.copies[a] * self.copies[b]
        possible = min(crossing, self.compared[a], self.compared[b])
        return total / (count + ABSENT_WEIGHT * max(possible - count, 0))

    def may_merge(self, a: int, b: int) -> bool:
        return (
            a in self.members
            and b in self.members
            and not any(self.group_of[row] == b for row in self.denied.get(a, ()))
        )

    def merge(self, a: int, b: int) -> list[tuple[int, int]]:
        """Merge two groups, and return the pairs of groups that have gained links."""
        gone, stays = (a, b) if len(self.members[a]) < len(self.members[b]) else (b, a)
        self.group_of[self.members[gone]] = stays
        self.members[stays] += self.members.pop(gone)
        self.compared[stays] += self.compared[gone]
        self.copies[stays] += self.copies[gone]
        if gone in self.denied:
            self.denied.setdefault(stays, []).extend(self.denied.pop(gone))
        moved, self.links[gone] = self.links[gone], {}
        for other, (total, count) in moved.items():
            del self.links[other][gone]
            if other != stays:
                own_total, own_count = self.links[stays].get(other, (0, 0))
                self.links[stays][other] = self.links[other][stays] = own_total + total, own_count + count
        return [(stays, other) for other in moved if other != stays]


@dataclass(frozen=True)
class Linkage:
    cutoff: float  # for one pair
    group_cutoff: float  # the cut-off nears this as two groups' pairs grow many
    neighbors: int
    settled: Rows | None = None  # rows that share a number start as one group, unless it holds a non-match


def average_linkage(task: Task, pairs: Pairs, probability: Floats, linkage: Linkage, ruled: Labels) -> Rows:
    """Number the rows so that those of one entity share a number.

    Known matches are merged first, and then the matches that are `ruled`. Then the two groups whose pairs have the
    highest mean probability merge, for as long as that reaches the cut-off. Only a known match joins a non-match.
    """
    labels, counts = Labels.concat(task.labels, ruled), probability > min(NEGLIGIBLE, linkage.cutoff)
    denied, start = labels[~labels.is_match], np.arange(len(task.link.left))
    if (settled := linkage.settled) is not None:
        is_refuted = np.isin(settled, settled[denied.left][settled[denied.left] == settled[denied.right]])
        start = np.where(is_refuted, start, pd.Series(start).groupby(settled).transform("first"))
    compared = np.minimum(np.bincount(np.r_[pairs.ends], minlength=len(start)), linkage.neighbors)
    groups = _Groups(
        start, Pairs(*pairs.ends)[counts], probability[counts], denied, compared, later_copies(task.store.left)
    )
    known = len(task.labels.matches)
    for at, rows in enumerate(labels.matches.tuples()):
        a, b = groups.group_of[list(rows)].tolist()
        if a != b and (at < known or groups.may_merge(a, b)):
            groups.merge(a, b)
    queue, allowance = list[tuple[float, int, int]](), linkage.cutoff - linkage.group_cutoff

    def offer(a: int, b: int) -> None:
        total, count = groups.links[a][b]
        needed = linkage.group_cutoff + allowance / count
        # Most links fall short even before the absent pairs are counted.
        if total >= needed * count and (chance := groups.mean(a, b)) >= needed:
            heapq.heappush(queue, (-chance, a, b))

    for a in groups.members:
        for b in groups.links[a]:
            if a < b:
                offer(a, b)
    while queue:
        offered, a, b = heapq.heappop(queue)
        if groups.may_merge(a, b):
            # A group may have grown since the offer, by rows that have no pair with the other.
            for changed in groups.merge(a, b) if groups.mean(a, b) >= -offered else [(a, b)]:
                offer(*changed)
    return groups.group_of
