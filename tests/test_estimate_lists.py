import json

import numpy as np
import pages
import pytest
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app
from manyarm.estimators.lists import marginal_levels
from manyarm.estimators.sums import Sums
from manyarm.evaluation import weighing
from manyarm.evaluation.reward_model import cross_fitted

# Its lists have probabilities in sixtieths.
LOGGER = pages.every_list(pages.in_proportion([3, 2, 1]), 3, 2)
CASES = [("conditional", pages.cascading, "cascade"), ("marginal", pages.by_position, "item-position")]


def truth(bandit, clicks, arms=3, slots=2, pins=None):
    return pages.true_value(pages.every_list(pages.served_by(bandit), arms, slots, pins), clicks)


def uniform(arms, slots, pins=None):
    return pages.every_list(pages.in_proportion([1] * arms), arms, slots, pins)


def predicted(log, table):
    return np.broadcast_to(table, (len(log), *table.shape))


@pytest.mark.parametrize(("kind", "clicks", "assumption"), CASES)
@pytest.mark.parametrize(("logger", "arms", "slots"), [(LOGGER, 3, 2), (uniform(5, 3), 5, 3)])
def test_estimates_equal_the_value_found_by_enumeration(kind, clicks, assumption, logger, arms, slots):
    bandit, log = pages.target(arms), pages.exact_log(logger, clicks, 60, kind)
    wrong = predicted(log, np.random.default_rng(0).random((arms, slots)))
    for method in ("ips", "snips", "dr"):
        result = ma.estimate(bandit, log, method, predictions=wrong)
        assert result.value == pytest.approx(truth(bandit, clicks, arms, slots), abs=1e-12)
        assert (result.assumption, result.propensity_kind, result.drawn) == (assumption, kind, False)
    right = predicted(log, np.outer(pages.WORTH[:arms], pages.EXAMINED[:slots]))
    direct = ma.estimate(bandit, log, "dm", predictions=right)
    assert direct.value == pytest.approx(truth(bandit, pages.by_position, arms, slots), abs=1e-12)


def test_whole_list_weights_need_no_assumption():
    bandit, log = pages.target(), pages.exact_log(LOGGER, pages.entangled, 60)
    expected, wrong = truth(bandit, pages.entangled), predicted(log, np.arange(6.0).reshape(3, 2))
    for method in ("ips", "snips", "dr"):
        result = ma.estimate(bandit, log, method, predictions=wrong, assumption="none")
        assert (result.value, result.assumption) == (pytest.approx(expected, abs=1e-12), "none")
    assert abs(ma.estimate(bandit, log, "ips").value - expected) > 0.002


@pytest.mark.parametrize("slot", [0, 1, 2])
def test_a_target_is_judged_with_the_logged_pins(slot):
    bandit, pins = pages.target(4), {slot: 1}
    pinned = np.tile(np.arange(3) == slot, 6)
    log = pages.exact_log(uniform(4, 3, pins), pages.cascading, 6, pinned=pinned)
    wrong = predicted(log, np.arange(12.0).reshape(4, 3))
    for method in ("ips", "dr"):
        value = ma.estimate(bandit, log, method, predictions=wrong).value
        assert value == pytest.approx(truth(bandit, pages.cascading, 4, 3, pins), abs=1e-12)


@pytest.mark.parametrize(("kind", "clicks", "_"), CASES)
def test_a_bandit_with_its_own_arms_fills_lists_from_those(kind, clicks, _):
    log = pages.exact_log(uniform(4, 2), clicks, 12, kind)
    value = ma.estimate(ma.Bandit("uniform", arms=[0, 1, 2]), log, "ips").value
    assert value == pytest.approx(pages.true_value(uniform(3, 2), clicks))
    with pytest.raises(ma.InputError, match="a list of 2, but the policy has only 1 arms"):
        ma.estimate(ma.Bandit("uniform", arms=[0]), log, "ips")


def test_an_array_is_rescaled_over_the_arms_left_or_is_marginal():
    weights = np.array([0.1, 0.6, 0.3])
    lists = pages.every_list(pages.in_proportion(weights), 3, 2)
    log = pages.exact_log(LOGGER, pages.cascading, 60)
    repeated, wrong = np.tile(weights, (120, 1)), predicted(log, np.arange(6.0).reshape(3, 2))
    given_above = repeated.copy()
    given_above[np.arange(1, 120, 2), log.arms[::2]] = 0
    for target in (repeated, given_above / given_above.sum(axis=1, keepdims=True)):
        for method in ("ips", "dr"):
            value = ma.estimate(target, log, method, predictions=wrong).value
            assert value == pytest.approx(pages.true_value(lists, pages.cascading))
    with pytest.raises(ma.InputError, match=r"target\[1\] gives all its probability"):
        ma.estimate(np.tile([1.0, 0, 0], (120, 1)), log, "ips")
    log = pages.exact_log(LOGGER, pages.by_position, 60, "marginal", paged=False)
    value = ma.estimate(predicted(log, pages.marginals(lists, 3)), log, "ips").value
    assert value == pytest.approx(pages.true_value(lists, pages.by_position))


