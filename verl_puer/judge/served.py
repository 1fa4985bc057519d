"""A judge on a chat server."""

import logging
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from verl_puer.config.server import JudgeConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Candidates, Flags, Floats, Labels, Pairs
from verl_puer.errors import StageError
from verl_puer.inputs import Task
from verl_puer.prompts import Chat
from verl_puer.prompts.judge import (
    BYTES_PER_TOKEN,
    CANDIDATES_SIZE,
    MAX_CANDIDATES,
    answer_format,
    judge_chat,
    line,
    read_grades,
    system_message,
)
from verl_puer.scoring.context import Context, Records
from verl_puer.store.grades import GradeLog
from verl_puer.store.lines import digest

if TYPE_CHECKING:
    from verl_puer.llm.client import ChatClient

MATCH_EXAMPLES, NON_MATCH_EXAMPLES = 3, 1
# An answer takes a few tokens for each pair. The limit leaves room for a model that reasons although told not to.
TOKENS_PER_GRADE, MAX_ANSWER_TOKENS = 8, 4096
MAX_FAILURES_IN_A_ROW = 8

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """A record and some of its candidates."""

    chat: Chat
    pairs: list[str]  # their digests


def examples_of(task: Task) -> Labels:
    """Return the known pairs that the judge is shown."""
    others = task.given.without(task.known)
    return Labels.concat(task.known.sample(MATCH_EXAMPLES, seed=0), others.sample(NON_MATCH_EXAMPLES, seed=0))


class ServedGrader:
    def __init__(self, config: JudgeConfig, task: Task, root: Path) -> None:
        self.config, self.max_pairs, self.usage = config, config.max_pairs, Counter[str]()
        shown = examples_of(task)
        examples = zip(shown.tuples(), shown.is_match.tolist(), strict=True)
        self._system = system_message(config.instruction, [(*task.link.records(*pair), is_) for pair, is_ in examples])
        # The examples and the address are left out, so that a change to them costs nothing.
        self._log = GradeLog(root, digest(config.model, config.instruction, config.extra_body))
        # A fit in which requests failed is not taken as finished, so the same command asks for the rest.
        self.settings, self._lock = (self._log.judge, self._log.gaps), threading.Lock()
        self._failures: list[StageError] = []  # since the last reply

    def can_grade(self, pairs: Pairs, records: Records) -> Flags:
        return np.ones(len(pairs), bool)

    def plan(self, pairs: Pairs, records: Records) -> str:
        store, shown = records.show(Pairs(*pairs.ends))
        _, requests = self._requests(store.link, shown)
        if not (count := sum(len(request.pairs) for request in requests)):
            return ""
        size = sum(len(message["content"].encode()) for request in requests for message in request.chat)
        return (
            f"The judge, {self.config.model} at {self.config.url}, will be sent up to {count:,} pairs in about "
            f"{len(requests):,} requests: about {size // BYTES_PER_TOKEN:,} tokens read and "
            f"{count * TOKENS_PER_GRADE:,} written, and more if the model reasons. judge.max_pairs sets the limit."
        )

    def grade(self, pairs: Candidates, context: Context, records: Records) -> Floats:
        store, shown = records.show(Pairs(*pairs.ends))
        digests, requests = self._requests(store.link, shown)
        if requests:
            # Nothing is paid for that could not be saved.
            self._log.add([], None)
            failures = list(filter(None, self._client.map(self._ask, requests)))
            if len(failures) == len(requests) and not self.usage:
                raise failures[-1]
            if failures:
                self._log.note_failures(len(failures))
                logger.warning(
                    "%d of %d requests to the judge failed. The same command asks them again. %s",
                    len(failures),
                    len(requests),
                    failures[-1],
                )
        return np.array([self._log.grades.get(pair, np.nan) for pair in digests])

    @cached_property
    def _client(self) -> "ChatClient":
        from verl_puer.llm.client import ChatClient

        return ChatClient(self.config, "judge")

    def _requests(self, link: Link, pairs: Pairs) -> tuple[list[str], list[Request]]:
        """Return each pair's digest, and the requests for those that have no saved answer."""
        text = cache(lambda side, row: line(link.tables[side].record(row)))
        lines = [(text(0, left), text(1, right)) for left, right in pairs.tuples()]
        digests = [digest(*sorted(both)) for both in lines]
        by_record = defaultdict(list)
        # The order of the digests is as good as random, so a candidate's place says nothing of its probability.
        for pair, (record, candidate) in sorted(dict(zip(digests, lines, strict=True)).items()):
            if pair not in self._log.grades:
                by_record[record].append((pair, candidate))
        requests = []
        for record, candidates in by_record.items():
            count = min(MAX_CANDIDATES, CANDIDATES_SIZE // max(len(own.encode()) for _, own in candidates))
            for start in range(0, len(candidates), count):
                asked = dict(candidates[start : start + count])
                requests.append(Request(judge_chat(self._system, record, list(asked.values())), list(asked)))
        return digests, requests

    def _ask(self, request: Request) -> StageError | None:
        """Save the answer to a request, or return why there is none."""
        from verl_puer.llm.client import RequestError

        count = len(request.pairs)
        wishes = {"temperature": 0, "max_tokens": MAX_ANSWER_TOKENS, "response_format": answer_format(count)}
        try:
            reply = self._client.ask(str(self.config.model), request.chat, **wishes)
        except RequestError as error:
            self._failures.append(error)
            if len(self._failures) >= MAX_FAILURES_IN_A_ROW:
                raise
            return error
        with self._lock:
            self._log.add(request.pairs, None if reply.is_cut_off else read_grades(reply.text, count))
            self.usage.update(requests=1, tokens_read=reply.tokens_read, tokens_written=reply.tokens_written)
            self._failures.clear()
        return None
