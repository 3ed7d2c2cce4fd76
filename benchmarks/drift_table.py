"""The table of docs/reproduce.md: `manyarm reproduce drift --json | python benchmarks/drift_table.py`."""

import json
import sys


def percent(interval):
    return f"{interval['value']:+.1%} ±{(interval['high'] - interval['low']) / 2:.1%}" if interval else "best"


def rows(run):
    contests, trackings = run["contests"], run["tracking"]
    yield ["**CTR and lift**", *(f"**{it['world']}, {it['by']}**" for it in contests)]
    yield ["---"] * (1 + len(contests))
    for lines in zip(*(it["lines"] for it in contests), strict=True):
        yield [lines[0]["method"], *(f"{it['ctr']['value']:.2f}, {percent(it['lift'])}" for it in lines)]
    for method in ("TVUCB", "TVTP"):
        verdicts = [it["verdict"] for it in run["claims"] if it["subject"].startswith(method)]
        yield [f"The claim, for {method}", *verdicts]
    yield ["**Error and coverage**", *(f"**{it['world']}**" for it in trackings)]
    for tracks in zip(*(it["tracks"] for it in trackings), strict=True):
        yield [tracks[0]["model"], *(f"{it['error']['value']:.3f}, {it['coverage']:.0%}" for it in tracks)]
    yield [
        "The claim, for particles",
        *(it["verdict"] for it in run["claims"] if it["claim"] == "tracking"),
        "",
    ]
    counts = (8, 16, 64, 256)
    times = {(it["method"], it["particles"]): it["microseconds"]["value"] for it in run["costs"]}
    yield ["**µs a round, 60 arms**", *(f"**{count} particles**" for count in counts)]
    for method in ("TVUCB", "TVTP"):
        yield [method, *(f"{times[method, count]:.0f}" for count in counts)]


if __name__ == "__main__":
    for row in rows(json.load(sys.stdin)):
        print(f"| {' | '.join(row)} |")
