import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manyarm as ma
from manyarm.worlds import DiaryWorld, base

WORLD = DiaryWorld(2000)
DIARY = WORLD.diary(1)


def test_situations_are_distinct_leaves_that_recur_unevenly():
    assert len({tuple(it.values()) for it in DIARY.situations}) == len(DIARY.situations) == 300
    for name, ontology in zip(WORLD.ontologies.names, WORLD.ontologies.ontologies, strict=True):
        assert {ontology.depth(it[name]) for it in DIARY.situations} == {4}
    counts = np.bincount(DIARY.entries(np.random.default_rng(0), 100_000))
    assert_allclose(counts / 100_000, DIARY.shares, atol=0.003)
    assert np.sort(counts)[-30:].sum() > 45_000


def test_critical_situations_are_those_that_a_guard_matches_in_full():
    bandit = ma.Bandit(ma.policies.contextual_epsilon(WORLD.ontologies, WORLD.critical), range(2))
    assert [bandit.choose(it).why.similarity > 1 - 1e-9 for it in DIARY.situations] == DIARY.critical
    assert DIARY.shares @ DIARY.critical == pytest.approx(0.18)
    critical = itertools.compress(DIARY.activities, DIARY.critical)
    assert set(critical) == {"review", "client visit", "business meal"}


def test_tastes_are_as_alike_as_their_situations():
    covariance = np.cov(np.log(DIARY.rates / (1 - DIARY.rates))[::10])
    pairs = itertools.product(DIARY.situations[::10], repeat=2)
    similarity = np.reshape([WORLD.ontologies.similarity(*pair) for pair in pairs], (30, 30))
    # Between leaves of depth 4, twelve times the similarity counts the shared concepts and three roots.
    assert_allclose(covariance, 0.6**2 + 0.3**2 * (12 * similarity - 3 + np.eye(30)), atol=0.13)


def test_the_seed_decides_the_diary():
    again, other = WORLD.diary(1), WORLD.diary(2)
    assert_array_equal(again.rates, DIARY.rates)
    assert again.groups == DIARY.groups != other.groups


def test_blocks_are_bounded_and_follow_the_diary_as_documents_turn_over(monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_CELLS", 4000)
    world = DiaryWorld(40, turnover=1)
    diary, blocks = world.diary(3), list(world.blocks(400, 3))
    assert [len(block.log) for block in blocks] == [100] * 4
    offered = []
    for log, means, _ in blocks:
        (chunk,) = log.chunks
        for context, pool, row in zip(chunk.contexts.to_dicts(), chunk.pools, means, strict=True):
            offered.append(log.pools[pool].tolist())
            assert_array_equal(row, diary.rates[diary.situations.index(context), offered[-1]])
    assert (offered[0], offered[-1]) == (list(range(40)), list(range(40, 80)))


@pytest.mark.parametrize(
    "options", [{"documents": 1}, {"documents": 10**6}, {"click_rate": 0.9}, {"turnover": -1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ma.InputError, match=next(iter(options))):
        DiaryWorld(**options)
