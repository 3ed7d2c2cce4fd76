"""What a policy with situations can say of a choice."""

import math
from typing import Any

from manyarm.decision import Why
from manyarm.engine.counter import Counter
from manyarm.errors import InputError
from manyarm.models import Cases
from manyarm.models.cases.state import CasesState
from manyarm.rules.guarded import Guarded


def why_of(counter: Counter) -> Why:
    """For the choice that the counter has just made. It also counts the concepts that were not known."""
    memory, agent, concepts = counter.memory, counter.bench.agent, counter.last_concepts
    model, rule, named = agent.model, agent.rule, counter.named
    if -1 in concepts:
        memory.count_unknown([concept < 0 for concept in concepts])
    case = critical = case_similarity = epsilon = None
    similarity, boldness = 0.0, 1.0
    if type(model) is CasesState and not math.isnan(found := model.similarities.item(0)):
        case, case_similarity = named(model.concepts.tolist()), found
    if type(rule) is Guarded:
        nearest, similarity, boldness, share = rule.watch.account.tolist()
        if nearest >= 0:
            if nearest not in counter.critical_names:
                counter.critical_names[nearest] = named(memory.critical[int(nearest)].tolist())
            critical = counter.critical_names[nearest].copy()
        epsilon = None if math.isnan(share) else share
    return Why(named(concepts), case, case_similarity, critical, similarity, boldness, epsilon)


def preferences_of(counter: Counter, context: Any, time: float) -> dict[Any, dict[str, float]]:
    memory, model = counter.memory, counter.memory.policy.model
    if not isinstance(model, Cases):
        raise InputError(f"{memory.policy.name} keeps no cases. Use contextual-epsilon, or read its scores.")
    by_home = model.preferences(memory.learned, counter.situated(context, time, None), time)
    names = ("shown", *(memory.policy.objectives or ["reward"]))
    return {
        memory.arms[text].id if text in memory.arms else text: dict(
            zip(names, by_home[home].tolist(), strict=True)
        )
        for text, home in memory.homes.items()
        if home in by_home
    }
