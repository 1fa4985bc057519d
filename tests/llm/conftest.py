from collections import Counter

import pytest

from verl_puer.llm.backbone import Backbone
from verl_puer.llm.hub import TINY


@pytest.fixture(scope="session")
def tiny():
    """The tiny model's backbone, with no engine or trainer."""
    return Backbone(TINY, None, None, Counter())
