"""A live run in a world whose truth is known."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from manyarm.bandit import Bandit, bandit_with, copied_memory
from manyarm.cluster.session import ClusterLike, on_cluster
from manyarm.cluster.tasks import mapped
from manyarm.engine.feed import Feed
from manyarm.engine.loops import play_rows
from manyarm.engine.memory import Memory
from manyarm.errors import whole
from manyarm.evaluation.balanced import Balanced, Ledger
from manyarm.evaluation.reach import Point, Reach
from manyarm.evaluation.yardstick import Yardstick
from manyarm.numerics.arrays import Floats, Ints
from manyarm.policies.specs import PolicyLike, as_policy, for_objectives
from manyarm.progress import reporter
from manyarm.result import Result
from manyarm.worlds import World, as_world

_FOR_ONE = "epsilon-greedy", "linucb", "auto"
_FOR_SEVERAL = "uniform", "auto", "weighted-sum", "gini"
_CURVE_POINTS = 100


@dataclass(frozen=True)
class Simulation(Result):
    """`regret` is the expected reward lost, over all rounds, to the best arm of each.

    With several objectives, these figures are of the policy's first, and `balance` has them all.
    """

    policy: str
    rounds: int
    value: float  # the mean expected reward of the arms chosen
    reward: float  # the mean reward received
    regret: float
    uniform_regret: float  # what choosing at random would lose
    regrets: Floats = field(repr=False, compare=False)  # round by round; empty with several objectives
    # At most 101 rows, each a number of rounds and the regret until then. Likewise empty.
    curve: Floats = field(repr=False, compare=False)
    bandit: Bandit = field(repr=False, compare=False)  # the copy that did the learning
    balance: Balanced | None = None


@dataclass(frozen=True)
class Repeated:
    """One policy's regret over the seeds, with a 95% interval. With several objectives, its Gini regret."""

    policy: str
    regret: float
    low: float
    high: float
    by_seed: list[float]


@dataclass(frozen=True)
class Simulations(Result):
    """Several policies on the same rounds. With several objectives, there is a yardstick and a trade-off.

    All but `over_seeds` is of the first seed.
    """

    world: str
    rounds: int
    seed: int
    runs: list[Simulation]
    yardstick: Yardstick | None = None
    trade_off: Sequence[Point] = ()
    over_seeds: Sequence[Repeated] = ()

    def to_dict(self) -> dict[str, Any]:
        document = {"world": self.world, "rounds": self.rounds, "seed": self.seed}
        document |= {"over_seeds": self.over_seeds} if self.over_seeds else {}
        if self.yardstick is None:
            names = "policy", "value", "reward", "regret", "uniform_regret"
            return document | {
                "policies": [{name: getattr(run, name) for name in names} for run in self.runs]
            }
        results = [
            {"policy": run.policy, "objectives": it.objectives, "yardstick": it.yardstick}
            | {"gini": it.gini, "optimum": it.optimum, "share": it.share, "gini_regret": it.regret}
            for run in self.runs
            if (it := run.balance)
        ]
        return document | {"yardstick": self.yardstick, "policies": results, "trade_off": self.trade_off}


def simulate(
    bandit: Bandit | PolicyLike,
    world: World | str,
    rounds: int,
    *,
    seed: int = 0,
    cluster: ClusterLike = None,
) -> Simulation:
    """Let a copy of the bandit choose and learn for so many rounds. `seed` draws the rounds.

    A run is sequential, so one worker of a `cluster` takes it. `simulate_each` puts many side by side.
    """
    rounds, seed = whole("rounds", rounds, 1), whole("seed", seed, 0)
    reach = Reach(as_world(world), rounds, seed)
    with on_cluster(cluster):
        return next(mapped(functools.partial(simulate_in, reach), [bandit]))


def simulate_each(
    policies: Sequence[PolicyLike] | None,
    world: World | str,
    rounds: int,
    *,
    seed: int = 0,
    seeds: int = 1,
    name: str | None = None,
    cluster: ClusterLike = None,
) -> Simulations:
    """Each policy, on so many `seeds` from `seed` up. Runs keep no `regrets`. `name` is for the world."""
    reach = Reach(as_world(world), whole("rounds", rounds, 1), whole("seed", seed, 0))
    others = [Reach(reach.world, reach.rounds, seed + step) for step in range(1, whole("seeds", seeds, 1))]
    several = len(reach.objectives) > 1
    given = [policies] if isinstance(policies, str) else policies
    chosen = list(map(as_policy, given or (_FOR_SEVERAL if several else _FOR_ONE)))
    with on_cluster(cluster):
        firsts = mapped(functools.partial(_brief_run, reach), chosen)
        later = mapped(
            functools.partial(_later_regret, others), itertools.product(range(len(others)), chosen)
        )
        runs, regrets = list(firsts), np.reshape(list(later), (len(others), len(chosen)))
    name = name or (world if isinstance(world, str) else type(world).__name__)
    result = Simulations(name, rounds, seed, runs, over_seeds=_repeated(runs, regrets) if others else ())
    if not several:
        return result
    curve = reach.trade_off(reach.yardstick(next((it for it in chosen if it.balance), None)))
    return replace(result, yardstick=reach.yardstick(), trade_off=curve)


