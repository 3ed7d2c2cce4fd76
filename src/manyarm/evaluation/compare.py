"""The main job: which policy should I ship, and how sure is that?"""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from manyarm.bandit import Bandit, checked_seed
from manyarm.cluster.session import ClusterLike, on_cluster
from manyarm.cluster.tasks import mapped
from manyarm.errors import InputError, unknown_name
from manyarm.evaluation.candidates import check_scores, labelled, usual_candidates
from manyarm.evaluation.check import Checks, screened
from manyarm.evaluation.detail import Detail, Details
from manyarm.evaluation.extent import Extent
from manyarm.evaluation.objectives import Objectives, TradeOff
from manyarm.evaluation.order import SEQUENCES, in_fair_order, steps
from manyarm.evaluation.replay import Bucket, expected_matches, replay
from manyarm.evaluation.reward_model import best_model
from manyarm.evaluation.sharing import cluster_notes
from manyarm.evaluation.tally import Tally
from manyarm.evaluation.trial import MOST_TRAINING_ROWS, only, taught, tuned, walk_forward
from manyarm.evaluation.verdict import BEST_FIXED, Judgement, Verdict, doubt_about, leader, verdict_on
from manyarm.evaluation.weighing import Weigher
from manyarm.evaluation.yardstick import Yardstick
from manyarm.logs.log import Log, LogLike, as_log
from manyarm.logs.pages import page_starts
from manyarm.logs.partitions import of_partitions
from manyarm.logs.support import rare_rows, thin_evidence, unshown_arms
from manyarm.policies.policy import Policy
from manyarm.policies.specs import PolicyLike
from manyarm.progress import reporter
from manyarm.result import Result

_FEWEST_ROWS = 10
_FEWEST_REPLAY_MATCHES = 100


@dataclass(frozen=True)
class Comparison(Result):
    rows: int
    arms: int
    logged_value: float  # the mean reward of all rows
    judged_rows: int
    judged_logged_value: float  # what `lift` is measured from
    policies: list[Judgement]
    verdict: Verdict
    notes: list[str]
    # For a log of lists, whose values are per slot. With single decisions nothing is assumed.
    list_length: int
    assumption: str | None
    propensity_kind: str | None
    # With several objectives, values are Gini values by this yardstick.
    yardstick: Yardstick | None
    logged_means: dict[str, float]  # each objective's, on the judged rows
    trade_off: list[TradeOff]
    anytime: bool  # whether the intervals hold however often one looks at the growing log
    estimated: bool  # whether the propensities come from a model of the logger
    checks: Checks
    detail: Detail = field(repr=False, compare=False)
    log: Log = field(repr=False)
    seed: int = field(repr=False)

    @property
    def leader(self) -> Judgement:
        """The policy to ship if the verdict is `ship`, and else the most promising."""
        return leader(self.policies)

    def fitted(self, policy: str | None = None, *, cluster: ClusterLike = None) -> Bandit:
        """The very policy that was judged, floor included, fitted to all rows. By default, the leader."""
        judged = {one.policy: one.judged for one in self.policies}
        name = self.leader.policy if policy is None else policy
        if name not in judged:
            raise unknown_name("candidate", name, judged)
        return Bandit(judged[name], seed=self.seed).fit(taught(judged[name], self.log), cluster=cluster)

    def to_dict(self) -> dict[str, Any]:
        return _plain(self)  # type: ignore[no-any-return]


def compare(
    log: LogLike,
    policies: Iterable[PolicyLike] | PolicyLike | None = None,
    *,
    anytime: bool = False,
    seed: int = 0,
    cluster: ClusterLike = None,
) -> Comparison:
    """Judge each candidate against the policy that wrote the log, beside `uniform` and `best-fixed`.

    A candidate gets an exploration floor unless it sets one, and is tuned and fitted only on rows earlier
    than those that judge it. On a log of lists it fills the same slots, with the same pins. With `anytime`,
    the intervals and the verdict hold however often you look at the growing log. `cluster` is "local", an
    address or an open `Cluster`, and changes no figure.
    """
    seed = checked_seed(seed)
    with on_cluster(cluster):
        return _compared(as_log(log), policies, anytime, seed)


