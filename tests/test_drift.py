"""The models that follow drift: against their oracles, against planted truths, and on bad input."""

import naive
import naive_drift
import numpy as np
import pytest
from bandits import beliefs, fit_rows, refused, reloaded, saved, shares, teach, teach_rows
from numpy.testing import assert_allclose
from scipy import stats

import manyarm as ma
from manyarm.models.clock import advance, new_clock, ticks_at
from manyarm.models.fence import fenced, new_fences

YEAR = 365 * 86400.0
BOTH = pytest.mark.parametrize("policy", ["kalman-ucb", "tvucb"])


def with_intercept(rng, rows, width=3):
    return np.c_[np.ones(rows), rng.normal(size=(rows, width - 1))]


def one_hot(rng, rows, width=4):
    """An intercept beside a full set of levels, of which the first is 90% of rows."""
    chances = np.r_[0.9, np.full(width - 2, 0.1 / (width - 2))]
    return np.c_[np.ones(rows), np.eye(width - 1)[rng.choice(width - 1, rows, p=chances)]]


def scores_at(bandit, queries, time):
    return np.array([list(bandit.scores(query, time=time).values()) for query in queries])


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize(("draw", "width"), [(with_intercept, 3), (one_hot, 4), (with_intercept, 10)])
@pytest.mark.parametrize(
    ("oracle", "model"),
    [
        (naive_drift.Bank, ma.models.KalmanBank(ridge=2.0, a=2.0, b=0.1)),
        (naive_drift.Cloud, ma.models.Particles(ridge=2.0, a=2.0, b=0.1, particles=11, drift=0.02, seed=3)),
    ],
)
def test_beliefs_equal_the_oracles(oracle, model, draw, width, timed):
    rng, rows = np.random.default_rng(0), 70
    x, arms, queries = draw(rng, rows, width), rng.integers(2, size=rows), draw(rng, 3, width)
    rewards = x[:, 1] * np.sign(np.arange(rows) - 40) + rng.normal(0, 0.3, rows)
    # Some rewards are late, and there is one long gap.
    times = np.arange(rows) + rng.normal(0, 2, rows) + 1e4 * (np.arange(rows) > 50)
    times, later = (times.tolist(), 1e4 + 90) if timed else ([None] * rows, None)
    bandit, clock = ma.Bandit(ma.Policy(model, ma.rules.UCB()), [0, 1], seed=0), new_clock()
    for context, arm, reward, time in zip(x, arms.tolist(), rewards, times, strict=True):
        bandit.learn(ma.Decision((arm,), (0.5,), context, (0, 1), time), reward)
    ticks = [advance(clock, time or np.nan) for time in times]
    expected = naive_drift.scores(
        oracle, model, x, arms, rewards, ticks, queries, ticks_at(clock, later or np.nan)
    )
    assert_allclose(scores_at(bandit, queries, later), expected, rtol=1e-7, atol=1e-9)


@BOTH
def test_a_timed_log_teaches_what_its_rows_would(policy):
    rng = np.random.default_rng(0)
    x, arms, rewards = with_intercept(rng, 200), rng.integers(2, size=200), rng.random(200)
    times = rng.exponential(60, 200).cumsum()
    fitted = ma.Bandit(policy, [0, 1]).fit(ma.Log.from_arrays(x, arms, rewards, 0.5, times=times))
    taught = ma.Bandit(policy, [0, 1])
    for context, arm, reward, time in zip(x, arms.tolist(), rewards, times, strict=True):
        taught.learn(ma.Decision((arm,), (0.5,), context, (0, 1), time), reward)
    assert_allclose(scores_at(fitted, x[:3], 1e5), scores_at(taught, x[:3], 1e5), rtol=1e-8)


