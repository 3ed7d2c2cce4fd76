"""One policy's value, from `estimate` or `replay`."""

from collections.abc import Iterator

from manyarm.estimators.values import Estimate
from manyarm.evaluation.replay import TOP_SLOTS_ONLY, Bucket, Replay
from manyarm.evaluation.weighing import ASSUMPTIONS
from manyarm.logs.log import ESTIMATED
from manyarm.report.frames import Tables, flat
from manyarm.report.numbers import ANYTIME, Style
from manyarm.report.parts import Brief, Page, Say, Section, Table


def brief(result: Estimate | Bucket) -> Brief:
    return [_table(result), *(Say(note, "note") for note in _notes(result))]


def page(result: Estimate | Bucket) -> Page:
    subject = "An estimate from a log" if isinstance(result, Estimate) else "A replay of a log"
    headline = f"The policy would have earned {_style(result)(result.value)} for each decision."
    if isinstance(result, Bucket) and not result.matched:
        headline = "The policy matched no row of the log, so its value is unknown."
    return Page(subject, headline, [Section("How sure is that?", brief(result))])


def tables(result: Estimate | Bucket) -> Tables:
    if isinstance(result, Estimate):
        return {"estimate": lambda: [flat(result)]}
    return {"buckets": lambda: [{"bucket": name, **flat(it)} for name, it in _buckets(result).items()]}


def _table(result: Estimate | Bucket) -> Table:
    style = _style(result)
    if isinstance(result, Estimate):
        figures = style(result.value), style.ends(result.low, result.high)
        weights = f"{result.ess:,.0f}", f"{result.mean_weight:.2f}", f"{result.top_weight:,.1f}"
        heads = "method", "value", "95% interval", "ESS", "mean weight", "top weight"
        return Table(heads, [(result.method, *figures, *weights)])
    rows = [
        (name, style(it.value), style.ends(it.low, it.high), f"{it.matched:,}")
        for name, it in _buckets(result).items()
    ]
    return Table(("bucket", "value", "95% interval", "matched"), rows)


def _notes(result: Estimate | Bucket) -> Iterator[str]:
    if isinstance(result, Estimate):
        yield from [ESTIMATED] * result.estimated
        yield from (note for note in result.notes if note != ESTIMATED)
        if result.assumption:
            yield f"Values are per slot, taking it that {ASSUMPTIONS[result.assumption]}."
        if result.anytime:
            yield ANYTIME
    elif isinstance(result, Replay):
        yield from [TOP_SLOTS_ONLY] * result.top_slots_only + [ESTIMATED] * result.estimated


def _style(result: Estimate | Bucket) -> Style:
    return Style.for_sizes(result.value, result.high - result.low)


def _buckets(result: Bucket) -> dict[str, Bucket]:
    learning = {"learning": Bucket(result.value, result.low, result.high, result.matched)}
    return learning | (
        {"deployment": result.deployment} if isinstance(result, Replay) and result.deployment else {}
    )