def _compared(log: Log, policies: Any, anytime: bool, seed: int) -> Comparison:
    count, unit = (len(log), "rows") if log.pages is None else (len(page_starts(log.pages)), "pages")
    if count < _FEWEST_ROWS:
        raise InputError(f"The log has {count} {unit}, and a comparison needs at least {_FEWEST_ROWS}.")
    weigher = Weigher(log)
    if policies is None:
        check_scores(log, weigher.scores_a_row)
    log, checks = screened(log)
    extent, notes = Extent.of(log), list(log.notes)
    candidates = labelled(usual_candidates(log, extent, notes) if policies is None else policies)
    notes += rare_rows(log, weigher.cap, "the verdict")
    if any(policy.trains for policy in candidates.values()):
        latest = log[-MOST_TRAINING_ROWS:]
        notes += thin_evidence(latest.rewards.reshape(len(latest), -1)[:, 0], log) + unshown_arms(log)
        if len(log) > MOST_TRAINING_ROWS:
            notes.append(
                f"Trained policies are judged and saved as fitted to the latest {MOST_TRAINING_ROWS:,} rows."
            )
    ordered, several = in_fair_order(log, seed, notes), None
    log, reordered = ordered, ordered is not log
    if len(log.objectives) > 1 or any(policy.balance for policy in candidates.values()):
        several = Objectives(candidates, log)
        candidates, log = several.candidates, several.log

    cuts = steps(log, count, anytime)
    early, report = log[: cuts[0]], reporter("Tuning and judging", len(log))
    models = [best_model(only(early, [name]), extent) for name in log.objectives]
    judged = tuned(list(candidates.values()), early, models, seed, report)
    curve, lender = several.curve(judged) if several else ({}, 0)
    entrants = [*zip(candidates, judged, strict=True), *curve.items()]
    lenders = dict.fromkeys(range(len(judged), len(entrants)), lender)
    details = Details(log, cuts[0], len(judged))
    replaying = iter(()) if several or weigher.assumption else _replays(dict(entrants), log, seed)
    tallies = walk_forward(
        log, [policy for _, policy in entrants], cuts, models, seed, report, lenders, details
    )
    replays = dict(replaying)
    notes += cluster_notes(log, judged, reordered=reordered, replayed=bool(replays))
    by_objective = [_judgements(entrants, len(judged), tally, replays, anytime) for tally in tallies]
    tally, judgements, yardstick = tallies[0], by_objective[0], None
    logged = np.array([it.logged for it in tallies])
    if several:
        yardstick = several.yardstick(logged)
        judgements = [several.combined(parts, logged) for parts in zip(*by_objective, strict=True)]
    judgements, points = judgements[: len(judged)], judgements[len(judged) :]
    baseline = judgements[0].value - judgements[0].lift if several else float(logged[0])
    notes += _uncovered(judgements, tally)
    if tally.drawn:
        notes.append("Chances in lower slots come from seeded draws, whose noise is in the intervals.")
    if weigher.assumption and log.pages is None:
        notes.append("With no page ids, the intervals take the slots of a page as independent.")
    return Comparison(
        rows=len(log),
        arms=len(log.arm_ids),
        logged_value=baseline
        if several
        else sum(of_partitions(lambda part: float(part.rewards.sum()), log)) / len(log),
        judged_rows=len(log) - cuts[0],
        judged_logged_value=baseline,
        policies=judgements,
        verdict=verdict_on(judgements, checks),
        notes=notes,
        list_length=weigher.length,
        assumption=weigher.assumption,
        propensity_kind=log.propensity_kind,
        yardstick=yardstick,
        logged_means=dict(zip(log.objectives, logged.tolist(), strict=True)),
        trade_off=[TradeOff(it.policy, it.spec, it.value, it.objectives) for it in points],
        anytime=bool(anytime),
        estimated=log.estimated,
        checks=checks,
        detail=details.finished(list(candidates)),
        log=log,
        seed=seed,
    )


def _uncovered(judgements: list[Judgement], tally: Tally) -> list[str]:
    return [
        f"The log covers {one.mean_weight:.0%} of {one.policy}'s choices, "
        "so its intervals allow for any reward from the rest."
        for one, evidence in zip(judgements, tally.evidence, strict=False)
        # Any more would be printed as 100%.
        if (evidence.falls_short or evidence.unreached_share)
        and one.doubt is None
        and one.mean_weight < 0.995
    ]


def _replays(policies: dict[str, Policy], log: Log, seed: int) -> Iterator[tuple[str, Bucket]]:
    if expected_matches(log) < _FEWEST_REPLAY_MATCHES:
        return iter(())
    # A fixed arm is chosen in hindsight, as trained scores are, so they have no learning to replay.
    learners = {name: it for name, it in policies.items() if name != BEST_FIXED and not it.trains}
    return zip(learners, mapped(functools.partial(_replayed, log, seed), learners.values()), strict=True)


def _replayed(log: Log, seed: int, policy: Policy) -> Bucket:
    result = replay(Bandit(policy, seed=seed), log)
    return Bucket(result.value, result.low, result.high, result.matched)


def _judgements(
    policies: list[tuple[str, Policy]], count: int, tally: Tally, replays: dict[str, Bucket], anytime: bool
) -> list[Judgement]:
    """On one objective. The verdict weighs the first `count`."""
    fixed, sequences = [name for name, _ in policies].index(BEST_FIXED), SEQUENCES if anytime else 0
    judgements = []
    for index, ((name, policy), evidence) in enumerate(zip(policies, tally.evidence, strict=True)):
        estimate = tally.estimator.estimate(evidence, sequences)
        judgements.append(
            Judgement(
                name,
                policy.spec,
                estimate.value,
                estimate.low,
                estimate.high,
                *tally.gap(index, None, 1, sequences),
                ess=estimate.ess,
                top_weight=estimate.top_weight,
                mean_weight=estimate.mean_weight,
                joint_lift=tally.gap(index, None, count, sequences),
                over_best_fixed=tally.gap(index, fixed, count, sequences),
                cautious_value=tally.cautious_value(index),
                doubt=doubt_about(estimate.ess, evidence.mean_weight),
                lacks_support=evidence.falls_short,
                replay=replays.get(name),
                judged=policy,
            )
        )
    return judgements


def _plain(value: Any) -> Any:
    if isinstance(value, Checks):
        return value.to_dict()
    if dataclasses.is_dataclass(value):
        return {it.name: _plain(getattr(value, it.name)) for it in dataclasses.fields(value) if it.repr}
    if isinstance(value, dict):
        return {name: _plain(it) for name, it in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else value
