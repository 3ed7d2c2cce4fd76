"""The building blocks of kernels."""

import importlib
import pkgutil
from collections import Counter

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import manyarm
from manyarm.numerics import packed, random, sketch
from manyarm.numerics.beliefs import BETA, NORMAL, Beliefs
from manyarm.numerics.gram import add_gram
from manyarm.numerics.magnitude import magnitude
from manyarm.numerics.threads import in_parallel
from manyarm.numerics.winners import draw_score
from manyarm.rules import Rule

WIDTHS = [1, 2, 7, 12, 33]


def kernel_tuples():
    """Every named-tuple class in the packages that kernels are made from."""
    found = set()
    for package in ("numerics", "features", "models", "rules", "engine"):
        for _, name, _ in pkgutil.iter_modules([f"{manyarm.__path__[0]}/{package}"]):
            values = vars(importlib.import_module(f"manyarm.{package}.{name}")).values()
            found |= {value for value in values if isinstance(value, type) and hasattr(value, "_fields")}
    return found


def test_named_tuples_have_unique_names():
    """Numba's cache tells them apart by name and fields, so two alike would run each other's code."""
    names = Counter(kind.__name__ for kind in kernel_tuples())
    assert {"UCB", "LinearState", "Event"} <= names.keys()
    assert [name for name, count in names.items() if count > 1] == []


def test_no_field_has_the_name_of_a_kernel_method():
    methods = {name for kind in (Beliefs, Rule) for name, value in vars(kind).items() if callable(value)}
    assert not methods & {field for kind in kernel_tuples() for field in kind._fields}


def covariance(rng, width):
    rows = rng.normal(size=(2 * width, width))
    return np.linalg.inv(rows.T @ rows + np.eye(width))


@pytest.mark.parametrize("width", WIDTHS)
def test_packed_matrices_act_like_full_ones(width):
    rng = np.random.default_rng(width)
    full, x = covariance(rng, width), rng.normal(size=width) * (np.arange(width) % 3 != 1)
    matrix, product, square = packed.pack(full[None])[0], np.empty(width), np.empty(packed.packed_size(width))
    packed.multiply(matrix, x, product)
    assert_allclose(product, full @ x, atol=1e-13)
    few = x * (np.arange(width) % 9 == 2)
    packed.multiply(matrix, few, product)
    assert_allclose(product, full @ few, atol=1e-13)
    for lopsided, triangular in [(full + np.tri(width), False), (np.tril(full), True)]:
        packed.project(lopsided, x, product, triangular)
        assert_allclose(product, lopsided @ x, atol=1e-13)
    packed.outer(x, square)
    assert packed.dot(matrix, square) == pytest.approx(x @ full @ x, rel=1e-12)
    assert packed.quadratic(matrix, x) == pytest.approx(x @ full @ x, rel=1e-12)
    places = np.empty(len(square), np.int64)
    count = packed.sparse_outer(x, np.empty(width, np.int64), places, square)
    assert packed.sparse_dot(matrix, places[:count], square) == pytest.approx(x @ full @ x, rel=1e-12)
    packed.add_outer(matrix, -0.5, x)
    assert_allclose(packed.unpack(matrix[None], width)[0], full - 0.5 * np.outer(x, x), atol=1e-13)


@pytest.mark.parametrize("width", [12, 64, 300])
def test_a_sketch_is_a_tight_ceiling_that_does_not_overflow(width):
    rng, size = np.random.default_rng(width), packed.packed_size(width)
    # Equal entries in both P and x make the integer sum as large as it can be.
    for full, x in [(covariance(rng, width), rng.normal(size=width)), (np.eye(width) + 1, np.ones(width))]:
        upper, lower, coarse = np.zeros(size, np.int8), np.zeros(size, np.int8), np.zeros(size, np.int16)
        bounds, square = np.zeros(sketch.BOUNDS), np.empty(size)
        sketch.sketch(packed.pack(full[None])[0], width, square, upper, lower, bounds)
        packed.outer(x, square)
        ceiling = sketch.plane_ceiling(upper, bounds, coarse, sketch.coarsen(x, square, coarse))
        ceiling += (bounds[sketch.CENTRE] + bounds[sketch.LOST]) * (x @ x)
        assert x @ full @ x <= ceiling * sketch.MARGIN < 1.5 * x @ full @ x
        assert np.linalg.eigvalsh(full)[-1] <= bounds[sketch.CEILING] * sketch.MARGIN


@pytest.mark.parametrize("size", [0, 5, 32, 33, 95, 2080])
def test_a_byte_dot_is_exact(size):
    rng = np.random.default_rng(size)
    plane, coarse = rng.integers(-127, 128, size, np.int8), rng.integers(-32767, 32768, size, np.int16)
    assert sketch.byte_dot(plane, coarse) == plane.astype(int) @ coarse.astype(int)


@pytest.mark.parametrize("rows", [1, 7, 40])
def test_a_gram_is_added_to_the_lower_triangle(rows):
    columns, gram = np.random.default_rng(rows).normal(size=(9, 40)), np.ones((9, 9))
    add_gram(columns, rows, gram)
    assert_allclose(np.tril(gram), np.tril(1 + columns[:, :rows] @ columns[:, :rows].T), atol=1e-12)


@pytest.mark.parametrize("size", [3, 5_000_001])
@pytest.mark.parametrize("odd", [-7.0, -np.inf, np.nan, -np.nan])
def test_a_magnitude_finds_one_odd_entry_in_either_thread(size, odd):
    for place in (0, -1):
        values = np.ones(size)
        values[place] = odd
        assert_allclose(magnitude(values), abs(odd))


def test_keys_are_splitmix64_and_so_never_change():
    """A saved bandit's next draws depend on them."""

    def splitmix(state):
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    for key, counter in [(0, 0), (5, -5), (2**63 - 1, 2**40)]:
        assert (
            random.derive(key, counter) == splitmix((key + (counter + 8) * 0x9E3779B97F4A7C15) % 2**64) >> 1
        )


def test_neighbouring_seeds_events_and_streams_are_independent():
    keys = [[random.derive(seed, event) for event in range(3000)] for seed in (0, 1)]
    draws = np.array([[random.uniform(key, stream) for key in row] for row in keys for stream in (-1, 0, 1)])
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    assert abs(np.corrcoef(np.r_[draws[:, 1:], draws[:, :-1]]) - np.eye(12)).max() < 0.07


@pytest.mark.parametrize(
    ("tails", "posterior"),
    [
        (NORMAL, stats.norm(2, 3)),
        (2.5, naive.student(2, 3, 2.5)),
        (40.0, naive.student(2, 3, 40)),
        (BETA, stats.beta(1, 1)),
        (BETA, stats.beta(3, 400)),
    ],
)
def test_scores_are_drawn_from_their_posterior(tails, posterior):
    mean, sd = float(posterior.mean()), float(posterior.std())
    draws = [draw_score(random.derive(1, event), mean, sd, tails) for event in range(5000)]
    assert stats.kstest(draws, posterior.cdf).pvalue > 0.001


@pytest.mark.parametrize("count", [0, 1, 2, 7, 1000])
def test_parallel_ranges_cover_everything_once_even_when_nested(count):
    def job(start, stop):
        return [start + index for part in in_parallel(range, stop - start, 1e12) for index in part]

    assert [index for part in in_parallel(job, count, 1e12) for index in part] == list(range(count))


def test_an_error_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda start, stop: 1 / (10 - stop), 10, 1e12)
    assert sum(in_parallel(lambda start, stop: stop - start, 10, 1e12)) == 10