@pytest.mark.parametrize("policy", ["squarecb:gamma=6", "linucb:floor=0.2"])
def test_the_logger_has_weights_of_one_on_its_own_lists(policy, monkeypatch):
    monkeypatch.setattr(weighing, "_BATCH_CELLS", 4_000)
    rng = np.random.default_rng(0)
    past = ma.Log.from_arrays(rng.normal(size=(200, 2)), rng.integers(6, size=200), rng.random(200), 1 / 6)
    bandit = ma.Bandit(policy, seed=1).fit(past)
    made = [
        bandit.choose(rng.normal(size=2), rng.permutation(6)[: 4 + page % 3].tolist(), k=1 + page % 4)
        for page in range(200)
    ]
    log = ma.Log.from_decisions(made, [rng.random(len(one.arms)) for one in made])
    result = ma.estimate(bandit, log, "ips")
    assert (result.top_weight, result.ess, result.value) == pytest.approx((1, len(log), log.rewards.mean()))


def test_a_guarded_logger_has_weights_of_one_around_pins_and_exclusions():
    rng, places = np.random.default_rng(0), {"office": "work", "client": "work", "home": "private"}
    policy = ma.policies.contextual_epsilon({"place": places}, critical=[{"place": "client"}])
    bandit = ma.Bandit(policy, arms=range(7), seed=0)
    contexts = [{"place": place} for place in list(places) * 60]
    for context in contexts:
        bandit.learn(bandit.choose(context, k=3), rng.random(3).tolist())
    made = [
        bandit.choose(context, k=3, pin={page % 4: 5} if page % 4 < 3 else None, exclude=[page % 5])
        for page, context in enumerate(contexts)
    ]
    log = ma.Log.from_decisions(made, rng.random((180, 3)))
    result = ma.estimate(bandit, log, "ips")
    assert (result.top_weight, result.ess) == pytest.approx((1, 540))


def test_drawn_marginals_are_unbiased():
    weights = np.array([8.0, 4, 2, 1, 1])
    exact = pages.marginals(pages.every_list(pages.in_proportion(weights), 5, 3), 5)

    def shares(_, left):
        return left * weights / (left @ weights)[:, None]

    rows, eligible = np.zeros((20_000, 3), int), np.ones((20_000, 5), bool)
    levels = list(marginal_levels(shares, rows, eligible, 2, np.random.default_rng(0)))
    assert [level.drawn for level in levels] == [False, True, True]
    np.testing.assert_allclose([level.shares.mean(axis=0) for level in levels], exact.T, atol=0.004)


@pytest.mark.parametrize(
    ("kind", "clicks", "assumption", "drawn"), [(*CASES[0], False), (*CASES[1], False), (*CASES[1], True)]
)
def test_intervals_cover(kind, clicks, assumption, drawn, monkeypatch):
    if drawn:
        monkeypatch.setattr(weighing, "_PATH_CELLS", 0)
        monkeypatch.setitem(weighing._FEWEST_PATHS, assumption, 2)
    bandit, logger = pages.target(4), pages.every_list(pages.in_proportion([3, 2, 2, 1]), 4, 3)
    expected, results = truth(bandit, clicks, 4, 3), []
    for seed in range(100):
        log = pages.drawn_log(logger, clicks, 400, seed, kind)
        results.append([ma.estimate(bandit, log, method, seed=seed) for method in ("ips", "tempered", "dr")])
    assert results[0][2].drawn == drawn
    for runs in zip(*results, strict=True):
        assert np.mean([one.low <= expected <= one.high for one in runs]) >= 0.9
        assert np.mean([one.high - one.low for one in runs]) < 7 * np.std([one.value for one in runs])


def test_slots_that_always_agree_count_as_one_row():
    rng, lists = np.random.default_rng(0), uniform(4, 3)
    shown, clicks = rng.permutation(list(lists) * 50), rng.integers(2, size=1200)
    result = ma.estimate("uniform", pages.log_of(shown, np.repeat(clicks, 3), lists), "ips")
    assert result.high - result.value == pytest.approx(1.96 * clicks.std() / 1200**0.5, rel=0.02)


def test_a_slot_that_no_page_reaches_widens_the_interval():
    rng, arms = np.random.default_rng(0), 40
    greedy, covered = np.tile(0.001 ** np.arange(arms), (9_000, 1)), []
    for _ in range(30):
        shown = rng.random((3_000, arms)).argsort(axis=1)[:, :3].ravel()
        log = ma.Log.from_arrays(
            None, shown, rng.random(9_000) < 0.8, np.tile(1 / (arms - np.arange(3)), 3_000),
            positions=np.arange(9_000) % 3, pages=np.arange(9_000) // 3,
        )  # fmt: skip
        result = ma.estimate(greedy / greedy[0].sum(), log, "ips")
        covered.append(result.low <= 0.8 <= result.high)
    assert np.mean(covered) >= 0.9


