"""Verdicts on the paper's claims, from intervals that are paired by seed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from manyarm.estimators.sums import Interval
from manyarm.evaluation.repeats import over_seeds
from manyarm.papers.gini.findings import Findings
from manyarm.papers.gini.methods import DIVERSE, LINCB, MIXED, OGDE, OURS, PROMOTING, PURE, SINGLES, USERS
from manyarm.papers.telling import verdict_on
from manyarm.worlds.music import USER_METRICS

# Our reading of "little", and of "no better": a share of a user metric, or of uniform choice's Gini value.
LITTLE = 0.05


@dataclass(frozen=True)
class Claim:
    claim: str
    measure: str
    differences: dict[str, Interval]  # by stage, or by user metric
    verdicts: dict[str, str]


def claims(findings: Findings) -> list[Claim]:
    return [*_by_stage(findings), *_by_metric(findings)]


def _by_stage(findings: Findings) -> Iterator[Claim]:
    stages = findings.stages
    for claim, one, other in (
        ("Context helps", LINCB, OGDE),
        ("Mixed strategies beat pure ones", MIXED, PURE),
        ("Ours: gini beats MO-LinCB", OURS, LINCB),
    ):
        if one in stages[USERS]:
            leads = {stage: lines[one].lead_over(lines[other]) for stage, lines in stages.items()}
            yield _claim(claim, f"{one} less {other}", leads)
    gains = {stage: over_seeds(np.subtract(lines[OGDE].ginis, 1.0)) for stage, lines in stages.items()}
    yield _claim("MO-OGDE is no better than random", f"{OGDE} less uniform", gains, -1.0, LITTLE)


def _by_metric(findings: Findings) -> Iterator[Claim]:
    stages = findings.stages
    users = stages[USERS]
    for claim, method in (
        ("Several objectives beat one", LINCB),
        ("So they do with one way to explore", PURE),
    ):
        gains = {metric: users[method].gain_over(users[name], metric) for name, metric in SINGLES.items()}
        yield _claim(claim, f"{method} over ε-greedy on that metric", gains)
    for what, before, after in (("Diversity", USERS, DIVERSE), ("Ours: promotion", DIVERSE, PROMOTING)):
        for method in filter(users.__contains__, (LINCB, OURS)):
            gains = {it: stages[after][method].gain_over(stages[before][method], it) for it in USER_METRICS}
            yield _claim(f"{what} costs little", f"{method}, on adding it", gains, 1.0, LITTLE)


def _claim(
    claim: str, measure: str, found: dict[str, Interval], sign: float = 1.0, slack: float = 0.0
) -> Claim:
    """It holds where `sign` times the difference, plus `slack`, is above 0."""
    verdicts = {}
    for where, difference in found.items():
        low, value, high = sorted(sign * end + slack for end in difference)
        verdicts[where] = verdict_on(Interval(value, low, high))
    return Claim(claim, measure, found, verdicts)
