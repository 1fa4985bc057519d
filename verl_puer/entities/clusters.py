"""Groups matched rows into entities, so that one weak link cannot chain two of them together."""

from collections.abc import Sequence

import numpy as np

from verl_puer.data.pairs import Flags, Labels, Matches, Pairs, Rows
from verl_puer.features.copies import are_copies
from verl_puer.inputs import Inputs, Task

# A lone row may join a group through half of its possible links, if one of them is this sure.
STRONG_LINK = 0.9


class _Group:
    __slots__ = ("links", "members", "refused", "sizes")

    def __init__(self, record: int, sizes: list[int]) -> None:
        self.members, self.sizes = [record], sizes  # how many members each table has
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


def cluster(inputs: Inputs, matches_by_link: Sequence[Matches], neighbors: int) -> Rows:
    """Return a number for each record of the dataset, which the records of one entity share.

    Matches are taken from the surest down. Two groups merge if most of the pairs between them are matches. A known
    match always merges them, and a known non-match or a `never` rule otherwise keeps them apart.
    """
    if len(inputs.tables) == 1:
        # Within one table, the matches are entities already.
        return inputs.task.link.entities(matches_by_link[0])[0]
    dataset, by_link = inputs.dataset, list(zip(inputs.tasks, matches_by_link, strict=True))
    matches = Matches.concat(*(dataset.records(task.link, pairs) for task, pairs in by_link))
    labels = Labels.concat(*(dataset.records(task.link, task.labels) for task in inputs.tasks))
    forbidden = (
        dataset.records(task.link, task.rules.forbidden_within(*task.link.entities(own))) for task, own in by_link
    )
    linked_tables = {(dataset.place(link.left), dataset.place(link.right)) for link in dataset.links}
    linked_tables |= {(right, left) for left, right in linked_tables}
    table_of = np.repeat(np.arange(len(dataset.tables)), list(map(len, dataset.tables)))
    groups: dict[int, _Group] = {}

    def group_of(record: int) -> _Group:
        if record not in groups:
            groups[record] = _Group(record, [int(table == table_of[record]) for table in range(len(dataset.tables))])
        return groups[record]

    refused = Pairs.concat(labels[~labels.is_match], *forbidden)
    # Most matches touch no other match and no non-match, and are an entity as they stand.
    counts = np.bincount(np.r_[*matches.ends, *refused.ends], minlength=dataset.size)
    is_alone = (counts[matches.left] == 1) & (counts[matches.right] == 1)
    numbers = np.arange(dataset.size)
    numbers[matches.right[is_alone]] = matches.left[is_alone]
    alone_by_link = np.split(is_alone, np.cumsum(list(map(len, matches_by_link)))[:-1])
    needs_no_support = np.concatenate(
        [_need_no_support(task, own[~alone]) for (task, own), alone in zip(by_link, alone_by_link, strict=True)]
    )
    matches = matches[~is_alone]
    is_certain = matches.isin(labels)

    pairs = matches.tuples()
    for a, b in (map(group_of, pair) for pair in pairs):
        a.links[b] = b.links[a] = 1
    for a, b in (map(group_of, pair) for pair in refused.tuples()):
        a.refused.add(b)
        b.refused.add(a)

    for at in np.lexsort([-matches.probability, ~is_certain]).tolist():
        small, large = sorted(map(group_of, pairs[at]), key=lambda group: len(group.members))
        if small is large:
            continue
        crossing = sum(small.sizes[one] * large.sizes[other] for one, other in linked_tables)
        # A row is compared with its K nearest only, so a large group cannot have every link.
        linked_share = small.links[large] / min(crossing, neighbors * len(small.members))
        strong_singleton = len(small.members) == 1 and matches.probability[at] >= STRONG_LINK
        supported = needs_no_support[at] or linked_share > 0.5 or (linked_share == 0.5 and strong_singleton)
        if is_certain[at] or (supported and large not in small.refused):
            large.absorb(small)
            groups.update(dict.fromkeys(small.members, large))

    numbers[list(groups)] = [group.members[0] for group in groups.values()]
    return numbers


def _need_no_support(task: Task, matches: Matches) -> Flags:
    """Thousands of copies cannot all be compared, and need not be."""
    return are_copies(*task.store.gather(matches)) | task.rules.requires(matches) | task.link.within_one_table
