"""What lies behind a comparison's figures: time, segments and weights."""

import datetime
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from manyarm.evaluation.compare import Comparison
from manyarm.evaluation.detail import WEIGHT_EDGES, Detail
from manyarm.numerics.arrays import Floats
from manyarm.report.charts import COLOURS, INK, REST, SHADES, Axis, Bar, Bars, Plot, Series
from manyarm.report.comparison import first_measure, label, ranked
from manyarm.report.frames import Row
from manyarm.report.parts import Part, Say, Table
from manyarm.report.rendering import shortened
from manyarm.report.segments import Split, everyone, mixes, most_telling, splits

LOGGER = "logging policy"
# Times in this range are taken for seconds since 1970: the years 1973 to 2096.
_DATES, _DAY = (1e8, 4e9), 86_400
_BAND = 1.96
_BINS = (
    f"under {WEIGHT_EDGES[0]:g}",
    *(f"{low:g} to {high:g}" for low, high in pairwise(WEIGHT_EDGES)),
    f"{WEIGHT_EDGES[-1]:g} or more",
)


def over_time(result: Comparison) -> Iterator[Part]:
    detail, leader = result.detail, result.leader
    xs = list(map(float, range(len(detail.rows))))
    own = detail.candidates[leader.policy].trace
    band = (_BAND * own.errors).tolist()
    # A line that rests on a few rows would flatten the rest.
    rivals = [one for one in ranked(result) if one is not leader and not one.doubt]
    series = [
        Series(label(leader), COLOURS[0], xs, own.means.tolist(), "bold", band),
        Series(LOGGER, INK, xs, detail.logger.means.tolist(), "dashed"),
        *(
            Series(one.policy, colour, xs, detail.candidates[one.policy].trace.means.tolist())
            for one, colour in zip(rivals, COLOURS[1:], strict=False)
        ),
    ]
    heights = [*(own.means - band), *(own.means + band), *(y for one in series for y in one.ys)]
    ahead = np.count_nonzero(own.means > detail.logger.means)
    reward = first_measure(result)
    yield Say(
        f"{leader.policy} had a higher {reward} than the logging policy in {ahead} of {len(xs)} periods."
    )
    yield Plot(_periods(detail), Axis.over(heights, reward), series)
    yield Say(
        "Periods have equal numbers of rows, and policies learned only from earlier ones. The band is a "
        "rough 95% interval for one period, which takes rows as independent. Rivals in doubt are left out.",
        "aside",
    )


def audience(result: Comparison) -> Iterator[Part]:
    detail, leader, columns = result.detail, result.leader.policy, list(splits(result.detail))
    # If the leader treats everyone alike, the best policy that does not shows what personalising would do.
    names = dict.fromkeys([leader, *(one.policy for one in ranked(result))])
    found = ((name, telling) for name in names if (telling := most_telling(detail, name, columns)))
    policy, telling = next(found, (leader, []))
    overall = {name or LOGGER: mixes(detail, name, everyone(detail))[0] for name in (None, leader, policy)}
    arm, share = shortened(str(detail.arm_ids[overall[leader].argmax()])), overall[leader].max()
    said = f"{leader} shows “{arm}” most often: in {share:.1%} of decisions."
    if result.leader.judged.name == "uniform":
        said = f"{leader} chooses at random."
    if not columns:
        said += " The log has no columns that divide it into large segments."
    elif policy != leader or not telling:
        said += " Its choices do not clearly differ by segment."
    if telling:
        whose = "Its choices" if policy == leader else f"The choices of {policy}"
        said += f" {whose} differ most by “{shortened(telling[0].column)}”."
    yield Say(said)
    yield _arm_bars(detail, overall, policy, telling)
    sampled = "a sample of " * (len(detail.sample) < result.judged_rows)
    yield Say(
        f"From {sampled}{len(detail.sample):,} judged rows. It shows what is chosen, and not why.", "aside"
    )


