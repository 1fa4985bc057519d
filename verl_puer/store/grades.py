"""Every answer that a served judge has been paid for. It is kept by the records' content, so it outlives their ids."""

import json
import math
from contextlib import suppress
from pathlib import Path

from verl_puer.store.folder import JUDGE_LOG
from verl_puer.store.lines import append_lines


class GradeLog:
    """One judge's grades, by the digest of a pair. An answer that could not be read is NaN, and is not asked again."""

    def __init__(self, root: Path, judge: str) -> None:
        self.path, self.judge = root / JUDGE_LOG, judge
        self.grades: dict[str, float] = {}
        self.gaps = 0  # how often requests have failed, and left pairs to ask about again
        for line in self.path.read_bytes().splitlines() if self.path.exists() else []:
            with suppress(ValueError, LookupError, TypeError):
                if (entry := json.loads(line))["judge"] != judge:
                    continue
                if "failed" in entry:
                    self.gaps += 1
                else:
                    self.grades[entry["pair"]] = math.nan if entry["grade"] is None else float(entry["grade"])

    def note_failures(self, count: int) -> None:
        append_lines(self.path, [{"judge": self.judge, "failed": count}])

    def add(self, pairs: list[str], grades: list[int] | None) -> None:
        by_pair: dict[str, int | None] = dict(zip(pairs, grades, strict=True)) if grades else dict.fromkeys(pairs)
        append_lines(self.path, ({"judge": self.judge, "pair": pair, "grade": own} for pair, own in by_pair.items()))
        self.grades |= {pair: math.nan if grade is None else grade for pair, grade in by_pair.items()}
