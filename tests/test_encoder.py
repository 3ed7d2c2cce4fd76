"""Raw contexts and item features: units, missing values, growth, and bounded width."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from bandits import ARMS, beliefs, fit_rows, play, reloaded, saved, shares, sized, teach, teach_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import manyarm as ma
from manyarm.models import Linear

POLICIES = ["linucb", "lints", "hybrid-linucb", "auto"]
ITEMS = {"a": {"price": 3.0, "kind": "book"}, "b": {"price": 90.0, "kind": "film"}, "c": {"pages": 400.0}}
repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=sized(100, 25))


def users(rows, seed=0):
    """Numbers that drift, go missing and appear late, and categories that do the same."""
    rng, result = np.random.default_rng(seed), []
    for row in range(rows):
        user = {
            "age": rng.normal(40, 10),
            "income": rng.lognormal(10 + 3 * row / rows, 0.3) if rng.random() < 0.8 else None,
            "visits": float(row > 5) * rng.integers(9),
            "city": str(rng.choice(["Oslo", "Rome", "Lima"][: 1 + 3 * row // rows])),
            "plan": "gold" if row > rows // 3 and rng.random() < 0.5 else None,
            "rating": rng.normal(4 + row / rows, 0.2) if row > rows // 2 and rng.random() < 0.7 else None,
        }
        result.append({name: value for name, value in user.items() if value is not None})
    return result


def outcomes(rows):
    rng = np.random.default_rng(1)
    return rng.choice(ARMS, rows), rng.normal(size=rows)


def frame_of(contexts):
    return pl.DataFrame(contexts, infer_schema_length=None)


def assert_same_beliefs(one, other, contexts, tolerance=1e-7):
    assert_allclose(beliefs(one, contexts), beliefs(other, contexts), rtol=tolerance, atol=tolerance)


def width_of(bandit):
    """The number of features, from the size of the encoder's saved statistics."""
    return len(saved(bandit)["array contexts"]) // (5 * 8)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e12, 0), (1.8, 32), (3600, 1.7e9), (-1, 0)])
def test_any_units_give_the_same_decisions(policy, factor, offset):
    def converted(values):
        return {name: it if isinstance(it, str) else it * factor + offset for name, it in values.items()}

    contexts, (arms, rewards) = users(120), outcomes(120)
    plain = teach_rows(ma.Bandit(policy, ITEMS, seed=0), contexts, arms, rewards)
    other = ma.Bandit(policy, {arm: converted(item) for arm, item in ITEMS.items()}, seed=0)
    teach_rows(other, map(converted, contexts), arms, rewards)
    assert_allclose(beliefs(other, map(converted, contexts)), beliefs(plain, contexts), atol=1e-6)
    # Turning a number round also turns round the joint draws of its weights.
    if factor > 0:
        found = other.choose_many([converted(context) for context in contexts])
        assert found.arms.tolist() == plain.choose_many(contexts).arms.tolist()


@pytest.mark.parametrize("items", [None, ITEMS], ids=["ids", "items"])
@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e9, 0), (1, 1000), (0.01, -5), (1, 1e6)])
def test_auto_is_indifferent_to_the_rewards_scale_and_offset(factor, offset, items):
    contexts, (arms, rewards) = users(150), outcomes(150)
    for train in (teach_rows, fit_rows):
        plain, other = (
            train(ma.Bandit("auto", items or ARMS, seed=0), contexts, arms, values)
            for values in (rewards, rewards * factor + offset)
        )
        assert abs(shares(other, contexts[::5]) - shares(plain, contexts[::5])).mean() < 0.005


@pytest.mark.parametrize("train", [teach_rows, fit_rows])
@pytest.mark.parametrize("items", [ARMS, ITEMS], ids=["ids", "items"])
@pytest.mark.parametrize("reward", [0.0, 1.0, -250.0])
def test_auto_keeps_exploring_while_every_reward_is_the_same(reward, items, train):
    contexts = users(40)
    bandit = train(ma.Bandit("auto", items, seed=0), contexts, ["a", "a", "a", "b"] * 10, [reward] * 40)
    assert shares(bandit, contexts).mean(axis=0).min() > 0.15


