import math

import numba
import numpy as np
import pytest

from manyarm.models.clock import MOST_TICKS, advance, new_clock, ticks_at

YEAR = 365 * 86400.0


def ticks(times):
    clock, result = new_clock(), []
    for time in times:
        before = clock.copy()
        expected = ticks_at(clock, time)
        assert np.array_equal(clock, before)
        result.append(advance(clock, time))
        assert result[-1] == expected
    assert np.isfinite(clock).all()
    assert (np.diff(result) >= 0).all()
    return np.array(result)


def arrivals(count, seed=0):
    return np.random.default_rng(seed).exponential(size=count).cumsum()


def test_without_times_each_reward_is_one_tick():
    assert ticks([math.nan] * 4).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0.0), (86400.0, 1.7e9), (1.0, -500.0)])
def test_the_unit_and_origin_of_time_do_not_matter(unit, origin):
    times = arrivals(2000)
    assert ticks(origin + unit * times) == pytest.approx(ticks(times), rel=1e-6)
    assert ticks(times)[-1] == pytest.approx(2000, rel=0.05)


def test_equal_stamps_still_give_a_tick_for_each_reward():
    assert ticks(np.repeat(86400.0 * np.arange(10), 100))[::100].tolist() == list(range(1, 1000, 100))


def test_late_rewards_are_learned_now_and_count_towards_the_pace():
    assert ticks([0.0, 1.0, 2.0, 0.5, 2.0]).tolist() == [1, 2, 3, 3, 3]
    shuffled = arrivals(4000) - np.random.default_rng(1).exponential(50, 4000)
    assert ticks(shuffled)[-1] == pytest.approx(4000, rel=0.2)


@pytest.mark.parametrize("before", [1, 5, 500])
def test_a_gap_of_a_year_does_not_spoil_the_pace(before):
    times = np.arange(before + 1500.0)
    times[before:] += YEAR
    steps = np.diff(ticks(times))
    assert before == 1 or steps[before - 1] == pytest.approx(YEAR + 1)
    assert steps[-1000:] == pytest.approx(1.0, rel=0.1)


def test_one_stamp_from_the_far_future_does_not_stop_time():
    times = np.arange(2000.0)
    times[100] = 1e15
    steps = np.diff(ticks(times))
    assert steps[99] == MOST_TICKS
    assert steps[-1000:] == pytest.approx(1.0, rel=0.01)


def test_ticks_keep_their_precision_after_absurd_gaps():
    times = [0.0, 5e-324, 1e-300, *np.geomspace(1e-200, 1e30, 50), math.nan]
    assert np.diff(ticks(times))[-1] == pytest.approx(1.0, abs=1e-4)


def test_the_compiled_clock_agrees():
    def run(clock, times, out):
        for row in range(len(times)):
            out[row] = advance(clock, times[row])

    times, out = np.r_[arrivals(50), math.nan, 1e12, arrivals(400) + 60], np.empty(452)
    numba.njit(run)(new_clock(), times, out)
    assert out == pytest.approx(ticks(times))
