"""The findings as tables."""

from rich.table import Table

from manyarm.papers.showing import cell, headed_table
from manyarm.papers.situations.claims import claims
from manyarm.papers.situations.findings import ALL, CRITICAL, KINDS, SLOTS, Findings


def tables(findings: Findings) -> list[Table]:
    best = claims(findings).best_baseline
    rival = findings.lines[best]
    ctrs = headed_table(
        f"Top-{SLOTS} CTR over {findings.rounds:,} rounds, on {findings.documents:,} documents",
        f"± is a 95% interval over {len(findings.judging_seeds)} seeds. The lead is over {best}, on all "
        "traffic, and is paired by seed.",
        "policy",
        [*KINDS, "lead"],
    )
    regrets = headed_table(
        f"Regret in critical situations, which are {findings.critical_share:.0%} of the traffic",
        f"Expected clicks lost to the true best ten. The ratio is to {best}, paired by seed. A blind slot "
        "is one filled at random.",
        "policy",
        ["regret", "ratio", "in blind slots", "blind slots"],
    )
    settings = headed_table(
        "Settings",
        f"Chosen on {len(findings.tuning_seeds)} other seed(s) by overall CTR, and for the safest by "
        "critical regret.",
        "policy",
        ["method", "options"],
    )
    for name, line in findings.lines.items():
        own, is_rival = line.traffic[CRITICAL], line is rival
        ctrs.add_row(
            name,
            *(cell(line.traffic[kind].ctr, ".3f", ".3f") for kind in KINDS),
            cell(None if is_rival else line.lead_over(rival, ALL), "+.3f", ".3f"),
        )
        regrets.add_row(
            name,
            cell(own.regret, ",.0f", ",.0f"),
            cell(None if is_rival else line.regret_over(rival), ".2f", ".2f"),
            f"{own.blind_regret:,.0f}",
            f"{own.blind_share:.1%}",
        )
        settings.add_row(name, line.method, ", ".join(f"{key}={it:g}" for key, it in line.options.items()))
    return [ctrs, regrets, settings]
