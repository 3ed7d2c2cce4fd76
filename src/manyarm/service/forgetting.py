"""Which arms a served bandit forgets, so that its memory is bounded while items come and go."""

from collections.abc import Collection
from itertools import filterfalse, islice

from manyarm.bandit import Bandit
from manyarm.engine.memory import Memory
from manyarm.service.records import Record
from manyarm.service.settings import Settings


class Forgetter:
    def __init__(self, bandit: Bandit, memory: Memory, offered: dict[str, int]) -> None:
        """`offered` has the time at which each arm was last in a pool, and starts with the stalest."""
        self._bandit, self._memory, self.offered = bandit, memory, offered
        self._last: tuple[object, int] = None, 0
        self._on_offer = 0  # so many of `offered`, at its end, are in the last pool

    def follow(self, record: Record, settings: Settings, thorough: bool) -> None:
        """Call it for each decision that is learned. Unless `thorough`, its time follows only the pool."""
        offered, now = self.offered, int(record.time)
        if thorough:
            offered.update(dict.fromkeys(sorted(forgettable(self._memory) - offered.keys()), now))
            self._last = None, 0
        self._note(record, now)
        if thorough and settings.forget_after is not None:
            self._forget([arm for arm, time in offered.items() if time < now - settings.forget_after])
        if len(offered) > max(settings.max_arms, self._on_offer):
            # Several go at once, as each removal lays the bandit out afresh.
            left = max(settings.max_arms - settings.max_arms // 10, self._on_offer)
            self._forget(list(islice(offered, len(offered) - left)))

    def _note(self, record: Record, now: int) -> None:
        if self._memory.declared and not record.offered:
            self._last, self._on_offer = (None, 0), 0
        elif (pool := record.pool_ids) is not self._last[0] or now != self._last[1]:
            arms = list(filterfalse(_declared(self._memory).__contains__, map(str, pool)))
            for arm in arms:
                self.offered.pop(arm, None)
            self.offered.update(dict.fromkeys(arms, now))
            self._last, self._on_offer = (pool, now), len(arms)

    def _forget(self, arms: list[str]) -> None:
        memory, declared = self._memory, _declared(self._memory)
        for arm in arms:
            del self.offered[arm]
        if known := [it for it in arms if it not in declared and (it in memory.homes or it in memory.arms)]:
            self._bandit.remove_arms(known)
            # Decisions come in order, so a later pool holds an arm only if it is on offer again.
            memory.last_removal = 0


def forgettable(memory: Memory) -> set[str]:
    return (memory.homes.keys() | memory.arms.keys()).difference(_declared(memory))


def _declared(memory: Memory) -> Collection[str]:
    return memory.arms if memory.declared else ()
