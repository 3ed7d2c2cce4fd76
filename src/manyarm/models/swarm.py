"""One step of particle learning (Zeng et al. 2016) for one arm: resample, Kalman step, parameter step.

The weights are w = c + θ⊙η, where η is a standard random walk. Particles go through each formula a block at a
time, one in each lane. The parameters are interleaved, (c₀, θ₀, c₁, θ₁, ...), so a new feature only appends.
"""

import math
from typing import NamedTuple

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.instructions import prefetch
from manyarm.numerics.jit import slow_step, step
from manyarm.numerics.lanes import (
    LANES,
    Block,
    Lanes,
    alike,
    lane_cholesky,
    lane_dot,
    lane_multiply,
    larger,
    load,
    root,
    store,
    total,
)
from manyarm.numerics.packed import fill, packed_size
from manyarm.numerics.random import coarse_normals, derive, gamma, uniform

SQUARES, NOISE = range(2)
# The streams of one step's key. Each has a counter for the block or, for the noise, the particle.
RESAMPLING, WALK_DRAWS, PARAMETER_DRAWS, NOISE_DRAWS, FIRST_DRAWS = range(5)
_ERROR, _VARIANCE = range(2)


class Swarm(NamedTuple):
    """Every array is blocks x cells x lanes. A cloud, for one arm and objective, is a run of blocks."""

    size: int  # particles in a cloud; the lanes after them run along, but count for nothing
    centres: Floats  # the parameters' mean
    roots: Floats  # packed lower triangular R: their covariance is σ²R'R
    draws: Floats  # the particle's own parameters
    noises: Floats  # the sum of squared errors, and the particle's own σ²
    levels: Floats  # η's mean
    spreads: Floats  # η's covariance, packed
    # Scratch for one cloud.
    gains: Floats
    fits: Floats
    counted: Block  # 1 / sqrt(size) for each particle, and 0 for a spare lane
    chances: Floats
    children: Ints
    # Scratch for one block.
    factor: Block
    z: Block
    pull: Block
    normals: Block
    work: Block


@slow_step
def draw_first(swarm: Swarm, first: int, key: int, shape: float, scale: float) -> None:
    """Draw a new cloud's parameters from the prior, which a regressor of 0 leaves as it is."""
    for i in range(len(swarm.z)):
        store(swarm.z, i, alike(0.0))
    for block in range(len(swarm.gains)):
        _move_parameters(swarm, first, block, 0.0, derive(key, FIRST_DRAWS), shape, scale)


@slow_step
def learn_reward(
    swarm: Swarm,
    first: int,
    x: Floats,
    reward: float,
    idle: float,
    limits: Floats,
    key: int,
    shape: float,
    scale: float,
) -> None:
    """Teach the cloud that starts at block `first`. `limits` caps each η's variance, and what `idle` adds."""
    for block in range(len(swarm.gains)):
        _forecast(swarm, first, block, x, reward, idle, limits)
    _resample(swarm, first, uniform(key, RESAMPLING))
    for block in range(len(swarm.gains)):
        _move_walk(swarm, first, block, limits)
        _draw_regressor(swarm, first + block, x, derive(derive(key, WALK_DRAWS), block))
        _move_parameters(swarm, first, block, reward, key, shape, scale)


@slow_step
def _forecast(
    swarm: Swarm, first: int, block: int, x: Floats, reward: float, idle: float, limits: Floats
) -> None:
    draws, spreads, h = swarm.draws[first + block], swarm.spreads[first + block], swarm.work[: len(x)]
    error = alike(reward)
    for i in range(len(x)):
        diagonal = packed_size(i) + i
        store(spreads, diagonal, load(spreads, diagonal) + min(idle, limits[i]))
        store(h, i, load(draws, 2 * i + 1) * x[i])
        error = error - load(draws, 2 * i) * x[i] - load(h, i) * load(swarm.levels[first + block], i)
    lane_multiply(spreads, h, swarm.gains[block])
    walked = larger(lane_dot(h, 0, swarm.gains[block], 0, len(x)), 0.0)
    store(swarm.fits[block], _ERROR, error)
    store(swarm.fits[block], _VARIANCE, load(swarm.noises[first + block], NOISE) + walked)


