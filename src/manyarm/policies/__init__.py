"""Policies: `Policy`, and the named presets."""

from manyarm.policies.policy import Policy
from manyarm.policies.presets import (
    auto,
    best_fixed,
    epsilon_greedy,
    hybrid_epsilon_greedy,
    hybrid_linucb,
    linear_epsilon_greedy,
    lints,
    linucb,
    segment_epsilon_greedy,
    segment_ucb,
    squarecb,
    thompson,
    ucb,
    uniform,
    warm_epsilon_greedy,
    warm_ucb,
)

__all__ = [
    "Policy",
    "auto",
    "best_fixed",
    "epsilon_greedy",
    "hybrid_epsilon_greedy",
    "hybrid_linucb",
    "linear_epsilon_greedy",
    "lints",
    "linucb",
    "segment_epsilon_greedy",
    "segment_ucb",
    "squarecb",
    "thompson",
    "ucb",
    "uniform",
    "warm_epsilon_greedy",
    "warm_ucb",
]
