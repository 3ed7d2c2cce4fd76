"""Choosing and learning through `Bandit`: lists, pools, ids, rewards, times and threads."""

import datetime
import decimal
import enum
import fractions
import gc
import pickle
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
from bandits import (
    ARMS,
    assert_frequencies,
    beliefs,
    fit_rows,
    play,
    refused,
    reloaded,
    saved,
    shares,
    sized,
    teach,
    teach_rows,
)
from numpy.testing import assert_allclose

import manyarm as ma

X = np.array([1.0, 2.0, 0.0, 3.0])
ITEMS = {"a": {"price": 3.0, "kind": "book"}, "b": {"price": 9.0, "kind": "film"}, "c": {"price": 4.0}}


def warmed(policy="linucb", arms=ARMS):
    """A bandit that has learned from its own decisions, so that it takes the shortest paths."""
    bandit = ma.Bandit(policy, arms, seed=0)
    play(bandit, np.random.default_rng(0).normal(size=(30, 4)), lambda context, arm: context[0] ** 2 % 1)
    return bandit


def means(bandit, context=None, arms=None):
    return {arm: score.mean for arm, score in bandit.scores(context, arms).items()}


def test_a_fresh_bandit_decides_at_once_and_uniformly():
    decision = ma.Bandit(arms=ARMS, seed=0).choose({"age": 31, "device": "phone"})
    assert decision.arm in ARMS
    assert decision.propensity == pytest.approx(1 / 3)


def test_the_default_policy_learns_opposite_tastes():
    rng, bandit = np.random.default_rng(0), ma.Bandit(arms=["tea", "coffee"], seed=0)
    taste = {"north": "tea", "south": "coffee"}
    contexts = [{"region": str(region)} for region in rng.choice(list(taste), 600)]
    play(
        bandit,
        contexts,
        lambda context, arm: rng.random() < (0.7 if taste[context["region"]] == arm else 0.3),
    )
    for region, arm in taste.items():
        assert 0.9 < bandit.probabilities({"region": region})[arm] <= 1 - bandit.policy.floor / 2 + 1e-12


def test_the_seed_alone_sets_the_draws():
    def draws(seed):
        return ma.Bandit("uniform", range(50), seed=seed).choose_many(np.zeros((20, 1))).arms.tolist()

    assert draws(1) == draws(1) != draws(2)
    assert draws(None) != draws(None)


def test_an_untrained_arm_is_as_wide_as_the_prior():
    assert ma.Bandit("linucb:ridge=100", ARMS).scores([3.0, 4.0])["a"] == pytest.approx((0, 0.5))


@pytest.mark.parametrize("policy", ["auto", "linucb", "lints", "hybrid-linucb", "squarecb"])
def test_scores_are_finite_with_a_constant_column_and_almost_no_rows(policy):
    bandit = fit_rows(ma.Bandit(policy, ARMS), np.array([[7.0, 1], [7, 2], [7, 4]]), list("aab"), [1, 0, 1])
    assert np.isfinite(beliefs(bandit, [[7, 3], [8, 3]])).all()
    assert_allclose(shares(bandit, [[7, 3], [8, 3]]).sum(axis=1), 1)


def test_logged_rewards_and_arms_do_not_steer_new_choices():
    x, first = np.random.default_rng(0).normal(size=(70, 4)), warmed("lints")
    log = ma.Log.from_arrays(x, ARMS * 23 + ["a"], x[:, 0], 0.5)
    assert first.choose_many(log).arms.tolist() == warmed("lints").choose_many(x).arms.tolist()


def test_no_rows_give_no_choices():
    arms, propensities = warmed().choose_many(np.empty((0, 4)))
    assert arms.shape == propensities.shape == (0,)


def test_a_large_batch_equals_small_ones():
    x = np.random.default_rng(0).normal(size=(sized(60_000, 200), 4))
    whole, bandit = warmed("squarecb").choose_many(x), warmed("squarecb")
    parts = [bandit.choose_many(part) for part in np.array_split(x, 40)]
    assert whole.arms.tolist() == np.concatenate([part.arms for part in parts]).tolist()
    assert_allclose(whole.propensities, np.concatenate([part.propensities for part in parts]))


