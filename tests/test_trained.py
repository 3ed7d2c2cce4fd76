"""Policies that are trained on a whole log, as their users meet them."""

from dataclasses import replace

import numpy as np
import planted
import polars as pl
import pytest
import scipy.sparse
from bandits import beliefs, refused, reloaded, shares, teach
from numpy.testing import assert_allclose

import manyarm as ma
from manyarm.engine import training

NAMES = ["mle", "ips-mle", "cb", "log-cb", "poem", "log-poem", "dual-bandit", "log-dual-bandit"]
USERS = [{"device": "phone", "age": 30}, {"device": "desk", "age": 60}]
LOG = planted.log(6000, planted.SKEWED)


def fitted(log, spec="log-dual-bandit", arms=None):
    return ma.Bandit(spec, arms, seed=0).fit(log)


def favourites(bandit, contexts=USERS, arms=None):
    return [max(chances := bandit.probabilities(context, arms), key=chances.get) for context in contexts]


def with_columns(log=LOG, **columns):
    given = {name: getattr(log, name) for name in ("contexts", "arms", "rewards", "propensities")}
    return ma.Log.from_arrays(**given | columns)


def noted(bandit, words):
    return any(words in note for note in bandit.training.notes)


def uniform_log(rows, arms, rates_of, width=2, seed=0, frame=False):
    rng = np.random.default_rng(seed)
    x, shown = rng.normal(size=(rows, width)), rng.integers(arms, size=rows)
    clicks = rng.random(rows) < rates_of(x, shown)
    return ma.Log.from_arrays(pl.DataFrame(x) if frame else x, shown, clicks, 1 / arms)


@pytest.mark.parametrize("name", NAMES)
def test_each_objective_learns_opposite_tastes_from_a_skewed_log(name):
    bandit = fitted(LOG, name)
    assert_allclose(shares(bandit, USERS), 0.02 / 3 + 0.98 * planted.BEST)
    assert bandit.training.notes == []
    own = {"alpha"} if "dual" in name else {"lam"} if "poem" in name else set()
    assert set(bandit.training.options) == own | {"l2", "landmarks"}
    if "log" in name or "mle" in name:
        assert_allclose(beliefs(bandit, USERS)[..., 0], planted.RATES, atol=0.05)


def test_the_chosen_options_make_the_same_policy_again_and_are_saved():
    bandit = fitted(LOG, "poem")
    again = fitted(LOG, ma.policies.poem(**bandit.training.options))
    assert again.training.held_out_by is None
    assert (beliefs(again, USERS) == beliefs(bandit, USERS)).all()
    assert reloaded(bandit).training == bandit.training


def test_rows_are_held_out_by_user_or_else_by_time():
    rows = np.arange(len(LOG))
    logs = with_columns(users=rows // 7, times=rows), with_columns(times=rows), LOG
    assert [fitted(log, "mle:landmarks=0").training.held_out_by for log in logs] == ["user", "time", "lot"]


def test_tuning_lets_the_policy_term_mend_a_reward_model_that_cannot_fit():
    # The logger plays each arm where all rewards are high, or low, and a linear model blames the arms.
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(30_000), rng.normal(size=30_000)])
    first = np.where(np.abs(x[:, 1]) > 1, 0.9, 0.1)
    arms = (rng.random(30_000) > first).astype(int)
    clicks = rng.random(30_000) < 0.1 + 0.5 * (np.abs(x[:, 1]) > 1) + 0.1 * arms
    log = ma.Log.from_arrays(x, arms, clicks, np.where(arms, 1 - first, first))
    assert fitted(log, "mle").choose_many(x).arms.mean() < 0.1
    dual = fitted(log)
    assert dual.training.options["alpha"] < 1
    assert dual.choose_many(x).arms.mean() > 0.8


def test_tuning_shrinks_noise_and_spares_signal():
    def l2(strength):
        log = uniform_log(8000, 3, lambda x, arms: 0.3 + strength * np.sign(x[:, 0]) * (arms - 1), width=20)
        return fitted(log, "mle").training.options["l2"]

    assert l2(0.0) > 10 * l2(0.28)


def test_a_frame_gets_landmarks_where_they_pay_and_an_array_only_if_asked():
    def ring(x, arms):
        return 0.1 + 0.7 * (arms == (np.hypot(*x.T) > 1.2))

    x = np.random.default_rng(1).normal(size=(500, 2))
    frame, array = (uniform_log(3000, 2, ring, frame=frame) for frame in (True, False))
    curved = reloaded(fitted(frame))
    assert ring(x, curved.choose_many(pl.DataFrame(x)).arms).mean() > 0.72
    assert ring(x, fitted(array, "log-cb:landmarks=40").choose_many(x).arms).mean() > 0.72
    assert fitted(array).training.options["landmarks"] == fitted(LOG).training.options["landmarks"] == 0