@pytest.mark.parametrize("policy", POLICIES)
def test_what_was_learned_stays_valid_as_scaling_moves(policy):
    contexts, (arms, rewards) = users(240), outcomes(240)
    online = teach_rows(ma.Bandit(policy, ITEMS), contexts, arms, rewards)
    log, pieces = ma.Log.from_arrays(frame_of(contexts), arms, rewards, 0.5), ma.Bandit(policy, ITEMS)
    for start in range(0, 240, 30):
        pieces = reloaded(pieces.fit(log[start : start + 30]))
    assert_same_beliefs(online, ma.Bandit(policy, ITEMS).fit(log), [*contexts[::10], {}])
    assert_same_beliefs(online, pieces, [*contexts[::10], {}])


def test_a_line_is_recovered_in_raw_units_though_its_input_drifts():
    x = np.geomspace(1, 1e4, 400)
    bandit = teach_rows(
        ma.Bandit("linucb:ridge=1e-6", ["a"]), [{"x": it} for it in x], ["a"] * 400, 3 + 0.5 * x
    )
    assert_allclose(beliefs(bandit, [{"x": 2}, {"x": 5000}])[:, 0, 0], [4, 2503], rtol=1e-5)


def test_missing_differs_from_every_value():
    contexts = [{"age": 20}, {"age": 40}, {"age": 30}, {"age": None}] * 10
    bandit = teach_rows(ma.Bandit("linucb:ridge=1e-6", ["a"]), contexts, ["a"] * 40, [2, 4, 3, -7] * 10)
    assert_allclose(beliefs(bandit, [{"age": 30}, {"age": None}, {}, None])[:, 0, 0], [3, -7, -7, -7], 1e-5)


def test_one_wild_value_does_not_flatten_a_column():
    x = np.random.default_rng(0).normal(size=3000)
    contexts = [{"x": 1e12 if row == 100 else value} for row, value in enumerate(x)]
    bandit = fit_rows(ma.Bandit("linucb", ["a"]), contexts, ["a"] * 3000, x)
    low, high = beliefs(bandit, [{"x": -1}, {"x": 1}])[:, 0, 0]
    # The true difference is 2. Unclipped, the wild value would leave none of it.
    assert high - low > 1


ROWS = st.lists(
    st.fixed_dictionaries(
        {},
        optional={
            "small": st.none() | st.integers(-3, 3),
            "wide": st.integers(-(10**6), 10**6).map(lambda it: it / 64),
            "flag": st.booleans(),
            "kind": st.none() | st.sampled_from(["x", "y", "", "7", "é"]),
            "nested": st.fixed_dictionaries(
                {}, optional={"n": st.integers(0, 9), "t": st.sampled_from("pq")}
            ),
        },
    ),
    min_size=1,
    max_size=25,
)


@pytest.mark.parametrize("policy", ["linucb", "auto"])
@repeatable
@given(contexts=ROWS, cut=st.integers(0, 25))
def test_any_rows_teach_the_same_online_and_by_fit(policy, contexts, cut):
    arms, rewards = outcomes(len(contexts))
    online = teach_rows(ma.Bandit(policy, ITEMS, seed=0), contexts, arms, rewards)
    mixed = teach_rows(ma.Bandit(policy, ITEMS, seed=0), contexts[:cut], arms[:cut], rewards[:cut])
    if contexts[cut:]:
        fit_rows(mixed, contexts[cut:], arms[cut:], rewards[cut:])
    assert_same_beliefs(online, mixed, contexts, 1e-5)
    batch = copy.deepcopy(online).choose_many(contexts)
    assert batch.arms.tolist() == [online.choose(context).arm for context in contexts]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner, max_size=2),
    max_leaves=4,
)