class TestLists:
    @pytest.fixture
    def ranked(self):
        return fit_rows(ma.Bandit("epsilon-greedy", range(100), seed=0), None, range(100), np.arange(100.0))

    def test_scores_rank_arms_that_have_equal_probabilities(self, ranked):
        assert means(ranked, arms=range(7)) == {arm: arm for arm in range(7)}
        assert shares(ranked, [None], range(7))[0, :6] == pytest.approx(0.1 / 7)

    def test_about_one_slot_in_ten_explores_and_none_repeats(self, ranked):
        arms, propensities = ranked.choose_many(np.zeros((sized(3000, 200), 1)), k=10)
        assert all(len(set(row)) == 10 for row in arms.tolist())
        assert (propensities < 0.5).sum(axis=1).mean() == pytest.approx(1, abs=sized(0.07, 0.25))

    def test_whole_lists_come_as_often_as_their_propensities_say(self, ranked):
        arms, propensities = ranked.choose_many(np.zeros((sized(100_000, 3000), 1)), [1, 2, 3], k=2)
        _, firsts, counts = np.unique(arms, axis=0, return_index=True, return_counts=True)
        assert propensities[firsts].prod(axis=1).sum() == pytest.approx(1, abs=sized(1e-12, 0.01))
        assert_frequencies(counts, propensities[firsts].prod(axis=1))

    def test_slots_may_be_rewarded_at_different_times(self):
        bandit = ma.Bandit("epsilon-greedy", ARMS, seed=0)
        decision = bandit.choose(k=3)
        bandit.learn(decision, [2.0, None, None])
        bandit.learn(decision, (None, 5.0, None))
        assert bandit.updates == 2
        assert means(bandit) == dict(zip(decision.arms, [2, 5, 0], strict=True))

    @pytest.mark.parametrize("policy", ["linucb", "auto"])
    def test_a_list_teaches_what_its_slots_would_one_by_one(self, policy):
        together, apart = ma.Bandit(policy, ITEMS, seed=0), ma.Bandit(policy, ITEMS, seed=0)
        for age in (20, 25, 70, 31, 300):
            decision = together.choose({"age": age}, k=3)
            together.learn(decision, np.array([age, 0, 1]))
            teach_rows(apart, [{"age": age}] * 3, decision.arms, [age, 0, 1])
        assert_allclose(beliefs(together, [{"age": 40}]), beliefs(apart, [{"age": 40}]), rtol=1e-7)


