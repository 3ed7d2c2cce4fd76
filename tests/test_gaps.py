"""Objectives that never came, as the service's export marks them."""

import numpy as np
import polars as pl
import pytest

from manyarm.logs.read import read_log

RANDOM = np.random.default_rng(0)
ARMS, CLICKS = RANDOM.integers(2, size=4000), RANDOM.random(4000) < 0.3
SECONDS = RANDOM.uniform(5, 15, 4000) + 2 * ARMS


def exported(name, absent, seconds=SECONDS, **options):
    columns = {"arm": ARMS, "propensity": 0.5, "reward.click": CLICKS * 1.0, "reward.seconds": seconds}
    columns[f"reward.{name}"] = columns[f"reward.{name}"] * ~absent
    columns |= dict.fromkeys(("version", "learned", "state", "group", "pool_probabilities"))
    return read_log(pl.DataFrame(columns | {"missing": [name if it else None for it in absent]}), **options)


def test_an_arm_does_not_lose_by_rewards_that_never_came():
    absent = (ARMS == 1) & (RANDOM.random(4000) < 0.5)
    log = exported("seconds", absent)
    assert [log.rewards[arm == ARMS, 1].mean() for arm in (0, 1)] == pytest.approx([10, 12], abs=0.2)
    assert (log.rewards[:, 0].tolist(), log.contexts) == (CLICKS.tolist(), None)
    assert f"Took {absent.sum():,} rows as lacking 'reward.seconds'" in log.notes[-1]
    assert exported("seconds", absent, ignore="missing").rewards[:, 1].tolist() == list(SECONDS * ~absent)


def test_a_reward_that_is_sent_only_after_a_click_is_0_without_one():
    assert exported("seconds", ~CLICKS).rewards[:, 1].tolist() == list(SECONDS * CLICKS)
    assert exported("click", ~CLICKS).rewards[:, 0].tolist() == CLICKS.tolist()
