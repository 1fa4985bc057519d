"""Groups matched rows into entities, so that one weak link cannot chain two of them together."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verl_puer.tables import View
from verl_puer.features.copies import are_copies
from verl_puer.data.pairs import among

# A lone row may join a group through half of its possible links, if one of them is this sure.
STRONG = 0.9


class _Group:
    __slots__ = ("links", "members", "refused", "sizes")

    def __init__(self, row: int, side: int) -> None:
        self.members, self.sizes = [row], [1 - side, side]
        self.links: dict[_Group, int] = {}  # how many matches lead to each other group
        self.refused: set[_Group] = set()  # groups with which the user has named a non-match

    def absorb(self, other: "_Group") -> None:
        self.members += other.members
        self.sizes = [own + added for own, added in zip(self.sizes, other.sizes, strict=True)]
        for group, count in other.links.items():
            del group.links[other]
            if group is not self:
                self.links[group] = group.links[self] = self.links.get(group, 0) + count
        for group in other.refused:
            group.refused.discard(other)
            if group is not self:
                group.refused.add(self)
                self.refused.add(group)


def cluster(view: View, matches: pd.DataFrame, labels: pd.DataFrame, neighbors: int) -> NDArray[np.int64]:
    """Return a number for each left row and then, unless they are the same, for each right row.

    Links are taken from the surest down. Two groups merge if most of the pairs between them are matches, or if they
    hold copies of one row. A known match always merges them, and a known non-match otherwise keeps them apart.
    """
    offset = 0 if view.single else len(view.left)
    links = view.once(matches).assign(known=lambda pairs: among(pairs, labels))
    links["copy"] = view.single and are_copies(view, links, None)
    links = links.sort_values(["known", "copy", "probability"], ascending=False, kind="stable")
    groups: dict[int, _Group] = {}

    def ends(left: int, right: int) -> list[_Group]:
        places = (left, 0), (right + offset, int(not view.single))
        return [groups.get(row) or groups.setdefault(row, _Group(row, side)) for row, side in places]

    pairs = list(zip(links["left"].tolist(), links["right"].tolist(), strict=True))
    for a, b in (ends(*pair) for pair in pairs):
        a.links[b] = b.links[a] = 1
    for a, b in (ends(*pair) for pair in labels.loc[labels["label"] == 0, ["left", "right"]].to_numpy().tolist()):
        a.refused.add(b)
        b.refused.add(a)

    details = (links[name].tolist() for name in ("known", "copy", "probability"))
    for pair, known, copy, probability in zip(pairs, *details, strict=True):
        small, large = sorted(ends(*pair), key=lambda group: len(group.members))
        if small is large:
            continue
        crossing = small.sizes[0] * large.sizes[int(not view.single)] + small.sizes[1] * large.sizes[0]
        # A row is compared with its K nearest only, so a large group cannot have every link.
        possible = min(crossing, neighbors * len(small.members))
        support = 2 * small.links[large] + (len(small.members) == 1 and probability >= STRONG)
        if known or ((copy or support > possible) and large not in small.refused):
            large.absorb(small)
            groups.update(dict.fromkeys(small.members, large))

    numbers = np.arange(offset + len(view.right))
    numbers[list(groups)] = [group.members[0] for group in groups.values()]
    return numbers
