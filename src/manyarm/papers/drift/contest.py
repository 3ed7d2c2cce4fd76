"""The protocol for CTR: tune every method on some rounds, then judge it on others."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import numpy as np

from manyarm import progress
from manyarm.errors import InputError
from manyarm.estimators.sums import Interval
from manyarm.evaluation.repeats import over_seeds
from manyarm.papers.ctr import Ctr
from manyarm.papers.drift.arenas import Arena, Play
from manyarm.papers.drift.findings import Contest, Line, contest_name
from manyarm.papers.drift.methods import BASELINE, Method

# Arenas are large, so each is made when its turn comes.
Arenas = Sequence[Callable[[], Arena]]


def contest(
    by: str,
    world: str | None,
    methods: Sequence[Method],
    options: int,
    tuning: Arenas,
    judging: Arenas,
    workers: Executor,
) -> Contest:
    """A method that refuses the data is left out, with its reason."""
    label = contest_name(by, world).capitalize()
    left_out: dict[str, str] = {}
    tuned = _tuned(f"{label}: tuning", methods, options, [make() for make in tuning], workers, left_out)
    plays: dict[str, list[Play]] = {name: [] for name in tuned}
    random_ctrs = []
    for make in progress.tracked(judging, f"{label}: judging"):
        arena = make()
        random_ctrs.append(arena.random_ctr)
        for name, job in {name: workers.submit(arena.play, tuned[name][0]) for name in plays}.items():
            try:
                plays[name].append(job.result())
            except InputError as error:
                left_out[name] = _reason(error)
                del plays[name]
    if not plays:
        raise InputError(f"No policy can use this log. {next(iter(left_out.values()))}.")
    kept = [method for method in methods if method.name in plays]
    ctrs = {name: _interval([play.overall for play in own]) for name, own in plays.items()}
    baselines = (method.name for method in kept if method.role == BASELINE)
    best = max(baselines, key=lambda name: np.nan_to_num(ctrs[name].value), default=None)
    lines = []
    for method in kept:
        spec, tried = tuned[method.name]
        own = _by_span(plays[method.name])
        ctr, *curve = map(_interval, own)
        lifts = (
            []
            if best is None or best == method.name
            else list(map(_lift, own, _by_span(plays[best]), strict=True))
        )
        lift = lifts[0] if lifts else None
        lines.append(Line(method.name, method.role, spec, ctr, lift, curve, lifts[1:], tried))
    random_ctr = float(np.mean(random_ctrs))
    return Contest(by, world, arena.arms, arena.rounds, len(judging), random_ctr, best, lines, left_out)


def _tuned(
    label: str,
    methods: Sequence[Method],
    options: int,
    arenas: Sequence[Arena],
    workers: Executor,
    left_out: dict[str, str],
) -> dict[str, tuple[str, dict[str, float]]]:
    def score(spec: str) -> float:
        return float(np.mean(np.nan_to_num([arena.play(spec).overall.value for arena in arenas])))

    jobs = [(it.name, workers.submit(it.tuned, score, arenas[0].reward_sd, options)) for it in methods]
    tuned = {}
    for name, job in progress.tracked(jobs, label):
        try:
            tuned[name] = job.result()
        except InputError as error:
            left_out[name] = _reason(error)
    return tuned


def _reason(error: InputError) -> str:
    return str(error).removesuffix(".")


def _interval(ctrs: Sequence[Ctr]) -> Interval:
    """Over seeds if there are several, and else from the noise of the one run's clicks."""
    first = ctrs[0]
    return (
        over_seeds([ctr.value for ctr in ctrs]) if ctrs[1:] else Interval(first.value, first.low, first.high)
    )


def _by_span(plays: Sequence[Play]) -> list[Sequence[Ctr]]:
    """Each seed's CTR over the whole run, then over each window."""
    return list(zip(*([play.overall, *play.windows] for play in plays), strict=True))


def _lift(ctrs: Sequence[Ctr], rivals: Sequence[Ctr]) -> Interval:
    """Paired by seed, since worlds differ more than policies do."""
    lifts = list(map(Ctr.lift_over, ctrs, rivals, strict=True))
    return over_seeds([lift.value for lift in lifts]) if lifts[1:] else lifts[0]
