"""Sets up the judge of the settings, and adds it to a fit."""

from functools import partial
from pathlib import Path

from verl_puer.api.roles import build_roles
from verl_puer.config.core import Config
from verl_puer.data.pairs import Pairs
from verl_puer.inputs import Inputs
from verl_puer.judge.recorded import RecordedGrader
from verl_puer.judge.served import ServedGrader, examples_of
from verl_puer.readers.grades import check_some_fit, read_recorded_grades
from verl_puer.scoring.judging import Grader
from verl_puer.scoring.model import Result
from verl_puer.store.results import load_result, save_result
from verl_puer.store.stages import Stages
from verl_puer.training.consulting import Consultation
from verl_puer.training.judging import graded_as, graded_by, heed_grades

STAGES = ("judge", "judge-corrector", "judge-decision")


def build_grader(inputs: Inputs, config: Config, root: Path) -> Grader:
    """A served judge keeps its answers in the run folder `root`."""
    judge = config.judge
    if judge.grades:
        return RecordedGrader(read_recorded_grades(judge.grades, inputs, config.tables), judge.max_pairs)
    return ServedGrader(judge, inputs.task, root)


def check_judge(inputs: Inputs, config: Config, *, dry_run: bool) -> None:
    """Refuse a file of grades that cannot be used, or a key that is not there, before any training."""
    if config.judge.grades:
        read_recorded_grades(config.judge.grades, inputs, config.tables)
        check_some_fit(config.judge.grades, inputs, config.tables)
    elif config.judge.url and not dry_run:
        config.judge.key("judge")


def add_judge(saved: Path, inputs: Inputs, config: Config, stages: Stages, earlier: Result | None) -> Path:
    """Return the folder of the result that the judge makes of the `saved` one.

    Given an `earlier` result on the same tables, it takes that one's grades, and asks nothing.
    """
    task, root, roles = inputs.task, stages.root, build_roles(config)
    grader = build_grader(inputs, config, root)

    def grade(out: Path) -> Path:
        first = load_result(saved, root)
        if earlier and earlier.model.judge:
            return save_result(graded_as(earlier, first), root, out)
        shown = examples_of(task) if config.judge.url else Pairs.empty()
        return save_result(graded_by(grader, shown, first, task, roles), root, out)

    stages.usage = grader.usage
    stages.depend_on([grader.settings, grader.max_pairs])
    graded = load_result(stages.run("judge", grade), root)
    result = heed_grades(graded, task, roles, config, stages)
    return stages.run("judge-decision", partial(save_result, result, root))


def plan_judge(first: Result, inputs: Inputs, config: Config, root: Path) -> str:
    """Say what the judge would be asked after this first pass, and ask nothing."""
    corrector, grader = build_roles(Config()).corrector, build_grader(inputs, config, root)
    return Consultation.start(first, inputs.task, corrector, grader).plan() or "The judge has nothing new to read."
