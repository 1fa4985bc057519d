import numpy as np

from tests.conftest import rows, table
from verl_puer.data.dataset import Link
from verl_puer.features.store import FeatureStore
from verl_puer.training.mixture import with_mixture


def test_it_doubts_a_pair_that_disagrees_where_the_other_matches_agree_and_raises_none():
    rng = np.random.default_rng(0)
    names, codes, other = (["".join(rng.choice(list("abcdefghijklmnop"), 9)) for _ in range(100)] for _ in range(3))
    left, right = table("a", title=names, code=codes), table("b", title=names, code=[other[0], *codes[1:]])
    pairs = rows([(at, at) for at in range(100)] + [(at, (at + step) % 100) for at in range(100) for step in (1, 2, 3)])
    given = np.where(pairs.left == pairs.right, 2.0, -4.0)
    found = with_mixture(FeatureStore(Link(left, right, (("title", "title"), ("code", "code")))), pairs, given)
    assert found[0] < 2 and (found[1:100] == 2).all() and (found <= given).all()
