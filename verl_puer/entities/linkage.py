"""Finds one table's entities from its pairs' probabilities, by average linkage."""

import heapq
from dataclasses import dataclass

import numpy as np
import pandas as pd

from verl_puer.compiled import compiled
from verl_puer.data.pairs import Floats, Labels, Pairs, Rows
from verl_puer.features.copies import later_copies
from verl_puer.inputs import Task

NEGLIGIBLE = 0.05
# A pair that was not proposed, or is negligible, counts as a non-match of this weight, since many are merely sparse.
ABSENT_WEIGHT = 0.5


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
    denied, rows, joined = Pairs(*labels[~labels.is_match].ends), np.arange(len(task.link.left)), Pairs.empty()
    if (settled := linkage.settled) is not None:
        is_refuted = np.isin(settled, settled[denied.left][settled[denied.left] == settled[denied.right]])
        firsts = pd.Series(rows).groupby(settled).transform("first").to_numpy()
        joined = Pairs(rows, firsts)[~is_refuted & (rows != firsts)]
    links, forced = Pairs.concat(Pairs(*pairs.ends)[counts], denied), Pairs.concat(joined, labels.matches)
    return _merge(
        np.c_[links.ends],
        np.r_[probability[counts], np.full(len(denied), -np.inf)],
        np.c_[forced.ends],
        len(joined) + len(task.labels.matches),
        np.minimum(np.bincount(np.r_[pairs.ends], minlength=len(rows)), linkage.neighbors),
        later_copies(task.store.left).astype(np.int64),
        float(linkage.group_cutoff),
        float(linkage.cutoff - linkage.group_cutoff),
    )


@compiled
def _merge(
    ends: Rows, total: Floats, forced: Rows, sure: int, compared: Rows, copies: Rows, cutoff: float, allowance: float
) -> Rows:
    """Return each row's group, which is named by one of its rows. The arrays are used up.

    A link joins two groups, its `ends`, and holds the `total` of their pairs' probabilities. A non-match makes that
    minus infinity, which stops any merge but the first `sure` of the `forced` ones. `compared` and `copies` are by row,
    and are summed by group.
    """
    parent, size = np.arange(len(compared)), np.ones(len(compared), np.int64)
    count = (ends[:, 0] != ends[:, 1]).astype(np.int64)  # of a link's pairs; 0 once the link is no more
    link_between = {-1: -1}  # by `key`; Numba takes the types from this first entry
    # Each group has a chain of its links' ends, of which link n has 2n and 2n + 1.
    first_end, next_end = np.full(len(parent), -1), np.full(2 * len(ends), -1)

    def key(a: int, b: int) -> int:
        return min(a, b) * len(parent) + max(a, b)

    def root(row: int) -> int:
        group = row
        while parent[group] != group:
            group = parent[group]
        return group

    def mean(link: int) -> float:
        a, b = ends[link]
        # A record is compared with a few others only, and never with a later copy, so not every pair is possible.
        possible = min(size[a] * size[b] - copies[a] * copies[b], compared[a], compared[b])
        return total[link] / (count[link] + ABSENT_WEIGHT * max(possible - count[link], 0))

    def enter(link: int) -> int:
        """Return the link between its two groups, to which it is added if they had one already."""
        kept = link_between.setdefault(key(ends[link, 0], ends[link, 1]), link)
        if kept != link:
            total[kept], count[kept], count[link] = total[kept] + total[link], count[kept] + count[link], 0
        return kept

    for end in range(2 * len(ends)):
        next_end[end], first_end[ends[end // 2, end % 2]] = first_end[ends[end // 2, end % 2]], end
    changed = list(range(len(ends)))
    for link in changed:
        enter(link)
    # The queue gives the highest mean first, so its first entry comes last, and ends the loop.
    queue, step = [(0.0, 0, 0)], 0
    while True:
        if step < len(forced):
            a, b, step = root(forced[step, 0]), root(forced[step, 1]), step + 1
            if a == b or (step > sure and key(a, b) in link_between and total[link_between[key(a, b)]] < 0):
                continue
        else:
            while changed:
                link = changed.pop()
                if count[link] and mean(link) >= cutoff + allowance / count[link]:
                    heapq.heappush(queue, (-mean(link), key(ends[link, 0], ends[link, 1]), link))
            offered, _, link = heapq.heappop(queue)
            if offered == 0:
                break
            # A group may have grown since the offer, by rows that have no pair with the other.
            if not count[link] or mean(link) < -offered:
                changed.append(link)
                continue
            a, b = ends[link, 0], ends[link, 1]
        gone, stays = (a, b) if size[a] < size[b] else (b, a)
        parent[gone] = stays
        size[stays] += size[gone]
        compared[stays] += compared[gone]
        copies[stays] += copies[gone]
        while first_end[gone] >= 0:
            end = first_end[gone]
            link, first_end[gone] = end // 2, next_end[end]
            if count[link]:
                del link_between[key(ends[link, 0], ends[link, 1])]
                ends[link, end % 2] = stays
                if ends[link, 0] == ends[link, 1]:
                    count[link] = 0
                else:
                    next_end[end], first_end[stays] = first_end[stays], end
                    changed.append(enter(link))
    for row in range(len(parent)):
        parent[row] = root(row)
    return parent
