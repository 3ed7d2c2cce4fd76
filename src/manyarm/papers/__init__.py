"""The papers' experiments. Each module named here has a `reproduce`, and is imported only when wanted."""

PAPERS = {
    "linucb": "manyarm.papers.linucb",
    "drift": "manyarm.papers.drift",
    "dual-bandit": "manyarm.papers.dual_bandit",
    "situations": "manyarm.papers.situations",
    "gini": "manyarm.papers.gini",
}
