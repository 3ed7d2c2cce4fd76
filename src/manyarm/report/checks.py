"""A log's checks."""

from collections import Counter
from collections.abc import Sequence

from manyarm.evaluation.check import ESTIMATED, Checks
from manyarm.evaluation.checking.findings import Status
from manyarm.report.frames import Tables, flat
from manyarm.report.parts import Brief, Finding, Findings, Page, Say, Section, Table, Tone

_TONES: dict[str, Tone] = {"pass": "good", "warn": "unsure", "fail": "bad", "skipped": "plain"}
_OUTCOMES: dict[Status, str] = {"fail": "failed", "warn": "warned", "pass": "passed", "skipped": "skipped"}


def brief(result: Checks) -> Brief:
    rows = [(one.name, one.status, str(one)) for one in result.findings]
    return [Say(standing(result), "lead"), Table(("check", "status", "finding"), rows), *_estimated(result)]


def page(result: Checks) -> Page:
    status = result.problems[0].status if result.problems else "pass"
    return Page(
        f"A log of {result.rows:,} rows",
        standing(result),
        [Section("The checks", [tally(result), findings(result)])],
        _TONES[status],
        status,
        _estimated(result),
    )


def tables(result: Checks) -> Tables:
    return {"checks": lambda: map(flat, result.findings)}


def tally(result: Checks) -> Say:
    counts = Counter(one.status for one in result.findings)
    told = ", ".join(f"{counts[status]} {word}" for status, word in _OUTCOMES.items() if status in counts)
    return Say(f"Checks of the log: {told}.{sampling(result)}")


def sampling(result: Checks) -> str:
    """A sentence to follow another, if the log was too long to test whole."""
    return f" Tests of frequency used {result.tested_rows:,} rows." * (result.tested_rows < result.rows)


def warnings(result: Checks, said: str = "") -> list[Say]:
    """What must be read before any figure, unless it is `said` elsewhere."""
    found = [
        Say(f"The {one.name} check {_OUTCOMES[one.status]}. {one}", _TONES[one.status])
        for one in result.problems
        if one.message not in said
    ]
    return found if ESTIMATED in said else [*found, *_estimated(result)]


def unsaid(notes: Sequence[str], said: Sequence[str]) -> list[Say]:
    """The notes that no check's text holds."""
    return [Say(note, "note") for note in notes if not any(note in text for text in said)]


def findings(result: Checks) -> Findings:
    return Findings([Finding(one.status, _TONES[one.status], one.name, str(one)) for one in result.findings])


def standing(result: Checks) -> str:
    if result.doubt:
        return f"Not fit as it is: {result.doubt}."
    return f"Fit to learn from{', with warnings' * bool(result.problems)}."


def _estimated(result: Checks) -> list[Say]:
    return [Say(ESTIMATED, "unsure")] * result.estimated
