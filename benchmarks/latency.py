"""Measures the small waits: `puer --help`, one new row, and an LLM Matcher's reading of one record's candidates.

usage: python benchmarks/latency.py RUN [MODEL]

New rows are the run's own, with a word added. The model reads each of ten left rows with its 20 candidates.
"""

import subprocess
import sys
import time
from statistics import median

import verl_puer
from verl_puer.prompts.matcher import matcher_chat

ROWS, RECORDS = 30, 10


def seconds(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def new_rows(run):
    for at, side in enumerate(("left", "right")):
        read = run.inputs.as_read[run.link.tables[at].name]
        rows, main = read.cells.head(ROWS).copy(), run.link.alignment[0][at]
        rows[main] += " new"
        rows[read.id_column] += "-new"
        first, *rest = (seconds(run.predict, **{side: rows[row : row + 1]}) for row in range(len(rows)))
        print(f"One new {side} row: {1000 * median(rest):.0f} ms, after {first:.1f} s for the first")


def shared_prefix(run, name):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from verl_puer.llm.engines.batches import padded
    from verl_puer.llm.engines.prefixes import next_token_logits

    network, tokenizer = (
        AutoModelForCausalLM.from_pretrained(name, dtype="float32"),
        AutoTokenizer.from_pretrained(name),
    )
    plain = shared = 0
    scores = run.link.directed(run.result.scores)
    for row in range(RECORDS):
        pairs = scores[(scores.left == row) & (scores.rank <= 20)]
        chats = [matcher_chat(*run.link.records(*pair)) for pair in pairs.tuples()]
        prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, return_dict=False)
        with torch.inference_mode():
            plain += seconds(network, **padded(prompts, "cpu"), logits_to_keep=1, use_cache=False)
        shared += seconds(next_token_logits, network, prompts, [0, 1], run.config.llm.inference.batch_tokens)
    print(f"20 candidates: {plain / RECORDS:.2f} s padded, {shared / RECORDS:.2f} s shared, {plain / shared:.1f} times")


if __name__ == "__main__":
    command = [sys.executable, "-m", "verl_puer", "--help"]
    print(f"--help: {median(seconds(subprocess.run, command, capture_output=True) for _ in range(9)):.2f} s")
    loaded = verl_puer.load(sys.argv[1])
    new_rows(loaded)
    if sys.argv[2:]:
        shared_prefix(loaded, sys.argv[2])