class TestPools:
    def test_an_arm_left_out_is_never_shown_and_keeps_its_model(self):
        bandit = teach_rows(ma.Bandit("epsilon-greedy", ARMS, seed=0), [None] * 3, ARMS, [9, 2, 1])
        assert bandit.probabilities(arms=["b", "c"]) == pytest.approx({"b": 0.95, "c": 0.05})
        assert {d.arm for d in play(bandit, [None] * 200, lambda *_: 1.0, ["b", "c"])} == {"b", "c"}
        assert bandit.scores()["a"] == (9, 1)

    @pytest.mark.parametrize("policy", ["auto", "linucb", "lints", "thompson", "epsilon-greedy", "squarecb"])
    def test_an_unseen_id_is_accepted_and_explored(self, policy):
        rng, bandit = np.random.default_rng(0), ma.Bandit(policy, seed=0)
        x = np.c_[np.ones(1000), rng.normal(size=1000)]
        play(bandit, x, lambda *_: rng.random() < 0.1, ARMS)
        later = play(bandit, x, lambda _, arm: rng.random() < (0.9 if arm == "new" else 0.1), [*ARMS, "new"])
        assert Counter(decision.arm for decision in later[-50:]).most_common(1)[0][0] == "new"
        assert bandit.arms == [*ARMS, "new"]

    def test_a_declared_pool_does_not_grow_unasked(self):
        bandit = ma.Bandit("epsilon-greedy", ARMS)
        bandit.learn(bandit.choose(arms=["guest"]), 4.0)
        assert bandit.arms == ARMS
        assert bandit.scores(arms=["guest"]) == {"guest": (4, 1)}

    def test_pools_that_change_each_call_and_late_rewards_in_any_order(self):
        rng, bandit = np.random.default_rng(0), ma.Bandit("linucb", seed=0)
        x, rewards, decisions = rng.normal(size=(300, 4)), rng.normal(size=300), []
        for block in np.array_split(np.arange(300), 10):
            decisions += [bandit.choose(x[row], rng.permutation(30)[: rng.integers(1, 6)]) for row in block]
            for row in rng.permutation(block):
                bandit.learn(decisions[row], rewards[row])
        arms = np.array([decision.arm for decision in decisions])
        expected = naive.disjoint(x, arms, rewards, 30, 1, x[:5])
        assert_allclose(beliefs(bandit, x[:5], range(30)), expected, atol=1e-9)

    def test_a_late_reward_teaches_the_item_features_of_its_own_call(self):
        rng, bandit = np.random.default_rng(0), ma.Bandit("hybrid-linucb", seed=0)
        x, items, rewards = rng.normal(size=(41, 2)), rng.normal(size=(41, 3, 2)), rng.normal(size=41)
        decisions = [bandit.choose(x[row], dict(enumerate(items[row]))) for row in range(40)]
        for row in rng.permutation(40):
            bandit.learn(decisions[row], rewards[row])

        def joint(row, arm):
            return np.outer(np.r_[np.eye(3)[arm], items[row, arm]], x[row]).ravel()

        design = np.array([joint(row, decision.arm) for row, decision in enumerate(decisions)])
        expected = naive.ridge(design, rewards[:40], 1, np.array([joint(40, arm) for arm in range(3)]))
        assert_allclose(beliefs(bandit, x[40:], dict(enumerate(items[40])))[0], expected, atol=1e-9)

    def test_changing_the_callers_objects_does_not_change_a_decision(self):
        pool, context = {"a": {"tags": [1.0]}, "b": {"tags": [2.0]}}, {"user": {"age": 3.0}}
        decisions = [ma.Bandit(seed=0).choose(context, pool), warmed().choose(array := X.copy())]
        before = [decision.to_json() for decision in decisions]
        pool["a"]["tags"][0] = context["user"]["age"] = array[0] = 99.0
        assert [decision.to_json() for decision in decisions] == before

    def test_a_list_that_the_caller_edits_is_read_afresh(self):
        bandit, pool = warmed(), ["a"]
        assert bandit.choose(X, pool).arm == "a"
        pool[0] = "b"
        assert bandit.choose(X, pool).arm == "b"

    def test_added_arms_start_fresh_and_the_rest_stay(self):
        bandit = warmed()
        before, pending = bandit.scores(X), bandit.choose(X)
        bandit.add_arms(["d", "a"])
        assert bandit.scores(X) == before | {"d": pytest.approx((0, np.linalg.norm(X)))}
        bandit.learn(pending, 1.0)
        assert bandit.updates == 31

    def test_add_arms_replaces_item_features(self):
        bandit = warmed("auto", ITEMS)
        dearer = ITEMS | {"a": {"price": 8.0, "kind": "film"}}
        expected = bandit.scores(X, dearer)
        assert expected != bandit.scores(X)
        bandit.add_arms({"a": dearer["a"]})
        assert bandit.scores(X) == expected

    def test_a_late_reward_teaches_the_item_features_from_before_add_arms(self):
        early, late = warmed("auto", ITEMS), warmed("auto", ITEMS)
        early.learn(early.choose(X), 1.0)
        pending = late.choose(X)
        for bandit in (early, late):
            bandit.add_arms({pending.arm: {"price": 7.0, "kind": "film"}})
        late.learn(pending, 1.0)
        assert late.scores(X) == early.scores(X)

    def test_a_log_gives_each_row_its_own_pool(self):
        pools = [["a", "b"], ["c"], ["b", "new", "a"]] * 30
        x, bandit = np.random.default_rng(0).normal(size=(90, 4)), warmed()
        log = ma.Log.from_arrays(x, [pool[0] for pool in pools], np.zeros(90), 0.5, pools=pools)
        expected = [bandit.choose(context, pool).arm for context, pool in zip(x, pools, strict=True)]
        assert warmed().choose_many(log).arms.tolist() == expected

    def test_arms_given_beside_a_log_are_obeyed_or_refused(self):
        log = ma.Log.from_arrays([X, -X], ["a", "b"], [0, 1], 0.5)
        try:
            assert warmed().choose_many(log, ["c"]).arms.tolist() == ["c", "c"]
        except ma.InputError as error:
            assert "arms" in str(error)

    @pytest.mark.parametrize("width", [4, 16])
    def test_a_removed_arm_leaves_nothing_to_the_next(self, width):
        x = np.random.default_rng(0).normal(size=(30, width))
        bandit = fit_rows(ma.Bandit("linucb", ARMS), x, ARMS * 10, x[:, 0])
        kept = bandit.scores(x[0])["b"]
        bandit.remove_arms(["a", "c"])
        bandit.add_arms(["z"])
        teach(bandit, x[1], "z", 2.0)
        fresh = naive.ridge(x[1:2], np.array([2.0]), 1, x[:1])[0]
        assert bandit.scores(x[0]) == {"b": kept, "z": pytest.approx(tuple(fresh))}

    def test_a_late_reward_does_not_bring_back_an_arm_that_was_removed(self):
        bandit = ma.Bandit("epsilon-greedy:epsilon=0", seed=0)
        bandit.learn(bandit.choose(arms=["a", "b"]), 1.0)
        pending = bandit.choose(arms=["a", "b"])
        bandit.remove_arms({"a", "b"} - {pending.arm})
        bandit.learn(pending, 1.0)
        assert bandit.arms == [pending.arm]

    def test_memory_stays_flat_as_items_expire(self):
        bandit = ma.Bandit("linucb", seed=0)

        def size_after(items):
            for item in items:
                bandit.learn(bandit.choose(X, [item]), 1.0)
                bandit.remove_arms([item])
            return len(pickle.dumps(bandit))

        assert size_after(range(10)) + 20 > size_after(range(10, 3000))

    def test_reloading_leaks_nothing(self, tmp_path):
        warmed("auto").save(tmp_path / "model")

        def held_after(reloads):
            for _ in range(reloads):
                ma.load(tmp_path / "model").choose(X)
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        tracemalloc.start()
        try:
            # Python's own caches fill by up to 100 kB. Each bandit that was kept would hold over 10 kB.
            assert held_after(20) + 200_000 > held_after(200)
        finally:
            tracemalloc.stop()


