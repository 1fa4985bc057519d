"""Which column of a file of pairs says whether they match. One that might, but not surely, is refused."""

import re

from verl_puer.data.dates import read_date
from verl_puer.errors import InputError
from verl_puer.readers.columns import counts_up, name_words

YES = {"1", "1.0", "yes", "y", "true", "t"}
NO = {"0", "0.0", "no", "n", "false", "f"}
MATCH = {"match", "matched", "same", "duplicate"}
NON_MATCH = {"no match", "non match", "nonmatch", "not a match", "not match", "mismatch", "unmatched", "different"}
NON_MATCH |= {"distinct", "not same", "not the same", "not duplicate", "not a duplicate"}
LABELS = dict.fromkeys(YES | MATCH, 1) | dict.fromkeys(NO | NON_MATCH, 0)
# A column with more different values than this holds no verdict and no grade.
MAX_VERDICTS = 10

_LABEL_NAME = re.compile(r"(is (a )?)?(label|match(ed)?|same|duplicate|gold|(ground )?truth)( label)?")
_INDEX_NAME = re.compile(r"(unnamed \d+|level \d+|index|row|pair( id)?)?")
_REMARK_NAME = re.compile(r"(.* )?(notes?|comments?|remarks?|reason|source|by|reviewer|annotator)")
_SCORE_NAME = re.compile(r"(.* )?(score|similarity|confidence|prob|probability|grade)")
_DENIAL = re.compile(r"(no|not|non|wrong|false|incorrect|different|mismatch|rejected)\b")
_NUMBER = re.compile(r"\d+([.,]\d+)?")


def label_of(cell: str) -> int | None:
    return LABELS.get(_plain(cell))


def is_label_name(name: str) -> bool:
    return bool(_LABEL_NAME.fullmatch(_spelled(name)))


def is_index_name(name: str) -> bool:
    return bool(_INDEX_NAME.fullmatch(_spelled(name)))


class ExtraColumn:
    """A column beside the ids."""

    def __init__(self, name: str | None, shown: str, cells: list[str], *, is_data: bool) -> None:
        """`name` is None with no header, and `shown` is for messages. `is_data` marks what is known to be no label."""
        self.name, self.shown, self.is_data = name, shown, is_data
        self.cells = list(map(_plain, cells))
        self.filled = set(self.cells) - {""}

    @property
    def is_label(self) -> bool:
        """Under a name that we do not know, 1 and 0 or yes and no could be the answer to any question."""
        only_labels = bool(self.filled) and self.filled <= LABELS.keys()
        if self.name is None:
            return only_labels
        return is_label_name(self.name) or (only_labels and bool(self.filled & (MATCH | NON_MATCH)))

    @property
    def might_be_label(self) -> bool:
        if self.filled & NON_MATCH or (self.filled <= LABELS.keys() and self.filled & NO):
            return True
        if self.is_data or _REMARK_NAME.fullmatch(_spelled(self.name or "")):
            return any(map(_DENIAL.match, self.filled))
        if all(any(read_date(cell[:10])) for cell in self.filled):
            return False
        few_verdicts = 1 < len(set(self.cells)) <= min(MAX_VERDICTS, len(self.cells) - 1)
        return few_verdicts or self._has_low_scores or any(map(_DENIAL.match, self.filled))

    @property
    def _has_low_scores(self) -> bool:
        scores = [float(cell.replace(",", ".")) for cell in self.filled if _NUMBER.fullmatch(cell)]
        if not scores or counts_up(self.cells):
            return False
        is_score = max(scores) <= 1 or bool(_SCORE_NAME.fullmatch(_spelled(self.name or "")))
        return is_score and min(scores) < max(*scores, 1) / 2


def label_column(columns: list[ExtraColumn], source: str) -> ExtraColumn | None:
    """Return the column with the labels, or None if every pair is a match."""
    called_label = [column for column in columns if _spelled(column.name or "") == "label"]
    labels = called_label or [column for column in columns if column.is_label]
    if len({tuple(map(label_of, column.cells)) for column in labels}) == 1:
        return labels[0]
    if doubtful := labels or [column for column in columns if column.might_be_label]:
        values = ", ".join(map(repr, sorted(set(doubtful[0].cells))[:4]))
        raise InputError(
            f"{source}: {doubtful[0].shown} ({values}) might say which pairs match. If it does, call it `label`, "
            "with 1 for a match and 0 for a non-match. If not, remove it."
        )
    return None


def _plain(cell: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+", " ", cell.strip().lower())


def _spelled(name: str) -> str:
    return " ".join(name_words(name))