@pytest.mark.parametrize("spec", ["mle:l2=1", "log-cb:l2=1,landmarks=20"])
def test_a_move_in_the_encoders_scaling_leaves_the_scores_alone(spec):
    arms = {"a": {"price": 1.0}, "b": {"price": 3.0}, "c": {"price": 2.0}}
    bandit = fitted(LOG[:300].with_items(arms), spec, arms | {"d": {"price": 40.0}})
    before, gain = (
        beliefs(bandit, USERS, ["a", "b", "c"])[..., 0],
        bandit._memory.contexts.scaling.stats.copy(),
    )
    for row in range(200):
        teach(bandit, {"device": "tv", "age": 200 + row}, "d", 0.0)
    assert (bandit._memory.contexts.scaling.stats[: len(gain), :2] != gain[:, :2]).any()
    assert_allclose(beliefs(bandit, USERS, ["a", "b", "c"])[..., 0], before, rtol=1e-9)


@pytest.mark.parametrize("name", ["mle", "log-cb"])
def test_changing_pools_and_item_features_rank_items_that_the_log_never_had(name):
    rng, rows = np.random.default_rng(0), 8000
    tones, sides = rng.choice([-1.0, 1.0], 200), rng.choice([-1.0, 1.0], rows)
    pools = [rng.choice(200, 4, replace=False).tolist() for _ in range(rows)]
    arms = np.array([pool[0] for pool in pools])
    clicks = rng.random(rows) < 0.25 + 0.15 * tones[arms] * sides
    items = {arm: {"tone": tone} for arm, tone in enumerate(tones)}
    log = ma.Log.from_arrays(pl.DataFrame({"side": sides}), arms, clicks, 0.25, pools=pools, items=items)
    new = {"up": {"tone": 1.0}, "down": {"tone": -1.0}}
    assert favourites(fitted(log, name), [{"side": 1.0}, {"side": -1.0}], new) == ["up", "down"]


@pytest.mark.parametrize("name", ["mle", "log-cb"])
def test_item_features_that_differ_by_row_are_used(name):
    affinity = np.random.default_rng(0).normal(5, 2, size=(4000, 3))
    log = uniform_log(4000, 3, lambda x, arms: 0.1 + 0.5 * (affinity[np.arange(4000), arms] > 6), frame=True)
    log = replace(log, chunks=[replace(log.chunks[0], affinities={"liking": affinity})])
    assert (fitted(log, name).choose_many(log).arms == affinity.argmax(axis=1)).mean() > 0.85


@pytest.mark.parametrize(("scale", "shift"), [(1024.0, 0.0), (0.5, -8.0)])
def test_the_unit_and_origin_of_rewards_change_nothing(scale, shift):
    amounts = LOG.rewards * np.random.default_rng(1).integers(1, 9, len(LOG))
    plain, moved = (fitted(with_columns(rewards=rewards)) for rewards in (amounts, scale * amounts + shift))
    assert favourites(moved) == ["a", "b"]
    assert_allclose(beliefs(moved, USERS), beliefs(plain, USERS) * scale + [shift, 0], rtol=1e-9)
    assert_allclose(beliefs(plain, USERS)[..., 0], 4.5 * planted.RATES, atol=0.25)


def test_wide_sparse_rows_give_what_the_same_array_gives():
    log = ma.worlds.RecoWorld(600).logged(60, "epsilon-greedy")
    dense, spec = np.asarray(log.contexts), "log-dual-bandit:alpha=0.999,l2=100"
    one, other = (
        fitted(log, spec),
        fitted(replace(log, chunks=[replace(log.chunks[0], contexts=dense)]), spec),
    )
    row = scipy.sparse.csr_array(dense[-1:])
    assert_allclose(beliefs(one, [row]), beliefs(other, dense[-1:]), rtol=1e-6)
    one.learn(one.choose(row), 1.0)
    assert one.updates == len(log) + 1
    assert len(one.choose_many(scipy.sparse.csr_array(dense[:5])).arms) == 5


def test_narrow_sparse_rows_suit_every_policy():
    log = ma.worlds.RecoWorld(5).logged(30)
    dense = with_columns(log, contexts=np.asarray(log.contexts))
    for name in ("linucb", "auto"):
        found, expected = (beliefs(fitted(it, name), dense.contexts[:3]) for it in (log, dense))
        assert_allclose(found, expected)


