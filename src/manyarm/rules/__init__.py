"""Rules: how a policy turns a model's beliefs into a probability for each arm."""

from manyarm.rules.base import Rule
from manyarm.rules.gini import GiniAscent, GiniGreedy, GiniMixture, GiniOGDE
from manyarm.rules.greedy import UCB, EpsilonGreedy
from manyarm.rules.optimistic import Optimistic
from manyarm.rules.schedules import EGGreedy, EpsilonDecreasing, EpsilonFirst
from manyarm.rules.squarecb import SquareCB
from manyarm.rules.thompson import Thompson

__all__ = [
    "UCB",
    "EGGreedy",
    "EpsilonDecreasing",
    "EpsilonFirst",
    "EpsilonGreedy",
    "GiniAscent",
    "GiniGreedy",
    "GiniMixture",
    "GiniOGDE",
    "Optimistic",
    "Rule",
    "SquareCB",
    "Thompson",
]
