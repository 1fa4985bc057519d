"""Runs the public benchmarks, and scores runs on them."""

import logging
import resource
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from verl_puer.api.matching import dedupe, match, resolve
from verl_puer.api.run import Run
from verl_puer.benchmarks.catalogue import BENCHMARKS, ENTITY_SETS, Benchmark, KnownKind, find
from verl_puer.benchmarks.download import locate
from verl_puer.benchmarks.entities import known_pairs, locate_entities
from verl_puer.benchmarks.sample import Sample
from verl_puer.config.load import load_config
from verl_puer.metrics import PairMetrics, calibration_error
from verl_puer.processes import in_own_process
from verl_puer.readers.load import read_gold
from verl_puer.startup import collect_garbage_seldom, import_lightgbm_alone

PLAUSIBLE = 0.1  # calibration is measured on pairs above this probability

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    """What every run of one `puer benchmark` is given."""

    config: str
    overrides: Sequence[str]
    known: KnownKind
    pairs: int
    split: str


def run_benchmarks(names: Sequence[str], trial: Trial, draws: int) -> Iterator[dict[str, Any]]:
    """Yield the figures of each draw of each set. A run has a process of its own, so its time includes imports."""
    load_config(trial.config, trial.overrides)
    names = names or [name for name in BENCHMARKS if name != "company"]
    folders = [locate_entities(name) if name in ENTITY_SETS else locate(find(name), Path("data")) for name in names]
    for name, folder in zip(names, folders, strict=True):
        # An entity set has one file of easy pairs.
        has_draws = trial.known == KnownKind.RANDOM or (trial.known == KnownKind.EASY and name not in ENTITY_SETS)
        for draw in range(draws if has_draws else 1):
            logger.info("%s, draw %d", name, draw + 1)
            figures = in_own_process(_as_a_command, name, folder, draw, trial)
            yield {"set": name, "draw": draw} | {key: round(float(value), 3) for key, value in figures.items()}


def measure(run: Run, benchmark: Benchmark, sample: Sample) -> dict[str, PairMetrics]:
    """Return the scores on the `test pairs` and, where the gold list is complete, on the `whole tables`."""
    if not benchmark.has_tables:
        return {"test pairs": PairMetrics.from_flags(run.score(sample.test)["match"], sample.test["label"] == "1")}
    scores = {"test pairs": run.evaluate(pairs=sample.test)}
    return scores if sample.gold is None else {**scores, "whole tables": run.evaluate(gold=sample.gold)}


def _as_a_command(name: str, folder: Path, draw: int, trial: Trial) -> dict[str, float]:
    collect_garbage_seldom()
    import_lightgbm_alone()
    return (_deduplicate if name in ENTITY_SETS else _link)(name, folder, draw, trial)


def _link(name: str, folder: Path, draw: int, trial: Trial) -> dict[str, float]:
    benchmark, sample = find(name), Sample.draw(folder, pairs=trial.pairs, draw=draw, split=trial.split)
    sample = sample.with_easy_pairs(folder, draw) if trial.known == KnownKind.EASY else sample
    known = None if trial.known == KnownKind.NONE else sample.known
    with tempfile.TemporaryDirectory(prefix="puer-") as out:
        run = match(sample.left, sample.right, known=known, out=out, config=trial.config, overrides=trial.overrides)
        cost = _cost_so_far()
        scores = measure(run, benchmark, sample)
    figures = {"pair F1": 100 * scores["test pairs"].f1}
    # Everything else counts the test pairs too, so tuning must not see it.
    if trial.split == "test":
        recall = 100 * run.blocking(sample.positives)["PC"]
        figures |= {"PC": recall.iloc[-1], "PC at paper's K": recall.head(benchmark.blocking_k).iloc[-1]}
        if truth := scores.get("whole tables"):
            figures |= {"table F1": 100 * truth.f1, "ECE": _calibration_error(run, sample)} | _honesty(run, truth)
    return figures | cost


def _deduplicate(name: str, folder: Path, draw: int, trial: Trial) -> dict[str, float]:
    known = known_pairs(folder, trial.known, draw, trial.pairs)
    with tempfile.TemporaryDirectory(prefix="puer-") as out:
        job = (
            partial(resolve, sources)
            if (sources := sorted(folder.glob("source*.csv")))
            else partial(dedupe, folder / "table.csv")
        )
        run = job(known=known, out=out, config=trial.config, overrides=trial.overrides)
        cost = _cost_so_far()
        truth = run.evaluate(entities=folder / "entities.csv")
        return {"entity F1": 100 * truth.f1} | _honesty(run, truth) | cost


def _cost_so_far() -> dict[str, float]:
    used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return {
        "CPU s": sum(part.ru_utime + part.ru_stime for part in used),
        "GB": max(part.ru_maxrss for part in used) / (1e9 if sys.platform == "darwin" else 1e6),
    }


def _calibration_error(run: Run, sample: Sample) -> float:
    scores, gold = run.result.scores, read_gold(sample.gold, run.inputs, run.config.tables)
    scores = scores[scores.probability > PLAUSIBLE].without(run.inputs.task.labels)
    return calibration_error(scores.probability, scores.isin(gold))


def _honesty(run: Run, truth: PairMetrics) -> dict[str, float]:
    """Compare the run's own estimates with the truth."""
    figures = {}
    for letter, name in ("P", "precision"), ("R", "recall"):
        interval = run.summary["estimates"][name]
        figures[f"{letter} held"] = interval["low"] <= getattr(truth, name) <= interval["high"]
        figures[f"{letter} width"] = 100 * (interval["high"] - interval["low"])
    return figures