def test_ucb_skips_no_arm_that_could_win():
    rng = np.random.default_rng(0)
    x, arms = with_intercept(rng, 900, 14) / 3, rng.integers(30, size=900)
    bandit = fit_rows(ma.Bandit("tvucb", range(31), seed=0), x, arms, x[:, 1] * (arms % 5) + rng.random(900))
    for it in (bandit, reloaded(bandit)):
        assert (
            it.choose_many(x[:200]).arms.tolist() == beliefs(it, x[:200]).sum(axis=2).argmax(axis=1).tolist()
        )


@pytest.mark.parametrize("scale", [1e-25, 1.0, 1e4])
@pytest.mark.parametrize("draw", [with_intercept, one_hot])
def test_thompson_in_single_precision_gives_the_chances_that_the_scores_imply(draw, scale):
    rng = np.random.default_rng(0)
    x, arms = scale * draw(rng, 900, 14), rng.integers(3, size=900)
    bandit = fit_rows(ma.Bandit("tvtp:drift=1e-12", range(3)), x, arms, rng.random(900))
    expected = [naive.win_probabilities(stats.norm(*it.T / it[:, 1].max())) for it in beliefs(bandit, x[:2])]
    assert_allclose(shares(bandit, x[:2]), expected, atol=2e-5)
    assert (shares(reloaded(bandit), x[:2]) == shares(bandit, x[:2])).all()


