"""The status page: traffic, reward, lift, arms and the join, for every bandit that is served."""

import asyncio
import math
from collections.abc import Iterable, Iterator

from manyarm.estimators.sums import Interval
from manyarm.report.charts import COLOURS, INK, Axis, Intervals, Plot, Series, Span
from manyarm.report.numbers import Style
from manyarm.report.parts import Page, Part, Say, Section, Table, Tile
from manyarm.report.rendering import document, shortened
from manyarm.service.ledger import Ledger
from manyarm.service.metrics import COUNTERS
from manyarm.service.operation import HTML, Call, Operation
from manyarm.service.standing import Standing, current_ledger, standing_of
from manyarm.service.store.store import Store

_MOST_ARMS, _MINUTES_SHOWN = 12, 180
_WORRYING_SECONDS, _WORRYING_SHARE = 120.0, 0.05


async def status(call: Call) -> bytes:
    """The status page."""
    return (await asyncio.to_thread(status_page, call.worker.store, list(call.worker.choosers))).encode()


def status_page(store: Store, names: list[str]) -> str:
    sections, standings = [], []
    for name in names:
        version = store[name].shelf.head()
        standings.append(standing := standing_of(store, name, version))
        own = {
            "Lift": _lift(standing),
            "Traffic and reward": _traffic(version.ledger, store.database.now()),
            "Arms": _arms(current_ledger(version)),
            "The join": _join(standing),
        }
        sections += [
            Section(f"{name}: {title}" if len(names) > 1 else title, it) for title, it in own.items()
        ]
    worries = [Say(worry, "bad") for standing in standings for worry in _worries(standing)]
    page = Page(
        "The decision service",
        f"Serving {names[0]}" if len(names) == 1 else f"Serving {len(names)} bandits",
        sections,
        "unsure" if worries else "good",
        "check" if worries else "up",
        [*(Say(f"{it.name} is {it.policy}, at version {it.version:,}.") for it in standings), *worries],
        list(_tiles(standings)),
    )
    return document(page, "manyarm serve")


def _tiles(standings: list[Standing]) -> Iterator[Tile]:
    for field in ("decisions", "rewards", "learned"):
        yield Tile(field.capitalize(), f"{sum(getattr(it, field) for it in standings):,}")
    for objective, mean in standings[0].mean_reward.items() if len(standings) == 1 else ():
        yield Tile(f"Mean {objective}", Style.for_sizes(mean or 0.0)(mean or 0.0))


def _worries(standing: Standing) -> Iterator[str]:
    name, came = standing.name, standing.rewards + standing.late + standing.orphan
    if standing.behind > _WORRYING_SECONDS + standing.settings.period:
        yield f"Learning is {standing.behind:,.0f} seconds behind for {name}. See the service's log."
    if standing.late > _WORRYING_SHARE * came:
        yield f"{standing.late / came:.0%} of the rewards for {name} came late. Lengthen the wait."
    if standing.orphan > _WORRYING_SHARE * came:
        yield f"{standing.orphan / came:.0%} of the rewards for {name} have an id that no decision has."
    if standing.refused > _WORRYING_SHARE * standing.learned:
        yield f"The model of {name} has refused {standing.refused:,} decisions. manyarm export says why."


def _lift(standing: Standing) -> list[Part]:
    if standing.settings.shadow:
        agreement = standing.shadow_agreement
        agreed = "" if agreement is None else f" The bandit would have chosen it {agreement:.0%} of the time."
        return [
            Say(f"In shadow mode, the caller's first arm is served, so there is no lift to measure.{agreed}")
        ]
    if not standing.settings.holdout:
        return [Say("No decisions are held out. Set holdout to measure lift.")]
    parts: list[Part] = []
    for objective, it in standing.lift.items():
        if it.value is None or it.low is None or it.high is None:
            continue
        lift, style = Interval(it.value, it.low, it.high), Style.for_sizes(it.low, it.high)
        tone = "good" if it.low > 0 else "bad" if it.high < 0 else "unsure"
        span = Span(objective, lift, lift, style.signed(it.value), tone)
        parts += [
            Intervals(Axis.over(lift, "lift for each decision", lifts=True), [span]),
            Say(
                f"The interval is {style.signed.ends(it.low, it.high)}. "
                f"The bandit earned {style(it.bandit or 0)} in {it.decisions:,} decisions, "
                f"and the hold-out {style(it.holdout or 0)} in {it.held_out:,}."
            ),
        ]
    if not parts:
        return [Say("Too few rewards have come since the last change to measure lift.")]
    return [*parts, Say("Since the last change. The 95% interval holds however often you look.", "aside")]


def _traffic(ledger: Ledger, now: float) -> list[Part]:
    """The last minute is still filling, so it is left out."""
    by_start = {minute.start: minute for minute in ledger.minutes}
    last = max(by_start, default=0)
    starts = range(max(min(by_start, default=0), last - 60 * _MINUTES_SHOWN), last, 60)
    if len(starts) < 2:
        return [Say("Charts appear once the decisions of three minutes have had their wait.")]
    ago, minutes = [(start - now) / 60 for start in starts], list(map(by_start.get, starts))
    rates = [math.nan if it is None or it.earned.value is None else it.earned.value for it in minutes]
    return [
        _plot(ago, [it.decisions if it else 0 for it in minutes], "decisions a minute", INK),
        _plot(ago, rates, f"mean {next(iter(ledger.earned))}", COLOURS[0]),
    ]


def _plot(ago: list[float], values: Iterable[float], title: str, colour: str) -> Plot:
    ys = list(values)
    return Plot(
        Axis.over(ago, "minutes from now"), Axis.over([0, *ys], title), [Series(title, colour, ago, ys)]
    )


def _arms(ledger: Ledger) -> list[Part]:
    top = sorted(ledger.shown.items(), key=lambda pair: -pair[1])[:_MOST_ARMS]
    rows = [(shortened(arm), count) for arm, count in top]
    if others := ledger.slots - sum(count for _, count in top):
        rows.append(("All others", others))
    if not rows:
        return [Say("No decision since the last change has had its wait.")]
    table = Table(["Arm", "Shown", "Share"], [(arm, f"{n:,}", f"{n / ledger.slots:.1%}") for arm, n in rows])
    return [table, Say("Since the last change.", "aside")]


def _join(standing: Standing) -> list[Part]:
    meanings = {"waiting": "Decisions in their wait, or not yet in a published model."} | COUNTERS
    rows = [(field, f"{getattr(standing, field):,}", text) for field, text in meanings.items()]
    wait = f"The wait is {standing.settings.wait:,g} s, and learning is {standing.behind:,.1f} s behind that."
    return [Table(["Count", "Number", "Meaning"], rows), Say(wait, "aside")]


PAGES = (Operation("GET", "/", status, media=HTML),)
