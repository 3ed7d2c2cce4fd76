import numpy as np
import polars as pl
import pytest

import manyarm as ma

EXPORT = {
    "id": ["a", "a", "b", "b", "c"],
    "slot": [0, 1, 0, 1, 0],
    "arm": ["x", "y", "z", "x", "y"],
    "propensity": [0.3, 0.5, 0.3, 0.5, 0.3],
    "reward": [1, 0, 0, 1, 0],
}


def read(options=None, **columns):
    frame = pl.DataFrame({name: it for name, it in (EXPORT | columns).items() if it is not None})
    return ma.read_log(frame, **options or {})


def test_ids_and_slots_are_lists_unasked():
    log = read()
    assert (log.pages.tolist(), log.propensity_kind, log.contexts) == ([0, 0, 1, 1, 2], "conditional", None)
    assert any("as conditional" in note for note in log.notes)
    stated = read({"propensity_kind": "marginal"})
    assert (stated.propensity_kind, stated.pages.tolist()) == ("marginal", [0, 0, 1, 1, 2])
    assert not any("propensities as" in note for note in stated.notes)


@pytest.mark.parametrize("ids", [None, list("abcde")])
def test_positions_without_page_ids_are_marginal(ids):
    log = read(id=ids)
    assert (log.pages, log.propensity_kind) == (None, "marginal")
    assert any("as marginal" in note for note in log.notes)


def test_an_id_without_positions_is_a_feature():
    log = read(slot=None)
    assert (log.pages, log.propensity_kind, log.contexts.columns) == (None, None, ["id"])


def test_pages_of_one_slot_are_single_decisions():
    log = read(id=list("abcde"), slot=[0] * 5)
    assert log.contexts is None
    assert ma.estimate("uniform", log, "ips").assumption is None


@pytest.mark.parametrize(
    ("options", "columns", "message"),
    [
        ({"propensity_kind": "conditional"}, {"id": None}, "which rows form a page"),
        ({"propensity_kind": "joint"}, {}, "joint"),
        ({"page": "id"}, {"slot": None}, "no positions"),
        ({}, {"slot": [0, 1, 0, 0, 0]}, "row 3, column 'slot' is 0: its page has that slot twice"),
        ({}, {"arm": list("xyzzy")}, "row 3, column 'arm' is 'z': its page shows that arm twice"),
        ({}, {"slot": [2, 0, 0, 1, 0]}, "row 0, column 'slot' is 2: its page lacks a slot"),
        ({}, {"slot": [0, 1, 0, 1, 1]}, "row 4, column 'slot' is 1: its page lacks a slot"),
        ({}, {"id": ["a", "a", None, "b", "c"]}, "a page's id"),
        ({}, {"pinned": [True, *[False] * 4]}, "row 0, column 'propensity' is 0.3: a pinned slot"),
        ({}, {"pinned": [2, 0, 0, 0, 0]}, "pinned or not"),
        ({}, {"pool": ["x|z", "y", "x|z", "x", "y"]}, "row 1, column 'pool' is 'y': a page has one pool"),
    ],
)
def test_broken_lists_are_refused(options, columns, message):
    with pytest.raises(ma.InputError, match=message):
        read(options, **columns)


def test_marginal_pages_may_have_gaps():
    assert read({"propensity_kind": "marginal"}, slot=[0, 2, 1, 2, 2]).positions.tolist() == [0, 2, 1, 2, 2]


def test_lower_slots_may_list_only_the_arms_left():
    assert read(pool=["x|y|z", "y|z", "x|y|z", "x|y", "y|z"]).pool_sizes.tolist() == [3, 3, 3, 3, 2]


def test_uniform_means_among_the_arms_left():
    uniform = {"propensity": "uniform"}
    assert (1 / read(uniform).propensities).tolist() == [3, 2, 3, 2, 3]
    assert (1 / read(uniform, pinned=["no", "yes", "yes", "no", "no"]).propensities).tolist() == [
        2,
        1,
        1,
        2,
        3,
    ]
    assert (1 / read(uniform, id=None).propensities).tolist() == [3] * 5


def test_pages_are_gathered_across_files(tmp_path):
    frame = pl.DataFrame(EXPORT)[[1, 2, 4, 0, 3]]
    frame[:3].write_csv(tmp_path / "1.csv")
    frame[3:].write_csv(tmp_path / "2.csv")
    log = ma.read_log(tmp_path / "*.csv")
    assert [chunk.pages.tolist() for chunk in log.chunks] == [[0, 0, 1, 1], [2]]
    assert log.arms.tolist() == EXPORT["arm"]
    assert any("Moved rows" in note for note in log.notes)


def test_arrays_are_never_reordered():
    with pytest.raises(ma.InputError, match=r"positions\[2\] is 1: the rows of a page must stand together"):
        ma.Log.from_arrays(None, [0, 1, 2], [0, 0, 0], 0.5, positions=[0, 0, 1], pages=["a", "b", "a"])


def test_slices_batches_and_time_order_keep_pages_whole():
    log = read(time=[5, 1, 3, 9, 4])
    assert (log[:1].pages.tolist(), log[1:].pages.tolist(), len(log[1:2])) == ([0, 0], [1, 1, 2], 0)
    assert list(map(len, log.batches(1))) == [2, 2, 1]
    assert log.in_time_order().pages.tolist() == [1, 1, 2, 0, 0]


def test_decisions_become_a_log():
    bandit = ma.Bandit("uniform", seed=0)
    pool = {arm: {"size": size} for size, arm in enumerate("xyz")}
    made = [bandit.choose({"age": 30}, pool, k=2, time=7), bandit.choose(None, ["y", "z"], time=8)]
    log = ma.Log.from_decisions([ma.Decision.from_json(one.to_json()) for one in made], [[1, 0], True])
    assert log.arms.tolist() == [*made[0].arms, made[1].arm]
    assert log.propensities.tolist() == pytest.approx([1 / 3, 1 / 2, 1 / 2])
    assert (log.rewards.tolist(), log.times.tolist(), log.pages.tolist()) == ([1, 0, 1], [7, 7, 8], [0, 0, 1])
    assert (log.contexts["age"].to_list(), log.pool_sizes.tolist()) == ([30, 30, None], [3, 3, 2])
    assert (log.items[2], log.propensity_kind, log.notes) == ({"size": 2}, "conditional", ())
    singles = ma.Log.from_decisions(made[1:], [{"click": 1, "seconds": 9}])
    assert (singles.positions, singles.objectives) == (None, ("click", "seconds"))
    for rewards in ([1, 1], [[1, None], 1], [[1, 0]], [[1, np.nan], 1], [[1, 0], {"click": 1}]):
        with pytest.raises(ma.InputError, match="rewards"):
            ma.Log.from_decisions(made, rewards)


def test_decisions_carry_their_pins_and_exclusions():
    made = ma.Decision(("x", "w"), (0.5, 1.0), None, tuple("wxyz"), pinned=(1,), excluded=("z",))
    log = ma.Log.from_decisions([made], [[1, 0]])
    assert (log.pinned.tolist(), log.pool_sizes.tolist()) == ([False, True], [3, 3])
    assert ma.estimate("uniform", log, "ips").mean_weight == pytest.approx(1)