def shoppers(rng, rows):
    """Mappings whose scaling moves, which gain a level and a key, and which have gaps."""
    contexts = [
        {"age": 40 + rng.normal(0, 1e-3 if row < 5 else 10), "tier": "ab"[row % 2]} for row in range(rows)
    ]
    for context in contexts[rows // 4 :: 3]:
        context |= {"tier": "c", "spend": rng.normal(5000, 900)}
    truth = np.array([0.02 * it["age"] - 0.5 * (it["tier"] == "c") for it in contexts])
    return contexts, truth, truth + rng.normal(0, 0.2, rows)


def test_a_bank_with_no_drift_follows_growth_and_rescaling_as_a_regression_does():
    contexts, _, rewards = shoppers(np.random.default_rng(0), 120)
    bank, plain = (
        teach_rows(ma.Bandit(policy, [0, 1, 2]), contexts, np.arange(120) % 3, rewards)
        for policy in ("kalman-ucb:fastest=0", "lints")
    )
    assert_allclose(beliefs(bank, contexts[-6:]), beliefs(plain, contexts[-6:]), rtol=1e-7)


@BOTH
def test_a_fit_meets_each_row_in_the_scaling_that_learning_would(policy):
    contexts, _, rewards = shoppers(np.random.default_rng(0), 80)
    ages = [{"age": context["age"]} for context in contexts]
    one, other = (train(ma.Bandit(policy, [0]), ages, [0] * 80, rewards) for train in (teach_rows, fit_rows))
    assert_allclose(beliefs(one, ages[-3:]), beliefs(other, ages[-3:]), rtol=1e-7)


@BOTH
@pytest.mark.parametrize("train", [teach_rows, fit_rows])
def test_raw_mappings_are_learned(policy, train):
    contexts, truth, rewards = shoppers(np.random.default_rng(0), 600)
    means, sds = beliefs(train(ma.Bandit(policy, [0]), contexts, [0] * 600, rewards), contexts[-30:])[:, 0].T
    assert np.sqrt(np.mean((means - truth[-30:]) ** 2)) < 0.06
    assert sds.max() < 0.15


def test_rescaling_keeps_what_particles_forecast():
    rng, model = np.random.default_rng(0), ma.models.Particles(drift=1e-2)
    x = with_intercept(rng, 800)
    rewards = np.linspace(-1, 1, 800) * x[:, 1] + rng.normal(0, 0.1, 800)
    learned = (
        fit_rows(ma.Bandit(ma.Policy(model, ma.rules.UCB()), [0]), x, [0] * 800, rewards)
        .__getstate__()
        .learned
    )
    move = np.array([[1, 0, 0], [0.5, 1.5, 0], [-0.5, 0, 0.7]])
    before = x[:20] @ model.weights_of(learned, 1, None, np.nan, 0).mean
    model.rescale(learned, move, None)
    assert_allclose(x[:20] @ move.T @ model.weights_of(learned, 1, None, np.nan, 0).mean, before, atol=0.05)


@pytest.mark.parametrize(
    ("policy", "pace", "worst"),
    [
        ("kalman-ucb", 0.02, 0.17),
        ("kalman-ucb", 0.0, 0.035),
        ("tvucb:drift=0.01", 0.02, 0.17),
        ("tvucb", 0.0, 0.045),
    ],
)
def test_intervals_cover_a_planted_truth(policy, pace, worst):
    errors = []
    for rng in map(np.random.default_rng, range(4)):
        x, bandit = with_intercept(rng, 1000), ma.Bandit(policy, [0])
        truth = np.sum(x * (rng.normal(0, 0.3, 3) + pace * rng.normal(size=x.shape).cumsum(axis=0)), axis=1)
        for row, (context, mean) in enumerate(zip(x, truth, strict=True)):
            if row >= 100:
                errors.append(np.subtract(bandit.scores(context)[0], (mean, 0)))
            teach(bandit, context, 0, mean + rng.normal(0, 0.3))
    error, sd = np.transpose(errors)
    assert np.sqrt(np.mean(error**2)) < worst
    assert 0.88 < np.mean(abs(error) < 1.96 * sd) <= (0.99 if pace else 1)
    assert np.sqrt(np.mean(sd**2)) < 2 * worst


@pytest.mark.parametrize(("policy", "most"), [("kalman-ucb", 1.0), ("tvucb:drift=0.01", 1.5)])
def test_uncertainty_grows_while_idle_up_to_about_the_priors(policy, most):
    rng, rows = np.random.default_rng(0), 20_000
    x = np.c_[one_hot(rng, rows), np.zeros(rows)]
    # Weights that swing keep the fast filters in play. The noise is what the prior expects.
    rewards = np.sin(np.arange(rows) / 30) + rng.normal(0, 0.5, rows)
    bandit = ma.Bandit(policy, ["idle", "new"])
    bandit.fit(ma.Log.from_arrays(x, ["idle"] * rows, rewards, 0.5, times=np.arange(rows) * 1.0))
    queries = np.r_[np.unique(x, axis=0), np.eye(5)]
    sds = np.array([scores_at(bandit, queries, rows + gap)[..., 1] for gap in (0, 10, 100, YEAR, 1e20)])
    assert (np.diff(sds[..., 0], axis=0) >= 0).all()
    assert (sds[..., 1] == sds[0, :, 1]).all()
    assert sds[0, 2, 0] < 0.5 * sds[0, 2, 1]
    assert (sds[-1, :, 0] > 0.9 * sds[-1, :, 1]).all()
    # The prior is in units of the noise, which for a slow filter is all the rewards' variance.
    assert (sds[-1, :, 0] ** 2 < most * rewards.var() * np.sum(queries**2, axis=1)).all()


def best_shares(policy, clicks=False, time_at=float, spoil=lambda row, arm, reward: reward, constant=1.0):
    """Arm 0 is the best for 3,000 rounds, and then arm 1 is. How often each half ends on its best arm."""
    rng, bandit, arms = np.random.default_rng(0), ma.Bandit(policy, [0, 1, 2], seed=0), []
    for row, context in enumerate(np.c_[with_intercept(rng, 8000, 2), np.full(8000, constant)]):
        decision = bandit.choose(context, time=time_at(row))
        mean = (0.5, 0.2 if row < 3000 else 0.8, 0.1)[decision.arm]
        reward = float(rng.random() < mean) if clicks else mean + rng.normal(0, 0.3)
        bandit.learn(decision, spoil(row, decision.arm, reward))
        arms.append(decision.arm)
    assert np.isfinite(scores_at(bandit, [context], time_at(8000))).all()
    return np.mean(np.equal(arms[2000:3000], 0)), np.mean(np.equal(arms[7000:], 1))


def once(value, arm, start):
    """Replace the first reward that this arm earns from round `start` on."""
    left = [value]
    return lambda row, shown, reward: left.pop() if left and shown == arm and row >= start else reward


TROUBLES = {
    "none": dict,
    "clicks": lambda: {"clicks": True},
    "no clock": lambda: {"time_at": lambda row: None},
    "late rewards": lambda: {"time_at": lambda row: row - 97.0 * (row * row % 11)},
    "a clock set back": lambda: {"time_at": lambda row: row - YEAR * (row > 1000)},
    "a year's gap": lambda: {"time_at": lambda row: row + YEAR * (row > 1000)},
    "a far-future stamp": lambda: {"time_at": lambda row: 1e18 if row == 1000 else row},
    "a column of zeros": lambda: {"constant": 0.0},
    "a large constant": lambda: {"constant": 30.0},
    "a huge first reward": lambda: {"spoil": once(1e6, 2, 0)},
    "a huge reward for the worst": lambda: {"spoil": once(1e6, 2, 20)},
    "a huge reward for the best": lambda: {"spoil": once(1e6, 0, 1000), "clicks": True},
    "a huge loss for the best": lambda: {"spoil": once(-1e6, 0, 1000)},
}


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("policy", ["kalman-ts", "tvtp", "kalman-ucb:alpha=2", "tvucb:alpha=2"])
def test_an_idle_arm_that_improves_is_found_whatever_went_wrong(policy, trouble):
    assert min(best_shares(policy, **TROUBLES[trouble]())) > 0.75


@BOTH
def test_extreme_values_leave_beliefs_finite(policy):
    rng, bandit = np.random.default_rng(0), ma.Bandit(policy, [0, 1], seed=0)
    for row, context in enumerate(one_hot(rng, 1500) * [1e7, 1e7, 1e-9, 1]):
        decision = bandit.choose(context, time=row // 500)
        bandit.learn(decision, rng.choice([0.0, 1e30, -1e30]) if row > 700 else 0.0)
        assert np.isfinite(beliefs(bandit, [context])).all()


def test_the_fence_doubts_one_absurd_reward_and_soon_believes_a_new_scale():
    (fence,) = new_fences(1)
    usual = [0.0] * 5000 + [1.0, 0.0, 3.0]
    assert [fenced(fence, reward, 0.4) for reward in usual] == usual
    assert [fenced(fence, 1e6, 0.4) for _ in range(7)] == [3.0] * 5 + [1e6] * 2
    assert fenced(fence, -1e12, 0.4) == 0.0


@BOTH
def test_a_removed_arm_leaves_nothing_to_its_successor(policy):
    rng = np.random.default_rng(0)
    x, fresh = with_intercept(rng, 50), ma.Bandit(policy, ["new"])
    bandit = teach_rows(ma.Bandit(policy, ["old"]), x, ["old"] * 50, rng.random(50))
    bandit.remove_arms(["old"])
    bandit.add_arms(["new"])
    assert_allclose(beliefs(bandit, x[:3]), beliefs(fresh, x[:3]))
    teach(bandit, x[0], "new", 1.0)
    assert bandit.weight_history().frame["round"].unique().to_list() == [51]
    assert saved(reloaded(bandit)) == saved(bandit)


@pytest.mark.parametrize(
    "spec",
    [
        "tvucb:particles=1",
        "tvtp:particles=2.5",
        "tvtp:particles=200000",
        "tvucb:drift=0",
        "kalman-ts:fastest=-1",
        "kalman-ucb:a=1",
    ],
)
def test_bad_options_are_refused(spec):
    with refused(spec.partition(":")[2].replace("=", " is ")):
        ma.Bandit(spec)