def test_it_beats_the_logger_of_the_recogym_world():
    world = ma.worlds.RecoWorld(10)
    bandit = fitted(world.logged(2000, "epsilon-greedy"))
    assert world.ab_test(bandit, 1000).low > 1.1 * world.ab_test("epsilon-greedy", 1000).high


def test_a_list_follows_the_scores_however_far_out_the_context_lies():
    log = uniform_log(6000, 4, lambda x, arms: 1 / (1 + np.exp(-x[:, 0] * (1 + arms) / 2)))
    bandit = fitted(log, "mle:floor=0")
    for size in (1.0, 1e3):
        assert bandit.choose([size, 0.0], k=4).arms == (3, 2, 1, 0)
        assert bandit.choose([-size, 0.0], k=4).arms == (0, 1, 2, 3)
    assert bandit.weights()[3]["x0"].mean == pytest.approx(2.0, abs=0.25)


@pytest.mark.parametrize("spec", ["log-dual-bandit", "log-dual-bandit:width=1,floor=0"])
def test_it_goes_on_learning_without_losing_its_start(spec):
    rng, bandit = np.random.default_rng(0), fitted(LOG, spec, [*planted.ARMS, "new"])
    assert noted(bandit, "never showed 1 arm ('new')")
    rates, arms = np.column_stack([planted.RATES, [0.6, 0.05]]), []
    for kind in np.arange(6000) % 2:
        decision = bandit.choose(USERS[kind])
        arms.append(decision.arm)
        bandit.learn(decision, rng.random() < rates[kind, bandit.arms.index(decision.arm)])
    assert arms[1:1000:2].count("b") > 400
    assert favourites(bandit) == ["new", "b"]


def test_a_later_log_adjusts_the_policy_and_says_so(caplog):
    bandit = fitted(LOG[:1500]).fit(planted.log(20_000, rates=planted.RATES[::-1], seed=1))
    assert favourites(bandit) == ["b", "a"]
    assert bandit.training.rows == 1500
    assert "fit a new bandit" in caplog.text


@pytest.mark.parametrize("stranger", [(5e4, 1e4), (1.7e9, 1e5), (0.0, 1e-6)])
def test_an_arrays_columns_may_have_any_units(stranger):
    log = uniform_log(4000, 2, lambda x, arms: 0.1 + 0.3 * (arms == (x[:, 0] > 0.5)))
    x = np.column_stack([log.contexts, np.random.default_rng(1).normal(*stranger, 4000)])
    bandit = reloaded(fitted(with_columns(log, contexts=x)))
    assert (bandit.choose_many(x).arms == (x[:, 0] > 0.5)).mean() > 0.9
    assert abs(bandit.weights()[0]["x2"].mean) * stranger[1] < 0.2


def test_a_user_with_no_views_gets_the_arm_that_suits_such_users():
    log = uniform_log(4000, 3, lambda x, arms: 0.1 + 0.2 * (arms == 1))
    counts = np.random.default_rng(1).poisson(0.3, (4000, 3))
    assert fitted(with_columns(log, contexts=counts)).probabilities([0, 0, 0])[1] > 0.9


def test_one_refund_is_refused_by_a_policy_term_and_does_no_harm_otherwise():
    log = with_columns(rewards=np.r_[-500.0, 50 * LOG.rewards[1:]])
    for spec in ("cb", "log-poem", "dual-bandit:alpha=0.9"):
        with refused("-500 to 50", "mle"):
            fitted(log, spec)
    assert favourites(fitted(log)) == ["a", "b"]


def test_rewards_that_have_not_come_yet_do_not_stop_the_tuning():
    rows = np.arange(len(LOG))
    training = fitted(with_columns(rewards=LOG.rewards * (rows < 4400), times=rows), "mle").training
    assert (training.held_out_by, training.notes) == ("lot", [])


def test_a_small_segment_with_a_fixed_arm_is_named_and_a_thin_floor_is_not():
    propensities = np.where(np.arange(len(LOG)) < 50, 1.0, LOG.propensities)
    assert noted(fitted(with_columns(propensities=propensities), "mle"), "is 1 in 50 rows")
    for seed in range(5):
        thin = planted.log(2000, 0.02 / 3 + 0.98 * planted.BEST, seed=seed)
        assert fitted(thin, "mle:l2=1,landmarks=0").training.notes == []


def test_gaps_in_the_loggers_support_are_named():
    gaps = planted.log(6000, np.array([[0.5, 0.5, 0.0], [0.3, 0.3, 0.4]]))
    (note,) = fitted(gaps).training.notes
    assert "1 arm ('c')" in note
    assert 45 <= int(note.split("about ")[1].split("%")[0]) <= 55
    assert note in ma.compare(gaps, "mle:landmarks=0").notes
    for users in (20, 500):
        assert not noted(fitted(ma.worlds.RecoWorld(50).logged(users), "mle:l2=1000"), "In some contexts")


