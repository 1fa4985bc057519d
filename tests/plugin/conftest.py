import random

import pytest

from tests.plugin import colours


@pytest.fixture(scope="session")
def tokenizer():
    return colours.selector_tokenizer()


@pytest.fixture(scope="session")
def cold_start(tmp_path_factory, tokenizer):
    """A model that answers validly but seldom picks a match, since its last lesson leaves most matches unlabelled."""
    generator, rows = random.Random(1), colours.split()[1] * 6
    lessons = [
        (steps, [colours.demonstration(row, generator, keep) for row in rows]) for steps, keep in [(600, 1), (60, 0.35)]
    ]
    return colours.build_model(tmp_path_factory.mktemp("cold-start"), tokenizer, lessons)
