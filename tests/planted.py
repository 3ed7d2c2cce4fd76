"""Logs whose truth is known: two kinds of user with opposite tastes, and a third arm that suits neither."""

import numpy as np
import polars as pl

import manyarm as ma

ARMS = ["a", "b", "c"]
RATES = np.array([[0.30, 0.10, 0.15], [0.10, 0.30, 0.15]])
UNIFORM = np.full((2, 3), 1 / 3)
SKEWED = np.array([[0.2, 0.2, 0.6], [0.5, 0.25, 0.25]])
BEST = np.array([[1.0, 0, 0], [0, 1.0, 0]])


def value_of(policy, rates=RATES):
    return (policy * rates).sum(axis=1).mean()


def table(rows, logger=UNIFORM, rates=RATES, seed=0):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(2, size=rows)
    arms = (rng.random((rows, 1)) > logger[kinds].cumsum(axis=1)[:, :-1]).sum(axis=1)
    return pl.DataFrame(
        {
            "device": np.array(["phone", "desk"])[kinds],
            "age": rng.integers(18, 80, size=rows),
            "arm": np.array(ARMS)[arms],
            "propensity": logger[kinds, arms],
            "click": (rng.random(rows) < rates[kinds, arms]).astype(int),
        }
    )


def log(*arguments, **options):
    return ma.read_log(table(*arguments, **options))


def shares(policy, log):
    return policy[(log.contexts["device"] == "desk").to_numpy().astype(int)]


class ByDevice:
    def probabilities(self, context, arms):
        return {"a" if context["device"] == "phone" else "b": 1.0}