class TestIds:
    def test_ids_are_compared_by_text_and_returned_as_given(self):
        bandit = ma.Bandit("epsilon-greedy", [1, "007", 7])
        for arm, reward in [("1", 2.0), (1, 4.0), (np.int64(1), 6.0), ("007", 9.0)]:
            bandit.learn(bandit.choose(arms=[arm]), reward)
        fit_rows(bandit, None, ["7"], [5.0])
        assert means(bandit) == means(reloaded(bandit)) == {1: 4, "007": 9, 7: 5}
        assert [type(bandit.choose(arms=[arm]).arm) for arm in (1, "1", 1)] == [int, str, int]
        assert set(bandit.choose_many([[0.0]], k=3).arms[0]) == {1, "007", 7}

    @pytest.mark.parametrize(
        "ids", [[-1, 0], [2**70, 2**63], ["", " ", "é\n", "🙂"], [np.int32(4), np.str_("x")]]
    )
    def test_unusual_ids_survive_everything(self, ids):
        bandit = ma.Bandit(arms=ids, seed=0)
        bandit.learn(ma.Decision.from_json(bandit.choose(X).to_json()), 1.0)
        assert reloaded(bandit).arms == ids
        assert set(bandit.choose_many([X], k=len(ids)).arms[0]) == set(ids)

    @pytest.mark.parametrize("form", [tuple, set, iter, np.array, dict.fromkeys])
    def test_a_pool_may_be_any_collection(self, form):
        assert list(warmed().probabilities(X, form(ARMS))) == ARMS


class Subclass(np.ndarray):
    pass


