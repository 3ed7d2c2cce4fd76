"""The findings as tables."""

from manyarm.papers.situations.claims import claims
from manyarm.papers.situations.findings import ALL, CRITICAL, KINDS, SLOTS, Findings, Line
from manyarm.papers.telling import cell, settings_cell
from manyarm.report.reproduction import Exhibit


def tables(findings: Findings) -> list[Exhibit]:
    best, lines = claims(findings).best_baseline, findings.lines
    return [
        Exhibit(
            f"Top-{SLOTS} CTR over {findings.rounds:,} rounds, on {findings.documents:,} documents",
            f"± is a 95% interval over {len(findings.judging_seeds)} seeds. The lead is over {best}, on all "
            "traffic, and is paired by seed.",
            ["policy", *KINDS, "lead"],
            [[name, *_ctrs(line, lines[best])] for name, line in lines.items()],
        ),
        Exhibit(
            f"Regret in critical situations, which are {findings.critical_share:.0%} of the traffic",
            f"Expected clicks lost to the true best ten. The ratio is to {best}, paired by seed. A blind "
            "slot is one filled at random.",
            ["policy", "regret", "ratio", "in blind slots", "blind slots"],
            [[name, *_regrets(line, lines[best])] for name, line in lines.items()],
        ),
        Exhibit(
            "Settings",
            "Chosen on other seeds by overall CTR, and for the safest by critical regret.",
            ["policy", "method", "options"],
            [[name, line.method, settings_cell(line.options)] for name, line in lines.items()],
        ),
    ]


def _ctrs(line: Line, rival: Line) -> list[str]:
    lead = None if line is rival else line.lead_over(rival, ALL)
    return [*(cell(line.traffic[kind].ctr, ".3f", ".3f") for kind in KINDS), cell(lead, "+.3f", ".3f")]


def _regrets(line: Line, rival: Line) -> list[str]:
    own, ratio = line.traffic[CRITICAL], None if line is rival else line.regret_over(rival)
    blind = f"{own.blind_regret:,.0f}", f"{own.blind_share:.1%}"
    return [cell(own.regret, ",.0f", ",.0f"), cell(ratio, ".2f", ".2f"), *blind]
