"""The cascade on Amazon-Google, with the LLM roles answered by scripted engines."""

import random
from functools import cache

import pytest

from tests.llm.scripted import ScriptedEngine
from verl_puer.api.fit import fit, prepare
from verl_puer.api.llm_roles import llm_roles
from verl_puer.api.roles import build_roles
from verl_puer.blocker import FusedBlocker
from verl_puer.config.load import load_config
from verl_puer.llm.counting import CountingBackend, CountingTokenizer
from verl_puer.metrics import PairMetrics
from verl_puer.readers.load import read_gold
from verl_puer.store.results import load_result

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cascade(data, tmp_path_factory):
    """Return a function from a judge to the table F1 of both passes, and a judge that knows the gold list."""
    folder, root = data / "amazon-google", tmp_path_factory.mktemp("cascade")
    config = load_config("llm", ["llm.enrichment.enabled=false", "blocker.encoder=null"])
    inputs = prepare(folder / "tableA.csv", folder / "tableB.csv", folder / "known-0.csv", load_config())
    gold, labels = read_gold(folder / "matches.csv", inputs, config.tables), inputs.task.labels
    truth = {str(inputs.task.link.records(*pair)) for pair in gold.tuples()}
    gold = gold.without(labels)

    def table_f1(saved):
        found = load_result(saved, root).matches.without(labels)
        return 100 * PairMetrics(found.isin(gold).sum(), len(found), len(gold)).f1

    def run(name, judge):
        def roles_for(settings):
            if settings.roles == "compact":
                return build_roles(settings)
            trainer = CountingBackend(settings.llm, cache(lambda _: CountingTokenizer()))
            parts = {"trainer": trainer, "reinforce": trainer.reinforce, "open_tokenizer": trainer.tokenizer}
            return llm_roles(settings, FusedBlocker(settings.blocker), engine=ScriptedEngine(judge), **parts)

        # The model's name enters the stage hashes, so only the first pass is shared between judges.
        config.llm.model = name
        stages, [saved] = fit(inputs, config, roles_for, root)
        [first] = (root / stage["folder"] for stage in stages.done if stage["name"] == "compact-decision")
        compact, final = table_f1(first), table_f1(saved)
        print(f"Table F1 with the judge {name}: compact {compact:.1f}, cascade {final:.1f}")
        return compact, final

    return run, lambda *pair: str(pair) in truth


@pytest.mark.parametrize("name", ["yes", "no", "random"])
def test_a_useless_model_leaves_the_result_as_it_was(cascade, name):
    chance = {"yes": lambda: 1, "no": lambda: 0, "random": random.Random(0).random}[name]
    compact, final = cascade[0](name, lambda *pair: chance())
    assert final == pytest.approx(compact, abs=0.5)


def test_a_model_that_knows_the_answers_raises_it(cascade):
    compact, final = cascade[0]("gold", cascade[1])
    assert final >= compact + 5
