"""Runs the public benchmarks, and scores runs on them."""

import logging
import resource
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from verl_puer.api.matching import match
from verl_puer.api.run import Run
from verl_puer.benchmarks.catalogue import BENCHMARKS, Benchmark, find
from verl_puer.benchmarks.download import locate
from verl_puer.benchmarks.sample import Sample
from verl_puer.config.load import load_config
from verl_puer.metrics import PairMetrics, calibration_error
from verl_puer.processes import in_own_process
from verl_puer.readers.load import read_gold

PLAUSIBLE = 0.1  # calibration is measured on pairs above this probability

logger = logging.getLogger(__name__)


def run_benchmarks(
    names: Sequence[str], config: str, overrides: Sequence[str], *, draws: int, pairs: int, split: str
) -> Iterator[dict[str, Any]]:
    """Yield the figures of each draw of each set. A run has a process of its own, so its time includes imports."""
    load_config(config, overrides)
    chosen = [find(name) for name in names or BENCHMARKS if names or name != "company"]
    for benchmark, folder in [(benchmark, locate(benchmark, Path("data"))) for benchmark in chosen]:
        for draw in range(draws):
            logger.info("%s, draw %d of %d", benchmark.name, draw + 1, draws)
            figures = in_own_process(_run, benchmark, folder, draw, pairs, split, config, overrides)
            yield {"set": benchmark.name, "draw": draw, **figures}


def measure(run: Run, benchmark: Benchmark, sample: Sample) -> dict[str, PairMetrics]:
    """Return the scores on the `test pairs` and, where the gold list is complete, on the `whole tables`."""
    if not benchmark.has_tables:
        return {"test pairs": PairMetrics.from_flags(run.score(sample.test)["match"], sample.test["label"] == "1")}
    scores = {"test pairs": run.evaluate(pairs=sample.test)}
    return scores if sample.gold is None else {**scores, "whole tables": run.evaluate(gold=sample.gold)}


def _run(
    benchmark: Benchmark, folder: Path, draw: int, pairs: int, split: str, config: str, overrides: Sequence[str]
) -> dict[str, float]:
    sample = Sample.draw(folder, pairs=pairs, draw=draw, split=split)
    with tempfile.TemporaryDirectory(prefix="puer-") as out:
        run = match(sample.left, sample.right, known=sample.known, out=out, config=config, overrides=overrides)
        used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
        scores = measure(run, benchmark, sample)
    figures = {"pair F1": 100 * scores["test pairs"].f1}
    # Everything else counts the test pairs too, so tuning must not see it.
    if split == "test":
        recall = 100 * run.blocking(sample.positives)["PC"]
        figures |= {"PC": recall.iloc[-1], "PC at paper's K": recall.head(benchmark.blocking_k).iloc[-1]}
        figures |= _honesty(run, sample, scores["whole tables"]) if "whole tables" in scores else {}
    figures["CPU s"] = sum(part.ru_utime + part.ru_stime for part in used)
    figures["GB"] = max(part.ru_maxrss for part in used) / (1e9 if sys.platform == "darwin" else 1e6)
    return {name: round(float(value), 3) for name, value in figures.items()}


def _honesty(run: Run, sample: Sample, truth: PairMetrics) -> dict[str, float]:
    """Compare the run's probabilities and its own estimates with the gold list."""
    scores, gold = run.result.scores, read_gold(sample.gold, run.inputs, run.config.tables)
    scores = scores[scores.probability > PLAUSIBLE].without(run.inputs.task.labels)
    figures = {"table F1": 100 * truth.f1, "ECE": calibration_error(scores.probability, scores.isin(gold))}
    for letter, name in ("P", "precision"), ("R", "recall"):
        interval = run.summary["estimates"][name]
        figures[f"{letter} held"] = interval["low"] <= getattr(truth, name) <= interval["high"]
        figures[f"{letter} width"] = 100 * (interval["high"] - interval["low"])
    return figures