@repeatable
@given(st.lists(st.dictionaries(st.sampled_from(["a", "b", "a.b", ""]), VALUES), max_size=12))
def test_any_mapping_is_learned_or_refused_cleanly(contexts):
    bandit = ma.Bandit("auto", ITEMS, seed=0)
    teach(bandit, {"first": 1}, "a", 0.0)
    for turn, context in enumerate(contexts):
        before = saved(bandit)
        try:
            decision = bandit.choose(context)
        except ma.InputError:
            assert saved(bandit) == before
            continue
        bandit.learn(decision, turn % 3)
        assert np.isfinite(beliefs(bandit, [context])).all()
        assert reloaded(bandit).probabilities(context) == bandit.probabilities(context)


@pytest.mark.parametrize(
    "table",
    [frame_of, pd.DataFrame, lambda rows: pa.table(frame_of(rows))],
    ids=["polars", "pandas", "arrow"],
)
def test_frames_equal_mappings(table):
    contexts, (arms, rewards) = users(90), outcomes(90)
    single = teach_rows(ma.Bandit("lints", ARMS, seed=0), contexts, arms, rewards)
    found = fit_rows(ma.Bandit("lints", ARMS, seed=0), table(contexts), arms, rewards).choose_many(
        table(contexts)
    )
    decisions = [single.choose(context) for context in contexts]
    assert found.arms.tolist() == [decision.arm for decision in decisions]
    assert_allclose(found.propensities, [decision.propensity for decision in decisions], atol=1e-7)


def test_a_pandas_row_is_a_mapping():
    contexts = users(30)
    bandit = teach_rows(ma.Bandit("linucb", ARMS), contexts, *outcomes(30))
    rows = [row for _, row in pd.DataFrame(contexts).iterrows()]
    assert (beliefs(bandit, rows) == beliefs(bandit, contexts)).all()


def test_nested_values_have_dotted_names_in_any_order():
    def nested(user):
        return {"user": {"age": user["age"], "home": {"city": user["city"]}}, "past": [user["visits"], 1]}

    def dotted(user):
        return {
            "past.1": True,
            "past.0": user["visits"],
            "user.home.city": user["city"],
            "user.age": user["age"],
        }

    contexts = users(40)
    one = teach_rows(ma.Bandit("linucb", ARMS), map(nested, contexts), *outcomes(40))
    other = fit_rows(ma.Bandit("linucb", ARMS), list(map(dotted, contexts)), *outcomes(40))
    assert_allclose(beliefs(one, map(dotted, contexts)), beliefs(other, map(nested, contexts)), atol=1e-8)


def test_a_number_among_categories_is_one_of_them():
    bandit = teach_rows(ma.Bandit("linucb", ["a"]), [{"zip": "N1"}, {"zip": "7"}], ["a", "a"], [0, 1])
    assert bandit.scores({"zip": 7}) == bandit.scores({"zip": "7"}) != bandit.scores({"zip": "007"})


@pytest.mark.parametrize("train", [teach_rows, fit_rows])
@pytest.mark.parametrize(
    "groups", [[1, 2, None, 1], ["x", None, "y", "x"], [True, False, None, True]], ids=repr
)
def test_segments_may_be_named_by_any_value_or_missing(groups, train):
    contexts = [{"group": group, "other": 1.5} for group in groups]
    bandit = train(ma.Bandit("segment-epsilon-greedy:by=group", ["a"]), contexts, ["a"] * 4, [1, 5, 7, 3])
    assert beliefs(bandit, contexts)[:, 0, 0].tolist() == [2, 5, 7, 2]


def test_auto_takes_an_array_as_unnamed_columns():
    x = np.random.default_rng(0).normal(50, [1, 1000], (60, 2))
    named = [{"u": u, "v": v} for u, v in x]
    one, other = (teach_rows(ma.Bandit("auto", ARMS), rows, *outcomes(60)) for rows in (x, named))
    assert_allclose(beliefs(one, x), beliefs(other, named), atol=1e-10)


