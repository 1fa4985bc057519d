"""Engines that follow a script, for tests of the roles and of the workflow above them."""

import json
import re

import numpy as np

from verl_puer.llm.engines import Completion
from verl_puer.llm.picks import format_picks
from verl_puer.reward import format_answer


def records_in(prompt):
    """Return the records that a prompt shows, in order."""
    return [json.loads(line) for line in re.findall(r"\{.*", prompt.chat[-1]["content"])]


class ScriptedEngine:
    """`judge(left, right)` gives a probability of matching, and `write(request)` the Enricher's answers."""

    def __init__(self, judge=None, write=lambda request: ""):
        self.judge, self.write = judge, write
        self.models, self.requests = [], []

    def choose(self, model, prompts, labels):
        self.models.append(model)
        yes = np.array([self.judge(*records_in(prompt)) for prompt in prompts], dtype=float)
        return np.column_stack([yes, 1 - yes])

    def complete(self, model, requests, keep=None):
        self.models.append(model)
        completions = []
        for request in requests:
            texts = [self._answer(request) for _ in range(request.samples)]
            self.requests.append(request)
            completions.append(Completion(texts, len(texts)))
            if keep:
                keep([request], completions[-1:])
        return completions

    def _answer(self, request):
        if request.schema:
            return self.write(request)
        left, *candidates = records_in(request.prompt)
        picked = [bool(self.judge(left, candidate) > 0.5) for candidate in candidates]
        return format_picks(picked) if request.pattern else f"<think>Let me see.</think>{format_answer(picked)}"
