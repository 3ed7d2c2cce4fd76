"""Fitting a log, whichever way the model takes one."""

from manyarm.engine.feed import Feed
from manyarm.engine.memory import Memory
from manyarm.logs.log import Log
from manyarm.models import Trained


def fit(memory: Memory, log: Log) -> list[str]:
    """Returns what the user should know of it."""
    feed, trains = Feed(memory, log), isinstance(memory.policy.model, Trained) and len(log) > 0
    if trains and memory.untaught:
        # SciPy's optimisers take half a second to import, and no other policy needs them.
        from manyarm.engine.training import train

        memory.training = train(feed)
        notes = memory.training.notes
    else:
        feed.learn()
        notes = [_LEARNED_IN_TURN] if trains else []
    memory.column_names |= log.column_names
    feed.note_arms()
    return notes


_LEARNED_IN_TURN = (
    "This bandit had already learned, so the log only adjusted it, row by row as `learn` would. "
    "To train on a log, fit a new bandit."
)