def test_width_is_bounded_on_very_many_ids():
    def fitted(rows):
        side = np.arange(rows) % 2
        frame = pl.DataFrame({"user": np.arange(rows).astype(str), "side": side})
        return fit_rows(ma.Bandit("linucb", ["a"]), frame, ["a"] * rows, side)

    bandit = fitted(sized(100_000, 600))
    assert width_of(bandit) == width_of(fitted(500)) <= 256
    assert len(saved(bandit)["header"]) < 10_000
    found = beliefs(bandit, [{"user": "stranger", "side": side} for side in (0, 1)])
    assert_allclose(found[:, 0, 0], [0, 1], atol=0.05)


def test_ids_past_the_limit_hash_alike_online_and_by_fit():
    contexts = [{"user": f"u{row * 7 % 190}", "age": row % 11} for row in range(sized(400, 150))]
    arms, rewards = outcomes(len(contexts))
    online, fitted = (
        train(ma.Bandit("linucb", ARMS), contexts, arms, rewards) for train in (teach_rows, fit_rows)
    )
    assert_same_beliefs(online, fitted, [*contexts[::20], {"user": "stranger"}])


def test_width_is_bounded_on_very_many_keys():
    bandit, widths = ma.Bandit("linucb", ["a"]), []
    for block in range(4):
        fit_rows(bandit, [{f"word{block}-{key}": "seen" for key in range(400)}], ["a"], [1.0])
        widths.append(width_of(bandit))
    assert widths[1] == widths[3] <= 512


def test_an_embedding_of_a_thousand_numbers_is_read_to_its_end():
    x = np.random.default_rng(0).normal(size=(150, 1000)) * np.eye(1000)[-1]
    bandit = ma.Bandit(arms=["a"], seed=0)
    teach_rows(bandit, [{"text": row} for row in x[:2].tolist()], ["a"] * 2, x[:2, -1])
    fit_rows(bandit, pl.DataFrame(x, [f"text.{it}" for it in range(1000)]), ["a"] * 150, x[:, -1])
    assert bandit.scores({"text": [0.0] * 999 + [1.5]})["a"].mean == pytest.approx(1.5, abs=0.1)


def test_wide_contexts_move_their_scaling_together_and_seldom(monkeypatch):
    rng, moves = np.random.default_rng(0), []
    x = rng.normal(3.0, 10.0 ** rng.integers(-3, 4, 140), (300, 140))
    contexts = [{f"x{i}": value for i, value in enumerate(row) if rng.random() < 0.9} for row in x.tolist()]
    rescale = Linear.rescale
    monkeypatch.setattr(Linear, "rescale", lambda *given: moves.append(rescale(*given)))
    online = teach_rows(ma.Bandit("linucb", ["a"]), contexts, ["a"] * 300, x[:, 0])
    assert width_of(online) > 256
    assert 2 <= len(moves) <= 25
    errors = beliefs(online, contexts[-50:])[:, 0, 0] - x[-50:, 0]
    assert errors.std() < 0.5 * x[:, 0].std()


def test_a_context_with_no_known_key_is_pointed_out(caplog):
    bandit = teach_rows(ma.Bandit("linucb", ["a"]), [{"Visitor.device": "phone"}], ["a"], [1.0])
    bandit.choose({"Visitor.device": "desk", "new": 1.0})
    assert "None of the keys" not in caplog.text
    bandit.choose({"device": "phone"})
    assert "'Visitor.device'" in caplog.text


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_a_frame_of_items_is_a_pool(frame):
    items = frame({"arm": ["a", "b"], "price": [1, 2]})
    assert ma.Bandit(arms=items).arms == ["a", "b"]
    assert ma.Bandit().choose(None, items).items == ({"price": 1.0}, {"price": 2.0})
    with pytest.raises(ma.InputError, match=r"a DataFrame.*choose_many"):
        ma.Bandit(arms=items).choose(items)
    with pytest.raises(ma.InputError, match="list of ids"):
        ma.Bandit(arms=items).choose(exclude=items)