def _arm_bars(detail: Detail, overall: dict[str, Floats], policy: str, telling: list[Split]) -> Bars:
    parts = [(split, split.sizes / len(split.codes), mixes(detail, policy, split)) for split in telling]
    # An arm has a colour of its own for being common overall, or in a segment of some size.
    claims = np.vstack([*overall.values(), *(mix * np.sqrt(sizes)[:, None] for _, sizes, mix in parts)])
    named = np.argsort(-claims.max(axis=0), kind="stable")[: len(COLOURS)]
    keys = [(str(detail.arm_ids[arm]), colour) for arm, colour in zip(named, COLOURS, strict=False)]
    if others := len(detail.arm_ids) - len(named):
        keys.append((f"{others:,} other arm{'s' * (others > 1)}", REST))

    def bar(name: str, remark: str, mix: Floats) -> Bar:
        return Bar(name, remark, [*mix[named].tolist(), 1 - float(mix[named].sum())][: len(keys)])

    groups = [("Everyone", [bar(name, "", mix) for name, mix in overall.items()])]
    for split, sizes, mix in parts:
        remarks = (f"{size:.0%} of rows" for size in sizes)
        groups.append(
            (f"{policy}, by {split.column}", list(map(bar, split.names, remarks, mix, strict=True)))
        )
    return Bars(keys, groups)


def weights(result: Comparison) -> Iterator[Part]:
    leader, policies = result.leader, ranked(result)
    yield Say(
        f"For {leader.policy}, the {result.judged_rows:,} judged rows are worth {leader.ess:,.0f} rows of a "
        "direct test. A row has more weight the more a policy favours what was shown, and the less the "
        "logging policy did. Dark bars mean that an estimate leans on a few heavy rows."
    )
    bars = [
        Bar(label(one), "", result.detail.candidates[one.policy].weight_by_weight.tolist())
        for one in policies
    ]
    yield Bars(
        list(zip(_BINS, SHADES, strict=True)), [("Share of the evidence, by the weight of its rows", bars)]
    )
    rows = [
        (
            label(one),
            f"{one.ess:,.0f}",
            f"{one.ess / result.judged_rows:.1%}",
            f"{one.mean_weight:.2f}",
            f"{one.top_weight:,.1f}",
        )
        for one in policies
    ]
    yield Table(("policy", "effective rows", "share of rows", "mean weight", "top weight"), rows)
    yield Say(
        "The mean weight is near 1 if the propensities are right and the log covers the policy.", "aside"
    )


def time_rows(detail: Detail) -> Iterator[Row]:
    traces = {LOGGER: detail.logger} | {name: seen.trace for name, seen in detail.candidates.items()}
    for name, trace in traces.items():
        for window, (mean, error) in enumerate(zip(*trace, strict=True)):
            time = None if detail.times is None else float(detail.times[window])
            place = {
                "first_row": int(detail.first_rows[window]),
                "rows": int(detail.rows[window]),
                "time": time,
            }
            yield {"policy": name, **place, "value": float(mean), "error": float(error)}


def segment_rows(detail: Detail) -> Iterator[Row]:
    for split in (everyone(detail), *splits(detail)):
        sizes = split.sizes.tolist()
        for policy in (None, *detail.candidates):
            mix = mixes(detail, policy, split)
            for segment, arm in np.argwhere(mix).tolist():
                who = {
                    "column": split.column or None,
                    "segment": split.names[segment],
                    "rows": sizes[segment],
                }
                yield {
                    "policy": policy or LOGGER,
                    **who,
                    "arm": str(detail.arm_ids[arm]),
                    "share": float(mix[segment, arm]),
                }


def weight_rows(detail: Detail) -> Iterator[Row]:
    for name, seen in detail.candidates.items():
        for size, rows, weight in zip(
            _BINS, seen.rows_by_weight.tolist(), seen.weight_by_weight.tolist(), strict=True
        ):
            yield {"policy": name, "weight": size, "share_of_rows": rows, "share_of_weight": weight}


def _periods(detail: Detail) -> Axis:
    times, last = detail.times, len(detail.rows) - 1
    labels, title = (
        [f"{row + 1:,}" if row < 1e5 else f"{row / 1e6:.3g}M" for row in detail.first_rows],
        "the row at which each period begins",
    )
    if times is not None and _DATES[0] <= times.min() < times.max() <= _DATES[1]:
        moments = [datetime.datetime.fromtimestamp(time, datetime.UTC) for time in times]
        span = np.ptp(times) / _DAY
        form = "%b %Y" if span > 300 else "%d %b" if span > 4 else "%a %H:%M" if span > 0.01 else "%H:%M:%S"
        days = " to ".join(dict.fromkeys(f"{it:%d %b %Y}" for it in (moments[0], moments[-1])))
        labels, title = [format(it, form) for it in moments], f"{days}, UTC"
    return Axis(-0.4, last + 0.4, [(float(it), labels[it]) for it in range(0, last + 1, 3)], title)
