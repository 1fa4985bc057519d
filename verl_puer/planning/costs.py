"""The dry run: the real workflow in a temporary folder, with stand-ins that count what the models would do."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from verl_puer.api.fit import fit
from verl_puer.api.judge import plan_judge
from verl_puer.api.llm_roles import llm_roles
from verl_puer.api.master import number_clusters
from verl_puer.api.roles import build_roles, without_ablated
from verl_puer.blocker import FusedBlocker
from verl_puer.config.core import Config
from verl_puer.data.pairs import Floats
from verl_puer.features.store import Views
from verl_puer.inputs import Inputs
from verl_puer.llm.counting import CountingBackend, CountingTokenizer
from verl_puer.llm.hub import is_reachable
from verl_puer.llm.node import needs
from verl_puer.llm.node.shapes import shape_of
from verl_puer.llm.playing import playing_roles
from verl_puer.llm.tokens import load_tokenizer
from verl_puer.reward import Weights
from verl_puer.roles import Matcher, Roles, Selector
from verl_puer.store.results import load_result

# The word in the name of a stage that trains each role.
ROLE_STAGES = {"enrichment": "enricher", "matcher": "matcher", "selector": "selector"}


@dataclass(frozen=True)
class Step:
    """One stage of a plan."""

    name: str
    commands: list[str]
    tokens_read: int
    tokens_written: int
    disk: float  # bytes that it leaves


@dataclass(frozen=True)
class Plan:
    """What a run would do. Printing it gives the report of `--dry-run`."""

    steps: list[Step]
    disk_at_most: float
    disk_at_end: float
    notes: list[str]

    @property
    def tokens_read(self) -> int:
        return sum(step.tokens_read for step in self.steps)

    @property
    def tokens_written(self) -> int:
        return sum(step.tokens_written for step in self.steps)

    def __str__(self) -> str:
        lines = [f"{'Stage':<36}{'Tokens read':>14}{'Tokens written':>16}{'Disk':>12}"]
        for step in self.steps:
            lines.append(f"{step.name:<36}{step.tokens_read:>14,}{step.tokens_written:>16,}{_size(step.disk):>12}")
            lines += (f"    {command}" for command in step.commands)
        tokens = f"{self.tokens_read:,} read and {self.tokens_written:,} written"
        disk = f"about {_size(self.disk_at_most)} at most, and {_size(self.disk_at_end)} at the end"
        totals = [f"Tokens: {self.tokens_read + self.tokens_written:,} ({tokens}, training included)", f"Disk: {disk}"]
        return "\n".join([*lines, "", *totals, *self.notes, "Nothing was written to the run folder."])


@dataclass(frozen=True)
class _Prompted:
    """An LLM role whose tokens are counted, while a compact model supplies plausible answers."""

    counted: Matcher | Selector
    answering: Matcher | Selector
    settings: object = None

    def fit(self, views: Views, examples: Any, start_from: Path | None, out: Path) -> Path:
        self.counted.fit(views, examples, start_from, out)
        (out / "compact").mkdir()
        self.answering.fit(views, examples, start_from and start_from / "compact", out / "compact")
        return out

    def predict(self, model: Path, tables: Any, pairs: Any) -> Floats:
        self.counted.predict(model, tables, pairs)
        return self.answering.predict(model / "compact", tables, pairs)

    def weights(self, model: Path) -> Weights:
        return Weights()

    def outcome(self, model: Path) -> None:
        return None


def plan(inputs: Inputs, config: Config, out: Path | None = None) -> Plan:
    """Return the stages of a run, with their commands and the tokens and disk that they need.

    A judge is not counted for the answers that the run folder `out` holds already.
    """
    commands: dict[str, list[str]] = defaultdict(list)

    def announce(stage: str, count: int) -> None:
        backend.commands = commands[stage]

    backend = CountingBackend(config.llm, cache(_counter))
    with tempfile.TemporaryDirectory(prefix="puer-") as folder:
        stages, [saved] = fit(inputs, config, partial(_stand_ins, backend), Path(folder), announce)
        first = load_result(saved, stages.root)
        notes = [plan_judge(first, inputs, config, out or stages.root)] if config.judge.enabled else []
        number_clusters(inputs, stages, saved)
        steps = [
            Step(
                stage["name"],
                [command.replace(folder, "RUN") for command in commands[stage["name"]]],
                stage["tokens_read"],
                stage["tokens_written"],
                sum(file.stat().st_size for file in Path(folder, stage["folder"]).rglob("*.*")),
            )
            for stage in stages.done
        ]
    return _with_models(steps, config, notes)


def _stand_ins(backend: CountingBackend, config: Config) -> Roles:
    sparse = replace(config.blocker, encoder=None)
    compact = build_roles(replace(config, roles="compact", blocker=sparse))
    if config.roles != "llm":
        return compact
    roles = llm_roles(
        config,
        FusedBlocker(sparse, config.seed),
        engine=backend,
        trainer=backend,
        reinforce=backend.reinforce,
        open_tokenizer=backend.tokenizer,
    )
    matcher, selector = _Prompted(roles.matcher, compact.matcher), _Prompted(roles.selector, compact.selector)
    return without_ablated(replace(roles, matcher=matcher, selector=selector), config)


def _counter(model: str) -> CountingTokenizer:
    return CountingTokenizer(load_tokenizer(model) if is_reachable(model) else None)


def _with_models(steps: list[Step], config: Config, notes: list[str]) -> Plan:
    """Add the sizes of the models, which the stand-ins never wrote."""
    llm, notes = config.llm, [*notes, "The disk figures leave out downloaded models and the dense encoder."]
    roles = playing_roles(config)
    shapes = {name: shape for name, role in roles.items() if role.fine_tune and (shape := shape_of(llm.model_of(role)))}
    sized, held, most, selector, rounds = [], 0.0, 0.0, 0.0, 0
    for step in steps:
        role = next((name for name in shapes if step.commands and ROLE_STAGES[name] in step.name), None)
        size, freed = step.disk, 0.0
        if role == "selector":
            shape, rounds, restarts = shapes[role], rounds + 1, llm.selector.cold_start_every_round
            cold_start = needs.BFLOAT16 * shape.weights if restarts or rounds == 1 else 0
            most = max(most, held + cold_start + needs.checkpoints_on_disk(shape, llm.grpo))
            rounded = (restarts or rounds == config.workflow.rounds) and llm.grpo.in_bfloat16
            whole = (needs.BFLOAT16 if rounded else needs.FLOAT32) * shape.weights
            size, freed, selector = size + whole, selector if config.workflow.prune else 0, whole
        elif role:
            size += needs.FLOAT32 * needs.lora_weights(shapes[role], llm.sft.lora_rank)
        held += size - freed
        sized.append(replace(step, disk=size))
    for model in dict.fromkeys(map(llm.model_of, roles.values())):
        if is_reachable(model):
            notes.append(f"Tokens of {model} were counted with its own tokenizer.")
        else:
            guess = "known from its name" if shape_of(model) else "left out"
            notes.append(
                f"{model} could not be read here, so its name, template and budgets are unchecked, "
                f"its tokens are estimated from words and digits, and its size is {guess}."
            )
    if roles:
        notes.append("The compact models stood in for the LLM's answers, so the real counts will differ somewhat.")
    return Plan(sized, max(most, held), held, notes)


def _size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{size / 1e6:.1f} MB"