def test_a_long_pool_of_items_is_encoded_as_short_ones_are():
    rng = np.random.default_rng(0)
    items = {
        arm: {"price": int(rng.integers(99)), "maker": f"m{arm % 50}", "size": [7, "7", "L"][arm % 3]}
        | ({"sale": True} if arm % 4 else {})
        for arm in range(2, 62)
    }
    bandit = ma.Bandit("hybrid-linucb", items, seed=0)
    fit_rows(bandit, None, list(items), rng.random(60))
    fresh = {f"new {arm}": {"colour": "red"} | features for arm, features in items.items()}
    alone = [bandit.scores(None, {arm: features})[arm] for arm, features in fresh.items()]
    assert_allclose(list(bandit.scores(None, fresh).values()), alone)
    with pytest.raises(ma.InputError, match=r"price.*the text 'free'"):
        bandit.scores(None, fresh | {"odd": {"price": "free"}})


@pytest.mark.parametrize("policy", ["auto", "hybrid-linucb"])
def test_a_new_item_starts_warm(policy):
    rng = np.random.default_rng(0)
    items = {arm: {"topic": "sport" if arm % 2 else "art", "price": 10.0 * arm} for arm in range(12)}
    fans, arms = rng.choice(["sport", "art"], 600), rng.integers(12, size=600)
    rewards = [fan == items[arm]["topic"] for fan, arm in zip(fans, arms, strict=True)]
    bandit = fit_rows(ma.Bandit(policy, items, seed=0), pl.DataFrame({"likes": fans}), arms, rewards)
    new = {topic: {"topic": topic, "price": 55.0} for topic in ("sport", "art")}
    for topic in new:
        assert bandit.scores({"likes": topic}, new)[topic].mean > 0.75
        assert bandit.probabilities({"likes": topic}, new)[topic] > 0.9


def test_item_features_that_change_each_call_are_scaled_as_they_come():
    rng, bandit = np.random.default_rng(0), ma.Bandit("hybrid-linucb:ridge=1e-4,alpha=0", seed=0)
    for price in np.geomspace(1, 1000, 200) * rng.uniform(0.5, 1.5, 200):
        play(bandit, [None], lambda *_, price=price: 5 - price / 100, {"a": {"price": price}})
    assert bandit.scores(None, {"a": {"price": 300}})["a"].mean == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("items", [None, ITEMS], ids=["alone", "with items"])
@pytest.mark.parametrize("policy", ["hybrid-linucb", "auto"])
def test_affinities_are_item_features_that_differ_by_row(policy, items):
    contexts, (arms, rewards) = users(80), outcomes(80)
    affinity = np.random.default_rng(2).normal(5, 2, (80, 3))
    log = ma.Log.from_arrays(contexts, arms, rewards, 0.5, items=items)
    log = replace(log, chunks=[replace(log.chunks[0], affinities={"affinity": affinity})])
    pools = [
        {
            arm: (items[arm] if items else {}) | {"affinity": value}
            for arm, value in zip(ARMS, row, strict=True)
        }
        for row in affinity
    ]
    online, fitted = ma.Bandit(policy, seed=0), ma.Bandit(policy, seed=0).fit(log)
    for context, pool, arm, reward in zip(contexts, pools, arms.tolist(), rewards, strict=True):
        online.learn(
            ma.Decision((arm,), (0.5,), context, tuple(ARMS), None, True, tuple(pool.values())), reward
        )
    batch = copy.deepcopy(fitted).choose_many(log)
    for context, pool, arm in zip(contexts, pools, batch.arms, strict=True):
        assert_allclose(beliefs(fitted, [context], pool), beliefs(online, [context], pool), atol=1e-7)
        assert fitted.choose(context, pool).arm == arm


@pytest.mark.parametrize(
    ("logged", "served"), [("7.0", [7, 7.0, "7", "7.0"]), ("true", [True, "True", "true"])]
)
def test_a_category_is_the_same_however_a_file_spelt_it(logged, served):
    log = ma.Log.from_arrays(pl.DataFrame({"k": [logged, "other"] * 5}), ["a"] * 10, [1, 0] * 5, 1.0)
    bandit = ma.Bandit("linucb").fit(log)
    known, unknown = (bandit.scores({"k": value})["a"].mean for value in (logged, "new"))
    assert known > unknown + 0.3
    assert [bandit.scores({"k": value})["a"].mean for value in served] == [known] * len(served)
