"""The findings as tables for a terminal of 100 columns, beside the paper's."""

import math

from rich.table import Table

from manyarm.papers.linucb import published
from manyarm.papers.linucb.findings import Findings
from manyarm.papers.linucb.methods import BASELINE
from manyarm.papers.parts import Ctr
from manyarm.papers.showing import titled_table

_ABSENT = "-"


def tables(findings: Findings, simulated: bool) -> list[Table]:
    source = "simulated data" if simulated else "the given log"
    made = [_beside_the_paper(findings, bucket, source) for bucket in published.BUCKETS]
    others = [size for size in findings.sizes if size not in published.SIZES]
    return [*made, _other_sizes(findings, others, source)] if others else made


def _beside_the_paper(findings: Findings, bucket: str, source: str) -> Table:
    sizes = [size for size in findings.sizes if size in published.SIZES]
    heads = [*(f"{size:.0%}" for size in sizes), *(["lift"] if bucket == "deployment" else [])]
    table = _table(
        f"{bucket.capitalize()} bucket: CTR relative to random, by the share of the data learned from",
        f"ours: {source}, ± a 95% interval. paper: Li et al. 2010, Table 1, on Yahoo! traffic."
        + (f"\nlift: over {BASELINE}, at 100%." if "lift" in heads else ""),
        [(head, whose) for head in heads for whose in ("ours", "paper")],
    )
    table.add_row("random", "1", "1")
    table.add_row("omniscient", _ours(findings.omniscient), _theirs(published.OMNISCIENT))
    for name in (method.name for method in findings.methods):
        cells = []
        for size in sizes:
            ctr = getattr(findings.result(name, size), bucket)
            cells += [_ours(ctr), _theirs(published.relative_ctr(name, size, bucket))]
        if "lift" in heads and name != BASELINE:
            lift = findings.result(name, 1.0).deployment.lift_over(findings.result(BASELINE, 1.0).deployment)
            cells += [_percent(lift.value), _percent(published.lift(name, BASELINE, 1.0))]
        table.add_row(name, *cells)
    return table


def _other_sizes(findings: Findings, sizes: list[float], source: str) -> Table:
    columns = [(size, bucket) for size in sizes for bucket in published.BUCKETS]
    heads = [(f"{size:.0%}", bucket) for size, bucket in columns]
    table = _table("The other data sizes: CTR relative to random", f"All ours, on {source}.", heads)
    for name in (method.name for method in findings.methods):
        table.add_row(
            name, *(_ours(getattr(findings.result(name, size), bucket)) for size, bucket in columns)
        )
    return table


def _table(title: str, caption: str, heads: list[tuple[str, str]]) -> Table:
    table = titled_table(title, caption)
    for upper, lower in heads:
        style = "cyan" if lower == "paper" else ""
        table.add_column(f"{upper}\n{lower}", justify="right", style=style, overflow="fold")
    return table


def _ours(ctr: Ctr) -> str:
    return f"{ctr.value:.2f} ±{ctr.margin:.2f}" if ctr.matched else _ABSENT


def _theirs(value: float | None) -> str:
    return _ABSENT if value is None else f"{value:.3f}"


def _percent(lift: float | None) -> str:
    return _ABSENT if lift is None or math.isnan(lift) else f"{lift:+.1%}"