@slow_step
def _resample(swarm: Swarm, first: int, offset: float) -> None:
    """Systematic resampling. Survivors stay where they are, so only the dead are written."""
    chances, children, least, whole = swarm.chances, swarm.children, math.inf, 0.0
    for particle in range(swarm.size):
        fit, lane = swarm.fits[particle // LANES], particle % LANES
        chances[particle] = 0.5 * fit[_ERROR, lane] ** 2 / fit[_VARIANCE, lane]
        least = min(least, chances[particle])
    for particle in range(swarm.size):
        variance = swarm.fits[particle // LANES, _VARIANCE, particle % LANES]
        whole += math.exp(min(least - chances[particle], 0.0)) / math.sqrt(variance)
        chances[particle] = whole
    placed = 0
    for particle in range(swarm.size - 1):
        reached = min(max(int(chances[particle] / whole * swarm.size + offset), placed), swarm.size)
        children[particle], placed = reached - placed, reached
    children[swarm.size - 1] = swarm.size - placed
    parent = 0
    for particle in range(swarm.size):
        if children[particle] == 0:
            while children[parent] < 2:
                parent += 1
            children[parent] -= 1
            for part in (swarm.centres, swarm.roots, swarm.draws, swarm.noises, swarm.levels, swarm.spreads):
                _copy(part, first, parent, particle)
            _copy(swarm.gains, 0, parent, particle)
            _copy(swarm.fits, 0, parent, particle)


@step
def _copy(part: Floats, first: int, parent: int, child: int) -> None:
    source, target = part[first + parent // LANES], part[first + child // LANES]
    for cell in range(len(source)):
        target[cell, child & (LANES - 1)] = source[cell, parent & (LANES - 1)]


@slow_step
def _move_walk(swarm: Swarm, first: int, block: int, limits: Floats) -> None:
    """The Kalman step. An η that no reward pins down is scaled back to its limit, which keeps N definite."""
    levels, spreads, gain = swarm.levels[first + block], swarm.spreads[first + block], swarm.gains[block]
    error, precision = load(swarm.fits[block], _ERROR), 1.0 / load(swarm.fits[block], _VARIANCE)
    for i in range(len(levels)):
        start, along = packed_size(i), load(gain, i) * precision
        store(levels, i, load(levels, i) + along * error)
        own = load(spreads, start + i) - along * load(gain, i)
        kept = root(limits[i] / larger(own, limits[i]))
        store(swarm.work, i, kept)
        for j in range(i + 1):
            entry = load(spreads, start + j) - along * load(gain, j)
            store(spreads, start + j, entry * (kept * load(swarm.work, j)))


@slow_step
def _draw_regressor(swarm: Swarm, block: int, x: Floats, key: int) -> None:
    """Write z = (x, x⊙η) for a draw of η. Drift changes N at full rank, so it is factored afresh."""
    factor, normals = swarm.factor, swarm.normals
    lane_cholesky(swarm.spreads[block], factor, swarm.work)
    coarse_normals(key, normals[: len(x)])
    for i in range(len(x)):
        walk = load(swarm.levels[block], i) + lane_dot(factor, packed_size(i), normals, 0, i + 1)
        store(swarm.z, 2 * i, alike(x[i]))
        store(swarm.z, 2 * i + 1, walk * x[i])


@slow_step
def _move_parameters(
    swarm: Swarm, first: int, block: int, reward: float, key: int, shape: float, scale: float
) -> None:
    """Regress the reward on z, and draw the noise and the parameters afresh."""
    centres, roots, draws = (
        swarm.centres[first + block],
        swarm.roots[first + block],
        swarm.draws[first + block],
    )
    noises, z, pull, normals = swarm.noises[first + block], swarm.z, swarm.pull, swarm.normals
    coarse_normals(derive(derive(key, PARAMETER_DRAWS), block), normals)
    surprise = _shrink_and_draw(roots, z, normals, pull, draws)
    error = reward - lane_dot(centres, 0, z, 0, len(z))
    share = error / surprise
    store(noises, SQUARES, load(noises, SQUARES) + error * share)
    noise_key = derive(key, NOISE_DRAWS)
    for lane in range(LANES):
        noises[NOISE, lane] = gamma(derive(noise_key, block * LANES + lane), shape)
    store(noises, NOISE, (scale + 0.5 * load(noises, SQUARES)) / load(noises, NOISE))
    deviation = root(load(noises, NOISE))
    for i in range(len(z)):
        store(centres, i, load(centres, i) + share * load(pull, i))
        store(draws, i, load(centres, i) + deviation * load(draws, i))


@slow_step
def _shrink_and_draw(roots: Block, z: Block, normals: Block, pull: Block, draws: Block) -> Lanes:
    """Carlson's update of R. Writes R'Rz from before it and R' normals from after it. Returns 1 + |Rz|².

    Stores set the pace, so a feature's two rows go together.
    """
    surprise, zero = alike(1.0), alike(0.0)
    for i in range(0, len(z), 2):
        upper, lower = packed_size(i), packed_size(i + 1)
        # R leaves the cache between an arm's rewards.
        ahead = roots[min(packed_size(i + 4), len(roots) - 1)]
        along, lower_along = zero, load(roots, lower + i + 1) * load(z, i + 1)
        for j in range(i + 1):
            along = along + load(roots, upper + j) * load(z, j)
            lower_along = lower_along + load(roots, lower + j) * load(z, j)
        kept, moved, surprise = _turn(along, surprise)
        lower_kept, lower_moved, surprise = _turn(lower_along, surprise)
        normal, lower_normal = load(normals, i), load(normals, i + 1)
        store(pull, i, zero)
        store(draws, i, zero)
        for j in range(i + 1):
            prefetch(ahead, 2 * j * LANES)
            prefetch(ahead, (2 * j + 1) * LANES)
            old, pulled = load(roots, upper + j), load(pull, j)
            new, pulled = kept * old - moved * pulled, pulled + along * old
            store(roots, upper + j, new)
            old, drawn = load(roots, lower + j), load(draws, j) + normal * new
            new = lower_kept * old - lower_moved * pulled
            store(roots, lower + j, new)
            store(pull, j, pulled + lower_along * old)
            store(draws, j, drawn + lower_normal * new)
        old = load(roots, lower + i + 1)
        store(roots, lower + i + 1, lower_kept * old)
        store(pull, i + 1, lower_along * old)
        store(draws, i + 1, lower_normal * lower_kept * old)
    return surprise


@step
def _turn(along: Lanes, before: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """What a row of R keeps of itself and gives up to the rows above, and the surprise after it."""
    after = before + along * along
    scale = 1.0 / root(before * after)
    return before * scale, along * scale, after


@slow_step
def summarise(swarm: Swarm, first: int, mean: Floats, covariance: Floats, rates: Floats) -> float:
    """Write the cloud's moments of w, and its mean θ² for each feature. Returns its mean σ²."""
    noise, scales, apart = 0.0, swarm.work, swarm.pull
    fill(mean, 0.0)
    fill(covariance, 0.0)
    fill(rates, 0.0)
    for block in range(len(swarm.gains)):
        draws, counted = swarm.draws[first + block], load(swarm.counted, block)
        noise += total(counted * counted * load(swarm.noises[first + block], NOISE))
        for i in range(len(mean)):
            weight = load(draws, 2 * i) + load(draws, 2 * i + 1) * load(swarm.levels[first + block], i)
            store(swarm.gains[block], i, weight)
            mean[i] += total(counted * counted * weight)
    for block in range(len(swarm.gains)):
        spreads, counted = swarm.spreads[first + block], load(swarm.counted, block)
        for i in range(len(mean)):
            own_scale = counted * load(swarm.draws[first + block], 2 * i + 1)
            own_apart = counted * (load(swarm.gains[block], i) - mean[i])
            store(scales, i, own_scale)
            store(apart, i, own_apart)
            rates[i] += total(own_scale * own_scale)
            start = packed_size(i)
            row = covariance[start:]
            for j in range(i + 1):
                walked = own_scale * load(scales, j) * load(spreads, start + j)
                row[j] += total(walked + own_apart * load(apart, j))
    return noise
