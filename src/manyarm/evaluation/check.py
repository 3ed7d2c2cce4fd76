"""Is this log fit to learn from, and if not, why? docs/checks.md is the manual.

`check(log)` only reports. Whatever learns from a log's features starts with `log, checks = screened(log)`,
which is the same work, and leaves out the features that came after the decision.

`compare`
    Screens first, before it sorts rows or drops objectives, and from then on uses only the screened log,
    also in `fitted`. It keeps `checks`, and shows `checks.problems`, which say what was left out. If
    `checks.doubt` is set, the verdict is `inconclusive` and its reason gives that clause.
`estimate`
    Screens only if it will read the features: for a bandit as the target, or a reward model of its own.
    With an array as the target, and "ips", "snips" or `predictions`, nothing can leak and nothing is spent.
    A bandit then finds a leaking feature missing, as it will when it is served. `checks.leaks` names them.
`replay`
    Screens if the policy reads contexts and the log has not been screened. An array gets a glance first.
Estimated propensities
    Every result copies `log.estimated`. If it is true, a verdict's reason ends with `ESTIMATED`, which is
    among `log.notes` too.
"""

from dataclasses import replace

from manyarm.errors import InputError, shown
from manyarm.evaluation.checking.draws import Draws
from manyarm.evaluation.checking.findings import Checks, Finding
from manyarm.evaluation.checking.leaks import features, leaks, suspects
from manyarm.evaluation.checking.propensities import exploration, mismatch, propensities, support
from manyarm.evaluation.checking.repeats import duplicates, one_row_a_user, repeated_occasions
from manyarm.evaluation.checking.rewards import rewards, window
from manyarm.logs.census import Census
from manyarm.logs.log import ESTIMATED, Log, LogLike, as_log
from manyarm.logs.samples import without_columns

__all__ = ["ESTIMATED", "Checks", "Finding", "check", "screened"]


def check(log: LogLike) -> Checks:
    """Test a log for the faults that make a verdict wrong. `ok` is false if any test fails."""
    return _checks(as_log(log), removed=False)


def screened(log: LogLike) -> tuple[Log, Checks]:
    """The log without the features that seem to come after the decision, and its checks, which say so.

    Features that were named in `keep` stay. In an array the others become 0, so that rows keep their width.
    """
    checks = _checks(log := as_log(log), removed=True)
    return replace(without_columns(log, checks.leaks), screened=True), checks


def _checks(log: Log, removed: bool) -> Checks:
    if not len(log):
        raise InputError(f"log is {shown(log)}: give a Log with rows, from read_log or Log.from_arrays.")
    sample, census = Draws.of(log), Census.of(log)
    if not len(sample):
        return Checks([exploration(sample), rewards(log, census)], len(log), 0, [], log.estimated)
    known = features(sample)
    # Rows that repeat a draw would make any chance excess look significant.
    repeats = repeated_occasions(log, [one.name for one in known if one.outcome or one.describes_arm])
    by_user = one_row_a_user(sample)
    draws = replace(sample, repetition=repeats.repetition) if by_user is None else by_user

    wrong, earned, explored = mismatch(draws), rewards(log, census), exploration(sample)
    # A deterministic logger makes no draws, and a log of only the clicks is no fair sample of them.
    fair = "fail" not in (earned.status, explored.status)
    trusted = fair and wrong is None and not log.estimated
    found = list(suspects(draws, known, trusted))
    stated = propensities(draws, census, wrong, [one.name for one in found if one.kind == "logger"])
    findings = [
        stated,
        explored,
        support(draws, census, fair and stated.status != "fail"),
        leaks(draws, len(known), found, trusted, removed),
        earned,
        window(sample),
        duplicates(log, repeats, trusted and not found, sticky=by_user is not None),
    ]
    left_out = [one.name for one in found if one.accused and one.name not in log.kept]
    return Checks(findings, len(log), len(sample), left_out, log.estimated)
