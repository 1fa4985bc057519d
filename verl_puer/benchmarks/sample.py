"""One draw of a benchmark: its tables, a few known matches from the training split, and what scores the result."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd

from verl_puer.errors import InputError


@dataclass(frozen=True)
class Sample:
    left: pd.DataFrame
    right: pd.DataFrame
    known: pd.DataFrame
    test: pd.DataFrame  # the split that scores the run
    positives: pd.DataFrame  # the matches of all three splits, on which the paper counts blocking
    gold: pd.DataFrame | None

    @classmethod
    def draw(cls, folder: Path, *, pairs: int, draw: int, split: str = "test") -> Self:
        """Take the known pairs from `known-<draw>.csv` if the folder has one with enough, or else at random."""
        fixed, gold = folder / f"known-{draw}.csv", folder / "matches.csv"
        splits = {name: read_table(folder / f"{name}.csv") for name in ("train", "valid", "test")}
        if not (fixed.exists() and len(known := read_table(fixed)) >= pairs):
            known = _matches(splits["train"]).drop_duplicates().sample(frac=1, random_state=draw)
        if len(known) < pairs:
            raise InputError(f"{folder / 'train.csv'} holds only {len(known)} matches. Ask for fewer known pairs.")
        tables = read_table(folder / "tableA.csv"), read_table(folder / "tableB.csv")
        positives = pd.concat(map(_matches, splits.values()))
        return cls(*tables, known.head(pairs), splits[split], positives, read_table(gold) if gold.exists() else None)

    def with_easy_pairs(self, folder: Path, draw: int) -> Self:
        """Draw the known pairs from the half of the training matches whose records share the most words."""
        matches = _matches(read_table(folder / "train.csv")).drop_duplicates()
        left, right = (
            [set(" ".join(cells).lower().split()) for cells in table.set_index("id").loc[ids].to_numpy()]
            for table, (_, ids) in zip((self.left, self.right), matches.items(), strict=True)
        )
        overlap = pd.Series([len(a & b) / len(a | b) for a, b in zip(left, right, strict=True)], matches.index)
        easy = matches[overlap >= overlap.median()]
        return replace(self, known=easy.sample(frac=1, random_state=draw).head(len(self.known)))

    def slice(self, rows: int) -> Self:
        """Keep `rows` left rows, the known pairs' first, with their matches and half as many other right rows."""
        tested = _matches(self.test)
        lefts = pd.concat([self.known.iloc[:, 0], tested.iloc[:, 0].sample(frac=1, random_state=0), self.left["id"]])
        lefts = lefts.drop_duplicates().head(max(rows, len(self.known)))
        pairs = pd.concat([self.known, tested, self.gold])
        partners = pairs.loc[pairs.iloc[:, 0].isin(lefts)].iloc[:, 1]
        rights = pd.concat([partners, self.right["id"].sample(min(rows // 2, len(self.right)), random_state=0)])

        def inside(frame: pd.DataFrame) -> pd.DataFrame:
            return frame[frame.iloc[:, 0].isin(lefts) & frame.iloc[:, 1].isin(rights)]

        left, right = self.left[self.left["id"].isin(lefts)], self.right[self.right["id"].isin(rights)]
        gold = None if self.gold is None else inside(self.gold)
        return type(self)(left, right, self.known, inside(self.test), inside(self.positives), gold)


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def _matches(split: pd.DataFrame) -> pd.DataFrame:
    return split[split["label"] == "1"].iloc[:, :2]
