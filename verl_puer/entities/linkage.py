"""Finds one table's entities from its pairs' probabilities, by average linkage."""

import heapq

import numpy as np

from verl_puer.data.pairs import Floats, Pairs, Rows
from verl_puer.features.copies import later_copies
from verl_puer.inputs import Task

NEGLIGIBLE = 0.05
# A pair that was not proposed, or is negligible, counts as a non-match of this weight, since many are merely sparse.
ABSENT_WEIGHT = 0.5


class _Groups:
    """Rows that merge into groups. A group is named by one of its rows."""

    def __init__(
        self, pairs: Pairs, probability: Floats, denied: Pairs, compared: list[int], copies: list[int]
    ) -> None:
        size = len(compared)
        self.group_of, self.compared, self.copies = np.arange(size), compared, copies
        self.members = {row: [row] for row in range(size)}
        # For each group and each other one: the sum of their pairs' probabilities, and how many pairs that is.
        self.links: list[dict[int, tuple[float, int]]] = [{} for _ in range(size)]
        for (a, b), chance in zip(pairs.tuples(), probability.tolist(), strict=True):
            self.links[a][b] = self.links[b][a] = chance, 1
        self.denied: dict[int, list[int]] = {}  # for each group, rows that the user has said a member differs from
        for a, b in denied.tuples():
            self.denied.setdefault(a, []).append(b)
            self.denied.setdefault(b, []).append(a)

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


def average_linkage(
    task: Task, pairs: Pairs, probability: Floats, cutoff: float, neighbors: int, group_cutoff: float
) -> Rows:
    """Number the rows so that those of one entity share a number.

    Known matches are merged first. Then the two groups whose pairs have the highest mean probability merge, for as long
    as that reaches the cut-off, which nears `group_cutoff` as their pairs grow many. No such merge joins a known
    non-match.
    """
    labels, counts = task.labels, probability > min(NEGLIGIBLE, cutoff)
    compared = np.minimum(np.bincount(np.r_[pairs.ends], minlength=len(task.link.left)), neighbors).tolist()
    copies = later_copies(task.store.left).astype(int).tolist()
    groups = _Groups(Pairs(*pairs.ends)[counts], probability[counts], labels[~labels.is_match], compared, copies)
    for a, b in labels.matches.tuples():
        if groups.group_of[a] != groups.group_of[b]:
            groups.merge(int(groups.group_of[a]), int(groups.group_of[b]))
    queue: list[tuple[float, int, int]] = []

    def offer(a: int, b: int) -> None:
        if (chance := groups.mean(a, b)) >= group_cutoff + (cutoff - group_cutoff) / groups.links[a][b][1]:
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
