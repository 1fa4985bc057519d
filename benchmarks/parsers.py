"""Times the parsers on hostile text of two sizes. A linear one takes about ten times as long on the larger.

usage: python benchmarks/parsers.py
"""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

from verl_puer import PuerError
from verl_puer.llm.picks import parse_picks
from verl_puer.prompts.enrichment import parse_proposal, parse_values
from verl_puer.readers.load import load_inputs
from verl_puer.reward.answers import parse_answer

SIZES = 300_000, 3_000_000
EXAMPLE = Path(__file__).parents[1] / "examples/products"


def read_pairs(text):
    with tempfile.TemporaryDirectory() as folder, suppress(PuerError):
        (file := Path(folder, "pairs.csv")).write_text(text)
        load_inputs(EXAMPLE / "left.csv", EXAMPLE / "right.csv", file)


# Each text is a beginning, a part that is repeated, and an end.
ANSWERS = [("", "<positive>", ""), ("<positive>[", "1, ", "1]</positive><negative>[]</negative>"), ("", " ", "x")]
JSON = [("", "[", ""), ('{"1":{"a":"', "a ", '"}}'), ("", "9", ""), ('{"attributes":[', '"a b",', '"c"]}')]
PAIRS = [("a,b\n", "00007,S7726\n", "x,y"), ("a,b\n", '"', ""), ("a,b\n", ",", "x"), ("", "1,2\n", ""), ("", "\n", "")]
PARSERS = {
    "the Selector's answer": (lambda text: (parse_answer(text, 6), parse_picks(text, 6)), ANSWERS),
    "enrichment": (lambda text: (parse_values(text, ["a"], 1), parse_proposal(text)), JSON),
    "pair files": (read_pairs, PAIRS),
}


def seconds(parse, text):
    started = time.process_time()
    parse(text)
    return time.process_time() - started


if __name__ == "__main__":
    for name, (parse, shapes) in PARSERS.items():
        worst = [max(seconds(parse, a + part * (size // len(part)) + b) for a, part, b in shapes) for size in SIZES]
        print(f"{name}:", *(f"{time:.3f} s for {size:,} characters." for time, size in zip(worst, SIZES, strict=True)))
