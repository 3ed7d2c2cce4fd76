"""Prometheus metrics. A bandit's come from the store, and those of requests from the worker that answers."""

import asyncio
import functools
from collections.abc import Callable, Iterator
from contextlib import suppress

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from manyarm.service.operation import Call, Operation
from manyarm.service.standing import Standing, standing_of
from manyarm.service.store.database import Unavailable
from manyarm.service.worker import Worker

_SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0, 3.0)
COUNTERS = {
    "decisions": "Decisions made.",
    "learned": "Decisions that a published model has learned.",
    "silent": "Decisions that got no reward in time, and so the default.",
    "unshown": "Decisions that were cancelled, or deferred and not activated in time.",
    "refused": "Decisions that the model could not learn.",
    "rewards": "Rewards that count.",
    "repeated": "Retries, and rewards for a slot that had one.",
    "late": "Rewards that came after the wait.",
    "orphan": "Rewards with an unknown id.",
}
_GAUGES = {
    "waiting": ("waiting", "Decisions that no published model has reached."),
    "behind": ("behind_seconds", "How long the oldest of those has been due."),
    "version": ("version", "The latest model version."),
}


class Metrics(Collector):
    def __init__(self, worker: Worker, label: str) -> None:
        self._worker, self._label, self._registry = worker, label, CollectorRegistry()
        self._requests = Histogram(
            "manyarm_request_seconds",
            "The time to answer a request.",
            ["worker", "route", "status"],
            buckets=_SECONDS,
            registry=self._registry,
        )
        self._registry.register(self)
        self.operation = Operation("GET", "/metrics", self.metrics, media=CONTENT_TYPE_PLAIN_0_0_4)

    def observer(self, route: str) -> Callable[[int, float], None]:
        series = functools.cache(lambda status: self._requests.labels(self._label, route, status))
        return lambda status, seconds: series(status).observe(seconds)

    async def metrics(self, call: Call) -> bytes:
        """Metrics for Prometheus."""
        return await asyncio.to_thread(generate_latest, self._registry)

    def collect(self) -> Iterator[Metric]:
        standings: list[Standing] = []
        with suppress(Unavailable):
            standings = [standing_of(self._worker.store, name) for name in self._worker.choosers]
        yield GaugeMetricFamily("manyarm_store_up", "Whether the store could be read.", bool(standings))
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {
            **{
                field: CounterMetricFamily(f"manyarm_{field}", text, labels=["bandit"])
                for field, text in COUNTERS.items()
            },
            **{
                field: GaugeMetricFamily(f"manyarm_{name}", text, labels=["bandit"])
                for field, (name, text) in _GAUGES.items()
            },
        }
        labels = ["bandit", "objective"]
        mean = GaugeMetricFamily("manyarm_mean_reward", "Of all decisions so far.", labels=labels)
        lift = GaugeMetricFamily("manyarm_lift", "Over the hold-out.", labels=[*labels, "bound"])
        for standing in standings:
            for field, family in families.items():
                family.add_metric([standing.name], getattr(standing, field))
            for objective, value in standing.mean_reward.items():
                mean.add_metric([standing.name, objective], value or 0.0)
            for objective, contest in standing.lift.items():
                for bound in ("value", "low", "high") if contest.value is not None else ():
                    lift.add_metric([standing.name, objective, bound], getattr(contest, bound))
        yield from (*families.values(), mean, lift)
