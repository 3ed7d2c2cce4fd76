"""The findings as tables, beside the paper's."""

import math

from manyarm.papers.ctr import Ctr
from manyarm.papers.linucb import published
from manyarm.papers.linucb.findings import Findings
from manyarm.papers.linucb.methods import BASELINE
from manyarm.papers.telling import ABSENT
from manyarm.report.reproduction import Exhibit


def tables(findings: Findings) -> list[Exhibit]:
    source = "simulated data" if findings.simulated else "the given log"
    made = [_beside_the_paper(findings, bucket, source) for bucket in published.BUCKETS]
    others = [size for size in findings.sizes if size not in published.SIZES]
    return [*made, _other_sizes(findings, others, source)] if others else made


def _beside_the_paper(findings: Findings, bucket: str, source: str) -> Exhibit:
    sizes, lifts = [size for size in findings.sizes if size in published.SIZES], bucket == "deployment"
    rows = [["random", "1", "1"], ["omniscient", _ours(findings.omniscient), _theirs(published.OMNISCIENT)]]
    for name in (method.name for method in findings.methods):
        rows.append(row := [name])
        for size in sizes:
            ctr = getattr(findings.line(name, size), bucket)
            row += [_ours(ctr), _theirs(published.relative_ctr(name, size, bucket))]
        if lifts and name != BASELINE:
            lift = findings.line(name, 1.0).deployment.lift_over(findings.line(BASELINE, 1.0).deployment)
            row += [_percent(lift.value), _percent(published.lift(name, BASELINE, 1.0))]
    heads = [*(f"{size:.0%}" for size in sizes), *["lift"] * lifts]
    return Exhibit(
        f"{bucket.capitalize()} bucket: CTR relative to random, by the share of the data learned from",
        f"ours: {source}, ± a 95% interval. paper: Li et al. 2010, Table 1, on Yahoo! traffic."
        + f" lift: over {BASELINE}, at 100%." * lifts,
        ["policy", *(f"{head}\n{whose}" for head in heads for whose in ("ours", "paper"))],
        rows,
    )


def _other_sizes(findings: Findings, sizes: list[float], source: str) -> Exhibit:
    columns = [(size, bucket) for size in sizes for bucket in published.BUCKETS]
    return Exhibit(
        "The other data sizes: CTR relative to random",
        f"All ours, on {source}.",
        ["policy", *(f"{size:.0%}\n{bucket}" for size, bucket in columns)],
        [
            [it.name, *(_ours(getattr(findings.line(it.name, size), bucket)) for size, bucket in columns)]
            for it in findings.methods
        ],
    )


def _ours(ctr: Ctr) -> str:
    return f"{ctr.value:.2f} ±{ctr.margin:.2f}" if ctr.matched else ABSENT


def _theirs(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.3f}"


def _percent(lift: float | None) -> str:
    return ABSENT if lift is None or math.isnan(lift) else f"{lift:+.1%}"
