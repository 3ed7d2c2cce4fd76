"""What a reader must know beside the tables."""

from manyarm.papers.gini.claims import LITTLE, claims
from manyarm.papers.gini.findings import Findings
from manyarm.papers.gini.methods import MIXED, OGDE, OURS, PURE, USERS
from manyarm.papers.gini.tables import tables
from manyarm.report.reproduction import Account

_DATA = (
    "The data is simulated: it is manyarm's music world, so it neither confirms nor refutes the paper's "
    "figures, which come from Spotify's logs."
)
_NOTES = (
    "The paper's methods are given the true scales.",
    f"{MIXED} has the model and the exploration of {PURE}, so the two differ only in mixing.",
    f"Every listener is offered the same playlists, some of which are better for all. That helps {OGDE}.",
    f'"Little" and "no better" are read as under {LITTLE:.0%}. Intervals leave out the luck of tuning, '
    "and make no allowance for there being several claims.",
)


def account(findings: Findings) -> Account:
    ours = [f"{OURS} has its default options, and finds its own scales."] * (OURS in findings.stages[USERS])
    return Account(_DATA, tables(findings), [*_NOTES, *ours], {"claims": claims(findings)})
