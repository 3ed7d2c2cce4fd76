"""Running `simulate`, and showing its result."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from manyarm.cli.output import emit, progress_bars, table
from manyarm.evaluation.balanced import Balanced
from manyarm.evaluation.reach import Point, Reach, Yardstick
from manyarm.evaluation.simulate import simulate_in
from manyarm.policies.policy import Policy
from manyarm.policies.specs import as_policy
from manyarm.worlds import World

_FOR_ONE = "epsilon-greedy", "linucb", "auto"
_FOR_SEVERAL = "uniform", "auto", "weighted-sum", "gini"


def run_simulation(
    name: str, world: World, policies: Sequence[Policy], rounds: int, seed: int, as_json: bool
) -> None:
    reach = Reach(world, rounds, seed)
    several = len(reach.objectives) > 1
    policies = policies or list(map(as_policy, _FOR_SEVERAL if several else _FOR_ONE))
    with progress_bars():
        found, shown = (_for_several if several else _for_one)(reach, policies)
    document = {"world": name, "rounds": rounds, "seed": seed, **found}
    emit(as_json, document, [f"{rounds:,} simulated rounds of {name}, seed {seed}.", *shown])


def _for_one(reach: Reach, policies: Sequence[Policy]) -> tuple[dict[str, Any], list[RenderableType]]:
    results, rows = [], table("policy", "mean reward", "regret", "per round", "share of uniform's")
    for policy in policies:
        run = simulate_in(reach, policy)
        figures = {name: getattr(run, name) for name in ("value", "reward", "regret", "uniform_regret")}
        results.append({"policy": policy.spec, **figures})
        share = f"{run.regret / run.uniform_regret:.1%}" if run.uniform_regret else ""
        rows.add_row(
            Text(policy.spec),
            f"{run.value:.4g}",
            f"{run.regret:,.1f}",
            f"{run.regret / run.rounds:.3g}",
            share,
        )
    return {"policies": results}, [rows]


def _for_several(reach: Reach, policies: Sequence[Policy]) -> tuple[dict[str, Any], list[RenderableType]]:
    runs = [(policy.spec, run) for policy in policies if (run := simulate_in(reach, policy).balance)]
    curve = reach.trade_off(reach.yardstick(next((it for it in policies if it.balance), None)))
    results = [
        {"policy": spec, "objectives": run.objectives, "yardstick": run.yardstick}
        | {"gini": run.gini, "optimum": run.optimum, "share": run.share, "gini_regret": run.regret}
        for spec, run in runs
    ]
    usual = reach.yardstick()
    found = {"yardstick": usual, "policies": results, "trade_off": curve}
    return found, [*_described(runs, usual), *_described_curve(curve)]


def _described(runs: Sequence[tuple[str, Balanced]], usual: Yardstick) -> Iterator[RenderableType]:
    lifts = table("policy", *usual.objectives)
    values = table("policy", "Gini value", "long-run optimum", "share of it", "Gini regret")
    for spec, run in runs:
        cells = (
            f"{it.mean:.4g}\n{it.lift:+.1%} ±{it.lift_high - it.lift:.1%}" for it in run.objectives.values()
        )
        lifts.add_row(Text(spec), *cells)
        figures = f"{run.gini:.4f}", f"{run.optimum:.4f}", f"{run.share:.1%}", f"{run.regret:.4f}"
        values.add_row(Text(spec + " *" * (run.yardstick != usual)), *figures)
    yield "Each objective's mean, and its lift over uniform choice with a 95% interval:"
    yield lifts
    scales = ", ".join(
        f"{name} {scale:.4g}" for name, scale in zip(usual.objectives, usual.scales, strict=True)
    )
    yield f"The Gini index of those means, with halving weights, on the scales of uniform choice ({scales}):"
    yield values
    if any(run.yardstick != usual for _, run in runs):
        yield "* Judged by its own objectives, weights or scales, and so not comparable with the rest.\n"


def _described_curve(curve: Sequence[Point]) -> Iterator[RenderableType]:
    rows = table("aim", *curve[0].lifts)
    for point in curve:
        rows.add_row(Text(point.aim), *(f"{lift:+.1%}" for lift in point.lifts.values()))
    yield "The trade-off: the lifts that a policy which knew the truth would reach, for each aim:"
    yield rows
    for point in curve:
        yield f"{point.aim}: --policy {point.spec}"
