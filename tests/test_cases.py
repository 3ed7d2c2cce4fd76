"""The case base: retrieval against a scan, beliefs against the formula, fading, and its memory."""

import itertools

import numpy as np
import polars as pl
import pytest
from bandits import beliefs, file_parts, refused, reloaded, teach
from numpy.testing import assert_allclose

import manyarm as ma

PLACES = {"office": "work", "client": "work", "home": "private", "work": "anywhere", "private": "anywhere"}
COMPANY = {"boss": "colleague", "peer": "colleague", "colleague": "anyone", "alone": "anyone"}
ONTOLOGIES = {"place": PLACES, "with": COMPANY}
OFFICE, CLIENT, HOME = ({"place": place, "with": "alone"} for place in ("office", "client", "home"))


def bandit_of(arms="abc", ontologies=ONTOLOGIES, **options):
    return ma.Bandit(ma.policies.contextual_epsilon(ontologies, **options), list(arms), seed=0)


def taught(bandit, context, rates, rows):
    """So many rows for each arm, with exactly these rates."""
    for row, (arm, rate) in itertools.product(range(rows), rates.items()):
        teach(bandit, context, arm, int((row + 1) * rate) - int(row * rate))
    return bandit


def best(bandit, context):
    return max(scores := bandit.scores(context), key=scores.get)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_the_case_that_is_found_is_as_similar_as_any(count):
    rng = np.random.default_rng(count)
    sizes = rng.integers(2, 60, count)
    trees = {f"key{i}": {f"c{c}": f"c{rng.integers(c)}" for c in range(1, n)} for i, n in enumerate(sizes)}
    situations = ma.situations.Situations(trees, {key: 1 + rng.random() for key in trees})

    def drawn(rows):
        return pl.DataFrame(
            {key: [f"c{c}" for c in rng.integers(n, size=rows)] for key, n in zip(trees, sizes, strict=True)}
        )

    past = drawn(10**count // 2 if count < 3 else 300)
    bandit = bandit_of(ontologies=situations).fit(
        ma.Log.from_arrays(past, ["a"] * len(past), [1] * len(past), 1)
    )
    cases = past.unique().to_dicts()
    for context in drawn(30).to_dicts():
        why = bandit.choose(context).why
        assert why.case in cases
        assert why.case_similarity == pytest.approx(situations.similarity(context, why.case))
        assert why.case_similarity == pytest.approx(max(situations.similarity(context, it) for it in cases))


def test_a_mean_is_drawn_from_the_case_to_its_neighbours_to_all():
    bandit = bandit_of("a", half_life=None, prior=0.0)
    for context, rewards in ((OFFICE, [1, 1, 0]), (CLIENT, [0, 0]), (HOME, [1])):
        for reward in rewards:
            teach(bandit, context, "a", reward)
    harmonic = 1 / np.arange(1, 7)
    usual = harmonic @ [1, 1, 0, 0, 0, 1] / harmonic.sum()
    overall = (3 + 2 * usual) / (6 + 2)
    # The client's is (2/3 + 1) / 2 similar to the office, and home (1/3 + 1) / 2.
    client, home = np.exp(-1 / 6 / 0.1), np.exp(-1 / 3 / 0.1)
    borrowed = 2 * client + home + 2
    near = (home + 2 * overall) / borrowed
    assert bandit.scores(OFFICE)["a"].mean == pytest.approx((2 + borrowed * near) / (3 + borrowed))


def test_a_deviation_follows_the_arms_own_rate_and_its_rows_elsewhere_up_to_a_limit():
    bandit = bandit_of("abcd", half_life=None, prior=0.0)
    taught(taught(bandit, OFFICE, {"a": 0.1, "b": 0.5}, 20), HOME, {"b": 0.5, "c": 0.1}, 10)
    taught(bandit, HOME, {"c": 0.1}, 500)
    means, sds = beliefs(bandit, [OFFICE])[0].T
    assert_allclose(sds**2 * [20 + 2, 30 + 2, 30 * 2, 2], means * (1 - means))


def test_rewards_of_both_signs_share_one_variance():
    bandit = bandit_of("ab", half_life=None, prior=0.0)
    for row in range(40):
        teach(bandit, OFFICE, "a", 3.0 * (row % 2))
        teach(bandit, OFFICE, "b", -1.0)
    assert bandit.scores(OFFICE)["a"].sd == bandit.scores(OFFICE)["b"].sd > 0.1


def test_each_situation_has_its_own_favourite_and_a_new_one_borrows_the_nearest():
    bandit = taught(taught(bandit_of(), OFFICE, {"a": 0.5, "b": 0.1}, 50), HOME, {"a": 0.1, "b": 0.6}, 50)
    assert [best(bandit, context) for context in (OFFICE, HOME, CLIENT)] == ["a", "b", "a"]
    assert bandit.choose(CLIENT).why.case == OFFICE
    assert best(taught(bandit, CLIENT, {"a": 0.1, "b": 0.3}, 200), CLIENT) == "b"


def test_one_lucky_click_does_not_lead_and_a_new_arm_beats_a_proven_poor_one():
    bandit = taught(bandit_of(range(60)), OFFICE, dict.fromkeys(range(3, 60), 0.0), 2)
    teach(taught(bandit, OFFICE, {0: 0.3}, 100), OFFICE, 1, 1.0)
    means = beliefs(bandit, [OFFICE])[0, :, 0]
    assert means[0] > means[1] > means[2] > means[3]


@pytest.mark.parametrize(("half_life", "leader"), [(None, "a"), (100, "b"), (1, "b")])
def test_a_stale_arm_loses_its_place(half_life, leader):
    bandit = taught(bandit_of(half_life=half_life), OFFICE, {"a": 0.9, "b": 0.1}, 1000)
    taught(bandit, OFFICE, {"a": 0.0, "b": 1.0}, 200)
    assert best(bandit, OFFICE) == leader
    assert np.isfinite(beliefs(bandit, [OFFICE])).all()


def test_rows_count_half_after_a_half_life_and_a_long_gap_is_harmless():
    bandit = bandit_of(half_life=10)
    for second in range(11):
        bandit.learn(ma.Decision(("b" if second else "a",), (1.0,), OFFICE, ("a", "b"), float(second)), 1.0)
    assert bandit.preferences(OFFICE, time=10)["a"] == pytest.approx({"shown": 0.5, "reward": 1.0})
    bandit.learn(bandit.choose(OFFICE, time=1e12), 0.0)
    assert np.isfinite(beliefs(bandit, [OFFICE])).all()


def test_other_signals_are_kept_and_may_join_the_preference():
    def learned(**options):
        bandit = bandit_of(objectives=["click", "seconds"], half_life=None, **options)
        for row in range(40):
            teach(bandit, OFFICE, "a", {"click": 1, "seconds": 2})
            teach(bandit, OFFICE, "b", {"click": row % 2, "seconds": 90})
        return reloaded(bandit)

    plain, mixed = learned(), learned(signals=[1, 0.01])
    assert (best(plain, OFFICE), best(mixed, OFFICE)) == ("a", "b")
    for bandit in (plain, mixed):
        assert bandit.preferences(CLIENT)["b"] == pytest.approx({"shown": 40, "click": 0.5, "seconds": 90})
    with refused("signals", "each of the policy's objectives"):
        bandit_of(signals=[1, 2])
    with refused("linucb keeps no cases"):
        ma.Bandit("linucb").preferences(OFFICE)


def test_a_new_arm_inherits_nothing_from_the_removed_one_whose_room_it_takes():
    bandit = taught(bandit_of("ab"), OFFICE, {"a": 1.0, "b": 0.5}, 30)
    bandit.remove_arms(["a"])
    bandit.add_arms(["c", "d"])
    teach(bandit, HOME, "c", 0.0)
    assert list(bandit.preferences(OFFICE)) == ["b"]
    assert bandit.scores(OFFICE)["c"].mean < bandit.scores(OFFICE)["d"].mean


def size_of(bandit, folder):
    bandit.save(folder / "model")
    return sum(array.nbytes for array in file_parts(folder / "model")[1].values())


def test_memory_follows_the_pairs_that_were_seen_and_have_not_faded(tmp_path):
    rng, wide = np.random.default_rng(0), {"spot": {f"s{i}": "all" for i in range(5000)}}
    frame = pl.DataFrame({"spot": [f"s{i}" for i in rng.integers(5000, size=40_000)]})
    log = ma.Log.from_arrays(frame, rng.integers(1000, size=40_000), rng.random(40_000) < 0.1, 0.001)
    whole = size_of(bandit_of(range(1000), wide, half_life=None).fit(log), tmp_path)
    assert 32 * 39_000 < whole < 200 * 40_000
    assert size_of(bandit_of(range(1000), wide, half_life=200).fit(log), tmp_path) < whole / 4


def test_making_room_changes_no_belief():
    rng, bandit = np.random.default_rng(0), bandit_of(range(200), half_life=None)
    contexts = [{"place": place, "with": other} for place in PLACES for other in COMPANY]
    seen = {}
    for _ in range(1500):
        case, arm, reward = int(rng.integers(len(contexts))), int(rng.integers(200)), rng.random()
        teach(bandit, contexts[case], arm, reward)
        seen.setdefault(case, {}).setdefault(arm, []).append(reward)
    for case, arms in seen.items():
        found = bandit.preferences(contexts[case])
        assert found.keys() == arms.keys()
        expected = [[len(rewards), np.mean(rewards)] for rewards in arms.values()]
        assert_allclose([list(found[arm].values()) for arm in arms], expected)


@pytest.mark.parametrize("rewards", ["smooth", "tied"])
def test_a_list_from_a_long_pool_has_the_propensities_of_a_full_scan(rewards):
    rng, bandit = np.random.default_rng(0), bandit_of(range(400), half_life=None)
    values = rng.random(900) ** 4 if rewards == "smooth" else rng.random(900) < 0.1
    bandit.fit(ma.Log.from_arrays([OFFICE, HOME, CLIENT] * 300, rng.integers(350, size=900), values, 0.1))
    leader = best(bandit, HOME)
    for context, barred in itertools.product((OFFICE, HOME), ([], [leader], [])):
        for _ in range(5):
            decision = bandit.choose(context, k=4, exclude=barred)
            for slot, (arm, propensity) in enumerate(zip(decision.arms, decision.propensities, strict=True)):
                left = bandit.probabilities(context, exclude=[*barred, *decision.arms[:slot]])
                assert propensity == pytest.approx(left[arm])


def test_the_leaders_of_a_long_pool_stay_right_as_arms_rise_fall_and_go():
    rng, bandit = np.random.default_rng(0), bandit_of(range(5000), max_epsilon=0.0)
    bandit.fit(ma.Log.from_arrays([HOME] * 5000, np.arange(5000), rng.random(5000), 0.1))
    for turn in range(300):
        # Each reward is the highest yet, so newcomers overfill the shortlist between sweeps.
        teach(bandit, HOME, int(rng.choice(bandit.arms)), 2.0 + turn if turn % 5 else -9.0)
        if turn % 50 == 49:
            bandit.remove_arms([best(bandit, OFFICE)])
        if turn % 10 == 0:
            scores = bandit.scores(OFFICE)
            assert list(bandit.choose(OFFICE, k=5).arms) == sorted(scores, key=scores.get, reverse=True)[:5]