def read_only(array):
    array.flags.writeable = False
    return array


ODD_ARRAYS = {
    "float32": lambda x: x.astype(np.float32),
    "float16": lambda x: x.astype(np.float16),
    "int": lambda x: x.astype(np.int64),
    "uint8": lambda x: x.astype(np.uint8),
    "object": lambda x: x.astype(object),
    "big-endian": lambda x: x.astype(">f8"),
    "strided": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "reversed": lambda x: x[..., ::-1].copy()[..., ::-1],
    "fortran": np.asfortranarray,
    "read-only": lambda x: read_only(x.copy()),
    "unaligned": lambda x: np.frombuffer(bytearray(1) + x.tobytes(), offset=1).reshape(x.shape),
    "subclass": lambda x: x.view(Subclass),
    "masked": np.ma.array,
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("odd", ODD_ARRAYS.values(), ids=ODD_ARRAYS)
@pytest.mark.parametrize("policy", ["linucb", "auto"])
def test_any_kind_of_array_acts_as_a_plain_one(policy, odd):
    x = np.random.default_rng(0).integers(5, size=(70, 4)).astype(float)

    def outcome(form):
        bandit = warmed(policy)
        for row in x[:4]:
            decision = bandit.choose(form(row))
            bandit.learn(decision, 1.0)
            bandit.learn(ma.Decision(decision.arms, decision.propensities, form(row), decision.pool), 0.5)
        fit_rows(bandit, form(x), ["a", "b"] * 35, x[:, 0])
        return bandit.choose_many(form(x)).arms.tolist(), bandit.scores(form(X)), saved(bandit)

    assert outcome(odd) == outcome(np.array)


class TestRewards:
    @pytest.mark.parametrize(
        "one",
        [1, True, np.True_, np.int8(1), np.uint64(1), np.float16(1), np.float32(1), np.longdouble(1),
         np.array(1.0), [1.0], np.ones(1), decimal.Decimal(1), fractions.Fraction(1), {"click": 1}],
        ids=repr,
    )  # fmt: skip
    def test_any_kind_of_number_is_a_reward(self, one):
        plain, odd = warmed(), warmed()
        plain.learn(plain.choose(X), 1.0)
        odd.learn(odd.choose(X), one)
        assert saved(odd) == saved(plain)

    @pytest.mark.parametrize("reward", [-1, 0.3, 25])
    def test_auto_learns_rewards_of_any_sign_and_size(self, reward):
        bandit = ma.Bandit(arms=["a"])
        play(bandit, [None] * 5, lambda *_: reward)
        assert means(bandit)["a"] == pytest.approx(reward, rel=1e-4)

    def test_vectors_come_by_slot_or_by_objective(self):
        by_slot, by_name = (ma.Bandit("epsilon-greedy:objectives=click+seconds", ARMS, seed=0) for _ in "12")
        by_slot.learn(
            decision := by_slot.choose(k=2), [{"seconds": 9, "click": 1}, {"click": 2, "seconds": 4}]
        )
        by_name.learn(by_name.choose(k=2), {"seconds": [9, 4], "click": np.array([1, 2])})
        assert saved(by_slot) == saved(by_name)
        assert means(by_slot, arms=decision.arms) == dict(zip(decision.arms, [1, 2], strict=True))

    def test_a_slot_may_be_unknown_in_every_objective(self):
        bandit = ma.Bandit("epsilon-greedy:objectives=click+seconds", ARMS, seed=0)
        bandit.learn(decision := bandit.choose(k=2), {"click": [1, None], "seconds": [9, None]})
        assert (bandit.updates, means(bandit)[decision.arm]) == (1, 1)

    def test_one_tiny_propensity_does_not_decide_the_best_arm(self):
        rng = np.random.default_rng(0)
        arms = np.arange(100_000) % 2
        rewards, propensities = rng.random(100_000) < 0.1 + 0.05 * arms, np.full(100_000, 0.5)
        rewards[0], propensities[0] = True, 1e-9
        bandit = ma.Bandit("best-fixed").fit(ma.Log.from_arrays(None, arms, rewards, propensities))
        assert means(bandit) == pytest.approx({0: 0.1, 1: 0.15}, abs=0.005)


class Device(enum.Enum):
    PHONE = 1


class Plan(enum.StrEnum):
    FREE = "free"


class TestDecisions:
    @pytest.mark.parametrize(
        ("policy", "context", "arms"),
        [
            ("linucb", X, None),
            ("thompson", None, [1, "007"]),
            ("hybrid-linucb", X, {"a": X[:2], "b": X[2:]}),
            ("auto", {"age": 31, "user": {"tags": ["x", 2.5]}, "gone": None, "vip": True}, ITEMS),
            ("auto", {"age": np.float32(31), "city": np.str_("Oslo"), "taste": X, 5: 1.0}, None),
            ("auto", {"device": Device.PHONE}, None),
            ("auto", {"plan": Plan.FREE}, None),
            ("auto", {"balance": decimal.Decimal("2.5")}, None),
            ("auto", {"share": fractions.Fraction(1, 4)}, None),
        ],
    )
    def test_a_stored_decision_teaches_the_same(self, policy, context, arms):
        def outcome(store):
            bandit = ma.Bandit(policy, ARMS, seed=0)
            for k, reward in [(1, 1.0), (1, 0.0), (2, [0.5, 1.0]), (1, 1.0)]:
                decision = bandit.choose(context, arms, k=k, time=5)
                assert store(decision) == decision
                bandit.learn(store(decision), reward)
            return saved(bandit)

        expected = outcome(lambda decision: decision)
        assert outcome(lambda decision: ma.Decision.from_json(decision.to_json())) == expected
        assert outcome(lambda decision: pickle.loads(pickle.dumps(decision))) == expected

    def test_a_decision_outlives_a_restart(self):
        bandit = warmed("auto", ITEMS)
        pending = bandit.choose(X)
        restarted = reloaded(bandit)
        bandit.learn(pending, 1.0)
        restarted.learn(pending, 1.0)
        assert saved(restarted) == saved(bandit)

    @pytest.mark.parametrize(
        "time",
        [
            86_400,
            np.float32(86_400),
            np.datetime64("1970-01-02"),
            np.datetime64("1970-01-02T00:00:00.000000000"),
            datetime.datetime(1970, 1, 2),
            datetime.datetime.fromisoformat("1970-01-02T01:00+01:00"),
        ],
        ids=repr,
    )
    def test_times_become_seconds(self, time):
        bandit = warmed()
        decision = bandit.choose(X, time=time)
        assert decision.time == 86_400.0
        assert bandit.probabilities(X, time=time) == bandit.probabilities(X)
        bandit.learn(ma.Decision(decision.arms, decision.propensities, X, decision.pool, time), 1.0)
        assert bandit.updates == 31

    def test_a_reward_for_a_removed_arm_is_refused(self):
        bandit = warmed()
        pending = bandit.choose(X)
        bandit.remove_arms([pending.arm])
        with refused(repr(pending.arm), "removed", leaving=bandit):
            bandit.learn(pending, 1.0)


@pytest.mark.parametrize("named", [False, True])
def test_eight_threads_lose_no_update(named):
    rounds = sized(400, 20)
    x = np.random.default_rng(0).normal(size=(8, rounds, 3))
    contexts = [[dict(zip("uvw", row, strict=True)) for row in rows.tolist()] for rows in x] if named else x
    bandit = ma.Bandit("linucb", range(3), seed=0)

    def work(own):
        decisions = play(bandit, own, lambda _, arm: arm / 2)
        bandit.choose_many(own)
        reloaded(bandit)
        return [decision.arm for decision in decisions]

    with ThreadPoolExecutor(8) as workers:
        arms = np.concatenate(list(workers.map(work, contexts)))
    assert bandit.updates == 8 * rounds
    if named:
        assert_allclose(beliefs(bandit, [dict.fromkeys("uvw", 0)])[0, 2, 0], 1, atol=0.05)
    else:
        expected = naive.disjoint(x.reshape(-1, 3), arms, arms / 2, 3, 1, x[0, :5])
        assert_allclose(beliefs(bandit, x[0, :5]), expected, atol=1e-9)
