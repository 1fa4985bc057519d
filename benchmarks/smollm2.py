"""Runs the LLM pipeline with a small real model, and measures what SFT taught its Matcher and its Selector.

usage: python benchmarks/smollm2.py SET_FOLDER OUT
"""

import logging
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import verl_puer
from verl_puer.api.roles import build_roles
from verl_puer.llm.engines import Request
from verl_puer.prompts import selector_chat
from verl_puer.prompts.matcher import matcher_chat
from verl_puer.readers.load import read_labelled
from verl_puer.reward import parse_answer

PAIRS_PER_LABEL, LISTS = 200, 50


def main(data, out):
    tables, config = (data / "tableA.csv", data / "tableB.csv"), Path(__file__).with_suffix(".yaml")
    run = verl_puer.match(*tables, known=data / "known-0.csv", out=out, config=config, progress=True)
    roles, stages = build_roles(run.config), {stage["name"]: out / stage["folder"] for stage in run.summary["stages"]}
    valid = read_labelled(data / "valid.csv", run.inputs, run.config.tables)

    sample = valid[valid.to_frame().groupby("is_match").sample(PAIRS_PER_LABEL, random_state=0).index.to_numpy()]
    backbone, link = roles.matcher.backbone, run.link
    prompts = list(map(backbone.prompter(matcher_chat, 1024), (link.records(*pair) for pair in sample.tuples())))
    labels = [backbone.label(text) for text in run.config.llm.matcher.labels]
    for name, folder in ("before SFT", None), ("after SFT", stages["round1-matcher-continued"]):
        auc = roc_auc_score(sample.is_match, backbone.choose(backbone.model(folder), prompts, labels)[:, 0])
        print(f"Matcher AUC on {len(sample)} pairs of valid.csv, {name}: {auc:.3f}", flush=True)

    size, budget = run.config.workflow.list_size, run.config.llm.grpo.max_answer_tokens
    lefts, counts = np.unique(valid.left, return_counts=True)
    lists = [
        [link.left.record(row), *map(link.right.record, valid.right[valid.left == row][:size])]
        for row in lefts[counts >= size][:LISTS]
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
