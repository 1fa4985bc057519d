"""Scores a run on a public benchmark."""

from verl_puer.api.run import Run
from verl_puer.benchmarks.catalogue import Benchmark
from verl_puer.benchmarks.sample import Sample
from verl_puer.metrics import Scores


def measure(run: Run, benchmark: Benchmark, sample: Sample) -> dict[str, Scores]:
    """Return the scores on the `test pairs` and, where the gold list is complete, on the `whole tables`."""
    if not benchmark.has_tables:
        return {"test pairs": Scores.from_flags(run.score(sample.test)["match"], sample.test["label"] == "1")}
    scores = {"test pairs": run.evaluate(pairs=sample.test)}
    return scores if sample.gold is None else {**scores, "whole tables": run.evaluate(gold=sample.gold)}