def _brief_run(reach: Reach, policy: PolicyLike) -> Simulation:
    return replace(simulate_in(reach, policy), regrets=np.empty(0))


def _later_regret(reaches: list[Reach], run: tuple[int, PolicyLike]) -> float:
    return _regret_of(simulate_in(reaches[run[0]], run[1]))


def _regret_of(run: Simulation) -> float:
    return run.balance.regret if run.balance else run.regret


def _repeated(firsts: list[Simulation], later: Floats) -> list[Repeated]:
    from manyarm.evaluation.repeats import over_seeds

    regrets = np.vstack([list(map(_regret_of, firsts)), later]).T.tolist()
    return [Repeated(run.policy, *over_seeds(own), own) for run, own in zip(firsts, regrets, strict=True)]


def simulate_in(reach: Reach, bandit: Bandit | PolicyLike, yardstick: Yardstick | None = None) -> Simulation:
    """Runs that share a `Reach` share the work of finding its optimum. `yardstick` replaces the policy's."""
    spec = (bandit.policy if isinstance(bandit, Bandit) else as_policy(bandit)).spec
    if not isinstance(bandit, Bandit) and (bandit := as_policy(bandit)).balance:
        bandit = for_objectives(bandit, reach.objectives)
    memory, rounds = copied_memory(bandit, reach.seed), reach.rounds
    report = reporter(f"Simulating {memory.policy.name}", rounds)
    ledger, regrets, done = None, np.empty(0), 0
    expected = received = regret = uniform_regret = 0.0
    for table, column, places, rewards in _played(memory, reach):
        chosen, means = (np.arange(len(table)), places), table[:, :, column]
        best = np.nanmax(means, axis=1)
        if table.shape[2] > 1:
            ledger = ledger or Ledger(reach)
            ledger.add(table[chosen], np.nanmean(table, axis=1))
            regret += float((best - means[chosen]).sum())
        else:
            regrets = regrets if done else np.empty(rounds)
            regrets[done : done + len(table)] = best - means[chosen]
        expected += float(means[chosen].sum())
        received += float(rewards[chosen].sum())
        uniform_regret += float((best - np.nanmean(means, axis=1)).sum())
        report(done := done + len(table))
    figures = expected / rounds, received / rounds, regret + float(regrets.sum()), uniform_regret
    balance = None if ledger is None else ledger.judged(yardstick or reach.yardstick(memory.policy))
    return Simulation(spec, rounds, *figures, regrets, _curve(regrets), bandit_with(memory), balance)


def _curve(regrets: Floats) -> Floats:
    if not len(regrets):
        return np.empty((0, 2))
    cuts = np.unique(np.linspace(0, len(regrets), _CURVE_POINTS + 1).astype(np.int64))
    return np.column_stack([cuts, np.r_[0.0, np.add.reduceat(regrets, cuts[:-1]).cumsum()]])


def _played(memory: Memory, reach: Reach) -> Iterator[tuple[Floats, int, Ints, Floats]]:
    """By batch: the means, the policy's first objective, the places chosen, and that objective's draws."""
    for block in reach.world.blocks(reach.rounds, reach.seed):
        # A policy that names no objective pursues the first.
        own = block if memory.policy.objectives else block.only(block.log.objectives[:1])
        feed, start = Feed(memory, own.log), 0
        for chunk in feed.batches():
            rows = slice(start, start := start + len(chunk))
            rewards, places = feed.rewards(own.rewards[rows]), np.empty(len(chunk), np.int64)
            feed.study(chunk, every_arm=True)
            feed.run_learning(play_rows, chunk, memory.decisions, rewards, places)
            memory.decisions += len(chunk)
            column = block.log.objectives.index((memory.policy.rewarded or block.log.objectives)[0])
            yield np.atleast_3d(block.means[rows]), column, places, block.rewards[rows, :, column]
    feed.note_arms()
