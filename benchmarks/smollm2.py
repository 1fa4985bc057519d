"""Runs the LLM pipeline with a small real model, and measures what SFT taught its Matcher and its Selector.

usage: python benchmarks/smollm2.py SET_FOLDER OUT
"""

import logging
import sys
from pathlib import Path

from sklearn.metrics import roc_auc_score

import verl_puer
from verl_puer.api.roles import build_roles
from verl_puer.llm.engines import Request
from verl_puer.prompts import selector_chat
from verl_puer.prompts.matcher import matcher_chat
from verl_puer.reward import parse_answer
from verl_puer.roles import Pairs
from verl_puer.readers.load import read_pairs

PAIRS_PER_LABEL, LISTS = 200, 50


def main(data, out):
    tables, config = (data / "tableA.csv", data / "tableB.csv"), Path(__file__).with_suffix(".yaml")
    run = verl_puer.match(*tables, known=data / "known-0.csv", out=out, config=config, progress=True)
    roles, stages = build_roles(run.config, ()), {stage["name"]: out / stage["folder"] for stage in run.summary["stages"]}
    valid = read_pairs(data / "valid.csv", "pairs", run.inputs).assign(view=0)

    backbone, sample = roles.matcher.backbone, valid.groupby("label").sample(PAIRS_PER_LABEL, random_state=0)
    prompts = list(map(backbone.prompter(matcher_chat, 1024), Pairs([run.view], sample).records()))
    labels = [backbone.label(text) for text in run.config.llm.matcher.labels]
    for name, folder in ("before SFT", None), ("after SFT", stages["round1-matcher-continued"]):
        auc = roc_auc_score(sample["label"], backbone.choose(backbone.model(folder), prompts, labels)[:, 0])
        print(f"Matcher AUC on {len(sample)} pairs of valid.csv, {name}: {auc:.3f}", flush=True)

    size, budget = run.config.workflow.list_size, run.config.llm.grpo.max_answer_tokens
    groups = [group.head(size) for _, group in valid.groupby("left") if len(group) >= size][:LISTS]
    lists = [
        [pairs[0][0], *(right for _, right in pairs)] for pairs in (Pairs([run.view], g).records() for g in groups)
    ]
    requests = [Request(prompt, budget) for prompt in map(backbone.prompter(selector_chat, 1024), lists)]
    # The stage keeps the cold start's adapter beside the model that GRPO made from it.
    for name, folder in ("before", None), ("after", stages["round1-selector"]):
        answers = backbone.complete(backbone.model(folder), requests)
        valid_answers = sum(parse_answer(answer.texts[0], size) is not None for answer in answers)
        print(f"Valid unconstrained Selector answers, {name} the cold start: {valid_answers} of {len(answers)}")


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("verl_puer").setLevel(logging.INFO)
    main(*map(Path, sys.argv[1:]))