def test_compare_tunes_again_as_the_rows_grow_and_says_when_rewards_are_few(monkeypatch):
    sizes, real = [], training.settled
    monkeypatch.setattr(
        training, "settled", lambda model, rows, splits: sizes.append(len(rows)) or real(model, rows, splits)
    )
    result = ma.compare(LOG[:300], "mle")
    assert sizes == [90, 132, 195, 279]
    assert any("mostly a guess" in note for note in result.notes)


def test_a_list_that_uses_up_its_pool_leaves_no_gap():
    logger = ma.Bandit("uniform", planted.ARMS, seed=0)
    pages = [logger.choose(k=3) for _ in range(300)]
    log = ma.Log.from_decisions(pages, [[arm == "b" for arm in page.arms] for page in pages])
    assert fitted(log, "mle").training.notes == []


def test_compare_judges_and_saves_the_same_policy():
    result = ma.compare(LOG, "log-dual-bandit")
    assert result.verdict.policy == "log-dual-bandit"
    assert result.leader.low < planted.value_of(0.02 / 3 + 0.98 * planted.BEST) < result.leader.high
    assert (beliefs(result.fitted(), USERS) == beliefs(fitted(LOG, result.leader.spec), USERS)).all()


@pytest.mark.parametrize("name", NAMES)
class TestBadLogs:
    def test_no_clicks(self, name, caplog):
        bandit = fitted(with_columns(rewards=0 * LOG.rewards), name)
        assert_allclose(shares(bandit, USERS), 1 / 3)
        assert "Every reward is 0" in caplog.text

    def test_one_click(self, name):
        bandit = fitted(with_columns(rewards=np.arange(len(LOG)) == 7), name)
        assert noted(bandit, "in only 1 row,")
        assert (beliefs(bandit, USERS)[..., 0] < 0.01).all()
        fixed = ma.Policy(replace(bandit.policy.model, **bandit.training.options), bandit.policy.rule)
        assert noted(fitted(with_columns(rewards=np.arange(len(LOG)) == 7), fixed), "in only 1 row,")

    def test_one_arm(self, name):
        bandit = fitted(with_columns(arms=["a"] * len(LOG), propensities=1.0), name)
        assert bandit.probabilities(USERS[0]) == {"a": pytest.approx(1)}
        assert noted(bandit, "compares none")
        assert bandit.scores(USERS[0])["a"].mean == pytest.approx(LOG.rewards.mean(), abs=0.03)

    def test_a_tiny_propensity(self, name):
        propensities = LOG.propensities.copy()
        propensities[np.argmax((LOG.arms == "c") & (LOG.rewards == 1))] = 1e-9
        bandit = fitted(with_columns(propensities=propensities), name)
        assert favourites(bandit) == ["a", "b"]
        assert noted(bandit, "1e-09") or name == "mle" or bandit.training.options["alpha"] == 1

    def test_a_fit_that_does_not_converge(self, name):
        bandit = fitted(LOG, f"{name}:iterations=2")
        assert not bandit.training.converged
        assert noted(bandit, "had not converged after 2 iterations")
        assert favourites(bandit) == ["a", "b"]

    def test_one_row_and_no_context(self, name):
        assert_allclose(shares(fitted(LOG[:1], name), USERS), 1 / 3)
        blind = with_columns(contexts=None, rewards=LOG.rewards * (LOG.arms == "b"))
        assert favourites(fitted(blind, f"{name}:landmarks=5"), [None]) == ["b"]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("dual-bandit:alpha=1.5", "alpha is 1.5"),
        ("poem:lam=-1", "lam is -1"),
        ("mle:l2=much", "l2 is 'much'"),
        ("cb:clip=0", "clip is 0"),
        ("cb:iterations=0", "iterations is 0"),
        ("cb:landmarks=1000000", "landmarks is 1000000"),
        ("cb:width=-1", "width is -1"),
        ("cb:alpha=0.5", "no cb option 'alpha'"),
    ],
)
def test_bad_options_are_refused(spec, words):
    with refused(words):
        ma.Bandit(spec)


@pytest.mark.parametrize(("spec", "width"), [("mle", 2_600_000), ("mle:landmarks=10", 10**4)])
def test_a_model_past_the_limits_is_refused(spec, width):
    bandit, contexts = ma.Bandit(spec), scipy.sparse.csr_array(np.ones((2, width)))
    with refused("features", leaving=bandit):
        bandit.fit(ma.Log.from_arrays(contexts, [0, 1], [0, 1], 0.5))