def test_sums_over_pages_of_any_length_merge():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 5, 40)
    starts, columns = np.cumsum(lengths) - lengths, rng.normal(size=(2, lengths.sum())).cumsum(axis=1)
    parts = [
        Sums.of(*columns[:, starts[a] : starts[a] + lengths[a:b].sum()], starts=starts[a:b] - starts[a])
        for a, b in [(0, 7), (7, 25), (25, 40)]
    ]
    totals = np.add.reduceat(columns, starts, axis=1) - np.outer(columns.mean(axis=1), lengths)
    np.testing.assert_allclose((parts[0] + parts[1] + parts[2]).products, totals @ totals.T)


@pytest.mark.parametrize("paged", [True, False])
def test_the_reward_model_tells_an_arm_from_its_usual_position(paged):
    logger = pages.every_list(pages.in_proportion([1, 6, 2]), 3, 2)
    log = pages.drawn_log(logger, pages.by_position, 20_000, 0, "marginal", paged=paged)
    expected = np.outer(pages.EXAMINED[:2], pages.WORTH[:3])
    np.testing.assert_allclose(cross_fitted(log)(log.chunks[0][:2], 0), expected, atol=0.04)


def test_an_assumption_must_suit_the_propensities():
    log = pages.exact_log(LOGGER, pages.by_position, 60, "marginal")
    with pytest.raises(ma.InputError, match="propensities are marginal: use 'item-position'"):
        ma.estimate("uniform", log, assumption="cascade")
    with pytest.raises(ma.InputError, match="cascde"):
        ma.estimate("uniform", log, assumption="cascde")


@pytest.mark.parametrize(("kind", "clicks", "assumption"), CASES)
def test_compare_judges_candidates_as_lists(kind, clicks, assumption):
    logger = pages.every_list(pages.in_proportion([3, 1, 1, 3]), 4, 2)
    # Coarse times have the rows shuffled, and these would split pages.
    log = pages.drawn_log(logger, clicks, 6_001, 0, kind, times=-(np.arange(12_002) // 999))
    result = ma.compare(log, ["linucb"])
    assert (result.assumption, result.propensity_kind, result.list_length) == (assumption, kind, 2)
    assert result.judged_rows == 8_402
    assert (result.log.pages[::2] == result.log.pages[1::2]).all()
    assert result.logged_value == pytest.approx(log.rewards.mean())
    assert result.verdict.decision == "ship"
    for one in result.policies:
        expected = truth(result.fitted(one.policy), clicks, 4)
        # Three standard errors, as twelve figures are checked.
        assert abs(one.value - expected) < 0.75 * (one.high - one.low) < 0.1
        lift = expected - pages.true_value(logger, clicks)
        assert abs(one.lift - lift) < 0.75 * (one.lift_high - one.lift_low)
        assert one.replay is None


def test_compare_pairs_by_page():
    rng, lists, widths = np.random.default_rng(1), uniform(2, 2), []
    shown, clicks = rng.permutation(list(lists) * 1_000), np.repeat(rng.integers(2, size=2_000), 2)
    for paged in (True, False):
        fixed = ma.compare(
            pages.log_of(shown, clicks + 0.2 * shown.ravel(), lists, "marginal", paged), []
        ).policies[1]
        widths.append(fixed.lift_high - fixed.lift_low)
    # With two arms, the second slot says nothing that the first did not.
    assert widths[0] / widths[1] == pytest.approx(2**0.5, rel=0.05)


def test_the_command_names_the_assumption_and_the_kind(tmp_path):
    log, path = pages.drawn_log(LOGGER, pages.cascading, 200, 0), tmp_path / "log.csv"
    rows = zip(log.pages, log.positions, log.arms, log.propensities, log.rewards, strict=True)
    path.write_text(
        "visit,slot,arm,propensity,reward\n" + "".join(",".join(map(str, it)) + "\n" for it in rows)
    )
    command = ["compare", str(path), "--policy", "uniform", "--page", "visit"]
    text = " ".join(CliRunner().invoke(app, command).stdout.split())
    assert "Propensities are conditional" in text
    assert "click assumption is cascade" in text
    stated = json.loads(CliRunner().invoke(app, [*command, "--propensity-kind", "marginal", "--json"]).stdout)
    assert (stated["assumption"], stated["propensity_kind"]) == ("item-position", "marginal")


def test_replay_keeps_to_top_slots_and_says_so(caplog):
    result = ma.replay(ma.Bandit("uniform", arms=[1]), pages.exact_log(uniform(3, 2), pages.by_position, 60))
    assert (result.value, result.top_slots_only) == (pytest.approx(pages.WORTH[1]), True)
    assert "only the top slots" in caplog.text
